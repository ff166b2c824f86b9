"""Precision, recall and F1 from counts, so that thousands of resamples are scored at once.

They equal scikit-learn's with `zero_division=0`. A missing prediction is wrong.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from emobench_assets.stats.groups import Array, Statistic

LABEL_METRICS = ("precision", "recall", "f1_score")
_MOST_MARKS = 5_000_000


def can_resample(expected: Sequence[Hashable]) -> bool:
    """Whether `mark_labels` fits in memory: it grows with the samples times the labels."""
    return len(expected) * len(set(expected)) <= _MOST_MARKS


def count_labels(
    expected: Sequence[Hashable], predicted: Sequence[Hashable], labels: Sequence[Hashable]
) -> Array:
    """Three rows, with a column for each label: how often it was expected, predicted, and both."""
    hits = Counter(gold for gold, given in zip(expected, predicted, strict=True) if gold == given)
    counters = Counter(expected), Counter(predicted), hits
    return np.array([[counter[label] for label in labels] for counter in counters], dtype=float)


def label_scores(expected: Sequence[Hashable], predicted: Sequence[Hashable]) -> dict[str, float]:
    """Accuracy and the weighted metrics of labels as given."""
    counts = count_labels(expected, predicted, list(dict.fromkeys(expected)))
    accuracy = float(counts[2].sum() / max(len(expected), 1))
    return {"accuracy": accuracy} | {name: float(weighted(name, counts)) for name in LABEL_METRICS}


def mark_labels(expected: Sequence[str], predicted: Sequence[str | None]) -> Array:
    """A row for each sample that, summed over samples, is what `count_labels` gives, flattened."""
    index = {label: place for place, label in enumerate(sorted(set(expected)))}
    gold, given = (
        np.array([index.get(label or "", -1) for label in labels])[:, None] == np.arange(len(index))
        for labels in (expected, predicted)
    )
    return np.hstack([gold, given, gold & given]).astype(float)


def by_label(metric: str, counts: Array) -> Array:
    support, given, hits = np.moveaxis(counts, -2, 0)
    return _divide(hits, {"precision": given, "recall": support, "f1_score": (support + given) / 2}[metric])


def weighted(metric: str, counts: Array) -> Array:
    support = counts[..., 0, :]
    return _divide((by_label(metric, counts) * support).sum(axis=-1), support.sum(axis=-1))


def weighted_statistic(metric: str) -> Statistic:
    """The statistic for `Groups.of(mark_labels(...), ...)`."""
    return lambda sums: weighted(metric, sums[..., 1:].reshape(*sums.shape[:-1], 3, -1))


def _divide(top: Array, bottom: Array) -> Array:
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0))
