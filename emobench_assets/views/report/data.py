"""The results that the report shows, and what it calls them."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.judge import CRITERIA
from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE, rounded_down
from emobench_assets.errors import require_name
from emobench_assets.files.display import listed
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.results.choice import (
    NEARLY_ALL,
    Distinctions,
    comes_after,
    find_metric,
    latest,
    latest_full,
    score_metrics,
    without_starter,
)
from emobench_assets.results.curves import Curve, curves_of
from emobench_assets.results.drift import against_first_round, may_drift
from emobench_assets.results.reader import Results
from emobench_assets.results.records import (
    Ablation,
    Alignment,
    CalibrationBin,
    Change,
    Confusion,
    Consistency,
    Drift,
    ErrorCount,
    Evaluation,
    EvaluationId,
    Figure,
    Metric,
    OrderEffect,
    Pair,
    R,
    Ranked,
    Record,
    Robustness,
    Slice,
    Source,
    Usage,
    Verdict,
    grouped,
)
from emobench_assets.results.slicing import Slicer, Slices
from emobench_assets.results.standings import Standing
from emobench_assets.sharing.privacy import StandIns
from emobench_assets.store.home import Home
from emobench_assets.store.table import STARTER
from emobench_assets.study.caveats import Caveat, note_of
from emobench_assets.views.report.blocks import left_out
from emobench_assets.views.viewer_links import viewer_origin
from emobench_assets.views.wording import joined, subject_heading

MARK = "†"
"""Follows the name of a result that has caveats."""

_SITUATIONS = f"""
    SELECT side, count(DISTINCT situation_id) FILTER (status NOT IN {OUR_FAILURES}),
        bool_or(situation_id = 'control' AND status = 'ok')
    FROM chosen GROUP BY side"""
_FAILURES = "SELECT side, status, count(*) FROM chosen WHERE status != 'ok' GROUP BY ALL ORDER BY ALL"
_MISTAKES = """
    SELECT model, round, variant, edition, dataset, expected, predicted, count(*) AS n
    FROM chosen WHERE status = 'ok' AND NOT correct GROUP BY ALL ORDER BY n DESC, expected, predicted"""
_VERDICTS = """
    SELECT side, judge, count(*) FILTER (status != 'no_explanation'), count(*) FILTER (status = 'ok'),
        count(*) FILTER (status = 'unparsed'),
        count(*) FILTER (status = 'error' AND logic_reply IS NULL)
            + count(*) FILTER (status = 'error' AND multimodal_reply IS NULL)
    FROM chosen GROUP BY ALL ORDER BY ALL"""
_AS_EXAMPLES = {
    "predictions": """
        SELECT * REPLACE (coalesce(reply, predicted) AS reply), dataset AS subject, sample_id AS item FROM chosen""",
    "responses": """
        SELECT *, questionnaire AS subject, situation_id AS item,
            NULL::BOOLEAN AS correct, NULL::VARCHAR AS expected, NULL::VARCHAR AS predicted FROM chosen""",
}
# Up to three replies of each kind: first one for each of the commonest mistakes or failures, then by a hash.
_EXAMPLES = f"""
    , sorted AS (
        SELECT side, model, round, variant, edition, subject, item, status, correct, expected, predicted, reply,
            reasoning, content_hash, if(status = 'ok', [expected, predicted], [status]) AS fault,
            CASE WHEN status != 'ok' THEN 'unreadable' WHEN NOT correct THEN 'wrong' ELSE 'other' END AS kind
        FROM ({{replies}}) WHERE reply IS NOT NULL AND status NOT IN {OUR_FAILURES}
    ), counted AS (
        SELECT *, count(*) OVER alike AS times, row_number() OVER (alike ORDER BY md5(item), reply) AS turn
        FROM sorted WINDOW alike AS (PARTITION BY side, fault)
    ), picked AS (
        SELECT *, row_number() OVER (PARTITION BY side, kind ORDER BY turn, times DESC, fault) AS place
        FROM counted QUALIFY place <= 3
    )
    SELECT picked.*, a.prompt, a.text AS words FROM picked LEFT JOIN annotations a
    ON (a.dataset, a.edition, a.sample_id) = (subject, picked.edition, item) AND a.content_hash = picked.content_hash
    ORDER BY side, place"""


@dataclass(frozen=True)
class Example(Record):
    """A reply to quote."""

    kind: str
    """wrong, unreadable or other."""
    item: str
    """The id of its sample or situation."""
    status: str
    correct: bool | None
    expected: str | None
    predicted: str | None
    reply: str
    reasoning: str | None
    prompt: str | None
    words: str | None


@dataclass(frozen=True)
class Judging:
    """How far the judge that is set has come with one evaluation's explanations."""

    judge: str | None
    earlier_judges: Sequence[str]
    explanations: int = 0
    scored: int = 0
    unreadable: int = 0
    unanswered: int = 0
    """Calls with no reply. `judgments` does not tell one that failed from one that was never made."""

    @property
    def calls(self) -> int:
        return len(CRITERIA) * self.explanations

    @property
    def is_done(self) -> bool:
        return self.judge is not None and self.scored == self.explanations

    @property
    def label(self) -> str:
        return f"{rounded_down(self.scored, self.explanations)} judged" if self.scored else "not judged yet"

    def clause(self, dataset: str) -> str:
        """Why it is not done, as a clause about "it", the model."""
        what = "laughter explanations (LR)" if dataset in DATASETS else f"answers on {dataset}"
        earlier = listed(self.earlier_judges)
        unused = f" (scores by {earlier}, no longer the judge, are not used)" if earlier else ""
        if self.judge is None:
            return f"no judge is set to score its {what}{unused}"
        if self.unanswered == self.calls:
            return f"the judge, {self.judge}, has not scored its {what} yet{unused}"
        causes = {
            f"{self.unanswered:,} of {self.calls:,} calls to the judge failed or were not made": self.unanswered,
            f"the judge's reply has no score for {self.unreadable:,}": self.unreadable,
        }
        why = " and ".join(cause for cause, amount in causes.items() if amount)
        done = f"{self.scored:,} of its {self.explanations:,} {what}"
        return f"the judge, {self.judge}, has scored {done}, as {why}{unused}"


@dataclass(frozen=True)
class Progress:
    """How far one evaluation of a dataset has come. Unlike `Evaluation`, it counts the samples that an import lacks."""

    answered: int
    size: int
    judging: Judging | None

    @property
    def partly_run(self) -> str:
        """The share that has been answered, unless all has."""
        return rounded_down(self.answered, self.size) if self.answered < self.size else ""

    @property
    def unjudged(self) -> Judging | None:
        return self.judging if self.judging and not self.judging.is_done else None


@dataclass(frozen=True)
class ReportData:
    """`evaluations` (oldest first), `drift`, `usage` and `failures` cover every round, or only the chosen `round`.

    The rest is about those in `shown`: for each model, variant, edition and subject, the latest round that is not
    much smaller than an earlier one.
    """

    datasets: Datasets
    viewer_origin: str
    round: str | None
    metric: str | None
    """The one to rank by, on the datasets that have it."""
    distinctions: Distinctions
    """Among these, and all that a report of the whole home would have."""
    evaluations: Sequence[Evaluation]
    shown: Sequence[Evaluation]
    hides_starter: bool
    """Whether there are results on starter data, which give way to others."""
    without_control: Sequence[EvaluationId]
    caveats: Mapping[EvaluationId, Sequence[Caveat]]
    """Also of the leaderboard's measured rows."""
    progress: Mapping[EvaluationId, Progress]
    """Of every dataset with a reply in a row of the leaderboard, also one that a later round has replaced."""
    leaderboard: Sequence[Ranked]
    standings: Sequence[Standing]
    """For each ranking of the leaderboard, and for each dataset and edition."""
    standouts: Sequence[Slices]
    curves: Sequence[Curve]
    metrics: Sequence[Metric]
    slices: Sequence[Slice]
    confusion: Sequence[Confusion]
    errors: Sequence[ErrorCount]
    calibration: Sequence[CalibrationBin]
    robustness: Sequence[Robustness]
    changes: Sequence[Change]
    reliability: Sequence[Consistency]
    order_effects: Sequence[OrderEffect]
    verdicts: Sequence[Verdict]
    alignment: Sequence[Alignment]
    human_changes: Mapping[tuple[str, str], float]
    """People's on PANAS, by the scope's id and the category."""
    ablations: Sequence[Ablation]
    drift: Sequence[Drift]
    since_first: Sequence[Drift]
    failures: Mapping[EvaluationId, Mapping[str, int]]
    """The count of each status but ok."""
    mistakes: Sequence[Confusion]
    """The commonest first."""
    examples: Sequence[Example]
    usage: Sequence[Usage]
    sources: Sequence[Source]

    @property
    def is_starter(self) -> bool:
        return any(evaluation.id.edition == STARTER for evaluation in self.shown)

    @property
    def starter_aside(self) -> str:
        """The end of a sentence which says that there are no results of some kind."""
        return ", the starter data aside" if self.hides_starter else ""

    @cached_property
    def subject_title(self) -> str:
        """For a column that names datasets or questionnaires."""
        return subject_heading((each.id.subject for each in self.evaluations), self.datasets).capitalize()

    @cached_property
    def current(self) -> list[Evaluation]:
        """The evaluations that are shown, and later ones that are too small to take their place."""
        shown = {each.id.across_rounds: each for each in self.shown}
        later = (each for each in self.evaluations if comes_after(each, shown[each.id.across_rounds]))
        return sorted([*self.shown, *later], key=_page_order)

    @cached_property
    def main_standing(self) -> Standing | None:
        """EmoBench-M's average where models can be ranked by it, and else the dataset that most have answered."""
        averages = [each for each in self.standings if not each.best.subject and not self.metric]
        chosen = [
            each
            for each in self.standings
            if each.best.subject and each.metric == (self.metric or each.metric)
        ]
        rivals = [each for each in averages if len(each.ranked) > 1] or [*averages, *chosen]
        return max(rivals, key=lambda each: len(each.ranked), default=None)

    def title(self, id_: EvaluationId) -> str:
        """The usual name of its subject, with the edition where results on several are shown."""
        title = self.datasets[id_.subject].title if id_.subject in self.datasets else id_.subject
        editions = {each.id.edition for each in self.shown if each.id.subject == id_.subject}
        return f"{id_.edition} {title}" if len(editions) > 1 else title

    def note_on(self, id_: EvaluationId) -> str:
        return note_of(self.caveats.get(id_, ())) or ""

    def notes_on(self, records: Iterable[Record]) -> list[str]:
        """Each note on these records' evaluations once, after the model and the subjects that it is about."""
        noted = (record.id for record in records if self.note_on(record.id))
        notes = []
        for (_, note), ids in grouped(noted, lambda id_: (id_.across_subjects, self.note_on(id_))).items():
            where = f" on {listed(id_.subject for id_ in ids)}" if ids[0].subject else ""
            notes.append(f"{self.name(ids[0], is_marked=False)}{where}: {note}")
        return notes

    def name(self, id_: EvaluationId, always: str = "", is_marked: bool = True) -> str:
        detail = self.detail(id_, always, is_marked=False)
        return (f"{id_.model} ({detail})" if detail else id_.model) + self.mark(id_) * is_marked

    def mark(self, id_: EvaluationId) -> str:
        return MARK if self.note_on(id_) else ""

    def detail(self, id_: EvaluationId, always: str = "", is_marked: bool = True) -> str:
        """What tells this result from the model's others, if it has any; and the field `always` in any case."""
        parts = (
            f"{word}{getattr(id_, field)}"
            for field, word in (("variant", ""), ("round", "round "), ("edition", "edition "))
            if getattr(id_, field) and (field == always or self._has_several(id_, field))
        )
        return joined([joined(parts, ", "), self.mark(id_) * is_marked])

    def subtitle(self, id_: EvaluationId) -> str:
        """The line under a model's name on a panel of its own."""
        round_ = f"round {id_.round}" if self._has_several(id_, "round") else ""
        return joined([joined([id_.variant, round_, f"{id_.edition} data"], " · "), self.mark(id_)])

    def newest_first(self, records: Iterable[R]) -> list[list[R]]:
        """The records of each model, round, variant and edition. Trial runs come after the others."""
        whole = {
            each.id.across_subjects for each in self.evaluations if each.answered >= NEARLY_ALL * each.planned
        }
        age = {
            each.id.across_subjects: (each.id.across_subjects not in whole, -index)
            for index, each in enumerate(self.evaluations)
        }
        groups = grouped(records, lambda record: record.id.across_subjects)
        return [groups[id_] for id_ in sorted(groups, key=age.__getitem__)]

    def newest(self, records: Iterable[R], most: int) -> tuple[list[list[R]], str]:
        """The first groups of `newest_first` in order of name, and a sentence on those left out."""
        groups = self.newest_first(records)
        return sorted(groups[:most], key=lambda group: group[0].id), left_out(most, len(groups), "newest")

    def _has_several(self, id_: EvaluationId, term: str) -> bool:
        return id_.model in self._by_model and term in self._by_model[id_.model].terms(id_)

    @cached_property
    def _by_model(self) -> dict[str, Distinctions]:
        ids = grouped((each.id for each in self.evaluations), lambda id_: id_.model)
        return {model: Distinctions(of_model, self.datasets) for model, of_model in ids.items()}


def read_report(
    home: Home, models: Sequence[str] = (), round_: str | None = None, metric: str | None = None
) -> ReportData:
    """Of these models, or of all; of this round, or of the latest. Private names are hidden."""
    with Results.open(home) as results:
        _require(results.evaluations, models, round_)
        metric = find_metric(metric, results.metric_names, "The home's results have")
        data = StandIns.of_tables(results.db).hide(_read(results, models, round_, metric))
        return replace(data, datasets=results.datasets, viewer_origin=viewer_origin(home), metric=metric)


def _require(ids: Collection[EvaluationId], models: Sequence[str], round_: str | None) -> None:
    for model in models:
        require_name(model, sorted(id_.model for id_ in ids), f'The home has no results of "{model}".')
        if round_ is not None:
            rounds = sorted(id_.round for id_ in ids if id_.model == model)
            require_name(round_, rounds, f'"{model}" has no results in a round "{round_}".')
    if round_ is not None:
        rounds = sorted(id_.round for id_ in ids)
        require_name(round_, rounds, f'The home has no results in a round "{round_}".')


def _read(results: Results, models: Sequence[str], round_: str | None, metric: str | None) -> ReportData:
    every = [each for each in results.evaluations.values() if not each.robustness_only]
    of_models = [each for each in every if not models or each.id.model in models]
    in_round = [each for each in of_models if round_ in (None, each.id.round)]
    included = without_starter(in_round)
    sizes, without_control = _sizes(results, of_models)
    whole = {
        each
        for each in included
        if each.id.subject in results.datasets and each.answered >= NEARLY_ALL * each.planned
    }
    series = grouped(included, lambda each: each.id.across_rounds).values()
    shown = sorted(
        (latest_full({each: sizes[each] for each in rounds}, whole) for rounds in series), key=_page_order
    )
    included_ids, shown_ids = [each.id for each in included], [each.id for each in shown]
    runs = {id_.across_subjects for id_ in shown_ids}

    def of_shown(kind: type[R]) -> list[R]:
        return sorted(results.read(kind, shown_ids), key=lambda record: record.id)

    def of_latest_full(rounds: Iterable[R], size: Callable[[R], int]) -> R:
        """For a test that need not have been run again in the round that is shown."""
        by_evaluation = {results.evaluations[record.id]: record for record in rounds}
        return by_evaluation[latest_full({each: size(record) for each, record in by_evaluation.items()})]

    ablations = grouped(
        results.read(Ablation, included_ids), lambda row: (row.id.across_rounds, row.base_variant)
    )
    robustness = grouped(results.read(Robustness, included_ids), lambda row: row.id.across_rounds)
    leaderboard = _leaderboard(results.read(Ranked), runs, included)
    runs |= {row.id for row in leaderboard}
    of_datasets = _standings(results, shown_ids, metric)
    alignment = [row for row in results.read(Alignment) if row.is_published or row.id in shown_ids]
    drift = results.read(Drift, included_ids)
    has_starter = any(id_.edition == STARTER for id_ in included_ids)
    included_models, editions = (
        {getattr(id_, field) for id_ in included_ids} for field in ("model", "edition")
    )
    return ReportData(
        datasets={},
        viewer_origin="",
        round=round_,
        metric=None,
        distinctions=Distinctions(
            (each.id for each in (*without_starter(every), *included)), results.datasets
        ),
        evaluations=included,
        shown=shown,
        hides_starter=len(included) < len(in_round),
        without_control=without_control,
        caveats={id_: results.caveats[id_] for id_ in sorted(shown_ids) if id_ in results.caveats}
        | {row.id: row.caveats for row in leaderboard if not row.is_published and not has_starter},
        progress=_progress(results, [id_ for id_ in results.evaluations if id_.across_subjects in runs]),
        leaderboard=sorted(leaderboard, key=lambda row: (_descending(row.scores.get(AVERAGE)), row.id)),
        standings=[*_average_standings(results, leaderboard), *of_datasets],
        standouts=[
            Slicer(results, ids).standouts()
            for standing in of_datasets
            for ids in dict.fromkeys([(standing.best,), tuple(standing.ranked[1::-1])])
        ],
        curves=curves_of(results, shown_ids, metric) if round_ is None else [],
        metrics=of_shown(Metric),
        slices=sorted(of_shown(Slice), key=lambda row: (row.id, row.field, row.value is None, row.label)),
        confusion=of_shown(Confusion),
        errors=of_shown(ErrorCount),
        calibration=of_shown(CalibrationBin),
        robustness=sorted(
            (of_latest_full(rows, lambda row: row.n) for rows in robustness.values()),
            key=lambda row: row.id,
        ),
        changes=sorted(of_shown(Change), key=lambda row: (row.id, row.scope, row.scope_id, row.category)),
        reliability=sorted(of_shown(Consistency), key=lambda row: (row.id, row.category)),
        order_effects=sorted(of_shown(OrderEffect), key=lambda row: row.id),
        verdicts=sorted(of_shown(Verdict), key=lambda row: (row.id, row.category)),
        alignment=sorted(alignment, key=lambda row: (row.category, _descending(row.correlation), row.id)),
        human_changes={
            (scope_id, category): diff
            for scope_id, category, diff in results.query(
                "SELECT scope_id, category, diff FROM human_panas"
            ).rows()
        },
        ablations=sorted(
            (of_latest_full(rows, lambda row: row.pairs) for rows in ablations.values()),
            key=lambda row: (row.id.across_subjects, row.base_variant, row.id.subject),
        ),
        drift=sorted(
            drift,
            key=lambda row: (results.evaluations[row.id].round_started_at, row.id.across_rounds, row.measure),
        ),
        since_first=against_first_round(results, _spans(sizes, [*map(latest, series), *shown], drift)),
        failures=_failures(results, included_ids),
        mistakes=list(map(Confusion.of, results.query_rows("predictions", shown_ids, _MISTAKES).to_dicts())),
        examples=[
            Example.of(row)
            for table, replies in _AS_EXAMPLES.items()
            for row in results.query_rows(table, shown_ids, _EXAMPLES.format(replies=replies)).to_dicts()
        ],
        usage=[
            row
            for row in sorted(results.read(Usage), key=lambda row: (row.id, row.role, row.called_model))
            if row.id.model in included_models and round_ in (None, row.id.round)
            if has_starter or row.id.edition != STARTER
        ],
        sources=sorted(
            (row for row in results.read(Source) if row.id.edition in editions),
            key=lambda row: (row.benchmark, row.id),
        ),
    )


def _leaderboard(
    rows: Sequence[Ranked], runs: Collection[EvaluationId], included: Sequence[Evaluation]
) -> list[Ranked]:
    """The published rows and those of these runs. A model whose round is incomplete keeps its last complete one."""
    began = {each.id.across_subjects: each for each in included}
    complete = grouped(
        (row for row in rows if row.ranking and row.id in began), lambda row: row.id.across_rounds
    )
    kept = {
        latest(began[row.id] for row in of_model).id.across_subjects
        for of_model in complete.values()
        if not any(row.id in runs for row in of_model)
    }
    return [row for row in rows if row.is_published or row.id in runs or row.id in kept]


def _average_standings(results: Results, leaderboard: Sequence[Ranked]) -> Iterator[Standing]:
    measured = [row for row in leaderboard if not row.is_published and AVERAGE in row.scores]
    for (edition, _), rows in grouped(
        (row for row in measured if row.ranking), lambda row: (row.id.edition, row.ranking)
    ).items():
        ranked = {row.id.across_rounds for row in rows}
        others = (row.id for row in measured if not row.ranking and row.id.edition == edition)
        yield Standing.of_averages(results, rows, [id_ for id_ in others if id_.across_rounds not in ranked])


def _standings(results: Results, ids: Sequence[EvaluationId], metric: str | None) -> list[Standing]:
    """In the datasets' order. Free text has none until it is judged."""
    scores = {
        id_: row
        for id_, row in results.scores(ids, metric).items()
        if not (dataset := results.datasets[id_.subject]).task.is_judged
        or row.metric == score_metrics(dataset, metric)[0]
    }
    alike = grouped(sorted(ids), lambda id_: (id_.subject, id_.edition))
    return [
        Standing.of_scores(results, rivals, scores)
        for name in results.datasets
        for (subject, _), rivals in alike.items()
        if subject == name and not scores.keys().isdisjoint(rivals)
    ]


def _page_order(evaluation: Evaluation) -> tuple[str, ...]:
    model, _, variant, edition, subject = evaluation.id
    return model, edition, variant, subject


def _descending(figure: Figure | None) -> float:
    return -figure.value if figure else math.inf


def _sizes(
    results: Results, evaluations: Sequence[Evaluation]
) -> tuple[dict[Evaluation, int], list[EvaluationId]]:
    """The size of each, and the questionnaires that have no valid control response.

    A questionnaire plans only what its runs asked for, so its size is the situations that it reached. With no
    control these show nothing.
    """
    sizes, without_control = {each: each.answered for each in evaluations}, []
    found = results.query_rows("responses", [each.id for each in evaluations], _SITUATIONS)
    for index, situations, has_control in found.rows():
        sizes[evaluations[index]] = situations if has_control else 0
        if not has_control:
            without_control.append(evaluations[index].id)
    return sizes, without_control


def _spans(
    sizes: Mapping[Evaluation, int], later: Iterable[Evaluation], drift: Iterable[Drift]
) -> list[Pair]:
    """Each of `later` after the first round that is half as large, since a trial run is no baseline.

    A model is left out where `drift` has all of its pairs.
    """
    series = grouped(
        (each for each in sizes if each.answered and may_drift(each.id)), lambda each: each.id.across_rounds
    )
    spans = []
    for last in sorted(set(later), key=lambda each: each.id):
        rounds = series.get(last.id.across_rounds, ())
        if (
            last.answered
            and may_drift(last.id)
            and (earlier := [each for each in rounds if each.round_started_at < last.round_started_at])
        ):
            large = [each for each in earlier if 2 * sizes[each] >= sizes[last]]
            spans.append(((large or earlier)[0].id, last.id))
    tested = {(row.id._replace(round=row.previous_round), row.id) for row in drift}
    models = {first.model for first, last in spans if (first, last) not in tested}
    return [span for span in spans if span[0].model in models]


def _failures(results: Results, ids: Sequence[EvaluationId]) -> dict[EvaluationId, dict[str, int]]:
    failures: dict[EvaluationId, dict[str, int]] = {}
    for table in ("predictions", "responses"):
        for index, status, n in results.query_rows(table, ids, _FAILURES).rows():
            failures.setdefault(ids[index], {})[status] = n
    return failures


def _progress(results: Results, ids: Sequence[EvaluationId]) -> dict[EvaluationId, Progress]:
    verdicts = grouped(results.query_rows("judgments", ids, _VERDICTS).rows(), lambda row: ids[row[0]])

    def judging(id_: EvaluationId) -> Judging:
        counts = {judge: rest for _, judge, *rest in verdicts.get(id_, ())}
        earlier = [judge for judge, (_, scored, *_) in counts.items() if scored and judge != results.judge]
        if results.judge in counts:
            return Judging(results.judge, earlier, *counts[results.judge])
        return Judging(None, earlier)

    progress = {}
    for row in results.read(Metric, ids):
        dataset = results.datasets.get(row.id.subject)
        if dataset and row.metric == "coverage" and row.score and row.score.value:
            answered = round(row.score.value * row.n)
            progress[row.id] = Progress(answered, row.n, judging(row.id) if dataset.task.is_judged else None)
    return progress
