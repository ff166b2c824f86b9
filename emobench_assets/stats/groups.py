"""Samples that belong together, such as one dialogue's, are kept or left out together.

Every statistic here is a function of sums over samples, so a group is just a row of sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Statistic = Callable[[Array], Array]
"""From sums along the last axis to a value; earlier axes are resamples."""

_RESAMPLES = 1000
_SEED = 0
_DRAWS_AT_ONCE, _GROUPS_AT_ONCE = 50_000, 2048


def mean(sums: Array) -> Array:
    """The statistic for `Groups.of(values, ...)`."""
    return np.asarray(sums[..., 1] / sums[..., 0])


def numbered(names: Sequence[str]) -> NDArray[np.intp]:
    """Each sample's group, as its place among the sorted names."""
    return np.unique(np.asarray(names, dtype=str), return_inverse=True)[1]


def jackknife_variance(left_out: Array) -> float:
    return float((len(left_out) - 1) * left_out.var())


@dataclass(frozen=True)
class Groups:
    sums: Array
    """A row for each group: its number of samples, then the sum of each column of values."""

    @classmethod
    def of(cls, values: ArrayLike, names: Sequence[str]) -> "Groups":
        """Adds up a value, or a row of values, for each sample by the name of its group."""
        return cls.by_number(values, numbered(names))

    @classmethod
    def by_number(cls, values: ArrayLike, index: NDArray[np.intp]) -> "Groups":
        """`index` is what `numbered` gives."""
        sizes, columns = np.bincount(index), np.column_stack([np.asarray(values)])
        sums = np.empty((len(sizes), 1 + columns.shape[1]))
        sums[:, 0] = sizes
        for place, column in enumerate(columns.T, 1):
            sums[:, place] = np.bincount(index, column)
        return cls(sums)

    @property
    def count(self) -> int:
        return len(self.sums)

    @property
    def samples(self) -> int:
        return int(self.sums[:, 0].sum())

    @property
    def fewest_independent(self) -> float:
        """What the samples are worth if those of a group always agree (Kish's effective size)."""
        return float(self.samples**2 / np.square(self.sums[:, 0]).sum())

    def value(self, statistic: Statistic) -> float:
        return float(statistic(self.sums.sum(axis=0)))

    def jackknife_variance(self, statistic: Statistic) -> float:
        """From leaving out each group in turn, which stays honest where groups are few or unequal."""
        return jackknife_variance(self.left_out(statistic)) if self.count > 1 else 0.0

    def left_out(self, statistic: Statistic) -> Array:
        """The statistic without each group in turn."""
        total, starts = self.sums.sum(axis=0), range(0, self.count, _GROUPS_AT_ONCE)
        return np.concatenate([statistic(total - self.sums[at : at + _GROUPS_AT_ONCE]) for at in starts])

    def bootstrap_variance(self, statistic: Statistic) -> float:
        """From seeded resamples of the groups, with the n / (n - 1) that the plain bootstrap lacks."""
        if self.count < 2:
            return 0.0
        return float(statistic(self._resampled_totals).var() * self.count / (self.count - 1))

    @cached_property
    def _resampled_totals(self) -> Array:
        count = self.count
        random = np.random.default_rng(_SEED)
        step = max(1, _DRAWS_AT_ONCE // count)
        totals = []
        for start in range(0, _RESAMPLES, step):
            rows = min(step, _RESAMPLES - start)
            draws = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
            times_drawn = np.bincount(draws.ravel(), minlength=rows * count).reshape(rows, count)
            # Not @: on a busy machine BLAS's threads cost several times this small product.
            totals.append(np.einsum("rg,gc->rc", times_drawn.astype(float), self.sums))
        return np.concatenate(totals)
