"""The report's verdicts on the questionnaires' changes, and its tables on their reliability and order effects."""

from collections import Counter
from collections.abc import Iterator

from emobench_assets.files.display import count, listed
from emobench_assets.results.records import Verdict, by_id
from emobench_assets.views.report.blocks import Cells, Table, identity
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import (
    ALPHA_CAPTION,
    ONE_BY_ONE,
    ORDER_CAPTION,
    figure_cell,
    form_changes,
    p_value,
)

_MOST_LINES = 8
_CLAUSES = {
    "survives": "{}'s change of {:+.1f} survives the checks that could be made",
    "fails": "{}'s change of {:+.1f} fails a check",
    "no change": "{} shows no clear change",
    "undecided": "{}'s change of {:+.1f} is undecided",
}
_COUNTED = {
    "survives": ("survives the checks that could be made", "survive the checks that could be made"),
    "fails": ("fails", "fail"),
    "no change": ("is not clear", "are not clear"),
    "undecided": ("is undecided", "are undecided"),
}


def verdict_findings(data: ReportData) -> Iterator[str]:
    def name(row: Verdict) -> str:
        return f"{data.name(row.id, is_marked=False)}, {row.id.subject} {row.category}"

    rows, failing = data.verdicts, [row for row in data.verdicts if row.verdict == "fails"]
    if len(rows) > 1 and len(by_id(rows)) == 1 and len(rows) <= ONE_BY_ONE:
        clauses = (_CLAUSES[row.verdict].format(row.category, row.diff) for row in rows)
        yield f"For {data.name(rows[0].id)} on {rows[0].id.subject}, {'; '.join(clauses)}."
    elif rows:
        counts = Counter(row.verdict for row in rows)
        outcomes = listed(
            count(counts[verdict], *words) for verdict, words in _COUNTED.items() if counts[verdict]
        )
        which = (
            f"; those that fail are of {listed(data.name(row.id, is_marked=False) for row in failing)}"
            if failing
            else ""
        )
        yield f"Of {count(len(rows), 'change')} in reported feeling, {outcomes}{which}."
    yield from (
        f"{name(row)}: {row.text}" for row in (rows if len(rows) <= _MOST_LINES else failing[:_MOST_LINES])
    )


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
