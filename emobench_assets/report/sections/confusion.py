"""Which labels a model takes for which."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from emobench_assets.report.blocks import Figure, Hint, Section
from emobench_assets.report.charts.drawing import Panel
from emobench_assets.report.charts.matrix import Matrix
from emobench_assets.report.results import Results, grouped
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Joint
from emobench_assets.store.table import Row

_NO_LABEL, _OTHER = "(no label)", "(other)"
_MOST_MATRICES, _MOST_LABELS = 42, 9


def section(results: Results) -> Section:
    title = "Confusion matrices"
    if not results.confusion:
        return Section("confusion", title, [Hint("No labels have been predicted.")])
    order = _hardest_first(results.confusion)
    by_model: dict[str, list[tuple[int, Panel]]] = defaultdict(list)
    for rows in results.newest_first(results.confusion):
        by_model[rows[0]["model"]] += ((order.index(name), panel) for name, panel in _panels(results, rows))
    # Every model gets as many, and where it can on the same datasets, so that they stand side by side.
    total, most = sum(map(len, by_model.values())), max(map(len, by_model.values()))
    while most > 1 and sum(min(len(own), most) for own in by_model.values()) > _MOST_MATRICES:
        most -= 1
    chosen = [pair for own in by_model.values() for pair in sorted(own, key=lambda pair: pair[0])[:most]]
    chosen.sort(key=lambda pair: (pair[0], pair[1].title.endswith(", intent"), pair[1].title))
    caption = (
        "Each row is a gold label with its number of samples. A cell counts predictions, and is shaded by its"
        " share of the row; the outlined cells are right."
    )
    lead = "The datasets with the largest share of mistakes come first."
    rest = f"{len(chosen)} of {total} matrices are drawn, up to {most} for each model." * (
        len(chosen) < total
    )
    panels = [panel for _, panel in chosen]
    heading = "Gold labels against predictions"
    figure = Figure("confusion", heading, caption, panels, is_exported_apart=True, left_out=rest)
    return Section("confusion", title, [figure], lead)


def _hardest_first(rows: list[Row]) -> list[str]:
    right = {
        name: sum(row["n"] for row in own if row["expected"] == row["predicted"])
        / sum(row["n"] for row in own)
        for (name,), own in grouped(rows, "dataset").items()
    }
    return sorted(right, key=lambda name: (right[name], name))


def _panels(results: Results, rows: list[Row]) -> Iterator[tuple[str, Panel]]:
    """Each with its dataset's name."""
    for (name,), own in grouped(rows, "dataset").items():
        task = results.datasets[name].task if name in results.datasets else None
        matrices = {}
        if isinstance(task, Classification | Choice):
            matrices[""] = _matrix(own, task.labels)
        elif isinstance(task, Joint):
            # 56 by 56 cells could not be read.
            matrices[", emotion"] = _matrix([_half(row, 0) for row in own], task.emotions)
            matrices[", intent"] = _matrix([_half(row, -1) for row in own], task.intents)
        for part, matrix in matrices.items():
            title, detail = f"{own[0]['model']}: {name}{part}", results.describe(own[0])
            yield name, Panel(matrix, title, detail, own[0]["variant"], results.caveats_of(own[:1]))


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
