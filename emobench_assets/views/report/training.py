"""The report's section on training curves, and its findings."""

from collections.abc import Iterator

from emobench_assets.files.display import count
from emobench_assets.results.curves import Curve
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
            f"{curve.id.model}: {curve.id.subject}",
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
    curves: list[Curve] = sorted(data.curves, key=lambda curve: (curve.best is None, -len(curve.figures)))
    for curve in curves[:ONE_BY_ONE]:
        more = (
            f" (the first of {count(len(curves), 'curve')})" if len(curves) > 1 and curve is curves[0] else ""
        )
        yield f"For {data.name(curve.id)} on {curve.id.subject}{more}, {curve_clause(curve)}."
