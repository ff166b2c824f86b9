"""The metrics that count hits by label: for one label and for sets of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import eq
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from emobench_assets.datasets.metrics import Accuracy, Metric, Scoring, accuracies, metric_row
from emobench_assets.stats.estimators import Estimator
from emobench_assets.stats.groups import Array
from emobench_assets.stats.intervals import bootstrap_interval
from emobench_assets.stats.label_counts import (
    Average,
    Parts,
    can_resample,
    count_labels,
    labels_in,
    macro,
    macro_reach,
    mark_labels,
    of_marks,
    weighted,
    whole,
)
from emobench_assets.stats.paired import PairedTest
from emobench_assets.store.table import Row


@dataclass(frozen=True)
class Labelling:
    """How a dataset's answers are made of labels."""

    size: int
    """How many labels it has."""
    parts: Parts = whole

    def marks(self, scoring: Scoring) -> ArrayLike | None:
        fits = can_resample(scoring.expected, self.parts)
        return mark_labels(scoring.expected, scoring.predicted, self.parts) if fits else None

    def counts(self, scoring: Scoring) -> Array:
        labels = labels_in([*scoring.expected, *scoring.predicted], self.parts)
        return count_labels(scoring.expected, scoring.predicted, labels, self.parts)

    def baseline_counts(self, scoring: Scoring) -> dict[str, Array]:
        """The mean counts of guessing one label evenly, and those of always giving the commonest answer."""
        expected, usual = scoring.expected, commonest_answer(scoring)
        labels = labels_in(expected, self.parts)
        labels += [""] * (self.size - len(labels))
        always = count_labels(expected, [usual] * len(expected), labels, self.parts)
        guessing = [always[0], np.full(len(labels), len(expected) / self.size), always[0] / self.size]
        return {"chance": np.array(guessing), "majority": always}

    def baselines(self, average: Average, metric: str, scoring: Scoring) -> Row:
        counts = scoring.once(self.baseline_counts)
        return {name: float(average(metric, counts[name])) for name in counts}


@dataclass(frozen=True)
class LabelScore(Metric):
    """An average over the labels of their precision, recall or F1."""

    labelling: Labelling
    average: Average
    of: str

    def score(self, scoring: Scoring) -> Iterator[Row]:
        baselines = self.labelling.baselines(self.average, self.of, scoring)
        if groups := scoring.summed(self.labelling.marks):
            estimator = self._estimator
            estimate = (
                bootstrap_interval(groups, estimator.statistic)
                if self.average is weighted
                else estimator.interval(groups)
            )
            yield metric_row(self.name, estimate, groups) | baselines
        else:
            yield baselines | {
                "metric": self.name,
                "value": float(self.average(self.of, scoring.once(self.labelling.counts))),
                "method": "none: too many labels and samples",
                "n": scoring.samples.height,
                "groups": scoring.samples["group"].n_unique(),
            }

    def test(self, first: Scoring, second: Scoring) -> PairedTest | None:
        before, after = first.summed(self.labelling.marks), second.summed(self.labelling.marks)
        agreement = fmean(map(eq, first.predicted, second.predicted))
        return self._estimator.compare(before, after, agreement) if before and after else None

    @property
    def _estimator(self) -> Estimator:
        statistic = of_marks(self.average, self.of)
        if self.average is macro:
            return Estimator(statistic, reach=partial(macro_reach, self.of))
        return Estimator(statistic)


def commonest_answer(scoring: Scoring) -> str:
    uses = Counter(scoring.expected)
    return max(uses, key=lambda answer: (uses[answer], answer))


def one_label_metrics(size: int) -> list[Metric]:
    """Those of a dataset with one set of this many labels."""
    labelling = Labelling(size)
    # Recall weighted by support is accuracy.
    baselines = partial(labelling.baselines, weighted, "recall")
    return [
        *accuracies(baselines),
        LabelScore("precision", labelling, weighted, "precision"),
        Accuracy("recall", baselines, is_in_drift=False),
        LabelScore("f1_score", labelling, weighted, "f1_score"),
        LabelScore("macro_f1", labelling, macro, "f1_score"),
        LabelScore("macro_precision", labelling, macro, "precision", is_in_drift=False),
        LabelScore("macro_recall", labelling, macro, "recall"),
    ]
