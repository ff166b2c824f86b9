"""The metrics, and the tables of scores. A model's own failures count as wrong; ours only lower coverage."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from emobench_assets.datasets import schema
from emobench_assets.datasets.datasets import Dataset, Datasets
from emobench_assets.datasets.gold import whole_id
from emobench_assets.datasets.options import commonest_spellings, label_key
from emobench_assets.datasets.schema import SLICES
from emobench_assets.files.grid import field_name
from emobench_assets.llm.status import OK, OUR_FAILURES
from emobench_assets.stats.groups import Groups
from emobench_assets.stats.intervals import Estimate, bootstrap_interval, share_interval, wilson
from emobench_assets.stats.label_counts import (
    LABEL_METRICS,
    by_label,
    can_resample,
    count_labels,
    label_scores,
    mark_labels,
    weighted,
    weighted_statistic,
)
from emobench_assets.stats.paired import PairedTest, compare_samples
from emobench_assets.store.digests import digest
from emobench_assets.store.table import RESULT_KEYS, Row

TextScorer = Callable[[Sequence[tuple[str, str]]], list[float] | None]
"""Scores pairs of prediction and reference; None if it cannot."""
Baselines = Callable[[pl.DataFrame], Mapping[str, float]]
"""The columns `chance` and `majority` for some samples."""

BEST_TOTAL = 10
"""The judge's two scores go up to 5 each."""
SCORED = ~pl.col("status").is_in(OUR_FAILURES)
CORRECT = pl.col("predicted").eq_missing(pl.col("expected"))

_KEYS = [*RESULT_KEYS, "dataset"]
_SIDES = ["expected", "predicted"]


@dataclass(frozen=True)
class Scoring:
    """What the metrics are given of one evaluation."""

    samples: pl.DataFrame
    """Its scored rows of `predictions`, each with its `group`."""
    judgments: pl.DataFrame | None = None
    bert: TextScorer | None = None

    @cached_property
    def label_marks(self) -> Groups:
        expected, predicted = (self.samples[side].to_list() for side in _SIDES)
        return Groups.of(mark_labels(expected, predicted), self.samples["group"].to_list())


class Metric(ABC):
    name: str

    @abstractmethod
    def rows(self, scoring: Scoring) -> Iterator[Row]:
        """Its rows of `metrics`, without their keys."""

    def compare(self, pairs: pl.DataFrame) -> PairedTest | None:
        """A paired test of two evaluations; None if the metric has none, or too few pairs have the metric.

        `pairs` has a row for each sample that both were scored on: its `expected`, `group`, `predicted` and,
        for free text, its `judge` and their `total`. The second evaluation's columns end in _2.
        """
        return None


@dataclass(frozen=True)
class Accuracy(Metric):
    name: str
    baselines: Baselines
    is_of_answered: bool = False
    """Whether the replies with no answer are left out."""
    is_paired: bool = False

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        samples = scoring.samples.filter(status=OK) if self.is_of_answered else scoring.samples
        yield accuracy_row(self.name, samples) | dict(self.baselines(samples) if samples.height else {})

    def compare(self, pairs: pl.DataFrame) -> PairedTest | None:
        if not self.is_paired:
            return None
        first, second = (pairs[side].eq_missing(pairs["expected"]) for side in ("predicted", "predicted_2"))
        return compare_samples(first, second, pairs["group"].to_list())


@dataclass(frozen=True)
class WeightedScore(Metric):
    """Precision or F1 of each label, weighted by the label's samples."""

    name: str
    baselines: Baselines

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        samples = scoring.samples
        expected, predicted = (samples[side].to_list() for side in _SIDES)
        if samples.is_empty():
            yield _unscored_row(self.name)
        elif can_resample(expected):
            estimate = bootstrap_interval(groups := scoring.label_marks, weighted_statistic(self.name))
            yield _row(self.name, estimate, groups.samples, groups.count) | dict(self.baselines(samples))
        else:
            yield {
                "metric": self.name,
                "value": label_scores(expected, predicted)[self.name],
                "method": "none: too many labels and samples",
                "n": samples.height,
                "groups": samples["group"].n_unique(),
                **self.baselines(samples),
            }

    def compare(self, pairs: pl.DataFrame) -> PairedTest | None:
        if not can_resample(expected := pairs["expected"].to_list()):
            return None
        first, second = (
            mark_labels(expected, pairs[side].to_list()) for side in ("predicted", "predicted_2")
        )
        return compare_samples(first, second, pairs["group"].to_list(), weighted_statistic(self.name))


@dataclass(frozen=True)
class MeanScore(Metric):
    """The mean of a score from 0 to 1 for each sample. A reply with no answer scores 0."""

    name: str
    score: Callable[[str, str], float]
    """Of a prediction and its gold answer."""
    step: float = 1 / BEST_TOTAL
    """The least difference between two scores. One that has no steps borrows a point of the judge's."""

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        yield _mean_row(self.name, self._scores(scoring.samples, "predicted"), scoring.samples)

    def compare(self, pairs: pl.DataFrame) -> PairedTest:
        first, second = (self._scores(pairs, side) for side in ("predicted", "predicted_2"))
        return compare_samples(first, second, pairs["group"].to_list(), step=self.step)

    def _scores(self, samples: pl.DataFrame, side: str) -> list[float]:
        pairs = samples.select(side, "expected").iter_rows()
        return [0.0 if predicted is None else self.score(predicted, gold) for predicted, gold in pairs]


class BertScore(Metric):
    """As a MeanScore, but from a model that takes all pairs at once, and that may not be installed."""

    name = "avg_bert"

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        pairs = scoring.samples.select("predicted", "expected")
        scores = scoring.bert(pairs.drop_nulls("predicted").rows()) if scoring.bert else None
        if scores is not None:
            in_order = iter(scores)
            filled = [0.0 if text is None else next(in_order) for text in pairs["predicted"]]
            yield _mean_row(self.name, filled, scoring.samples)


class JudgeScore(Metric):
    """The judge's mean total as a share, and with it `judge_coverage`."""

    name = "judge_score"

    def rows(self, scoring: Scoring) -> Iterator[Row]:
        samples = scoring.samples
        if scoring.judgments is None or samples.is_empty():
            return
        for (judge,), verdicts in scoring.judgments.sort("judge").partition_by("judge", as_dict=True).items():
            totals = verdicts.select("sample_id", "total").drop_nulls()
            judged = samples.join(totals, on="sample_id", maintain_order="left")
            counted = _in_proportion(judged, verdicts)
            score = _mean_row(self.name, (counted["total"] / BEST_TOTAL).to_list(), counted)
            yield score | {"judge": judge, "chance": 0.0}
            yield _coverage_row("judge_coverage", judged.height, samples.height) | {"judge": judge}

    def compare(self, pairs: pl.DataFrame) -> PairedTest | None:
        judged = pairs.drop_nulls("total")
        # A model's failures have their 0 without the judge, so until it has done most, they are the bulk.
        if judged.height <= pairs.height / 2:
            return None
        first, second = (judged[side] / BEST_TOTAL for side in ("total", "total_2"))
        test = compare_samples(first, second, judged["group"].to_list(), step=1 / BEST_TOTAL)
        return test.noting(f"{judged['judge'][0]} has judged {judged.height} of the {pairs.height} pairs.")


def accuracies(baselines: Baselines) -> list[Metric]:
    return [
        Accuracy("accuracy", baselines, is_paired=True),
        Accuracy("accuracy_answered", baselines, is_of_answered=True),
    ]


def label_metrics(labels: int) -> list[Metric]:
    """Those of a dataset with one set of this many labels."""
    baselines = {name: partial(_label_baselines, name, labels) for name in LABEL_METRICS}
    return [
        *accuracies(baselines["recall"]),
        WeightedScore("precision", baselines["precision"]),
        # Recall weighted by support is accuracy.
        Accuracy("recall", baselines["recall"]),
        WeightedScore("f1_score", baselines["f1_score"]),
    ]


def headline_metric(dataset: Dataset) -> str:
    """The name of the metric that is the dataset's score."""
    return dataset.task.metrics[0].name


def compute_metrics(
    predictions: pl.DataFrame, judgments: pl.DataFrame, datasets: Datasets, bert: TextScorer | None
) -> pl.DataFrame:
    """The `metrics` table."""
    judged = judgments.partition_by(_KEYS, as_dict=True)
    rows = []
    for keys, asked in _evaluations(predictions):
        dataset = datasets[keys["dataset"]]
        scored = with_groups(dataset, asked.filter(SCORED))
        scoring = Scoring(scored, judged.get(tuple(keys.values())), bert)
        found = [row for metric in dataset.task.metrics for row in metric.rows(scoring)]
        size = max([asked.height, *asked["dataset_size"].drop_nulls()])
        keys["sample_hash"] = digest(scored.select("sample_id", "expected").rows())
        rows += [keys | row for row in (*found, _coverage_row("coverage", scored.height, size))]
    return schema.METRICS.frame(rows)


def compute_label_metrics(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    """The `label_metrics` table."""
    rows = []
    for keys, scored in _labelled(predictions, datasets):
        labels = sorted({*scored["expected"], *scored["predicted"]} - {None})
        counts = count_labels(scored["expected"].to_list(), scored["predicted"].to_list(), labels)
        columns = {name: by_label(name, counts).tolist() for name in LABEL_METRICS}
        for place, label in enumerate(labels):
            figures = {name: column[place] for name, column in columns.items()}
            rows.append(keys | figures | {"label": label, "support": int(counts[0, place])})
    return schema.LABEL_METRICS.frame(rows)


def compute_confusion(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    """The `confusion` table."""
    return schema.CONFUSION.frame(
        keys | cell
        for keys, scored in _labelled(predictions, datasets)
        for cell in scored.group_by(_SIDES).len("n").sort(_SIDES, nulls_last=True).iter_rows(named=True)
    )


def with_groups(dataset: Dataset, samples: pl.DataFrame) -> pl.DataFrame:
    """Adds `group`: the one that the data names, or the dialogue, actor or source video of a sample's clip."""
    names = [
        f"group {named}" if named else dataset.clip_group(clip) if clip else f"sample {sample_id}"
        for sample_id, clip, named in samples.select("sample_id", "clip", "group_id").iter_rows()
    ]
    return samples.with_columns(group=pl.Series(names, dtype=pl.String))


def accuracy_row(metric: str, samples: pl.DataFrame) -> Row:
    """The share of right answers among scored samples, which have their groups."""
    if samples.is_empty():
        return _unscored_row(metric)
    groups = Groups.of(samples.select(CORRECT).to_series(), samples["group"].to_list())
    return _row(metric, share_interval(groups), groups.samples, groups.count)


def _labelled(predictions: pl.DataFrame, datasets: Datasets) -> Iterator[tuple[Row, pl.DataFrame]]:
    """The scored samples of each evaluation of a dataset that has one set of labels."""
    labelled = [name for name, dataset in datasets.items() if dataset.has_one_label_set]
    return _evaluations(predictions.filter(SCORED, pl.col("dataset").is_in(labelled)))


def _evaluations(predictions: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
    needed = predictions.select(
        *_KEYS, "sample_id", "status", *_SIDES, "clip", "dataset_size", "group_id", "choices"
    )
    for keys, rows in needed.sort(*_KEYS, "sample_id").partition_by(_KEYS, as_dict=True).items():
        yield dict(zip(_KEYS, keys, strict=True)), rows


def _label_baselines(metric: str, labels: int, samples: pl.DataFrame) -> Row:
    """The metric on the mean counts of guessing evenly, and of always giving the commonest label."""
    support = np.sort(samples["expected"].unique_counts().to_numpy())[::-1].astype(float)
    habits = {"chance": np.full(len(support), 1 / labels), "majority": np.arange(len(support)) == 0}
    return {
        name: float(weighted(metric, np.array([support, shares * samples.height, shares * support])))
        for name, shares in habits.items()
    }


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


def _mean_row(metric: str, scores: list[float], samples: pl.DataFrame) -> Row:
    if not scores:
        return _unscored_row(metric)
    groups = Groups.of(scores, samples["group"].to_list())
    return _row(metric, bootstrap_interval(groups), groups.samples, groups.count)


def _coverage_row(metric: str, done: int, size: int) -> Row:
    return _row(metric, wilson(done / size, size), size, size)


def _unscored_row(metric: str) -> Row:
    return {"metric": metric, "ci_low": 0.0, "ci_high": 1.0, "n": 0, "groups": 0, "method": "no samples"}


def _row(metric: str, estimate: Estimate, n: int, groups: int) -> Row:
    return {
        "metric": metric,
        "value": estimate.value,
        "ci_low": estimate.low,
        "ci_high": estimate.high,
        "n": n,
        "groups": groups,
        "std_error": estimate.std_error,
        "method": estimate.method,
    }


_SLICE_KEYS = [*RESULT_KEYS, "dataset"]


def slice_value(fields: Mapping[str, Any], name: str) -> str | None:
    """The field's value as text, however the file spelled its name."""
    value = next((value for key, value in fields.items() if field_name(key) == field_name(name)), None)
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return whole_id(text.strip()) or None


def compute_slices(predictions: pl.DataFrame, annotations: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    sliced = [name for name, dataset in datasets.items() if dataset.slices and dataset.task.has_labels]
    scored = predictions.filter(SCORED, pl.col("dataset").is_in(sliced)).select(
        *_SLICE_KEYS, "sample_id", "clip", "group_id", "expected", "predicted"
    )
    sample = ["dataset", "edition", "sample_id"]
    scored = scored.join(annotations.select(*sample, "fields"), on=sample, how="left")
    rows = []
    for keys, evaluation in (
        scored.sort(*_SLICE_KEYS, "sample_id").partition_by(_SLICE_KEYS, as_dict=True).items()
    ):
        dataset = datasets[keys[-1]]
        fields, samples = (
            [json.loads(text or "{}") for text in evaluation["fields"]],
            with_groups(dataset, evaluation),
        )
        for name in dataset.slices:
            written = [slice_value(found, name) for found in fields]
            spelled = commonest_spellings(filter(None, written))
            values = pl.Series("value", [value and spelled[label_key(value)] for value in written], pl.String)
            for part in samples.with_columns(values).sort("value", nulls_last=True).partition_by("value"):
                score = accuracy_row("accuracy", part)
                rows.append(
                    dict(zip(_SLICE_KEYS, keys, strict=True))
                    | {"field": name, "value": part["value"][0], "accuracy": score["value"]}
                    | {column: score[column] for column in ("n", "ci_low", "ci_high")}
                )
    return SLICES.frame(rows)
