"""95% intervals for scores that lie between 0 and 1."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import scipy

from emobench_assets.stats.groups import Array, Groups, Statistic, mean

_Z = NormalDist().inv_cdf(0.975)
_ROUNDING_NOISE = 1e-20
_RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate(Interval):
    std_error: float
    method: str


def t_quantile(share: float, df: float) -> float:
    return float(scipy.special.stdtrit(df, share))


def wilson(share: float, n: float, method: str = "Wilson") -> Estimate:
    """Wilson's interval for a share of `n` independent samples."""
    centre, half = share + _Z**2 / (2 * n), _Z * math.sqrt((share * (1 - share) + _Z**2 / (4 * n)) / n)
    low, high = (float(end / (1 + _Z**2 / n)) for end in (centre - half, centre + half))
    # Rounding can put an end a hair beyond 0 or 1, or short of a score that lies there.
    low, high = min(max(low, 0.0), share), max(min(high, 1.0), share)
    return Estimate(share, low, high, math.sqrt(share * (1 - share) / n), method)


def share_interval(groups: Groups) -> Estimate:
    """Wilson's interval, on the effective sample size that a jackknife over the groups gives."""
    share = groups.value(mean)
    if groups.count == groups.samples:
        return wilson(share, groups.samples)
    independent = share * (1 - share) / groups.samples
    return from_variance(share, max(groups.jackknife_variance(mean), independent), groups, "Wilson by group")


def bootstrap_interval(groups: Groups, statistic: Statistic = mean) -> Estimate:
    """A t interval on the bootstrap's standard error, bent as Wilson's is so that it stays within 0 and 1."""
    method = "bootstrap" if groups.count == groups.samples else "bootstrap by group"
    return from_variance(groups.value(statistic), groups.bootstrap_variance(statistic), groups, method)


def resample_score(score: Interval, seed: int) -> Array:
    """A parametric bootstrap: the score again, on as many independent samples as its interval is worth.

    Scores that are to be averaged need different seeds.
    """
    # Wilson's equation, solved for n at the end that is not held back by 0 or 1.
    end = score.high if score.value < 0.5 else score.low
    n = max(1, round(_Z**2 * end * (1 - end) / (end - score.value) ** 2))
    # Drawn at the score itself, 0% and 100% would never vary.
    centre = (score.low + score.high) / 2
    return score.value + np.random.default_rng(seed).binomial(n, centre, _RESAMPLES) / n - centre


def percentile_interval(value: float, resamples: Array) -> Interval:
    low, high = np.quantile(resamples, [0.025, 0.975]).clip(0, 1)
    return Interval(value, min(float(low), value), max(float(high), value))


def from_variance(value: float, variance: float, groups: Groups, method: str, least: float = 0.0) -> Estimate:
    """The value counts as at least `least` from the ends of the scale, where Wilson's size would shrink to nothing."""
    # Rounding can put a perfect score a hair above 1.
    value = min(max(value, 0.0), 1.0)
    spread = value * (1 - value)
    if groups.count < 2 or min(variance, spread) < _ROUNDING_NOISE:
        # The samples show nothing of how groups differ, so assume the worst.
        return wilson(value, min(groups.fewest_independent, 1 / least if least else math.inf), method)
    # Korn and Graubard: the effective sample size shrinks so that Wilson's z acts as Student's t.
    n = max(spread, least * (1 - least)) / variance * (_Z / t_quantile(0.975, groups.count - 1)) ** 2
    return replace(wilson(value, n, method), std_error=math.sqrt(variance))
