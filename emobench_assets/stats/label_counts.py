"""Precision, recall and F1 from counts, so that thousands of resamples are scored at once.

They equal scikit-learn's with `zero_division=0`. A missing prediction gives no label.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from emobench_assets.stats.groups import Array, Statistic

LABEL_METRICS = ("precision", "recall", "f1_score")
_MOST_MARKS = 5_000_000

Parts = Callable[[str], Collection[str]]
"""The labels in an answer."""
Average = Callable[[str, Array], Array]
"""From the name of one of LABEL_METRICS, and counts as `count_labels` gives them."""


def whole(answer: str) -> tuple[str]:
    return (answer,)


def labels_in(answers: Iterable[str | None], parts: Parts = whole) -> list[str]:
    return sorted({*chain.from_iterable(parts(answer) for answer in set(answers) if answer is not None)})


def can_resample(expected: Sequence[str], parts: Parts = whole) -> bool:
    """Whether `mark_labels` fits in memory: it grows with the samples times the labels."""
    return len(expected) * len(labels_in(expected, parts)) <= _MOST_MARKS


def count_labels(
    expected: Sequence[str], predicted: Sequence[str | None], labels: Sequence[str], parts: Parts = whole
) -> Array:
    """Three rows, with a column for each label: how often it was expected, predicted, and both."""
    counters = [Counter[str]() for _ in range(3)]
    for (gold, given), n in Counter(zip(expected, predicted, strict=True)).items():
        sides = set(parts(gold)), set(() if given is None else parts(given))
        for counter, found in zip(counters, (*sides, sides[0] & sides[1]), strict=True):
            for label in found:
                counter[label] += n
    return np.array([[counter[label] for label in labels] for counter in counters], dtype=float)


def label_scores(expected: Sequence[str], predicted: Sequence[str | None]) -> dict[str, float]:
    """Accuracy and the weighted metrics of labels as given."""
    counts = count_labels(expected, predicted, list(dict.fromkeys(expected)))
    accuracy = float(counts[2].sum() / max(len(expected), 1))
    return {"accuracy": accuracy} | {name: float(weighted(name, counts)) for name in LABEL_METRICS}


def mark_labels(
    expected: Sequence[str], predicted: Sequence[str | None], parts: Parts = whole
) -> NDArray[np.int16]:
    """A row for each sample that, summed over samples, is what `count_labels` gives, flattened.

    The labels that are never gold share a last column.
    """
    index = {label: place for place, label in enumerate(labels_in(expected, parts))}

    def marks(answers: Sequence[str | None]) -> NDArray[np.int16]:
        rows = {answer: row for row, answer in enumerate(dict.fromkeys(answers))}
        distinct = np.zeros((len(rows), len(index) + 1), np.int16)
        for answer, row in rows.items():
            for label in () if answer is None else parts(answer):
                distinct[row, index.get(label, -1)] += 1
        return distinct[[rows[answer] for answer in answers]]

    gold, given = marks(expected), marks(predicted)
    return np.hstack([gold, given, gold * given])


def by_label(metric: str, counts: Array) -> Array:
    return divide(counts[..., 2, :], _out_of(metric, counts))


def weighted(metric: str, counts: Array) -> Array:
    support = counts[..., 0, :]
    return divide((by_label(metric, counts) * support).sum(axis=-1), support.sum(axis=-1))


def macro(metric: str, counts: Array) -> Array:
    """The plain mean over the labels that occur as gold. The others have no hits."""
    return divide(by_label(metric, counts).sum(axis=-1), (counts[..., 0, :] > 0).sum(axis=-1))


def micro(metric: str, counts: Array) -> Array:
    return by_label(metric, counts.sum(axis=-1, keepdims=True))[..., 0]


def macro_reach(metric: str, sums: Array) -> float:
    """How far one more sample of each label might move a macro score. Rare labels decide it."""
    counts = _as_counts(sums)
    out_of = _out_of(metric, counts)[counts[0] > 0]
    return float(np.linalg.norm(1 / (out_of + 1)) / max(len(out_of), 1))


def of_marks(average: Average, metric: str) -> Statistic:
    """The statistic for `Groups.of(mark_labels(...), ...)`."""
    return lambda sums: average(metric, _as_counts(sums))


def divide(top: Array, bottom: Array) -> Array:
    """0 where there is nothing to divide by."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0))


def _as_counts(sums: Array) -> Array:
    return sums[..., 1:].reshape(*sums.shape[:-1], 3, -1)


def _out_of(metric: str, counts: Array) -> Array:
    support, given = counts[..., 0, :], counts[..., 1, :]
    return given if metric == "precision" else support if metric == "recall" else (support + given) / 2
