"""By simulation: each metric's interval holds the truth, and its paired test keeps to its level."""

import json
import os
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from emobench_assets.datasets.metrics import Scoring
from emobench_assets.datasets.tasks import lists
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.datasets.tasks.intensities import Intensities
from emobench_assets.datasets.tasks.label_sets import LabelSet
from emobench_assets.datasets.tasks.open_vocabulary import OpenVocabulary
from emobench_assets.datasets.tasks.rating import Rating
from emobench_assets.datasets.wheels import Wheels

TRIALS, POPULATION = int(os.environ.get("EMOBENCH_TRIALS", 400)), 40_000
# As in MELD: one label has nearly half of the samples, and two have under 3% each.
SKEWED = np.array([0.48, 0.15, 0.13, 0.11, 0.08, 0.028, 0.022])
NAMES = np.array(list("abcdefghijklmnopqrstuvwxyz"))
OLD = ("accuracy", "accuracy_answered", "precision", "recall", "f1_score")


def one_label(random, ease, sharpness=1.0, skill=1.5, votes=None):
    """A model that is calibrated at `sharpness` 1, and too sure of itself above it."""
    size, labels = len(ease), NAMES[:7]
    gold = random.choice(7, size, p=SKEWED)
    people = softmax(2 * np.eye(7)[gold] + random.normal(size=(size, 7)), axis=1)

    def model():
        signal = skill + 0.4 * ease[:, None]
        seen = signal * np.eye(7)[gold] + random.normal(size=(size, 7))
        shares = softmax(sharpness * (signal * seen + np.log(SKEWED)), axis=1)
        shares = random.multinomial(votes, shares) / votes if votes else shares
        return {"predicted": labels[shares.argmax(1)], "probabilities": as_json(labels, shares)}

    return Choice((tuple(labels),)), {"expected": labels[gold], "human_votes": as_json(labels, people)}, model


def as_json(labels, shares):
    return [json.dumps(dict(zip(labels.tolist(), row, strict=True))) for row in shares.tolist()]


def marked_sets(random, ease):
    """As in GoEmotions, the rarest of the labels is a hundredth as common as the commonest."""
    rates = np.geomspace(0.3, 0.003, 20)
    gold = random.random((len(ease), 20)) < rates

    def spelled(marks):
        return [lists.spelled(NAMES[:20][row].tolist()) for row in marks]

    def model():
        chance = np.where(gold, 0.6 + 0.15 * ease[:, None], 0.2 * rates + 0.005)
        return {"predicted": spelled(random.random(gold.shape) < chance)}

    return {"expected": spelled(gold)}, model


def sets(random, ease):
    return LabelSet((tuple(NAMES[:20].tolist()),)), *marked_sets(random, ease)


def words(random, ease):
    classes = {
        word: [str(n % size) for size in (3, 4, 5, 6, 7)] for n, word in enumerate(NAMES[:20].tolist())
    }
    return OpenVocabulary(Wheels("test", classes)), *marked_sets(random, ease)


def ratings(random, ease):
    """As in EmoBank, most are near the middle and a few are far out. The model gives whole numbers."""
    gold = (3 + 0.3 * random.standard_t(5, len(ease))).clip(1, 5).round(2)

    def model():
        given = 3 + 1.8 * (gold - 3) + random.normal(0.2, 0.5 - 0.15 * ease)
        return {"predicted": given.round().clip(1, 5).astype(str)}

    return Rating.defined((), ["1", "5"]), {"expected": gold.astype(str)}, model


def intensities(random, ease):
    gold = random.integers(0, 9, (len(ease), 4))

    def spelled(scores):
        return [", ".join(map("{}: {}".format, "abcd", row)) for row in scores.tolist()]

    def model():
        given = (gold + random.standard_t(3, gold.shape) * (1.6 - 0.5 * ease[:, None])).round().clip(0, 10)
        return {"predicted": [None if random.random() < 0.03 else each for each in spelled(given)]}

    return Intensities(), {"expected": spelled(gold)}, model


KINDS = {
    "calibrated": one_label,
    "too sure": lambda random, ease: one_label(random, ease, 2.0),
    "nearly perfect": lambda random, ease: one_label(random, ease, skill=3.5),
    "ten votes": lambda random, ease: one_label(random, ease, skill=3, votes=10),
    **{kind.__name__: kind for kind in (sets, words, ratings, intensities)},
}


@cache
def population(kind, group_size):
    """Two equally good models on many samples. Those of a group are alike in how easy they are."""
    random = np.random.default_rng(0)
    ease = random.uniform(-1.7, 1.7, POPULATION // group_size).repeat(group_size)
    task, gold, model = KINDS[kind](random, ease)
    return task, [pl.DataFrame(gold | model()) for _ in range(2)]


def draws(frames, size, group_size):
    random, names = (
        np.random.default_rng(1),
        pl.Series("group", np.arange(size) // group_size).cast(pl.String),
    )
    for _ in range(TRIALS):
        groups = random.integers(POPULATION // group_size, size=size // group_size)
        rows = (group_size * groups[:, None] + np.arange(group_size)).ravel()
        yield [Scoring(frame[rows].with_columns(names)) for frame in frames]


@pytest.mark.slow
@pytest.mark.parametrize("shares", [SKEWED, np.geomspace(1, 0.02, 26)], ids=["MELD", "GoEmotions"])
def test_a_small_loss_of_macro_f1_is_found_in_a_model_that_mostly_agrees(shares):
    random, size, shares = np.random.default_rng(2), 1000, shares / shares.sum()
    labels = NAMES[: len(shares)]
    metric = next(each for each in Choice((tuple(labels),)).metrics if each.name == "macro_f1")

    def spoiled(answers, share):
        return np.where(random.random(size) < share, random.choice(labels, size, p=shares), answers)

    found = erred = 0
    for _ in range(TRIALS):
        gold = random.choice(labels, size, p=shares)
        base, groups = spoiled(gold, 0.4), np.arange(size).astype(str)
        better, first, second = (
            Scoring(pl.DataFrame({"expected": gold, "predicted": given, "group": groups}))
            for given in (base, spoiled(base, 0.1), spoiled(base, 0.1))
        )
        found += metric.compare(better, first).p <= 0.05
        erred += metric.compare(first, second).p <= 0.05
    print(found / TRIALS, erred / TRIALS)
    assert found / TRIALS >= 0.8 and erred / TRIALS <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize(("size", "group_size"), [(100, 1), (400, 1), (400, 10)])
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_hold_the_truth_and_equal_models_are_not_told_apart(kind, size, group_size):
    task, frames = population(kind, group_size)
    metrics = [metric for metric in task.metrics if not (task.has_one_label and metric.name in OLD)]
    whole = Scoring(frames[0].with_columns(group=pl.int_range(pl.len()).mod(2).cast(pl.String)))
    truth = {metric.name: next(metric.rows(whole))["value"] for metric in metrics}
    # The population's own noise would show as an error, which a calibrated model does not have.
    truth |= {"ece": 0.0} if kind == "calibrated" else {}
    held, erred = dict.fromkeys(truth, 0), dict.fromkeys(truth, 0)
    for first, second in draws(frames, size, group_size):
        for metric in metrics:
            row = next(metric.rows(first))
            held[metric.name] += row["ci_low"] <= truth[metric.name] <= row["ci_high"]
            erred[metric.name] += metric.compare(first, second).p <= 0.05
    rates = {name: (held[name] / TRIALS, erred[name] / TRIALS) for name in truth}
    print(kind, size, group_size, rates)
    assert all(coverage >= 0.93 and errors <= 0.07 for coverage, errors in rates.values()), rates
