"""What video and sound add."""

from emobench_assets.analysis.difference_rows import differs
from emobench_assets.report.blocks import Figure, Hint, Section, Table
from emobench_assets.report.charts.drawing import Panel
from emobench_assets.report.charts.intervals import Column, Intervals, Line, Point, span
from emobench_assets.report.charts.symbols import DOT, RING, UNTESTED
from emobench_assets.report.results import SEE_CAVEATS, Results, caveats, identity
from emobench_assets.report.wording import interval, number, p_value, points
from emobench_assets.store.table import Row

_GAIN = "Points gained"
_KEY = {
    DOT: "a clear difference, with 95% interval",
    RING: "no clear difference",
    UNTESTED: "too few to test",
}
_MOST_PANELS = 9


def section(results: Results) -> Section:
    title = "What video and sound add"
    if not results.ablations:
        text = "No model has answered a dataset with two sets of modalities in one round."
        return Section(
            "ablations", title, [Hint(text, "emobench run --model NAME --dataset MELD --modalities text")]
        )
    evaluations, left_out = results.newest(results.ablations, _MOST_PANELS)
    column = Column(_GAIN, span(end for rows in evaluations for row in rows for end in gain(row)), 0)
    panels = [
        Panel(
            Intervals([_line(row) for row in rows], [column]),
            rows[0]["model"],
            results.describe(rows[0]),
            caveats=[
                *results.caveats_of(row for row in rows if not caveats(row)),
                *(f"{row['model']} on {row['dataset']}: {row['note']}" for row in rows if caveats(row)),
            ],
        )
        for rows in evaluations
    ]
    caption = (
        "Both variants are scored on the same samples. A filled dot passes the paired test at 0.05, corrected"
        " across the datasets."
    )
    figure = Figure("ablations", "Gain over fewer modalities", caption, panels, _KEY, left_out=left_out)
    return Section("ablations", title, [figure, _table(results.ablations)])


def gain(row: Row) -> tuple[float | None, float | None, float | None]:
    return points(row["diff"]), points(row["ci_low"]), points(row["ci_high"])


def _line(row: Row) -> Line:
    point = Point(UNTESTED if row["p"] is None else DOT if differs(row) else RING, *gain(row))
    group = f"Adding {row['added']} to {row['base_variant']}"
    return Line(row["dataset"], {_GAIN: [point]}, SEE_CAVEATS if caveats(row) else "", group)


def _table(rows: list[Row]) -> Table:
    cells = [
        {
            "Model": row["model"],
            "Dataset": row["dataset"],
            "Added": row["added"],
            "To": row["base_variant"],
            "Without": number(points(row["base_value"])),
            "With": number(points(row["value"])),
            "Gain": interval(*gain(row), "+.1f"),
            "Corrected p": p_value(row["p"]),
            "Pairs": f"{row['pairs']:,}",
            **identity(row),
            "Note": row["note"] or "",
        }
        for row in rows
    ]
    return Table(
        "ablations",
        "Ablations",
        cells,
        "Scores from 0 to 100 on the paired samples, with 95% intervals.",
        keys=("Dataset",),
        heading=("Model",),
        short=("Added", "To", "Gain", "Corrected p"),
    )
