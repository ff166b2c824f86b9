"""Which of some results is the best, and which cannot be told from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE
from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.results.choice import NEARLY_ALL, prefer
from emobench_assets.results.pairs import PairTests
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId, Figure, Metric, Ranked
from emobench_assets.stats.paired import ALPHA
from emobench_assets.stats.significance import holm


@dataclass(frozen=True)
class Standing:
    metric: str
    ranked: Sequence[EvaluationId]
    """The best first."""
    level: Sequence[EvaluationId]
    """Those that cannot be told from the best."""
    unranked: Mapping[EvaluationId, str]
    """The others, each with what it has: "too few samples", say."""

    @property
    def best(self) -> EvaluationId:
        return self.ranked[0]

    @property
    def is_clear(self) -> bool:
        return len(self.ranked) > 1 and not self.level

    @classmethod
    def of_scores(
        cls, results: Results, ids: Sequence[EvaluationId], scores: Mapping[EvaluationId, Metric]
    ) -> Self:
        """Of evaluations of one dataset and edition, of which at least one has a score."""
        headline = headline_metric(results.datasets[ids[0].subject])
        # A stand-in ranks them only if none has the dataset's own metric.
        rows = prefer((scores[id_] for id_ in ids if id_ in scores), lambda row: row.metric == headline)
        enough, metric = NEARLY_ALL * max(row.n for row in rows), rows[0].metric
        full, measure = [row for row in rows if row.n >= enough], measure_of(metric)
        merits = {row.id: row.score.times(measure.merit(1)) for row in full if row.score}
        ranked, close = _in_order(merits, {row.id: row.sample_hash for row in full})
        tests = PairTests(results.replies(_tested(close)), results.datasets, results.judge)
        level = _level(close, lambda id_: tests.p_of_lead(ranked[0], id_, metric))

        def lack(id_: EvaluationId) -> str:
            if results.evaluations[id_].answered < enough:
                return "too few samples"
            if id_ not in scores or scores[id_].metric != metric:
                return f"no {measure.title}"
            return f"too few {'judged' if scores[id_].judge else 'readable'} replies"

        return cls(metric, ranked, level, {id_: lack(id_) for id_ in ids if id_ not in merits})

    @classmethod
    def of_averages(
        cls, results: Results, rows: Sequence[Ranked], incomplete: Sequence[EvaluationId]
    ) -> Self:
        """From the measured rows of one of the leaderboard's rankings."""
        merits = {row.id: row.ranked_by[AVERAGE] for row in rows}
        ranked, close = _in_order(merits, dict.fromkeys(merits))
        ids = [id_._replace(subject=name) for id_ in _tested(close) for name in DATASETS]
        tests = PairTests(results.replies(ids), results.datasets, results.judge)
        # The paired test counts unread replies as wrong, and the published ranking does not.
        usual = {row.id for row in rows if row.ranked_by[AVERAGE].value == row.scores[AVERAGE].value}
        level = _level(
            close,
            lambda id_: tests.p_of_lead(ranked[0], id_, part=AVERAGE) if {ranked[0], id_} <= usual else 1.0,
        )
        return cls(AVERAGE, ranked, level, dict.fromkeys(incomplete, "samples left to answer or judge"))


def _in_order(
    merits: Mapping[EvaluationId, Figure], samples: Mapping[EvaluationId, object]
) -> tuple[list[EvaluationId], list[EvaluationId]]:
    """All of them; and the best with the others, unless they have its samples and an interval below its own."""
    best, *rest = ranked = sorted(merits, key=lambda id_: -merits[id_].value)
    return ranked, [
        best,
        *(
            id_
            for id_ in rest
            if samples[id_] != samples[best] or not merits[id_].is_clearly_below(merits[best])
        ),
    ]


def _tested(close: Sequence[EvaluationId]) -> Sequence[EvaluationId]:
    return close if len(close) > 1 else []


def _level(close: Sequence[EvaluationId], test: Callable[[EvaluationId], float]) -> list[EvaluationId]:
    """Those of the `close` ones that a paired test with Holm's correction does not tell from the best."""
    corrected = holm(list(map(test, close[1:])))
    return [id_ for id_, p in zip(close[1:], corrected, strict=True) if p is None or p > ALPHA]
