"""Which labels a model takes for which."""

from collections import Counter
from collections.abc import Iterator, Sequence

from emobench_assets.report.blocks import Figure, Hint, Panel, Section
from emobench_assets.report.charts.matrix import Matrix
from emobench_assets.report.results import Results, grouped, left_out
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Joint
from emobench_assets.store.table import Row

_NO_LABEL, _OTHER = "(no label)", "(other)"
_MOST_MATRICES, _MOST_LABELS = 30, 9


def section(results: Results) -> Section:
    title = "Confusion matrices"
    if not results.confusion:
        return Section("confusion", title, [Hint("No labels have been predicted.")])
    panels = [panel for rows in results.newest_first(results.confusion) for panel in _panels(results, rows)]
    caption = (
        "Each row is a gold label with its number of samples. A cell counts predictions, and is shaded by its"
        " share of the row; the outlined cells are right."
    ) + left_out(_MOST_MATRICES, len(panels), "newest")
    return Section(
        "confusion", title, [Figure("Gold labels against predictions", caption, panels[:_MOST_MATRICES])]
    )


def _panels(results: Results, rows: list[Row]) -> Iterator[Panel]:
    by_dataset = grouped(rows, "dataset")
    for dataset in results.datasets.values():
        if not (own := by_dataset.get((dataset.name,))):
            continue
        matrices = {}
        if isinstance(dataset.task, Classification | Choice):
            matrices[""] = _matrix(own, dataset.task.labels)
        elif isinstance(dataset.task, Joint):
            # 56 by 56 cells could not be read.
            matrices[", emotion"] = _matrix([_half(row, 0) for row in own], dataset.task.emotions)
            matrices[", intent"] = _matrix([_half(row, -1) for row in own], dataset.task.intents)
        for part, matrix in matrices.items():
            yield Panel(matrix, f"{own[0]['model']}: {dataset.name}{part}", results.describe(own[0]))


def _half(row: Row, which: int) -> Row:
    return row | {side: row[side] and row[side].split(JOINT)[which] for side in ("expected", "predicted")}


def _matrix(rows: list[Row], usual: Sequence[str]) -> Matrix:
    """An imported file may hold any labels. Those past the commonest few share a row and a column."""
    seen = {row[side] for row in rows for side in ("expected", "predicted")} - {None}
    support = Counter(
        {label: sum(row["n"] for row in own) for (label,), own in grouped(rows, "expected").items()}
    )
    commonest = sorted(usual, key=lambda label: -support[label])[:_MOST_LABELS]
    labels = [*filter(commonest.__contains__, usual), *sorted(seen - set(usual))][:_MOST_LABELS]

    def shown(label: str | None) -> str:
        return _NO_LABEL if label is None else label if label in labels else _OTHER

    counts: Counter[tuple[str, str]] = Counter()
    for row in rows:
        counts[shown(row["expected"]), shown(row["predicted"])] += row["n"]
    order = [*labels, _OTHER, _NO_LABEL]
    gold = [label for label in order if any(label == pair[0] for pair in counts)]
    return Matrix(counts, gold, [label for label in order if any(label in pair for pair in counts)])
