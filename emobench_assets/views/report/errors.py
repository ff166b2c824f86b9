"""The sections on where a model goes wrong: confusion matrices, what stands in their place, and calibration."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from emobench_assets.results.records import Confusion, ErrorGrid, Record, by_id, confusion_parts, grouped
from emobench_assets.store.digests import slug
from emobench_assets.views.charts import DASHES, DOT, Matrix, Panel, Plot, Reliability
from emobench_assets.views.report.blocks import Block, Chart, Hint, Section, left_out
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import CALIBRATION_CAPTION, joined

_NO_LABEL, _OTHER_LABEL, _UNREAD = "(no label)", "(other)", "(unread)"
_MOST_MATRICES, _MOST_LABELS, _MOST_ROWS, _MOST_PANELS = 42, 9, 30, 12


def confusion_section(data: ReportData) -> Section:
    title = "Confusion matrices"
    if not data.confusion:
        return Section("confusion", title, [] if data.errors else [Hint("No labels have been predicted.")])
    order = _hardest_first(data.confusion)
    by_model: dict[str, list[tuple[int, int, Panel]]] = defaultdict(list)
    for group in data.newest_first(data.confusion):
        for id_, cells in by_id(group).items():
            parts = enumerate(_matrix_panels(data, cells))
            by_model[id_.model] += ((order.index(id_.subject), part, panel) for part, panel in parts)
    # Every model gets as many, and where it can on the same datasets, so that they stand side by side.
    total, most = sum(map(len, by_model.values())), max(map(len, by_model.values()))
    while most > 1 and sum(min(len(panels), most) for panels in by_model.values()) > _MOST_MATRICES:
        most -= 1
    chosen = [item for items in by_model.values() for item in sorted(items, key=lambda item: item[0])[:most]]
    chosen.sort(key=lambda item: (*item[:2], item[2].title))
    rest = f"{len(chosen)} of {total} matrices are drawn, up to {most} for each model."
    chart = Chart(
        "confusion",
        "Gold labels against predictions",
        "Each row is a gold label with its number of samples. A cell counts predictions, and is shaded by its"
        " share of the row; the outlined cells are right.",
        [panel for *_, panel in chosen],
        is_exported_apart=True,
        left_out=rest if len(chosen) < total else "",
    )
    return Section("confusion", title, [chart], "The datasets with the largest share of mistakes come first.")


def _hardest_first(cells: Sequence[Confusion]) -> list[str]:
    accuracy = {
        name: sum(cell.n for cell in group if cell.expected == cell.predicted) / sum(cell.n for cell in group)
        for name, group in grouped(cells, lambda cell: cell.id.subject).items()
    }
    return sorted(accuracy, key=lambda name: (accuracy[name], name))


def _matrix_panels(data: ReportData, cells: Sequence[Confusion]) -> Iterator[Panel]:
    """Of one evaluation."""
    id_ = cells[0].id
    for part in confusion_parts(data.datasets[id_.subject], cells) if id_.subject in data.datasets else ():
        yield _panel(data, cells, _matrix(part.counts, part.labels), part.name)


def _matrix(counts: Mapping[tuple[str, str | None], int], usual: Sequence[str]) -> Matrix:
    """An imported file may hold any labels. Those past the commonest few share a row and a column."""
    support = Counter[str]()
    for (gold, _), n in counts.items():
        support[gold] += n
    unusual = {label for pair in counts for label in pair if label is not None} - set(usual)
    commonest = sorted(usual, key=lambda label: -support[label])[:_MOST_LABELS]
    labels = [*filter(commonest.__contains__, usual), *sorted(unusual)][:_MOST_LABELS]

    def shown(label: str | None) -> str:
        return _NO_LABEL if label is None else label if label in labels else _OTHER_LABEL

    drawn = Counter[tuple[str, str]]()
    for (gold, predicted), n in counts.items():
        drawn[shown(gold), shown(predicted)] += n
    order = [*labels, _OTHER_LABEL, _NO_LABEL]
    rows = [label for label in order if any(label == gold for gold, _ in drawn)]
    return Matrix(drawn, rows, [label for label in order if any(label in pair for pair in drawn)])


def errors_section(data: ReportData) -> Section:
    """A chart for each dataset, since each has a view of its own."""
    blocks: list[Block] = []
    by_dataset = grouped(data.errors, lambda row: row.id.subject)
    for name, dataset in data.datasets.items():
        if name not in by_dataset or not (view := dataset.task.error_view):
            continue
        groups, rest = data.newest(by_dataset[name], _MOST_PANELS)
        grids = [ErrorGrid.of(view, cells, _UNREAD, _MOST_ROWS) for cells in groups]
        panels = [
            _panel(data, cells, Matrix(grid.counts, grid.rows, grid.columns, view.is_square))
            for cells, grid in zip(groups, grids, strict=True)
        ]
        cut = f"Only the {_MOST_ROWS} commonest rows are drawn." if any(g.left_out for g in grids) else ""
        caption = joined([view.caption, "A cell is shaded by its share of the row.", cut])
        title = f"{name}: {view.title[0].lower()}{view.title[1:]}"
        blocks.append(
            Chart(f"errors_{slug(name)}", title, caption, panels, is_exported_apart=True, left_out=rest)
        )
    return Section("errors", "Errors", blocks)


def calibration_section(data: ReportData) -> Section:
    groups = [bins for rows in data.newest_first(data.calibration) for bins in by_id(rows).values()]
    chart = Chart(
        "calibration",
        "How often the top label is right",
        CALIBRATION_CAPTION,
        [_panel(data, bins, Reliability(bins)) for bins in groups[:_MOST_PANELS]],
        {DOT: "samples of like probability, with 95% interval", DASHES: "perfect calibration"},
        is_exported_apart=True,
        left_out=left_out(_MOST_PANELS, len(groups), "newest"),
    )
    return Section("calibration", "Calibration", [chart] if groups else [])


def _panel(data: ReportData, rows: Sequence[Record], plot: Plot, part: str = "") -> Panel:
    """Of one evaluation's rows."""
    id_ = rows[0].id
    title = joined([f"{id_.model}: {id_.subject}", part], ", ")
    return Panel(plot, title, data.subtitle(id_), id_.variant, data.notes_on(rows))
