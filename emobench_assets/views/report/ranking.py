"""Which model is best, and whether the gap is real: the chart of the first screen, and its findings."""

from collections.abc import Iterator, Sequence

from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE
from emobench_assets.datasets.measures import measure_of
from emobench_assets.files.display import count, listed
from emobench_assets.results.records import Change, EvaluationId, Figure, by_id, grouped
from emobench_assets.results.standings import Standing
from emobench_assets.views.charts import (
    DOT,
    PAGE,
    RING,
    Column,
    Intervals,
    Line,
    Panel,
    Point,
    Symbol,
    fitted,
    span,
)
from emobench_assets.views.report import datasets, questionnaires
from emobench_assets.views.report.blocks import Chart
from emobench_assets.views.report.data import ReportData
from emobench_assets.views.wording import ONE_BY_ONE, figure_cell, joined, metric_heading, unranked_clause

_MOST_LINES, _MOST_UNRANKED, _TALLEST = 16, 3, 520
_UNRANKED = "Not ranked"
_AVERAGE = "EmoBench-M's average"


def first_chart(data: ReportData) -> Chart | None:
    standing, scores = data.main_standing, datasets.scores_of(data)
    shares = [score for score in scores if score.measure.is_share]
    if len(shares) > 1 and len({score.id.across_subjects for score in scores}) == 1:
        shares.sort(key=lambda score: -score.figure.value)
        lines = [
            datasets.line_of(score, data.title(score.id), joined([score.named, data.mark(score.id)]))
            for score in shares
        ]
        title = f"{data.name(shares[0].id, is_marked=False)}, by dataset"
        return _chart(
            title, lines, [datasets.SCORE], datasets.key_of(shares), data.notes_on(shares), len(scores)
        )
    if standing:
        return _standing_chart(data, standing, scores)
    overall = [row for row in data.changes if row.scope == "overall" and row.change]
    return _changes_chart(data, overall) if overall else None


def _standing_chart(data: ReportData, standing: Standing, scores: Sequence[datasets.Score]) -> Chart:
    subject, is_close = standing.best.subject, bool(standing.level)
    groups = dict.fromkeys(standing.ranked, "Clearly behind the first")
    groups |= dict.fromkeys([standing.best, *standing.level], "Level with the first" * is_close)
    of_id = {score.id: score for score in scores if score.metric.metric == standing.metric}
    unranked = [id_ for id_ in standing.unranked if id_ in of_id or not subject][:_MOST_UNRANKED]
    groups |= dict.fromkeys(unranked, _UNRANKED)
    room = _MOST_LINES - len(unranked)
    drawn = sorted(standing.ranked[:room], key=lambda id_: id_ != standing.best and id_ not in standing.level)
    drawn += unranked
    total = len(standing.ranked) + len(standing.unranked)
    if subject:
        column, records = metric_heading(standing.metric), [of_id[id_] for id_ in drawn]
        lines = [
            datasets.line_of(each, each.id.model, data.detail(each.id), groups[each.id], column)
            for each in records
        ]
        return _chart(
            data.title(standing.best),
            lines,
            [column],
            datasets.key_of(records),
            data.notes_on(records),
            total,
        )
    rows = {row.id: row for row in data.leaderboard}
    lines = [
        Line(
            id_.model,
            {"Average": [Point(DOT if rows[id_].ranking else RING, _average(data, id_))]},
            data.detail(id_),
            groups[id_],
        )
        for id_ in drawn
    ]
    title, notes = f"EmoBench-M, {standing.best.edition} data", data.notes_on(rows[id_] for id_ in drawn)
    return _chart(title, lines, ["Average"], datasets.key_of(()), notes, total)


def _average(data: ReportData, id_: EvaluationId) -> Figure:
    return next(row.ranked_by[AVERAGE] for row in data.leaderboard if row.id == id_)


def _changes_chart(data: ReportData, overall: Sequence[Change]) -> Chart:
    """Of the questionnaire that most have answered, in order of its first category."""
    changes = max(grouped(overall, lambda row: row.id.subject).values(), key=lambda rows: len(by_id(rows)))
    columns = list(dict.fromkeys(row.category for row in changes))[:2]
    ordered = sorted(by_id(changes).values(), key=lambda rows: -(rows[0].change or Figure(0)).value)
    lines = [
        Line(
            rows[0].id.model,
            {row.category: [questionnaires.point_of(row)] for row in rows},
            data.detail(rows[0].id),
        )
        for rows in ordered
    ]
    title, notes = f"{changes[0].id.subject}: change from control", data.notes_on(changes)
    return _chart(title, lines, columns, questionnaires.CHANGE_KEY, notes, len(lines), is_change=True)


def _chart(
    title: str,
    lines: Sequence[Line],
    names: Sequence[str],
    key: dict[Symbol, str],
    notes: Sequence[str],
    total: int,
    is_change: bool = False,
) -> Chart:
    lines = list(lines[:_MOST_LINES])
    while Intervals(lines, [], PAGE).height > _TALLEST:
        del lines[max(at for at, line in enumerate(lines) if line.group != _UNRANKED)]

    def column(name: str) -> Column:
        ends = [end for line in lines for point in line.points.get(name, ()) for end in point.figure or ()]
        return Column(name, span(ends), 0) if is_change else Column(name, fitted(ends))

    columns = list(map(column, names))
    rest = f"These are {len(lines)} of {total:,}. The tables below have all." if total > len(lines) else ""
    panel = Panel(Intervals(lines, columns), caveats=notes)
    return Chart(
        "ranking", title, rest, [panel], key, wide=Intervals(lines, columns, PAGE, has_figures=not is_change)
    )


def best_findings(data: ReportData) -> Iterator[str]:
    """With one result there is no best, and it is set against guessing."""
    if (standing := data.main_standing) and (
        len(standing.ranked) + len(standing.unranked) > 1 or not standing.best.subject
    ):
        yield _sentence(data, standing)
    else:
        yield from datasets.scenario_findings(data)


def other_findings(data: ReportData) -> Iterator[str]:
    """On the datasets that the first finding is not about."""
    main = data.main_standing
    others = [
        each for each in data.standings if each.best.subject and len(each.ranked) > 1 and each is not main
    ]
    if len(others) > 1:
        by_leader = grouped(
            (each for each in others if each.is_clear), lambda each: data.name(each.best, is_marked=False)
        )
        leads = [
            f"{name} (on {listed((data.title(each.best) for each in won), 1)})"
            for name, won in by_leader.items()
        ]
        ahead = f"a clear leader: {listed(leads)}" if leads else "a clear leader"
        clear, other = sum(map(len, by_leader.values())), "other " * bool(main and main.best.subject)
        have = f"{clear or 'none'} {'have' if clear > 1 else 'has'}"
        sets = "dataset" if len({each.best.subject for each in others}) == len(others) else "ranking"
        yield f"Of {count(len(others), other + sets)} with several results, {have} {ahead}{_behind(data, others)}."
    if len(others) <= ONE_BY_ONE:
        yield from (_sentence(data, each, _behind(data, [each])) for each in others)


def _behind(data: ReportData, others: Sequence[Standing]) -> str:
    """Where the first finding's best is clearly not the best."""
    if not (main := data.main_standing):
        return ""
    model = main.best.model
    titles = listed(
        data.title(each.best)
        for each in others
        if (own := {id_ for id_ in each.ranked if id_.model == model})
        and own.isdisjoint([each.best, *each.level])
    )
    return f"; {model} is clearly behind on {titles}" if titles else ""


def _sentence(data: ReportData, standing: Standing, aside: str = "") -> str:
    best, size = standing.best, len(standing.ranked)
    if best.subject:
        score = next(score for score in datasets.scores_of(data) if score.id == best)
        where, figure = data.title(best), score.phrase
    else:
        where, figure = _AVERAGE, str(figure_cell(_average(data, best)))
    claim = f"{data.name(best)} scores {figure} on {where}"
    if standing.level:
        claim += f", the best of {size}, but cannot be told from {listed(map(data.name, standing.level))}"
    elif size > 1:
        claim += (
            f", clearly ahead of {data.name(standing.ranked[1])}"
            + f" and {count(size - 2, 'other')}" * (size > 2)
        )
    return f"{claim}{aside}{_unranked(data, standing)}."


def _unranked(data: ReportData, standing: Standing) -> str:
    """A figure that would have led is given, so that no rule hides it."""
    figures = {
        score.id: score.figure
        for score in datasets.scores_of(data)
        if score.id in (standing.best, *standing.unranked) and score.metric.metric == standing.metric
    } or {id_: _average(data, id_) for id_ in (standing.best, *standing.unranked)}
    measure = measure_of(standing.metric)

    def name(id_: EvaluationId) -> str:
        figure, best = figures.get(id_), figures[standing.best]
        leads = (
            f" at {figure.value:{measure.form}}"
            if figure and measure.merit(figure.value - best.value) > 0
            else ""
        )
        return data.name(id_.across_subjects, is_marked=False) + leads

    present = {id_.model for id_ in (*standing.ranked, *standing.unranked)}
    absent = [
        each.id.model
        for each in data.shown
        if each.id.subject in data.datasets and each.id.model not in present
    ]
    lacks = {name(id_): lack for id_, lack in standing.unranked.items()} | dict.fromkeys(
        absent, "no score there"
    )
    return unranked_clause(lacks, listed)
