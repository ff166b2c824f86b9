"""EmoBench-M's average and dimensions beside the published ones: the report's section, and its findings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.leaderboard import (
    AVERAGE,
    DIMENSIONS,
    PUBLISHED,
    PUBLISHED_JUDGE,
    SCENARIO_CODES,
    is_papers_judge,
)
from emobench_assets.files.display import count, listed
from emobench_assets.results.records import EvaluationId, Ranked, grouped
from emobench_assets.store.table import OFFICIAL
from emobench_assets.views.charts import (
    DIAMOND,
    DOT,
    RING,
    SQUARE,
    TICK,
    WIDE,
    Column,
    Intervals,
    Line,
    Panel,
    Point,
)
from emobench_assets.views.report.blocks import Block, Cells, Chart, Hint, Section, Table, identity
from emobench_assets.views.report.data import Judging, Progress, ReportData
from emobench_assets.views.wording import ONE_BY_ONE, figure_cell, joined

CREDIT = "Published figures: Hu et al., “EmoBench-M”, arXiv 2502.04424 v3, and its website."
BOLD = "A score in bold is clearly ahead of the others on the same data."

_TITLES = {AVERAGE: "Average", **{dimension: dimension.upper() for dimension in DIMENSIONS}}
_HEADINGS = _TITLES | {dataset.code.lower(): dataset.title for dataset in DATASETS.values()}
_COLUMNS = [Column(title, (0, 100)) for title in _TITLES.values()]
_BASELINES = {"Human": DIAMOND, "Random": TICK}
_KEY = {
    DOT: "measured here, with 95% interval",
    RING: "on a part of the samples",
    SQUARE: "published",
    DIAMOND: "Human",
    TICK: "Random",
}
_OFFICIAL_GROUP, _RANKING, _ANSWERED_ONLY = "Official data", "Ranking", "Answered only"
_MOST_MEASURED = 60
_DIMENSIONS = (
    "FER is foundational emotion recognition, CEU conversational emotion understanding, and SCEA socially complex"
    " emotion analysis."
)


@dataclass(frozen=True)
class _Gaps:
    """What a measured row lacks: datasets, samples or the judge's scores."""

    begun: Mapping[str, Progress]
    """By dataset."""

    @classmethod
    def of(cls, data: ReportData, row: Ranked) -> "_Gaps":
        ids = (row.id._replace(subject=name) for name in DATASETS)
        return cls({id_.subject: data.progress[id_] for id_ in ids if id_ in data.progress})

    @property
    def lacking(self) -> list[str]:
        return [name for name in DATASETS if name not in self.begun]

    @property
    def partly_run(self) -> dict[str, Progress]:
        return {name: progress for name, progress in self.begun.items() if progress.partly_run}

    @property
    def unjudged(self) -> dict[str, Judging]:
        return {name: progress.unjudged for name, progress in self.begun.items() if progress.unjudged}

    @property
    def label(self) -> str:
        """A few words for a chart; none for a complete result."""
        lacks = f"lacks {count(len(self.lacking), 'dataset')}" if self.lacking else ""
        judged = (f"LR {judging.label}" for judging in self.unjudged.values())
        return joined([lacks, "partly run" if self.partly_run else "", *judged], ", ")

    @property
    def reason(self) -> str:
        """Clauses about "it", the model; none for a complete result."""
        clauses = []
        if len(self.lacking) > len(self.begun) > 0:
            clauses.append(f"it has replies on only {len(self.begun)} of the {len(DATASETS)} datasets")
        elif self.lacking:
            clauses.append(f"it has no replies on {listed(self.lacking, 6)}")
        if partly := self.partly_run:
            answered, size = sum(p.answered for p in partly.values()), sum(p.size for p in partly.values())
            where = listed(partly) if len(partly) < 4 else f"{len(partly)} datasets"
            clauses.append(f"it has answered only {answered:,} of the {size:,} samples of {where}")
        judged = [judging.clause(name) for name, judging in self.unjudged.items()]
        if judged and not clauses:
            return f"it has answered every sample, but {judged[0]}"
        return "; ".join([*clauses, *judged])

    def is_whole(self, score: str) -> bool:
        """Whether the average, or a dimension, rests on all of its samples."""
        unfinished = {*self.lacking, *self.partly_run, *self.unjudged}
        return not any(score == AVERAGE or DATASETS[name].dimension == score.upper() for name in unfinished)


def section(data: ReportData) -> Section:
    measured = _measured(data.leaderboard)
    blocks: list[Block] = []
    if not measured:
        blocks.append(Hint(f"No model has been run on EmoBench-M{data.starter_aside}."))
    else:
        if not any(AVERAGE in row.scores for row in measured):
            text = "No model here has an average yet: it needs all 13 scenarios, and a judge for LR."
            blocks.append(Hint(text, "emobench run --model NAME"))
        blocks += _charts(data, measured)
    # Beside results on other data alone, the published ones would only be in the way.
    by_edition = grouped(data.leaderboard if measured or not data.shown else (), lambda row: row.id.edition)
    blocks += (_table(data, edition, by_edition[edition]) for edition in sorted(by_edition))
    lead = (
        "EmoBench-M asks a model to read emotion in a clip; scores run from 0 to 100. The average is the mean of"
        " three dimensions: foundational emotion recognition (FER), conversational emotion understanding (CEU)"
        " and socially complex emotion analysis (SCEA)."
    )
    return Section("leaderboard", "Leaderboard", blocks, lead)


def judged_by(judges: Iterable[str | None]) -> str:
    names = listed(filter(None, judges))
    return f"Free text was judged here by {names}." if names else ""


def _measured(rows: Iterable[Ranked]) -> list[Ranked]:
    return [row for row in rows if not row.is_published]


def _in_order(rows: Iterable[Ranked]) -> list[Ranked]:
    """Each ranking by itself and best first, beginning with the published one."""

    def place(row: Ranked) -> tuple[bool, str, float]:
        average = row.ranked_by.get(AVERAGE)
        return not row.is_with_published, row.ranking or "", -average.value if average else 0

    return sorted(rows, key=place)


def _ranking_title(row: Ranked, rows: Iterable[Ranked]) -> str:
    """What sets the row's ranking apart from the others of its edition."""
    if row.is_with_published:
        return "The paper's samples and judge"
    if len({other.ranking for other in rows if other.id.edition == row.id.edition} - {None, PUBLISHED}) > 1:
        # A home has one judge at a time, so only the samples differ.
        return f"Samples {(row.sample_hash or '')[:6]}" if row.ranking else ""
    if row.id.edition == OFFICIAL:
        return "Other samples" if is_papers_judge(row.judge) else "Another judge"
    return ""


def _charts(data: ReportData, measured: Sequence[Ranked]) -> list[Chart]:
    """An incomplete result has a chart apart, since any place among the ranked ones would read as a rank."""
    complete = [row for row in measured if not _Gaps.of(data, row).reason]
    others = [row for row in measured if row not in complete and row.scores.keys() & _TITLES]
    charts = [_ranked_chart(data, complete), *([_unranked_chart(data, others)] if others else [])]
    return charts if complete else charts[::-1]


def _ranked_chart(data: ReportData, complete: Sequence[Ranked]) -> Chart:
    drawn, left_out = _newest(data, complete)
    rows = _in_order(row for row in data.leaderboard if row.is_published or row in drawn)
    lines = _by_edition(
        _published_line(row) if row.is_published else _line(data, row, ranking=_ranking_title(row, rows))
        for row in rows
    )
    caption = f"{CREDIT} They have no intervals, and their LR was judged by {PUBLISHED_JUDGE}."
    if any(row.is_with_published for row in drawn):
        caption += " They leave out replies with no label, and so do the results drawn among them."
    return Chart(
        "leaderboard",
        "Average and dimensions" if complete else "Published averages and dimensions",
        joined([caption, judged_by(row.judge for row in drawn)]),
        [Panel(Intervals(lines, _COLUMNS[:1]), caveats=data.notes_on(drawn))],
        _KEY,
        wide=Intervals(lines, _COLUMNS, WIDE),
        left_out=left_out,
    )


def _unranked_chart(data: ReportData, rows: Sequence[Ranked]) -> Chart:
    drawn, left_out = _newest(data, rows)
    baselines = [row for row in data.leaderboard if row.is_published and row.id.model in _BASELINES]
    lines = _by_edition(_line(data, row, baselines) for row in drawn)
    caption = (
        "In order of name. A dimension needs all of its datasets, and the average all 13 and a judge for LR."
        f" Human and Random are on the official sample. {CREDIT}"
    )
    halves = _COLUMNS[:2], _COLUMNS[2:]
    panels = [Panel(Intervals(lines, columns), caveats=data.notes_on(drawn)) for columns in halves]
    title, wide = "Incomplete results, which have no rank", Intervals(lines, _COLUMNS, WIDE)
    return Chart("leaderboard_unranked", title, caption, panels, _KEY, wide, left_out=left_out)


def _newest(data: ReportData, rows: Sequence[Ranked]) -> tuple[list[Ranked], str]:
    groups, left_out = data.newest(rows, _MOST_MEASURED)
    return [row for (row,) in groups], left_out


def _by_edition(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: (line.group == _OFFICIAL_GROUP, line.group))


def _published_line(row: Ranked) -> Line:
    symbol = _BASELINES.get(row.id.model, SQUARE)
    points = {title: [Point(symbol, row.scores[name])] for name, title in _TITLES.items()}
    return Line(row.id.model, points, group=_OFFICIAL_GROUP)


def _line(data: ReportData, row: Ranked, baselines: Sequence[Ranked] = (), ranking: str = "") -> Line:
    gaps = _Gaps.of(data, row)
    points = {
        title: [
            *(Point(_BASELINES[baseline.id.model], baseline.scores[name]) for baseline in baselines),
            Point(DOT if gaps.is_whole(name) else RING, row.ranked_by[name]),
        ]
        for name, title in _TITLES.items()
        if name in row.ranked_by
    }
    edition = f"{row.id.edition.capitalize()} data"
    if row.id.edition == OFFICIAL and (row.is_with_published or not ranking):
        group = _OFFICIAL_GROUP
    else:
        group = f"{edition}, {ranking.lower()}" if ranking else f"{edition}: not comparable"
    detail = joined([data.detail(row.id, always="variant"), gaps.label], ", ")
    return Line(row.id.model, points, detail, group, stands_out=True)


def _table(data: ReportData, edition: str, rows: Sequence[Ranked]) -> Table:
    gaps = {row.id: _Gaps.of(data, row) for row in _measured(rows)}
    incomplete = [row for row in _measured(rows) if gaps[row.id].reason]
    names = [name for name in (*_TITLES, *SCENARIO_CODES) if any(name in row.scores for row in rows)]
    has_rankings = len({_ranking_title(row, rows) for row in rows if row.ranking}) > 1
    has_unread = edition == OFFICIAL and any(
        row.answered_only[AVERAGE].value != row.scores[AVERAGE].value
        for row in rows
        if AVERAGE in row.answered_only
    )

    leaders = set(_leaders(data, rows))

    def cells(row: Ranked) -> Cells:
        reason, partly_run = ("", {}) if row.is_published else (gaps[row.id].reason, gaps[row.id].partly_run)
        # The stored ranks count earlier rounds too, which are not shown.
        ahead = sum(0 < (other.rank or 0) < (row.rank or 0) for other in rows if other.ranking == row.ranking)
        ranking = _ranking_title(row, rows) if row.ranking and not reason else ""
        if row.ranking and not (reason or row.rank or row.is_published):
            reason = "no other result has its samples and judge"
        # A published row's first remark is the credit, which stands under the table once.
        caveats = row.caveats[1:] if row.is_published else row.caveats
        return {
            "Model": row.id.model,
            "Rank": "none" if reason else str(1 + ahead) if row.rank else "",
            "Source": "published" if row.is_published else "measured",
            _RANKING: (ranking or "Incomplete") if has_rankings else "",
            _ANSWERED_ONLY: figure_cell(row.answered_only.get(AVERAGE)) if has_unread else "",
            **{
                _HEADINGS[name]: replace(figure_cell(row.scores.get(name)), is_bold=(row.id, name) in leaders)
                for name in names
            },
            "Partly run": ", ".join(
                f"{DATASETS[name].title} {p.partly_run}" for name, p in partly_run.items()
            ),
            "Judge": row.judge or "",
            **identity(row.id),
            "Note": joined([reason and f"No rank: {reason}.", *(caveat.text for caveat in caveats)]),
        }

    notes = [
        "Scores from 0 to 100, with 95% intervals. Ranks ignore the intervals.",
        BOLD * bool(leaders),
        _DIMENSIONS,
    ]
    if has_rankings:
        notes.append("Results on other samples, or under another judge, have no common rank.")
    if has_unread:
        notes.append(
            f"“{_ANSWERED_ONLY}” is the average without the replies that have no label. The published figures are"
            " all of that kind, so it decides the rank among them. Our other figures count such replies as wrong."
        )
    if incomplete:
        notes.append("Incomplete results have no rank, and come last in order of name.")
    notes.append(judged_by(row.judge for row in _measured(rows)))
    is_official = edition == OFFICIAL
    notes.append(
        CREDIT if is_official else "Not the official sample: do not rank these against published figures."
    )
    ordered = _in_order(row for row in rows if row not in incomplete) + sorted(
        incomplete, key=lambda r: r.id.model
    )
    dimensions = [name.upper() for name in DIMENSIONS]
    has_dimension = any(name in names for name in DIMENSIONS)
    return Table(
        f"leaderboard_{edition}",
        f"Leaderboard, {edition} data",
        list(map(cells, ordered)),
        joined(notes),
        folded=is_official or len(rows) > 10,
        heading=(_RANKING,) if has_rankings else (),
        short=("Rank", _ANSWERED_ONLY, "Average", *dimensions)
        if has_dimension
        else [_HEADINGS[name] for name in names],
        bare=[*dimensions, *(["Average"] if has_unread else [])] if AVERAGE in names else (),
    )


def _leaders(data: ReportData, rows: Sequence[Ranked]) -> Iterator[tuple[EvaluationId, str]]:
    """Each row and column that is clearly ahead. A published figure has no interval, so it must lie below the row's."""
    by_run = {row.id: row for row in rows}
    for standing in (each for each in data.standings if each.is_clear and not data.metric):
        dataset, row = DATASETS.get(standing.best.subject), by_run.get(standing.best.across_subjects)
        name = dataset.code.lower() if dataset else "" if standing.best.subject else AVERAGE
        if row and (figure := row.scores.get(name)):
            others = [
                (other, other.scores[name].value)
                for other in rows
                if other is not row and name in other.scores
            ]
            if all(
                figure.is_above(value) if other.is_published else figure.value > value
                for other, value in others
                if other.id.model != "Human"
            ):
                yield row.id, name


def ranked_findings(data: ReportData) -> Iterator[str]:
    published = [row.scores[AVERAGE].value for row in data.leaderboard if row.is_published and row.rank]
    whole = [row for row in _in_order(_measured(data.leaderboard)) if row.ranking]
    for top, *rest in grouped(whole, lambda row: (row.id.edition, row.judge, row.ranking)).values():
        average, strict = top.ranked_by[AVERAGE], top.scores[AVERAGE]
        claim = (
            f"On {top.id.edition} data, with {top.judge} as judge, {data.name(top.id, always='variant')} averages"
            f" {figure_cell(average)}"
        )
        if average.value != strict.value:
            claim += f" over the replies with a label ({strict.value:.1f} with the others counted as wrong)"
        if close := listed(
            data.name(id_) for each in data.standings if each.best == top.id for id_ in each.level
        ):
            yield f"{claim}, but cannot be told from {close}."
        elif rest:
            yield f"{claim}, clearly the highest of {1 + len(rest)} measured."
        else:
            yield f"{claim}."
        if top.is_with_published:
            above, below = sum(map(average.is_below, published)), sum(map(average.is_above, published))
            yield f"Of {len(published)} published averages, {above} lie above its interval and {below} below."
        elif top.id.edition == OFFICIAL:
            yield f"It has no place among the published averages: {_why_apart(top)}."
    for edition, rows in grouped(whole, lambda row: row.id.edition).items():
        if len({row.ranking for row in rows}) > 1:
            yield f"The results on {edition} data differ in their samples or judge, and have no common rank."


def _why_apart(row: Ranked) -> str:
    """Of a whole result on official data that is not ranked with the published ones."""
    if not is_papers_judge(row.judge):
        return f"they had another judge for LR, {PUBLISHED_JUDGE}"
    if AVERAGE not in row.answered_only:
        return "they leave out replies with no label, and in one scenario it has no other"
    return "they rest on other samples"


def unranked_findings(data: ReportData) -> Iterator[str]:
    gaps = {row.id: _Gaps.of(data, row) for row in _measured(data.leaderboard)}
    incomplete = [row for row in _measured(data.leaderboard) if gaps[row.id].reason]
    incomplete.sort(key=lambda row: (len(gaps[row.id].lacking), row.id.model))
    by_reason = list(grouped(incomplete, lambda row: gaps[row.id].reason).items())
    for reason, rows in by_reason[:ONE_BY_ONE]:
        if len(rows) > 1:
            yield f"Each of {listed(data.name(row.id) for row in rows)} has no rank: {reason}."
            continue
        (row,) = rows
        scores = listed(
            f"{figure_cell(row.scores[name])} in {name.upper()}"
            for name in DIMENSIONS
            if name in row.scores and gaps[row.id].is_whole(name)
        )
        lacks = "rank" if AVERAGE in row.scores else "average"
        yield joined([f"{data.name(row.id)} has no {lacks}: {reason}.", scores and f"It scores {scores}."])
    if rest := [data.name(row.id) for _, rows in by_reason[ONE_BY_ONE:] for row in rows]:
        yield f"The leaderboard's table says what is missing for {listed(rest)}."
