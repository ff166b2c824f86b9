"""Whether a scale's items hold together, and whether answers follow the items' places."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from emobench_assets.stats.groups import Array, Groups, jackknife_variance, numbered
from emobench_assets.stats.intervals import t_quantile

_ROUNDING_NOISE = 1e-9


class Alpha(NamedTuple):
    alpha: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


class Slope(NamedTuple):
    slope: float
    ci_low: float
    ci_high: float
    p: float


def cronbach(scored: Array, groups: Sequence[str]) -> Alpha:
    """From a row of item scores for each response. The interval is a jackknife over three or more groups."""
    totals = scored.sum(axis=1)
    if scored.shape[1] < 2 or not np.ptp(totals):
        return Alpha()
    sums = Groups.of(np.column_stack([scored, np.square(scored).sum(axis=1), totals**2]), groups)
    log_rest = sums.value(_log_rest)
    if math.isinf(log_rest):
        return Alpha(1.0)
    left_out = sums.left_out(_log_rest)
    if sums.count < 3 or not np.isfinite(left_out).all():
        return Alpha(1 - math.exp(log_rest))
    margin = t_quantile(0.975, sums.count - 1) * math.sqrt(jackknife_variance(left_out))
    return Alpha(*(1 - math.exp(log_rest + step) for step in (0, margin, -margin)))


def _log_rest(sums: Array) -> Array:
    """The logarithm of 1 - alpha, which varies about normally where alpha does not."""
    n, items = sums[..., 0], sums[..., 1:-2]
    of_items = n * sums[..., -2] - np.square(items).sum(axis=-1)
    of_total = n * sums[..., -1] - np.square(items.sum(axis=-1))
    size = items.shape[-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.log((size * of_items - of_total) / ((size - 1) * of_total)))


def place_effect(answers: Array, places: Array, strata: Sequence[str]) -> Slope | None:
    """The slope of an answer on its place, with a mean of its own for each item in each stratum.

    Both arrays have a row for each response and a column for each item. The errors are clustered by response. None if
    no item of a stratum was asked in two places.
    """
    index = numbered(strata)
    sizes = np.bincount(index)

    def centred(values: Array) -> Array:
        sums = Groups.by_number(values, index).sums
        return np.asarray(values - (sums[:, 1:] / sums[:, :1])[index])

    x, y = centred(places), centred(answers)
    spread, df = float(np.square(x).sum()), len(index) - len(sizes) - 1
    if spread < _ROUNDING_NOISE or df < 1:
        return None
    slope = float((x * y).sum()) / spread
    by_response = (x * (y - slope * x)).sum(axis=1)
    # Each mean takes up one of its responses, so with two the plain sum would be half of the variance.
    share_left = np.maximum(sizes - 1, 1) / sizes
    error = math.sqrt((np.square(by_response) / share_left[index]).sum()) * (df + 1) / df / spread
    if error < _ROUNDING_NOISE:
        return Slope(slope, slope, slope, float(abs(slope) < _ROUNDING_NOISE))
    margin = t_quantile(0.975, df) * error
    return Slope(
        slope, slope - margin, slope + margin, float(2 * scipy.special.stdtr(df, -abs(slope) / error))
    )
