"""Caveats on mixtures as plain sentences, for the callers that do not use `Caveat` yet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from emobench_assets.store.table import Row
from emobench_assets.study.caveats import mixture_caveats, note_of, paired_clip_caveats
from emobench_assets.study.caveats import origins as origins

if TYPE_CHECKING:
    import polars as pl

MIXES = "Mixes"


def mixed_clip_times(first: pl.Series, second: pl.Series) -> str | None:
    return note_of(paired_clip_caveats(first, second))


def mixtures(rows: Iterable[Row]) -> list[str]:
    return [caveat.text for caveat in mixture_caveats(rows)]
