"""The report's section on training curves, and its findings."""

from collections.abc import Iterator

from emobench_assets.files.display import count
from emobench_assets.views.charts import CURVE_KEY, Panel, Training
from emobench_assets.views.curves import curve_clause, curve_title, shown_figures, step_cell
from emobench_assets.views.report.blocks import Cells, Chart, Section, Table, left_out
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import ONE_BY_ONE

_MOST_PANELS = 24
_METHOD = (
    "With 95% intervals. A step is level with the best unless a paired test at 0.05, with Holm's correction, tells the"
    " two apart. The best of many steps owes some of its score to luck, so confirm it on other data."
)


def section(data: ReportData) -> Section:
    panels = [
        Panel(
            Training(shown_figures(curve), curve_title(curve), curve.best, curve.level, curve.unranked),
            f"{curve.id.model}: {data.title(curve.id)}",
            data.detail(curve.id, always="variant"),
            f"{curve.measure} {curve.id.variant}",
            [f"Step {step}: {note}" for step, note in curve.notes.items()],
        )
        for curve in data.curves[:_MOST_PANELS]
    ]
    rows: list[Cells] = [
        {
            "Model": curve.id.model,
            data.subject_title: curve.id.subject,
            "Step": str(row["step"]),
            "Measure": curve_title(curve),
            "Score": step_cell(curve, row["step"]),
            "Standing": row["standing"] or "",
            "Variant": curve.id.variant,
            "Edition": curve.id.edition,
            "Note": curve.notes.get(row["step"], ""),
        }
        for curve in data.curves
        for row in curve.rows()
    ]
    rest = left_out(_MOST_PANELS, len(data.curves), "first")
    chart = Chart(
        "curves", "Over the steps", _METHOD, panels, CURVE_KEY, is_exported_apart=True, left_out=rest
    )
    table = Table(
        "curves",
        "Scores by step",
        rows,
        _METHOD,
        keys=("Step",),
        heading=("Model", data.subject_title, "Measure"),
    )
    return Section("curves", "Training curves", [chart, table] if rows else [])


def curve_findings(data: ReportData) -> Iterator[str]:
    """A curve that has fallen comes first, so that no gain hides it."""
    curves = sorted(
        data.curves, key=lambda curve: (not curve.has_fallen, curve.best is None, -len(curve.figures))
    )
    fallen = sum(curve.has_fallen for curve in curves)
    among = (
        f" (one of {count(len(curves), 'curve')}{f', of which {fallen} end below their best' * (fallen > 1)})"
    )
    for n, curve in enumerate(curves[:ONE_BY_ONE]):
        more = among if len(curves) > 1 and not n else ""
        yield f"For {data.name(curve.id)} on {data.title(curve.id)}{more}, {curve_clause(curve)}."
