"""Corrections for making many tests at once. A test that was not made (None) is not counted."""

import gc
from collections.abc import Callable, Iterable, Sequence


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
