"""Tests of two samples' means from their summaries, for many pairs at once. An undefined figure is NaN."""

from typing import NamedTuple

import numpy as np
import scipy

from emobench_assets.stats.groups import Array

_PAPER_EPSILON = 1e-8


class Samples(NamedTuple):
    """One entry for each sample. `std` is NaN for a sample of fewer than two values."""

    mean: Array
    std: Array
    n: Array


def t_test(first: Samples, second: Samples, equal_var: bool) -> Array:
    """Two rows, t and p, of Student's or Welch's test of first - second; undefined where neither varies."""
    with np.errstate(divide="ignore", invalid="ignore"):
        found = scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=equal_var)
    return np.where(first.std + second.std > 0, found, np.nan)


def welch_margin(first: Samples, second: Samples) -> Array:
    """Half the width of the 95% interval of first - second, which scipy gives only for raw values."""
    one, other = (side.std**2 / side.n for side in (first, second))
    variance = np.where(one + other > 0, one + other, np.nan)
    df = variance**2 / (one**2 / (first.n - 1) + other**2 / (second.n - 1))
    return np.asarray(scipy.stats.t.ppf(0.975, df) * np.sqrt(variance))


def paper_test(first: Samples, second: Samples, alpha: float) -> dict[str, Array]:
    """EmotionBench's test: F, its two-sided p, and Student's t if that p is above `alpha`, else Welch's."""
    first, second = (side._replace(std=side.std + _PAPER_EPSILON) for side in (first, second))
    # On a tie the order decides the degrees of freedom, so rounding must not break one.
    wider = first.std > second.std * (1 + 1e-12)
    ratio = np.where(wider, first.std / second.std, second.std / first.std) ** 2
    df_above, df_below = np.where(wider, [first.n, second.n], [second.n, first.n]) - 1
    f_p = np.minimum(2 * scipy.stats.f.sf(ratio, df_above, df_below), 1.0)
    t, p = np.where(f_p > alpha, *(t_test(first, second, equal_var) for equal_var in (True, False)))
    return {"f": ratio, "f_p": f_p, "t": t, "p": p}


def hedges_g(first: Samples, second: Samples) -> Array:
    """The difference in pooled standard deviations, corrected for small samples."""
    cohens_d = t_test(first, second, equal_var=True)[0] * np.sqrt(1 / first.n + 1 / second.n)
    return np.asarray(cohens_d * (1 - 3 / (4 * (first.n + second.n) - 9)))
