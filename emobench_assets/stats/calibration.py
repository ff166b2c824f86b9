"""The expected calibration error: how far a model's confidence in its top label is from how often that is right."""

import numpy as np
from numpy.typing import NDArray

from emobench_assets.stats.groups import Array

BINS = 10
_SURE_SIGN = 2.5
"""A bin's gap is taken to have its true sign from this many standard errors."""


def bin_of(confidence: Array) -> NDArray[np.int64]:
    """A bin holds its upper edge, and not its lower one."""
    return np.ceil(np.round(confidence * BINS, 9)).clip(1, BINS).astype(np.int64) - 1


def gaps(confidence: Array, is_right: Array) -> Array:
    """A row for each sample: its gap in its own bin's column, and then likewise the gap's square."""
    gap = (bin_of(confidence)[:, None] == np.arange(BINS)) * (is_right - confidence)[:, None]
    return np.hstack([gap, gap**2])


def calibration_error(sums: Array) -> Array:
    return np.asarray(np.abs(sums[..., 1 : BINS + 1]).sum(axis=-1) / sums[..., 0])


def calibration_bias(sums: Array) -> float:
    """How far noise may have raised the error: a bin with no true gap still shows one, of either sign."""
    gap, noise = np.abs(sums[1 : BINS + 1]), np.sqrt(sums[BINS + 1 :])
    return float(np.sqrt(2 / np.pi) * noise[gap < _SURE_SIGN * noise].sum() / sums[0])
