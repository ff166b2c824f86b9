"""Whether the mean of a part of the samples differs from that of the rest."""

import numpy as np
import scipy
from numpy.typing import NDArray

from emobench_assets.stats.groups import Array

_MOST_PEELED = 10


def peeled_tests(values: Array, parts: NDArray[np.intp], groups: NDArray[np.intp], alpha: float) -> Array:
    """As `part_tests`. A part that stands out drags the others' rest along, so they must also differ without it."""
    ps = current = np.nan_to_num(part_tests(values, parts, groups), nan=1.0)
    is_left = np.ones(len(values), dtype=bool)
    for _ in range(_MOST_PEELED):
        if current.min() > alpha / len(ps):
            break
        is_left &= parts != current.argmin()
        again, current = (
            part_tests(values[is_left], parts[is_left], groups[is_left]),
            np.full(len(ps), np.nan),
        )
        current[: len(again)] = again
        ps, current = np.fmax(ps, current), np.nan_to_num(current, nan=1.0)
    return ps


def part_tests(values: Array, parts: NDArray[np.intp], groups: NDArray[np.intp]) -> Array:
    """The two-sided p for each part, by its number; NaN for one that is empty or everything.

    It is a score test. Of two variances it takes the larger: that of independent samples with one spread, and that of
    the groups' sums. The second keeps a small part of a lopsided score from standing out by one or two samples.
    """
    residuals, sizes = values - values.mean(), np.bincount(parts)
    cells, cell_of = np.unique(groups * len(sizes) + parts, return_inverse=True)
    in_cell, in_group = np.bincount(cell_of, residuals), np.bincount(groups, residuals)
    part, of_group = cells % len(sizes), in_group[cells // len(sizes)]
    # The part's sum, less its share of the whole's, falls into one term for each group.
    share = sizes / len(values)
    clustered = (
        np.bincount(part, in_cell**2)
        - 2 * share * np.bincount(part, in_cell * of_group)
        + share**2 * np.square(in_group).sum()
    )
    variance = np.maximum(clustered, sizes * (1 - share) * residuals.var())
    z = np.bincount(parts, residuals) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    return np.where((share > 0) & (share < 1), 2 * scipy.special.ndtr(-np.abs(z)), np.nan)
