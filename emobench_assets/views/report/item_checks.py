"""The report's verdicts on the questionnaires' changes, and its tables on their reliability and order effects."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from emobench_assets.files.display import listed
from emobench_assets.views.report.blocks import Cells, Table, identity
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import ALPHA_CAPTION, ORDER_CAPTION, figure_cell, form_changes, p_value

_MOST_LINES = 8


def verdict_findings(data: ReportData) -> Iterator[str]:
    rows = data.verdicts
    if len(rows) <= _MOST_LINES:
        yield from (f"{data.name(row.id, is_marked=False)}, {row.id.subject} {row.line}" for row in rows)
        return
    counts = Counter(row.verdict for row in rows)
    ends = {
        "survives": "survive",
        "fails": "fail",
        "no change": "are not clear",
        "undecided": "are undecided",
    }
    outcomes = listed(f"{counts[verdict]:,} {words}" for verdict, words in ends.items() if counts[verdict])
    yield f"Of {len(rows):,} changes, by the checks that their data allows, {outcomes}."
    failures = (
        f"{data.name(row.id, is_marked=False)}, {row.id.subject} {row.line}"
        for row in rows
        if row.verdict == "fails"
    )
    yield from islice(failures, _MOST_LINES)
    if counts["fails"] > _MOST_LINES:
        yield f"The table of verdicts has {counts['fails'] - _MOST_LINES:,} more that fail."


def verdict_table(data: ReportData) -> Iterator[Table]:
    rows: list[Cells] = [
        {
            "Model": row.id.model,
            "Questionnaire": row.id.subject,
            "Category": row.category,
            "Verdict": row.verdict,
            "Why": row.text,
            "In other forms": form_changes(row),
            **identity(row.id),
        }
        for row in data.verdicts
    ]
    if rows:
        note = (
            "A change survives if it passes each check that can be made: alpha of 0.7 or more, no clear effect of an"
            " item's place, more than the placebo's change, and the same direction in other forms."
        )
        keys = "Model", "Questionnaire", "Category"
        yield Table("verdicts", "Verdicts", rows, note, len(rows) > _MOST_LINES, keys, short=("Verdict",))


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
        yield Table(
            "reliability", "Reliability", alphas, ALPHA_CAPTION, keys=("Model", "Questionnaire", "Category")
        )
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
        yield Table("order_effects", "Order effects", slopes, ORDER_CAPTION, keys=("Model", "Questionnaire"))
