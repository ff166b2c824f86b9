"""Accuracy for each value of the columns that a dataset is sliced by."""

from emobench_assets.report.blocks import Block, Figure, Section, Table
from emobench_assets.report.charts.drawing import Panel
from emobench_assets.report.charts.intervals import Column, Intervals, Line, Point
from emobench_assets.report.charts.symbols import DOT
from emobench_assets.report.results import Results, grouped, identity, left_out
from emobench_assets.report.wording import count, interval, points
from emobench_assets.store.table import Row

_COLUMN = Column("Accuracy", (0, 100))
_MOST_PANELS, _MOST_VALUES = 24, 20
_BLANK = "(blank)"


def section(results: Results) -> Section:
    """It has no blocks, and so is left out, where no dataset has slices."""
    groups = [
        own
        for rows in results.newest_first(results.slices)
        for own in grouped(rows, "dataset", "field").values()
    ]
    caption = (
        "Each interval stands alone: two that overlap may still differ. Among many, a few differ by chance."
    )
    if any(len(rows) > _MOST_VALUES for rows in groups):
        caption += f" A chart has the {_MOST_VALUES} values with the most samples."
    panels = [_panel(results, rows) for rows in groups[:_MOST_PANELS]]
    key = {DOT: "model, with 95% interval"}
    blocks: list[Block] = [
        Figure(
            "slices",
            "Accuracy by slice",
            caption,
            panels,
            key,
            is_exported_apart=True,
            left_out=left_out(_MOST_PANELS, len(groups), "newest"),
        ),
        Table(
            "slices",
            "Scores by slice",
            list(map(_cells, results.slices)),
            "From 0 to 100, with 95% intervals.",
            keys=("Dataset",),
            heading=("Model",),
        ),
    ]
    return Section("slices", "Slices", blocks if groups else [])


def _score(row: Row) -> tuple[float | None, float | None, float | None]:
    return points(row["accuracy"]), points(row["ci_low"]), points(row["ci_high"])


def _panel(results: Results, rows: list[Row]) -> Panel:
    largest = sorted(rows, key=lambda row: -row["n"])[:_MOST_VALUES]
    lines = [
        Line(row["value"] or _BLANK, {_COLUMN.title: [Point(DOT, *_score(row))]}, count(row["n"], "sample"))
        for row in rows
        if row in largest
    ]
    first = rows[0]
    return Panel(
        Intervals(lines, [_COLUMN]),
        f"{first['model']}: {first['dataset']} by {first['field']}",
        results.describe(first),
        first["variant"],
        results.caveats_of([first]),
    )


def _cells(row: Row) -> dict[str, str]:
    return {
        "Model": row["model"],
        "Dataset": row["dataset"],
        "Slice": row["field"],
        "Value": row["value"] or _BLANK,
        "Accuracy": interval(*_score(row)),
        "Samples": f"{row['n']:,}",
        **identity(row),
        "Note": row["note"] or "",
    }
