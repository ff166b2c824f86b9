"""How closely two profiles over the same factors agree, with seeded bootstrap intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from emobench_assets.stats.groups import Array
from emobench_assets.stats.intervals import t_quantile

MIN_FOR_CORRELATION = 3
MIN_FOR_INTERVAL = 5
_RESAMPLES = 2000


@dataclass(frozen=True)
class Figure:
    """None where it is undefined, or where there are too few factors to resample."""

    value: float | None
    low: float | None = None
    high: float | None = None


def mean_absolute_error(first: Array, second: Array) -> Figure:
    return _figure(lambda weights: weights @ np.abs(first - second), len(first))


def correlation(first: Array, second: Array) -> Figure:
    """Pearson's r; undefined for a flat profile."""
    if len(first) < MIN_FOR_CORRELATION:
        return Figure(None)
    x, y = first - first.mean(), second - second.mean()
    columns = np.column_stack([x, y, x * x, y * y, x * y])

    def pearson(weights: Array) -> Array:
        mean_x, mean_y, xx, yy, xy = (weights @ columns).T
        variances = np.array([xx - mean_x**2, yy - mean_y**2])
        spread = np.sqrt(np.where(variances > 1e-12, variances, np.nan).prod(axis=0))
        return np.asarray(np.clip((xy - mean_x * mean_y) / spread, -1, 1))

    return _figure(pearson, len(first))


def _figure(statistic: Callable[[Array], Array], n: int) -> Figure:
    """`statistic` takes a row of weights for each resample."""
    value = float(statistic(np.full((1, n), 1 / n))[0])
    if np.isnan(value) or n < MIN_FOR_INTERVAL:
        return Figure(None if np.isnan(value) else value)
    # Plain percentiles are too narrow for a few dozen values: Hesterberg's expansion widens them as t does z.
    tail = NormalDist().cdf(-np.sqrt(n / (n - 1)) * t_quantile(0.975, n - 1))
    low, high = np.nanquantile(statistic(_weights(n)), [tail, 1 - tail])
    return Figure(value, min(float(low), value), max(float(high), value))


@lru_cache(maxsize=8)
def _weights(n: int) -> Array:
    return np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES) / n
