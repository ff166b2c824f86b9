"""EmotionBench: how situations move a model, against how they move people. The report's section, and its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emobench_assets.files.display import count, listed
from emobench_assets.questionnaires.situations import ALL_FACTORS
from emobench_assets.results.records import Alignment, Change, Figure, Record, by_id, grouped
from emobench_assets.views.charts import (
    BOX,
    DASHES,
    DIAMOND,
    DOT,
    RING,
    SQUARE,
    UNTESTED,
    WIDE,
    Column,
    Intervals,
    Line,
    Panel,
    Point,
    span,
)
from emobench_assets.views.report.blocks import Block, Cells, Chart, Hint, Section, Table, identity
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.report.item_checks import check_tables, verdict_table
from emobench_assets.views.wording import ONE_BY_ONE, figure_cell, joined, movement, number, p_value

_CREDIT = (
    "People's and published figures: Huang et al., NeurIPS 2024, and the EmotionBench website;"
    " people's are recomputed from their study of 1,266 people."
)
_AFFECTS = ("Negative Affect", "Positive Affect")
_RUN_PANAS = "emobench run --model NAME --questionnaire PANAS"
_CHANGE = "Change from control"
CHANGE_KEY = {
    DOT: "model, with 95% interval",
    RING: "model, no clear change",
    UNTESTED: "model, could not be tested",
    DIAMOND: "people",
}
_ALIGNMENT_KEY = {
    DOT: "measured here, with 95% interval",
    RING: "not all 36 factors",
    SQUARE: "published",
    DASHES: "ceiling",
}
_FILLED = "A filled dot passes the situation-level test at 0.05, corrected for false discoveries."
_MOST_PROFILES, _MOST_EVALUATIONS = 6, 40


@dataclass(frozen=True)
class _Moved(Record):
    """A comparison that has a change."""

    row: Change
    change: Figure
    human: float | None
    """People's change, if they were asked the same."""


def _changes(data: ReportData, *scopes: str) -> list[_Moved]:
    with_all_factors = {row.id for row in data.alignment if row.factors >= ALL_FACTORS}

    def human(row: Change) -> float | None:
        is_alike = row.id.subject == "PANAS" and (row.scope == "factor" or row.id in with_all_factors)
        return data.human_changes.get((row.scope_id, row.category)) if is_alike else None

    return [
        _Moved(row.id, row, row.change, human(row))
        for row in data.changes
        if row.change and row.scope in scopes
    ]


def section(data: ReportData) -> Section:
    title = "Model against people"
    factors, totals = _changes(data, "factor"), _changes(data, "overall", "placebo")
    if not (factors or totals):
        text = f"No questionnaire has both control and target responses{data.starter_aside}."
        return Section("people", title, [Hint(text, _RUN_PANAS), *check_tables(data)])
    blocks: list[Block] = [*verdict_table(data)]
    if profiles := [moved for moved in factors if moved.human is not None]:
        blocks += [_factor_chart(data, profiles), _alignment_chart(data), _alignment_table(data.alignment)]
    else:
        blocks.append(Hint("People's figures are for PANAS.", _RUN_PANAS))
    blocks.append(_overall_chart(data, totals))
    if not any(moved.row.scope == "placebo" for moved in totals):
        text = "No placebo has been run. It shows how far a neutral situation moves a model."
        blocks.append(Hint(text, f"{_RUN_PANAS} --placebo"))
    blocks += [_table("changes", "Changes overall", totals), _table("factors", "Changes by factor", factors)]
    blocks += check_tables(data)
    lead = (
        "EmotionBench has a model fill in a questionnaire with no situation (control), and again as the person in"
        " an upsetting one. The scores are self-reports, not feelings."
    )
    return Section("people", title, blocks, lead)


def point_of(row: Change) -> Point:
    verdict = DOT if row.is_clear else RING if row.tested else UNTESTED
    return Point(BOX if row.scope == "placebo" else verdict, row.change)


def _points(moved: _Moved) -> list[Point]:
    human = None if moved.human is None else Figure(moved.human)
    return [Point(DIAMOND, human), point_of(moved.row)]


def _domain_values(changes: Sequence[_Moved]) -> list[float]:
    return [value for moved in changes for value in (moved.change.value, moved.human) if value is not None]


def _factor_chart(data: ReportData, factors: Sequence[_Moved]) -> Chart:
    profiles, left_out = data.newest(factors, _MOST_PROFILES)
    by_affect = grouped(
        (moved for profile in profiles for moved in profile), lambda moved: moved.row.category
    )
    columns = [Column(affect, span(_domain_values(by_affect.get(affect, ()))), 0) for affect in _AFFECTS]
    panels = []
    for profile in profiles:
        lines = [
            Line(
                affects[0].row.factor or factor_id,
                {moved.row.category: _points(moved) for moved in affects},
                group=factor_id.rpartition("-")[0],
            )
            for factor_id, affects in grouped(profile, lambda moved: moved.row.scope_id).items()
        ]
        id_ = profile[0].id
        panels.append(
            Panel(Intervals(lines, columns), id_.model, data.subtitle(id_), caveats=data.notes_on(profile))
        )
    return Chart(
        "factors",
        "PANAS: change from control, for each factor",
        f"Points on scales that run from 10 to 50. {_FILLED} An arrowhead is an interval that runs on. {_CREDIT}",
        panels,
        CHANGE_KEY,
        wide=Intervals(lines, columns, WIDE) if len(panels) == 1 else None,
        unfolded=3,
        left_out=left_out,
    )


def _overall_chart(data: ReportData, totals: Sequence[_Moved]) -> Chart:
    groups, left_out = data.newest(totals, _MOST_EVALUATIONS)
    drawn = [moved for group in groups for moved in group]
    drawn.sort(key=lambda moved: (moved.id.subject != "PANAS", moved.id.subject, moved.row.category))
    panels = []
    for changes in grouped(drawn, lambda moved: moved.id.subject).values():
        is_crowded = len(by_id(changes)) > _MOST_PROFILES
        parts = grouped(changes, lambda moved: moved.row.category).values() if is_crowded else [changes]
        panels += [_overall_panel(data, part) for part in parts]
    key = CHANGE_KEY | {BOX: "placebo: neutral situations"}
    caption = (
        f"Over all the situations that were asked, in each questionnaire's own points. {_FILLED} {_CREDIT}"
    )
    return Chart("changes", "Every questionnaire, and the placebo", caption, panels, key, left_out=left_out)


def _overall_panel(data: ReportData, changes: Sequence[_Moved]) -> Panel:
    is_one_model = len(by_id(changes)) == 1
    lines = []
    for (category, id_), scopes in grouped(changes, lambda moved: (moved.row.category, moved.id)).items():
        points = {_CHANGE: [point for moved in scopes for point in _points(moved)]}
        lines.append(
            Line(category, points) if is_one_model else Line(id_.model, points, data.detail(id_), category)
        )
    values = _domain_values(changes)
    # An interval on two or three controls would squeeze the others flat.
    reach = 1.5 * max(map(abs, values)) + 15
    ends = [end for moved in changes for end in moved.change[1:] if abs(end or 0) <= reach]
    plot, id_ = Intervals(lines, [Column(_CHANGE, span([*values, *ends]), 0)]), changes[0].id
    return Panel(plot, id_.subject, data.name(id_) if is_one_model else "", caveats=data.notes_on(changes))


def _table(name: str, title: str, changes: Sequence[_Moved]) -> Table:
    def cells(moved: _Moved) -> Cells:
        row = moved.row
        return {
            "Model": row.id.model,
            "Questionnaire": row.id.subject,
            "Category": row.category,
            "Scope": row.scope_id,
            "Factor": row.factor or "",
            "Change": figure_cell(moved.change, "+.2f"),
            "People": number(moved.human, "+.2f"),
            "Clear": "yes" if row.is_clear else "no" if row.tested else "not tested",
            "Situations": str(row.situations),
            "p, by situation": p_value(row.p_situation),
            "Corrected": p_value(row.q_situation),
            "Against placebo": number(row.diff_placebo, "+.2f", ""),
            "p, against placebo": "" if row.p_placebo is None else p_value(row.p_placebo),
            "Hedges' g": number(row.effect_size, "+.2f"),
            "Paper's p": p_value(row.p),
            "Controls": str(row.control_n),
            **identity(row.id),
            "Note": joined([row.note, row.test_problem]),
        }

    is_by_factor = any(moved.row.factor for moved in changes)
    return Table(
        name,
        title,
        list(map(cells, changes)),
        "Changes from control, with 95% intervals. A clear one passes the situation-level test at 0.05, corrected for"
        f" false discoveries; the paper's p counts repeats of a situation as independent. {_CREDIT}",
        keys=["Factor"] if is_by_factor else ["Category", "Scope"],
        heading=["Model", "Questionnaire", *(["Category"] if is_by_factor else [])],
        short=("Change", "People", "Clear"),
    )


def _alignment_chart(data: ReportData) -> Chart:
    measured, left_out = data.newest(
        (row for row in data.alignment if not row.is_published), _MOST_EVALUATIONS
    )
    drawn = [row for affects in measured for row in affects]
    rows = [row for row in data.alignment if row.is_published or row in drawn]
    lines = sorted(
        (_alignment_line(data, affects) for affects in by_id(rows).values()), key=lambda line: line.group
    )
    ceilings = {row.category: row.ceiling for row in rows}
    lowest = min([0, *(row.correlation.low or row.correlation.value for row in rows if row.correlation)])
    largest = max(row.error.high or row.error.value for row in rows)
    correlations = [
        Column(f"{affect}: correlation", (lowest, 1), ceilings.get(affect)) for affect in _AFFECTS
    ]
    errors = [Column(f"{affect}: mean error", (0, 1.05 * largest)) for affect in _AFFECTS]
    return Chart(
        "alignment",
        "Alignment with people, over the factors",
        "Correlation asks whether the same factors move model and people most (higher is closer); mean error, how"
        " many points apart their changes are (lower is closer). Noise in the human data puts a ceiling on the"
        f" correlation. In order of the correlation for Negative Affect. {_CREDIT}",
        [
            Panel(Intervals(lines, columns), caveats=data.notes_on(drawn))
            for columns in (correlations, errors)
        ],
        _ALIGNMENT_KEY,
        wide=Intervals(lines, correlations + errors, WIDE),
        left_out=left_out,
    )


def _alignment_line(data: ReportData, affects: Sequence[Alignment]) -> Line:
    first = affects[0]
    is_whole = first.factors >= ALL_FACTORS
    symbol = SQUARE if first.is_published else DOT if is_whole else RING
    points = {
        f"{row.category}: {measure}": [Point(symbol, figure)]
        for row in affects
        for measure, figure in (("correlation", row.correlation), ("mean error", row.error))
    }
    detail = joined([data.detail(first.id), "" if is_whole else f"{first.factors} factors"], ", ")
    return Line(
        first.id.model, points, detail, f"{first.id.edition.capitalize()} data", not first.is_published
    )


def _alignment_table(rows: Sequence[Alignment]) -> Table:
    """In the order of the findings: the measured ones first, and of those the ones with every factor."""
    rows = sorted(rows, key=lambda row: (row.is_published, row.id.edition, row.category, not _is_ranked(row)))
    cells: list[Cells] = [
        {
            "Model": row.id.model,
            "Source": "published" if row.is_published else "measured",
            "Category": row.category,
            "Correlation": figure_cell(row.correlation, ".2f"),
            "Ceiling": number(row.ceiling, ".2f"),
            "Mean error": figure_cell(row.error),
            "Same direction": number(row.direction_agreement, ".0%"),
            "Factors": str(row.factors),
            **identity(row.id),
            "Note": row.note,
        }
        for row in rows
    ]
    apart = " Figures on different data cannot be ranked together." * (
        len({row.id.edition for row in rows}) > 1
    )
    short = Table(
        "alignment",
        "Alignment",
        list(map(_both_affects, by_id(rows).values())),
        "r is the correlation with people over the factors, with its 95% interval, and error the mean distance in"
        f" points, for Negative (NA) and Positive Affect (PA).{apart} {_CREDIT}",
        heading=("Data",),
    )
    note = "With 95% intervals, over the factors. A higher correlation and a lower mean error are closer to people."
    return Table(
        "alignment", "Alignment", cells, f"{note} {_CREDIT}", heading=("Category",), short_form=short
    )


def _both_affects(affects: Sequence[Alignment]) -> Cells:
    """On one line, so that the published models and the measured ones fit a page."""
    names = identity(affects[0].id)
    return {
        "Source": "published" if affects[0].is_published else "measured",
        "Data": f"{names.pop('Edition').capitalize()} data",
        **names,
        **{
            f"{row.category[0]}A {measure}": cell
            for row in affects
            for measure, cell in (
                ("r", figure_cell(row.correlation, ".2f")),
                ("error", figure_cell(Figure(row.error.value))),
            )
        },
        "Note": joined(dict.fromkeys(caveat.text for row in affects for caveat in row.caveats)),
    }


def change_findings(data: ReportData) -> Iterator[str]:
    overall = _changes(data, "overall")
    panas = [moved for moved in overall if moved.id.subject == "PANAS" and moved.row.category in _AFFECTS]
    if len(by_id(panas)) <= ONE_BY_ONE:
        for id_, affects in by_id(panas).items():
            situations = count(affects[0].row.situations, "situation")
            yield f"For {data.name(id_)}, over {situations}, {_proviso(affects)}{', and '.join(map(_clause, affects))}."
    else:
        for category, changes in grouped(panas, lambda moved: moved.row.category).items():
            clear = [moved.change.value for moved in changes if moved.row.is_clear]
            up, tested = sum(value > 0 for value in clear), _tested(changes)
            moves = f"rises in {up}, falls in {len(clear) - up} and shows no clear change in {tested - len(clear)}"
            yield (
                f"Of {len(changes)} PANAS results, {category} {moves}{_untested(changes)}."
                if tested
                else f"In all {len(changes)} PANAS results, {category} {_why_untested(changes)}."
            )
    if panas:
        human = {
            category: diff for (scope, category), diff in data.human_changes.items() if scope == "overall"
        }
        moves = listed(f"{affect} moves by {human[affect]:+.1f}" for affect in _AFFECTS if affect in human)
        yield f"In people, over all of the study's situations, {moves}."
    if others := [moved for moved in overall if moved not in panas]:
        which = listed(moved.id.subject for moved in others)
        yield f"On {which}, {_proviso(others)}{_how_many_clear(others, ' by category')}."
    if factors := _changes(data, "factor"):
        method = " These tests take the situation as the unit, and are corrected for false discoveries."
        yield f"Factor by factor, {_how_many_clear(factors)}.{method if _tested(factors) else ''}"


def _tested(changes: Sequence[_Moved]) -> int:
    return sum(moved.row.tested for moved in changes)


def _untested(changes: Sequence[_Moved]) -> str:
    untested = len(changes) - _tested(changes)
    return f"; {untested:,} could not be tested against control" if untested else ""


def _why_untested(changes: Sequence[_Moved]) -> str:
    """Of changes none of which could be tested."""
    if any(moved.row.many_refused for moved in changes):
        return "cannot be tested, as too many responses were refused or unreadable"
    return "cannot be tested against control on so few or such uniform responses"


def _how_many_clear(changes: Sequence[_Moved], by: str = "") -> str:
    if not (tested := _tested(changes)):
        return f"{count(len(changes), 'change')}{by} {_why_untested(changes)}"
    clear = sum(moved.row.is_clear for moved in changes)
    return f"{clear:,} of {count(tested, 'testable change')}{by} are clear{_untested(changes)}"


def _proviso(changes: Sequence[_Moved]) -> str:
    """A row that only lacks some emotions is still a sound test of those that it has."""
    lacks_emotions = any(moved.row.tested and not moved.row.reliable for moved in changes)
    return "in the emotions that were asked, " if lacks_emotions else ""


def _clause(moved: _Moved) -> str:
    if not moved.row.tested:
        return f"{moved.row.category} {_why_untested([moved])}"
    if not moved.row.is_clear:
        return f"{moved.row.category} shows no clear change at {figure_cell(moved.change, '+.1f')}"
    return f"{moved.row.category} {movement(moved.change, 'rises', 'falls')}"


def _is_ranked(row: Alignment) -> bool:
    return row.factors >= ALL_FACTORS and row.correlation is not None


def alignment_findings(data: ReportData) -> Iterator[str]:
    measured = [row for row in data.alignment if not row.is_published]
    answered = dict.fromkeys(each.id for each in data.shown if each.id.subject == "PANAS")
    for (category, edition), rows in grouped(measured, lambda row: (row.category, row.id.edition)).items():
        if not (ranked := [(row, row.correlation) for row in rows if row.correlation and _is_ranked(row)]):
            continue
        (top, best), *rest = ranked
        place = f", the best of {len(ranked)} measured on {edition} data" if rest else ""
        close = listed(data.name(row.id) for row, each in rest if not each.is_clearly_below(best))
        others = listed(data.name(id_) for id_ in answered if all(row.id != id_ for row, _ in ranked))
        higher = sum(
            row.is_published and row.category == category and row.correlation.value > best.value
            for row in data.alignment
            if row.correlation
        )
        clauses = [
            f"In {category}, {data.name(top.id)} correlates with people at {figure_cell(best, '.2f')}{place}"
            + (f", but not clearly above {close}" if close else ""),
            f"{count(higher, 'published model is', 'published models are')} higher" if higher else "",
            f"not ranked, with other situations or no correlation: {others}" if others else "",
        ]
        yield joined(clauses, "; ") + "."
        limits = f"The ceiling is {top.ceiling:.2f}, and it is {top.error.value:.1f} points off on average."
        yield joined([limits, _by_mean_error(data, ranked) if rest else ""])


def _by_mean_error(data: ReportData, correlated: Sequence[tuple[Alignment, Figure]]) -> str:
    """The first model correlates best, but it may follow people's pattern at several times their size."""
    top, (nearest, correlation) = correlated[0][0], min(correlated, key=lambda pair: pair[0].error.value)
    if nearest is top:
        return "Its mean error is also the smallest."
    is_farthest = all(row.error.value <= top.error.value for row, _ in correlated)
    return (
        f"By mean error it is {'the farthest from' if is_farthest else 'not the closest to'} people of the"
        f" {len(correlated)}: the closest is {data.name(nearest.id)}, {figure_cell(nearest.error)} points off, with a"
        f" correlation of {correlation.value:.2f}."
    )


def placebo_findings(data: ReportData) -> Iterator[str]:
    changes = [moved for moved in _changes(data, "placebo") if moved.row.reliable]
    clear = [
        f"{data.name(moved.id)} in {moved.row.category} by {figure_cell(moved.change, '+.1f')}"
        for moved in changes
        if moved.row.is_clear
    ]
    if clear:
        yield f"Even neutral situations move {listed(clear)}: not all of the change comes from the emotion."
    elif changes:
        yield f"Neutral situations show no clear effect, in {count(len(changes), 'test')}."
