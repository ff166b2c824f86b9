"""Paired t-tests of a second result against a first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from emobench_assets.stats.groups import Array, Groups, Statistic, jackknife_variance, mean
from emobench_assets.stats.intervals import t_quantile

ALPHA = 0.05
POWER = 0.8
_ROUNDING_NOISE = 1e-9


@dataclass(frozen=True)
class Term:
    """One independent part of a difference's variance."""

    variance: float
    df: float


@dataclass(frozen=True)
class PairedTest:
    first: float
    second: float
    pairs: int
    terms: tuple[Term, ...] = ()
    """Empty where the data allow no test; `note` then says why."""
    limit: float = math.inf
    """The largest difference that the scale allows."""
    note: str | None = None

    def noting(self, sentence: str | None) -> Self:
        return replace(self, note=" ".join(filter(None, [sentence, self.note])) or None)

    @property
    def diff(self) -> float:
        diff = self.second - self.first
        return diff if abs(diff) > _ROUNDING_NOISE else 0.0

    @property
    def std_error(self) -> float:
        error = math.sqrt(sum(term.variance for term in self.terms))
        return error if error > _ROUNDING_NOISE else 0.0

    @property
    def df(self) -> float:
        """Welch and Satterthwaite's degrees of freedom."""
        return self.std_error**4 / sum(term.variance**2 / term.df for term in self.terms)

    @property
    def p(self) -> float | None:
        if not self.terms:
            return None
        if not self.diff:
            return 1.0
        if not self.std_error:
            # Every pair moved alike. t would be infinite on any number of pairs; the sign test counts them.
            return min(1.0, 2 * 0.5**self.pairs)
        return float(2 * scipy.special.stdtr(self.df, -abs(self.diff) / self.std_error))

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if not self.std_error:
            return None, None
        half = t_quantile(1 - ALPHA / 2, self.df) * self.std_error
        return max(self.diff - half, -self.limit), min(self.diff + half, self.limit)

    def detectable(self, alpha: float) -> float | None:
        """The smallest true difference found 80% of the time; None if there is none on the scale."""
        if not self.std_error:
            return None
        size = (t_quantile(1 - alpha / 2, self.df) + t_quantile(POWER, self.df)) * self.std_error
        return size if size <= self.limit else None


def compare_samples(
    first: ArrayLike, second: ArrayLike, groups: Sequence[str], statistic: Statistic = mean, step: float = 1.0
) -> PairedTest:
    """Two scores from 0 to 1 on the same samples. `step` is the least by which a sample's score changes."""
    # As in Bonett and Price's interval, one imagined pair changes each way. Without them, models that
    # agree on a few samples would seem surely equal, and four changed samples would be significant.
    imagined = 2 * (step / len(groups)) ** 2
    return compare_groups(Groups.of(first, groups), Groups.of(second, groups), statistic, imagined, 1.0)


def compare_groups(
    before: Groups, after: Groups, statistic: Statistic, unseen: float, limit: float
) -> PairedTest:
    """`unseen` is added to the variance that the jackknife finds."""
    values = before.value(statistic), after.value(statistic)
    if before.count < 2:
        return PairedTest(*values, before.samples, note="No test: the pairs are all of one group.")
    variance = jackknife_variance(after.left_out(statistic) - before.left_out(statistic))
    return PairedTest(*values, before.samples, (Term(variance + unseen, before.count - 1),), limit=limit)


def compare_changes(first: Array, second: Array, first_control: Array, second_control: Array) -> PairedTest:
    """Two changes from control, from the means of paired situations and each side's control scores.

    All of a side's changes share its control mean, so its error does not shrink with more situations.
    """
    values = float(first.mean() - first_control.mean()), float(second.mean() - second_control.mean())
    parts = second - first, first_control, second_control
    if min(map(len, parts)) < 2:
        note = "No test: it takes two situations, and two control responses on each side."
        return PairedTest(*values, len(first), note=note)
    terms = tuple(Term(float(part.var(ddof=1)) / len(part), len(part) - 1) for part in parts)
    constant = all(np.ptp(part) < _ROUNDING_NOISE for part in parts)
    constant_note = "Nothing varies, so there is no interval, and p is the sign test's."
    return PairedTest(*values, len(first), terms, note=constant_note if constant else None)


def mean_test(tests: Sequence[PairedTest]) -> PairedTest:
    """The test of the plain mean of independent scores."""
    values = fmean(test.first for test in tests), fmean(test.second for test in tests)
    pairs = sum(test.pairs for test in tests)
    if not all(test.terms for test in tests):
        return PairedTest(*values, pairs, note="No test: one of its parts has none.")
    terms = tuple(Term(term.variance / len(tests) ** 2, term.df) for test in tests for term in test.terms)
    return PairedTest(*values, pairs, terms, limit=fmean(test.limit for test in tests))
