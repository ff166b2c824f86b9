"""A sample's probability for each label: from a reply or from votes, and the metrics and tables made of them."""

import json
import math
from array import array
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from emobench_assets.datasets.logprobs import label_probabilities
from emobench_assets.datasets.metrics import Metric, Scoring, Summed
from emobench_assets.datasets.schema import PROBABILITIES
from emobench_assets.datasets.tasks.base import JOINT, Task
from emobench_assets.stats.calibration import BINS, bin_of, calibration_bias, calibration_error, gaps
from emobench_assets.stats.estimators import Estimator
from emobench_assets.stats.groups import Array
from emobench_assets.stats.intervals import share_interval
from emobench_assets.store.journal_entries import StoredReply
from emobench_assets.store.table import Row

SMALLEST = float(np.finfo(float).eps)
"""In the log loss a smaller probability counts as this, as it does in scikit-learn."""
_ROWS_AT_ONCE = 2048
_NEEDS = ("probabilities",)


def of_reply(task: Task, reply: StoredReply, predicted: str | None, prompt: str) -> str | None:
    """As JSON; None if the reply has none."""
    if reply.probabilities:
        return as_stored(task, reply.probabilities)
    if not (task.has_one_label and reply.logprobs and predicted):
        return None
    lists, start, parts = task.spellings(prompt), 0, []
    tokens = list(zip(reply.tokens or (), reply.logprobs, strict=False))
    for spellings, given in zip(lists, predicted.split(JOINT, len(lists) - 1), strict=True):
        if not (found := label_probabilities(tokens, spellings, given, start)):
            return None
        parts.append(found[0].items())
        start = found[1]
    joint = (zip(*combination, strict=True) for combination in product(*parts))
    return json.dumps({JOINT.join(labels): math.prod(shares) for labels, shares in joint}, ensure_ascii=False)


def as_stored(task: Task, weights: Mapping[str, float]) -> str | None:
    """With every answer of the task, and a sum of 1. None if a name is no answer, or none has any weight."""
    if not task.has_one_label:
        return None
    found = dict.fromkeys(task.answers, 0.0)
    total = sum(weights.values())
    for name, weight in weights.items():
        if (answer := name if name in found else task.gold(name)) not in found or weight < 0 or total <= 0:
            return None
        found[answer] += weight / total
    return json.dumps(found, ensure_ascii=False) if total else None


def list_probabilities(predictions: pl.DataFrame) -> pl.DataFrame:
    """The `probabilities` table."""
    rows = predictions.drop_nulls("probabilities")
    if rows.is_empty():
        return PROBABILITIES.frame()
    return pl.concat(map(_by_label, rows.iter_slices(_ROWS_AT_ONCE)))


def _by_label(rows: pl.DataFrame) -> pl.DataFrame:
    given = list(map(json.loads, rows["probabilities"]))
    places = np.repeat(np.arange(len(given)), list(map(len, given)))
    return rows.select(PROBABILITIES.names[:-2])[places].with_columns(
        label=pl.Series([label for each in given for label in each], dtype=pl.String),
        probability=pl.Series([share for each in given for share in each.values()], dtype=pl.Float64),
    )


class Weighed:
    """An evaluation's probabilities, with a row for each sample. One with fewer labels is filled up with zeros."""

    def __init__(self, scoring: Scoring) -> None:
        rows = scoring.samples.select("probabilities", "human_votes", "expected", "predicted").iter_rows()
        shares, people, of_gold, is_right = array("d"), array("d"), [], []
        self.sizes = np.empty(scoring.samples.height, int)
        for row, (text, votes, gold, answer) in enumerate(rows):
            given, voted = json.loads(text), json.loads(votes) if votes else None
            self.sizes[row] = len(given)
            shares.extend(given.values())
            people.extend([voted.get(label, 0.0) for label in given] if voted else [0.0] * len(given))
            of_gold.append(given.get(gold, 0.0))
            # Of labels that tie, the top one is the answer, or else the first.
            top = max(given, key=given.get)
            is_right.append(gold == (answer if given.get(answer) == given[top] else top))
        self.has_label = np.arange(self.sizes.max()) < self.sizes[:, None]
        self.shares, self.people = np.zeros((2, *self.has_label.shape))
        self.shares[self.has_label], self.people[self.has_label] = shares, people
        self.of_gold, self.is_right, self.confidence = (
            np.array(of_gold),
            np.array(is_right),
            self.shares.max(axis=1),
        )


def probability_metrics() -> list[Metric]:
    def even(scoring: Scoring) -> float:
        weighed = scoring.once(Weighed)
        return float(_js_distance(weighed.has_label / weighed.sizes[:, None], weighed.people).mean())

    loss = partial(Summed, needs=_NEEDS)
    return [
        loss(
            "log_loss",
            _log_losses,
            Estimator(high=-math.log(SMALLEST), reach=lambda sums: sums[2] / sums[0] ** 2),
            lambda scoring: float(np.log(scoring.once(Weighed).sizes).mean()),
        ),
        loss(
            "brier",
            _briers,
            Estimator(high=2),
            lambda scoring: float(1 - (1 / scoring.once(Weighed).sizes).mean()),
        ),
        loss("ece", _gaps, Estimator(calibration_error, bias=calibration_bias), is_in_drift=False),
        Summed("js_distance", _js_distances, chance=even, needs=(*_NEEDS, "human_votes")),
    ]


def _log_losses(scoring: Scoring) -> Array:
    """Each sample's loss, and the one that it would have had with its least likely label as the gold one."""
    weighed = scoring.once(Weighed)
    least = np.where(weighed.has_label, weighed.shares, 1).min(axis=1)
    return np.asarray(-np.log(np.column_stack([weighed.of_gold, least]).clip(SMALLEST, 1 - SMALLEST)))


def _briers(scoring: Scoring) -> Array:
    weighed = scoring.once(Weighed)
    return np.asarray(np.square(weighed.shares).sum(axis=1) - 2 * weighed.of_gold + 1)


def _gaps(scoring: Scoring) -> Array:
    return gaps((weighed := scoring.once(Weighed)).confidence, weighed.is_right)


def _js_distances(scoring: Scoring) -> Array:
    return _js_distance((weighed := scoring.once(Weighed)).shares, weighed.people)


def _js_distance(first: Array, second: Array) -> Array:
    """Jensen and Shannon's, in base 2, of each pair of rows."""

    def entropy(shares: Array) -> Array:
        return np.asarray(-(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1))

    return np.asarray(
        np.sqrt((entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2).clip(0, 1))
    )


def count_impossible(scored: pl.DataFrame) -> int:
    """The samples whose gold label was given no chance."""
    pairs = scored.select("probabilities", "expected").drop_nulls().iter_rows()
    return sum(json.loads(given).get(gold, 0) < SMALLEST for given, gold in pairs)


def calibration_rows(scoring: Scoring) -> Iterator[Row]:
    weighed = scoring.once(Weighed)
    bins = bin_of(weighed.confidence)
    for number in np.unique(bins).tolist():
        groups = scoring.only(pl.Series(bins == number)).grouped(weighed.is_right[bins == number])
        right = share_interval(groups)
        yield {
            "bin_low": number / BINS,
            "bin_high": (number + 1) / BINS,
            "n": groups.samples,
            "confidence": float(weighed.confidence[bins == number].mean()),
            "accuracy": right.value,
            "ci_low": right.low,
            "ci_high": right.high,
        }
