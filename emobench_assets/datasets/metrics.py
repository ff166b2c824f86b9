"""What a metric is, and the general kinds. A model's own failures count as wrong; ours only lower coverage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.stats.estimators import Estimator
from emobench_assets.stats.groups import Array, Groups, numbered
from emobench_assets.stats.intervals import Estimate, bootstrap_interval, share_interval, wilson
from emobench_assets.stats.paired import PairedTest, compare_samples
from emobench_assets.store.table import Row

T = TypeVar("T")
TextScorer = Callable[[Sequence[tuple[str, str]]], list[float] | None]
"""Scores pairs of prediction and reference; None if it cannot."""
Baselines = Callable[["Scoring"], Mapping[str, float | None]]
"""The columns `chance` and `majority` for some samples."""

BEST_TOTAL = 10
"""The judge's two scores go up to 5 each."""
SCORED = ~pl.col("status").is_in(OUR_FAILURES)
ANSWERED = ("predicted",)
"""What a metric `needs` if it leaves out the replies with no answer."""


@dataclass(frozen=True)
class Scoring:
    """What the metrics are given of one evaluation."""

    samples: pl.DataFrame
    """Its scored rows of `predictions`, each with its `group`. In a paired test, also the judge's `total`."""
    judgments: pl.DataFrame | None = None
    bert: TextScorer | None = None
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def expected(self) -> list[str]:
        return self.samples["expected"].to_list()

    @cached_property
    def predicted(self) -> list[str | None]:
        return self.samples["predicted"].to_list()

    def once(self, work: Callable[[Scoring], T]) -> T:
        """For what several metrics share."""
        return self._remembered(work, lambda: work(self))

    def having(self, columns: tuple[str, ...]) -> Scoring:
        """The samples that have a value in each of these columns."""
        return self._remembered(columns, lambda: self.only(has_all(self.samples, columns)))

    def only(self, kept: pl.Series) -> Scoring:
        return self if kept.all() else replace(self, samples=self.samples.filter(kept))

    def always(self, answer: str) -> Scoring:
        """As if a model had given this answer to every sample."""
        return self._remembered(answer, lambda: Scoring(self.samples.with_columns(predicted=pl.lit(answer))))

    def grouped(self, values: ArrayLike) -> Groups:
        return Groups.by_number(values, self._groups)

    def summed(self, values: Callable[[Scoring], ArrayLike | None]) -> Groups | None:
        """The values by group, worked out once; None where there are none."""

        def work() -> Groups | None:
            found = values(self) if self.samples.height else None
            return None if found is None else self.grouped(found)

        return self._remembered((values,), work)

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        return numbered(self.samples["group"].to_list())

    def _remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = work()
        found: T = self._known[key]
        return found


def has_all(samples: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    is_whole = pl.all_horizontal(pl.repeat(True, pl.len()), *(pl.col(name).is_not_null() for name in columns))
    return samples.select(is_whole).to_series()


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    """It leaves out the samples that have nothing in one of these columns of `predictions`."""
    is_in_drift: bool = field(default=True, kw_only=True)
    """False for one that would mostly repeat another, and so only weaken the tests."""

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        """Its rows of `metrics`, without their keys."""
        counted = scoring.having(self.needs)
        if counted.samples.height:
            yield from self.score(counted)
        elif set(self.needs) <= set(ANSWERED):
            yield {"metric": self.name, "n": 0, "groups": 0, "method": "no samples", **self.ends}

    def compare(self, first: Scoring, second: Scoring) -> PairedTest | None:
        """A paired test of two evaluations of the same samples; None if too few of them have the metric."""
        kept = has_all(first.samples, self.needs) & has_all(second.samples, self.needs)
        test = self.test(first.only(kept), second.only(kept)) if kept.any() else None
        if not test or kept.all():
            return test
        what = "answer" if self.needs == ANSWERED else self.needs[-1].replace("_", " ")
        return test.noting(
            f"Leaves out {(~kept).sum():,} of {len(kept):,} pairs, where a side has no {what}."
        )

    @property
    def by_sample(self) -> Metric | None:
        """The metric to slice by, if this one is a mean over the samples. It has `of_each`."""
        return None

    def of_each(self, scoring: Scoring) -> Array | None:
        """Each sample's own score; None if they cannot be had."""
        raise NotImplementedError

    @property
    def if_untested(self) -> str:
        """Why `compare` gives no test."""
        if "human_votes" in self.needs:
            return "it takes probabilities on both sides (run --probabilities), and data with --human-votes"
        if "probabilities" in self.needs:
            return "no sample has probabilities on both sides (run --probabilities)"
        return f"a side has no {self.name} on the samples that both have"

    @property
    def ends(self) -> Row:
        """The interval where nothing is known."""
        return {"ci_low": 0.0, "ci_high": 1.0}

    @abstractmethod
    def score(self, scoring: Scoring) -> Iterator[Row]:
        """As `rows`, of one or more samples that have what it needs."""

    @abstractmethod
    def test(self, first: Scoring, second: Scoring) -> PairedTest | None:
        """As `compare`, of one or more pairs that have what it needs."""


@dataclass(frozen=True)
class Accuracy(Metric):
    baselines: Baselines
    if_unread: str | None = None
    """The answer that a reply without one counts as."""

    def score(self, scoring: Scoring) -> Iterator[Row]:
        groups = scoring.grouped(self._is_right(scoring))
        yield metric_row(self.name, share_interval(groups), groups) | dict(self.baselines(scoring))

    def test(self, first: Scoring, second: Scoring) -> PairedTest:
        return compare_samples(self._is_right(first), self._is_right(second), _names(first))

    @property
    def by_sample(self) -> Metric:
        return self

    def of_each(self, scoring: Scoring) -> Array:
        return np.array(self._is_right(scoring), dtype=float)

    def _is_right(self, scoring: Scoring) -> list[bool]:
        pairs = zip(scoring.predicted, scoring.expected, strict=True)
        return [(given or self.if_unread) == gold for given, gold in pairs]


@dataclass(frozen=True)
class Summed(Metric):
    """A statistic of sums over the samples."""

    values: Callable[[Scoring], ArrayLike | None]
    """A number or a row of numbers for each sample; None where the metric is undefined."""
    estimator: Estimator = field(default_factory=Estimator)
    chance: Callable[[Scoring], float | None] = lambda scoring: None
    usual_answer: Callable[[Scoring], str] | None = None
    """The answer that `majority` gives to every sample."""
    if_undefined: str = "undefined"
    is_mean: bool = field(default=False, kw_only=True)
    """Whether it is the mean of what it gives for each sample alone."""

    @property
    def by_sample(self) -> Metric | None:
        return self if self.is_mean else None

    def of_each(self, scoring: Scoring) -> Array | None:
        values = self.values(scoring)
        return (
            None
            if values is None
            else self.estimator.statistic(
                np.column_stack([np.ones(scoring.samples.height), np.asarray(values)])
            )
        )

    @property
    def ends(self) -> Row:
        return {"ci_low": self.estimator.low, "ci_high": self.estimator.high}

    def score(self, scoring: Scoring) -> Iterator[Row]:
        if groups := scoring.summed(self.values):
            row = metric_row(self.name, self.estimator.interval(groups), groups)
        else:
            row = {"metric": self.name, "n": scoring.samples.height, "method": self.if_undefined}
        usual = self.usual_answer and scoring.always(scoring.once(self.usual_answer)).summed(self.values)
        majority = usual.value(self.estimator.statistic) if usual else None
        yield row | {"chance": self.chance(scoring), "majority": majority}

    def test(self, first: Scoring, second: Scoring) -> PairedTest | None:
        before, after = first.summed(self.values), second.summed(self.values)
        return self.estimator.compare(before, after) if before and after else None


@dataclass(frozen=True)
class MeanScore(Metric):
    """The mean of a score from 0 to 1 for each sample."""

    scores: Callable[[Scoring], Sequence[float] | None]
    """None where they cannot be had. The metric then has no row."""

    def of_each(self, scoring: Scoring) -> Array | None:
        return None if (scores := self.scores(scoring)) is None else np.array(scores)

    def score(self, scoring: Scoring) -> Iterator[Row]:
        if (scores := self.scores(scoring)) is not None:
            yield metric_row(self.name, bootstrap_interval(groups := scoring.grouped(scores)), groups)

    def test(self, first: Scoring, second: Scoring) -> PairedTest | None:
        before, after = self.scores(first), self.scores(second)
        if before is None or after is None:
            return None
        # A score that has no steps borrows a point of the judge's.
        return compare_samples(before, after, _names(first), step=1 / BEST_TOTAL)


def each_pair(score: Callable[[str, str], float]) -> Callable[[Scoring], list[float]]:
    """Applies a score of a prediction and its gold answer to every sample. A reply with no answer scores 0."""

    def scores(scoring: Scoring) -> list[float]:
        pairs = list(zip(scoring.predicted, scoring.expected, strict=True))
        known = {pair: 0.0 if pair[0] is None else score(pair[0], pair[1]) for pair in set(pairs)}
        return [known[pair] for pair in pairs]

    return scores


def bert_scores(scoring: Scoring) -> list[float] | None:
    """From a model that takes all pairs at once, and that may not be installed."""
    pairs = scoring.samples.select("predicted", "expected").drop_nulls("predicted").rows()
    if (scores := scoring.bert(pairs) if scoring.bert else None) is None:
        return None
    in_order = iter(scores)
    return [0.0 if text is None else next(in_order) for text in scoring.predicted]


@dataclass(frozen=True)
class JudgeScore(Metric):
    """The judge's mean total as a share, and with it `judge_coverage`."""

    name: str = "judge_score"

    @property
    def if_untested(self) -> str:
        return "no judge has scored most pairs"

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        return self.score(scoring)

    def score(self, scoring: Scoring) -> Iterator[Row]:
        samples = scoring.samples
        if scoring.judgments is None or samples.is_empty():
            return
        for (judge,), verdicts in scoring.judgments.sort("judge").partition_by("judge", as_dict=True).items():
            totals = verdicts.select("sample_id", "total").drop_nulls()
            judged = samples.join(totals, on="sample_id", maintain_order="left")
            counted = Scoring(_in_proportion(judged, verdicts))
            yield next(replace(self.by_sample, needs=()).rows(counted)) | {"judge": judge, "chance": 0.0}
            yield coverage_row("judge_coverage", judged.height, samples.height) | {"judge": judge}

    def test(self, first: Scoring, second: Scoring) -> PairedTest | None:
        before, after = first.having(("total",)), second.having(("total",))
        judged, pairs = before.samples.height, first.samples.height
        # A model's failures have their 0 without the judge, so until it has done most, they are the bulk.
        test = self.by_sample.test(before, after) if judged > pairs / 2 else None
        return test and test.noting(f"{before.samples['judge'][0]} has judged {judged} of the {pairs} pairs.")

    @property
    def by_sample(self) -> MeanScore:
        return MeanScore(
            self.name, lambda scoring: (scoring.samples["total"] / BEST_TOTAL).to_list(), needs=("total",)
        )


def accuracies(baselines: Baselines) -> list[Metric]:
    return [
        Accuracy("accuracy", baselines),
        Accuracy("accuracy_answered", baselines, needs=ANSWERED, is_in_drift=False),
    ]


def headline_metric(dataset: Dataset) -> str:
    """The name of the metric that is the dataset's score."""
    return dataset.task.metrics[0].name


def with_groups(dataset: Dataset, samples: pl.DataFrame) -> pl.DataFrame:
    """Adds `group`: the one that the data names, or the dialogue, actor or source video of a sample's clip."""
    of_clips = {clip: dataset.clip_group(clip) for clip in samples["clip"].unique() if clip}
    named = "group " + pl.col("group_id").cast(pl.String).replace("", None)
    by_clip = pl.col("clip").replace_strict(of_clips, default=None, return_dtype=pl.String)
    return samples.with_columns(group=pl.coalesce(named, by_clip, "sample " + pl.col("sample_id")))


def _in_proportion(judged: pl.DataFrame, judgments: pl.DataFrame) -> pl.DataFrame:
    """The judged samples that count while the judge is not done.

    A missing explanation scores 0 at once, so those would outweigh the rest. Only as large a share of them counts
    as the judge has seen of the explanations.
    """
    explained = judgments.filter(pl.col("status") != "no_explanation")
    if explained.is_empty():
        return judged
    seen = explained.filter(pl.col("status") != "error").height if explained["total"].count() else 0
    is_zero = ~pl.col("sample_id").is_in(explained["sample_id"].implode())
    zeros = round((judgments.height - explained.height) * seen / explained.height)
    return judged.filter(~is_zero | (is_zero.cum_sum() <= zeros))


def _names(scoring: Scoring) -> list[str]:
    return scoring.samples["group"].to_list()


def coverage_row(metric: str, done: int, size: int) -> Row:
    return _row(metric, wilson(done / size, size)) | {"n": size, "groups": size}


def metric_row(metric: str, estimate: Estimate, groups: Groups) -> Row:
    return _row(metric, estimate) | {"n": groups.samples, "groups": groups.count}


def _row(metric: str, estimate: Estimate) -> Row:
    return {
        "metric": metric,
        "value": estimate.value,
        "ci_low": estimate.low,
        "ci_high": estimate.high,
        "std_error": estimate.std_error,
        "method": estimate.method,
    }
