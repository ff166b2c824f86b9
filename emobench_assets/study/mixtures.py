"""Whether the replies behind one figure came from one model, as far as they show it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from emobench_assets.store.table import Row, texts

if TYPE_CHECKING:
    import polars as pl

ORIGINS = (
    texts("model_versions", "The model versions that the replies name. More than one is a mixture."),
    texts("precisions", "The precisions in which a local model gave them."),
)
MIXES = "Mixes"


def origins(replies: pl.DataFrame) -> Row:
    """The ORIGINS of rows of `predictions` or `responses`."""
    precision = replies["sent"].unique().str.json_path_match("$.precision")
    found = (own.drop_nulls().unique().sort().to_list() for own in (replies["model_version"], precision))
    return {column.name: values for column, values in zip(ORIGINS, found, strict=True)}


def mixtures(rows: Iterable[Row], whose: str = "") -> list[str]:
    """A sentence for each of the ORIGINS in which these rows differ."""
    listed = list(rows)
    found = {c.name: sorted({value for row in listed for value in row.get(c.name) or ()}) for c in ORIGINS}
    return [
        f"{MIXES} {whose}{name.replace('_', ' ')}: {', '.join(values)}."
        for name, values in found.items()
        if len(values) > 1
    ]
