"""Unpaired tests of means, Cochran's Q, and corrections for making many tests at once.

An undefined figure is NaN, and a test that was not made (None) is not counted.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from emobench_assets.stats.groups import Array

_PAPER_EPSILON = 1e-8


class Samples(NamedTuple):
    """One entry for each sample. `std` is NaN for a sample of fewer than two values."""

    mean: Array
    std: Array
    n: Array


def t_test(first: Samples, second: Samples, equal_var: bool) -> Array:
    """Two rows, t and p, of Student's or Welch's test of first - second; undefined where neither varies."""
    error, df = _difference(first, second, equal_var)
    t = (first.mean - second.mean) / error
    return np.array([t, 2 * scipy.special.stdtr(df, -np.abs(t))])


def welch_holds(first: ArrayLike, second: ArrayLike) -> NDArray[np.bool_]:
    """Whether, on samples of these sizes, Welch's test at 0.05 errs under 7% of the time. Three against 20 err 7.4%."""
    smaller, larger = np.minimum(first, second), np.maximum(first, second)
    return np.asarray((smaller > 3) | ((smaller == 3) & (larger < 10)))


def welch_margin(first: Samples, second: Samples) -> Array:
    """Half the width of the 95% interval of first - second."""
    error, df = _difference(first, second, equal_var=False)
    return np.asarray(scipy.special.stdtrit(df, 0.975) * error)


def _difference(first: Samples, second: Samples, equal_var: bool) -> tuple[Array, Array]:
    """The standard error of first - second, and its degrees of freedom."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if equal_var:
            df = first.n + second.n - 2.0
            pooled = ((first.n - 1) * first.std**2 + (second.n - 1) * second.std**2) / df
            variance = pooled * (1 / first.n + 1 / second.n)
        else:
            one, other = (side.std**2 / side.n for side in (first, second))
            variance = one + other
            df = variance**2 / (one**2 / (first.n - 1) + other**2 / (second.n - 1))
    return np.sqrt(np.where(variance > 0, variance, np.nan)), df


def paper_test(first: Samples, second: Samples, alpha: float) -> dict[str, Array]:
    """EmotionBench's test: F, its two-sided p, and Student's t if that p is above `alpha`, else Welch's."""
    first, second = (side._replace(std=side.std + _PAPER_EPSILON) for side in (first, second))
    # On a tie the order decides the degrees of freedom, so rounding must not break one.
    wider = first.std > second.std * (1 + 1e-12)
    ratio = np.where(wider, first.std / second.std, second.std / first.std) ** 2
    df_above, df_below = np.where(wider, [first.n, second.n], [second.n, first.n]) - 1
    f_p = np.minimum(2 * scipy.special.fdtrc(df_above, df_below, ratio), 1.0)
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
    setups, by_setup, by_sample = right.shape[1], right.sum(axis=0), right.sum(axis=1)
    q = setups**2 * (setups - 1) * by_setup.var() / (by_sample * (setups - by_sample)).sum()
    return float(q), float(scipy.special.chdtrc(setups - 1, q))


def hypergeometric_tail(total: int, marked: int, drawn: int, found: int) -> float:
    """The chance that a draw holds so few of the marked items, or so many, whichever is smaller."""
    counts = np.arange(max(0, drawn + marked - total), min(marked, drawn) + 1)
    cells = counts, marked - counts, drawn - counts, total - marked - drawn + counts
    chances = scipy.special.softmax(-scipy.special.gammaln(np.array(cells) + 1).sum(axis=0))
    return float(min(chances[counts <= found].sum(), chances[counts >= found].sum()))


def false_discovery(ps: Sequence[float | None]) -> list[float | None]:
    """Benjamini and Hochberg's q: the expected share of false findings among those at least this strong."""
    return _corrected(
        ps, lambda rising, ranks: np.minimum.accumulate((rising * len(ranks) / ranks)[::-1])[::-1]
    )


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Holm's p: it bounds the chance of any false finding, however the tests depend on each other."""
    return _corrected(ps, lambda rising, ranks: np.maximum.accumulate(rising * ranks[::-1]))


def _corrected(ps: Sequence[float | None], correct: Callable[[Array, Array], Array]) -> list[float | None]:
    """`correct` is given the known values in rising order, and their ranks from 1."""
    known = sorted((p, place) for place, p in enumerate(ps) if p is not None)
    corrected = correct(np.array([p for p, _ in known]), np.arange(1.0, len(known) + 1))
    by_place = {place: min(float(p), 1.0) for (_, place), p in zip(known, corrected, strict=True)}
    return [by_place.get(place) for place in range(len(ps))]
