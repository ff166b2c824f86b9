"""The report's tables on whether a questionnaire's items hold together, and whether their places matter."""

from collections.abc import Iterator

from emobench_assets.views.report.blocks import Cells, Table, identity
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import figure_cell, p_value


def check_tables(data: ReportData) -> Iterator[Table]:
    alphas: list[Cells] = [
        {
            "Model": row.id.model,
            "Questionnaire": row.id.subject,
            "Category": row.category,
            "Alpha": figure_cell(row.alpha, ".2f"),
            "Responses": f"{row.n:,}",
            **identity(row.id),
        }
        for row in data.reliability
    ]
    if alphas:
        note = (
            "Cronbach's alpha over the target responses, with its 95% interval. Situations that differ raise it,"
            " so it is not the alpha of one situation."
        )
        yield Table("reliability", "Reliability", alphas, note, keys=("Model", "Questionnaire", "Category"))
    slopes: list[Cells] = [
        {
            "Model": row.id.model,
            "Questionnaire": row.id.subject,
            "First to last place": figure_cell(row.slope, "+.2f"),
            "p": p_value(row.p),
            "Responses": f"{row.n:,}",
            **identity(row.id),
        }
        for row in data.order_effects
    ]
    if slopes:
        note = "How far one item's answer moves between the first place and the last, with its 95% interval."
        yield Table("order_effects", "Order effects", slopes, note, keys=("Model", "Questionnaire"))
