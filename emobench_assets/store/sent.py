"""Questions about the column `sent`, which holds a call's settings, media and marks as JSON.

The text is searched, which spares parsing it for every reply: the journal always spells it alike.
Each answer is null where `sent` is.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from emobench_assets.store.journal_entries import Mark

if TYPE_CHECKING:
    import polars as pl

Sent = TypeVar("Sent", "pl.Series", "pl.Expr")


def is_marked(sent: Sent, mark: Mark) -> Sent:
    return sent.str.contains(f'"{mark}": true', literal=True)


def has_setting(sent: Sent, name: str) -> Sent:
    return sent.str.contains(f'"{name}": ', literal=True)


def modalities(sent: Sent) -> Sent:
    """As one text, which is equal where the modalities are."""
    return sent.str.extract(r'"modalities": (\[.*?\])')


def has_modality(sent: Sent, name: str) -> Sent:
    return sent.str.contains(rf'"modalities": \[[^\]]*"{name}"')


def values_of(sent: pl.Series, name: str) -> pl.Series:
    """A setting's or mark's values, for the calls that have it."""
    return sent.filter(has_setting(sent, name)).str.json_path_match(f"$.{name}").drop_nulls()
