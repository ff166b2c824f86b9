"""How closely two series of numbers agree, as statistics of sums over samples."""

import numpy as np

from emobench_assets.stats.groups import Array
from emobench_assets.stats.label_counts import divide

_ROUNDING_NOISE = 1e-12


def moments(first: Array, second: Array) -> Array:
    """A row for each sample, for `pearson` and `concordance`. Neither changes when both series are rescaled alike."""
    both = np.concatenate([first, second])
    x, y = ((series - both.mean()) / (np.ptp(both) or 1) for series in (first, second))
    return np.column_stack([x, y, x * x, y * y, x * y])


def pearson(sums: Array) -> Array:
    """0 where a series does not vary."""
    _, first, second, covariance = _central(sums)
    return divide(covariance, np.sqrt(first * second))


def concordance(sums: Array) -> Array:
    """Lin's, with variances divided by n."""
    gap, first, second, covariance = _central(sums)
    return divide(2 * covariance, first + second + gap**2)


def spearman_terms(first: Array, second: Array) -> Array:
    """Spearman's correlation plus each sample's influence on it, so that their mean has its value and its variance.

    A sample also moves the ranks of the others, which a correlation of fixed ranks would miss.
    """
    ones = np.ones(len(first))
    ranks = [0.5 - _mean_above(series, ones) for series in (first, second)]

    def covariance(a: int, b: int) -> tuple[float, Array]:
        moved = _mean_above((first, second)[a], ranks[b]) + _mean_above((first, second)[b], ranks[a])
        influence = ranks[a] * ranks[b] + moved
        return float((ranks[a] * ranks[b]).mean()), influence - influence.mean()

    (xy, on_xy), (xx, on_xx), (yy, on_yy) = covariance(0, 1), covariance(0, 0), covariance(1, 1)
    rho = xy / (spread := np.sqrt(xx * yy))
    return np.asarray(rho + on_xy / spread - rho / 2 * (on_xx / xx + on_yy / yy))


def _mean_above(series: Array, weights: Array) -> Array:
    """For each value, the mean of the weights of the values above it. An equal one counts half."""
    index = np.unique(series, return_inverse=True)[1]
    totals = np.bincount(index, weights)
    return np.asarray((totals.sum() - totals.cumsum() + totals / 2)[index] / len(series))


def _central(sums: Array) -> tuple[Array, Array, Array, Array]:
    """The difference of the means, the two variances and the covariance."""
    x, y, xx, yy, xy = np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0)
    first, second = (np.where(each > _ROUNDING_NOISE, each, 0) for each in (xx - x * x, yy - y * y))
    return x - y, first, second, xy - x * y
