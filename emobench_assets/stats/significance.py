"""Unpaired tests of means, Cochran's Q, and corrections for making many tests at once.

An undefined figure is NaN, and a test that was not made (None) is not counted.
"""

import gc
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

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


def cochrans_q(right: NDArray[np.bool_]) -> tuple[float, float] | tuple[None, None]:
    """Q and its p, from a row for each sample and a column for each setup. None where no row varies."""
    if (right == right[:, :1]).all():
        return None, None

    from statsmodels.stats import contingency_tables

    found = contingency_tables.cochrans_q(right.astype(int))
    return float(found.statistic), float(found.pvalue)


def false_discovery(ps: Sequence[float | None]) -> list[float | None]:
    """Benjamini and Hochberg's q: the expected share of false findings among those at least this strong."""
    from scipy.stats import false_discovery_control

    return _corrected(ps, false_discovery_control)


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Holm's p: it bounds the chance of any false finding, however the tests depend on each other."""
    return _corrected(ps, _holm)


def _holm(ps: list[float]) -> list[float]:
    from statsmodels.stats.multitest import multipletests

    # It ends with a full garbage collection, which takes a tenth of a second unless the objects are frozen.
    gc.freeze()
    try:
        return list(multipletests(ps, method="holm")[1])
    finally:
        gc.unfreeze()


def _corrected(
    ps: Sequence[float | None], correct: Callable[[list[float]], Iterable[float]]
) -> list[float | None]:
    known = [p for p in ps if p is not None]
    corrected = iter(correct(known) if len(known) > 1 else known)
    return [None if p is None else float(next(corrected)) for p in ps]
