"""Tests two evaluations of a dataset against each other, on the samples that both were scored on."""

import logging
from collections.abc import Callable
from functools import partial

import polars as pl

from emobench_assets.analysis.evaluations import Evaluation
from emobench_assets.llm.status import OK
from emobench_assets.samples import metrics
from emobench_assets.samples.datasets import Dataset
from emobench_assets.stats.label_counts import can_resample, mark_labels, weighted_statistic
from emobench_assets.stats.paired import PairedTest, compare_samples
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.study.mixtures import mixed_clip_times

SAMPLE = ["sample_id", "content_hash"]
_PAIRED = ("model", "clip", "group_id", "expected", "status", "predicted", "model_version", "sent")
_TEXT_STEP = 1 / metrics.BEST_TOTAL
"""One point of the judge's. BLEU and ROUGE have no steps of their own, and borrow it."""

log = logging.getLogger(__name__)


def preferring(judge: str | None, judgments: pl.DataFrame) -> pl.DataFrame:
    """Only this judge's rows, for each dataset on which it has scored most samples of every evaluation."""
    is_its = pl.col("judge").eq_missing(judge)
    share = (is_its & pl.col("total").is_not_null()).sum() / pl.col("sample_id").n_unique()
    shares = judgments.group_by(*RESULT_KEYS, "dataset").agg(share=share)
    lacking = shares.filter(pl.col("share") <= 0.5)["dataset"]
    kept = judgments.filter(is_its | pl.col("dataset").is_in(lacking.implode()))
    for dataset in kept.filter(~is_its)["dataset"].unique().sort() if judge else ():
        log.warning(
            "%s: the judge %s has yet to score most of it. `run --judge-only` does so.", dataset, judge
        )
    return kept


def pair_samples(dataset: Dataset, first: Evaluation, second: Evaluation) -> pl.DataFrame:
    """A row for each sample of the same content; the second side's columns end in _2."""
    left, right = (
        side.replies.filter(metrics.SCORED).select(*SAMPLE, *_PAIRED, right=metrics.CORRECT)
        for side in (first, second)
    )
    pairs = left.join(right, on=SAMPLE, suffix="_2", nulls_equal=True)
    if dataset.is_free_text:
        pairs = pairs.join(_pair_totals(first.scores, second.scores), on="sample_id", how="left")
    return metrics.with_groups(dataset, pairs.sort("sample_id"))


def compare_metric(metric: str, pairs: pl.DataFrame) -> PairedTest | None:
    """None where too few pairs have the metric."""
    test = None if pairs.is_empty() else _TESTS[metric](pairs)
    if test is None or pairs["model"][0] != pairs["model_2"][0]:
        return test
    return test.noting(mixed_clip_times(pairs["sent"], pairs["sent_2"]))


def compare_failures(pairs: pl.DataFrame) -> PairedTest:
    """The share of replies that held no answer, in paired samples or responses."""
    return compare_samples(pairs["status"] != OK, pairs["status_2"] != OK, pairs["group"].to_list())


def _pair_totals(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """The totals of the one judge who scored most samples on both sides."""
    left, right = (side.select(*SAMPLE, "judge", "total").drop_nulls("total") for side in (first, second))
    both = left.join(right, on=[*SAMPLE, "judge"], suffix="_2", nulls_equal=True)
    return both.filter(pl.col("judge").eq_missing(both["judge"].mode().min())).drop("content_hash")


def _accuracy(pairs: pl.DataFrame) -> PairedTest:
    return compare_samples(pairs["right"], pairs["right_2"], pairs["group"].to_list())


def _weighted(metric: str, pairs: pl.DataFrame) -> PairedTest | None:
    if not can_resample(expected := pairs["expected"].to_list()):
        return None
    first, second = (mark_labels(expected, pairs[side].to_list()) for side in ("predicted", "predicted_2"))
    return compare_samples(first, second, pairs["group"].to_list(), weighted_statistic(metric))


def _overlap(metric: str, pairs: pl.DataFrame) -> PairedTest | None:
    scorer = metrics.OVERLAP_SCORERS[metric]
    first, second = (
        metrics.score_texts(scorer, pairs[side], pairs["expected"]) for side in ("predicted", "predicted_2")
    )
    if first is None or second is None:
        return None
    return compare_samples(first, second, pairs["group"].to_list(), step=_TEXT_STEP)


def _judge_score(pairs: pl.DataFrame) -> PairedTest | None:
    judged = pairs.drop_nulls("total")
    # A model's failures have their 0 without the judge, so until it has done most, they are the bulk.
    if judged.height <= pairs.height / 2:
        return None
    first, second = (judged[side] / metrics.BEST_TOTAL for side in ("total", "total_2"))
    test = compare_samples(first, second, judged["group"].to_list(), step=_TEXT_STEP)
    return test.noting(f"{judged['judge'][0]} has judged {judged.height} of the {pairs.height} pairs.")


_TESTS: dict[str, Callable[[pl.DataFrame], PairedTest | None]] = {
    "accuracy": _accuracy,
    "precision": partial(_weighted, "precision"),
    "f1_score": partial(_weighted, "f1_score"),
    "avg_bleu": partial(_overlap, "avg_bleu"),
    "avg_rouge": partial(_overlap, "avg_rouge"),
    "judge_score": _judge_score,
}
