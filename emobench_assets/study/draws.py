"""The seeded order behind --sample. Every beginning of it is a stratified sample of the whole."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self, TypeVar

from emobench_assets.errors import InputError
from emobench_assets.store.digests import digest

T = TypeVar("T")

_SIZE = re.compile(r"(?P<count>\d{1,12})|(?P<percent>\d{1,3}(?:\.\d{1,9})?|\.\d{1,9}) ?%")


@dataclass(frozen=True)
class Draw:
    seed: int
    count: int | None = None
    share: Fraction = Fraction(1)

    @classmethod
    def of(cls, size: object, seed: int = 0) -> Self:
        """From a count such as 100, or a share such as "20%"."""
        found = _SIZE.fullmatch(str(size).strip())
        if found and found["count"] and int(found["count"]):
            return cls(seed, count=int(found["count"]))
        if found and found["percent"] and 0 < (share := Fraction(found["percent"]) / 100) <= 1:
            return cls(seed, share=share)
        raise InputError(
            f'sample cannot be "{size}". Give a whole number above 0, such as 100, or a share up to 100%, such as'
            " 20%."
        )

    def take(self, items: Sequence[T], path: Callable[[T], tuple[str, ...]]) -> list[T]:
        """`path` gives an item's strata, the widest first, and last its own name."""
        ordered = self._ordered([(path(item), item) for item in items], 0)
        return ordered[: self.count or math.ceil(self.share * len(items))]

    def _ordered(self, items: list[tuple[tuple[str, ...], T]], depth: int) -> list[T]:
        if len(items) < 2 or depth == len(items[0][0]):
            return [item for _, item in items]
        strata = defaultdict(list)
        for pair in items:
            strata[pair[0][: depth + 1]].append(pair)
        by_size = defaultdict(list)
        for name in sorted(strata, key=lambda name: digest(self.seed, name)):
            by_size[len(strata[name])].append(self._ordered(strata[name], depth + 1))
        # Strata of one size take turns. Each spread out by itself, the small ones would all come halfway.
        pools = [[item for turn in zip(*alike, strict=True) for item in turn] for alike in by_size.values()]
        return interleaved(pools)


def interleaved(lists: Sequence[Sequence[T]]) -> list[T]:
    """Each list in its order, spread evenly over the whole."""
    placed = (((place + 0.5) / len(items), item) for items in lists for place, item in enumerate(items))
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]
