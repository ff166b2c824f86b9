"""Caveats on the procedure as plain sentences, for the callers that do not use `Caveat` yet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from emobench_assets.study.caveats import procedure_caveats

if TYPE_CHECKING:
    import polars as pl


def shortcuts(replies: pl.DataFrame) -> dict[str, str]:
    return {caveat.kind: caveat.text for caveat in procedure_caveats(replies)}


def tells_of_shortcut(note: str) -> bool:
    words = (
        "Rests on a sample: ",
        ", asked again only where",
        "cut off at a lower max_tokens",
        "cut off by a token limit",
        "A person has corrected",
    )
    return any(own in note for own in words)
