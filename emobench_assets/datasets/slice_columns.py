"""What a dataset's samples can be sliced by: each column of the data, the gold answer and the text's length."""

import json
from collections.abc import Sequence
from itertools import chain

import numpy as np
import polars as pl

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.gold import is_missing, whole_id
from emobench_assets.datasets.options import commonest_spellings, label_key
from emobench_assets.files.grid import field_name

GOLD, LENGTH = "gold label", "text length"
_BINS, _MOST_UNBINNED = 4, 10


def slice_columns(dataset: Dataset, samples: pl.DataFrame) -> dict[str, pl.Series]:
    """From rows of `annotations`: each sample's slice in each column, as an enum in the order to show them.

    A column that was named by --slice keeps its values as they are.
    """
    records = json.loads(f"[{','.join(samples['fields'].fill_null('{}'))}]")
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(chain.from_iterable(records)):
        spellings.setdefault(field_name(name), []).append(name)
    declared, columns = {field_name(name): name for name in dataset.slices}, {}
    for key, names in spellings.items():
        written = (
            pl.Series([_text(record.get(name)) for record in records], dtype=pl.String) for name in names
        )
        values = pl.select(pl.coalesce(*map(pl.lit, written))).to_series()
        columns[declared.get(key, names[0])] = _sliced(values, may_bin=key not in declared)
    lengths = samples["text"].replace("", None).str.len_chars().cast(pl.String)
    for name, values in {GOLD: samples["expected"], LENGTH: lengths}.items():
        if field_name(name) not in spellings and values.count():
            columns[name] = _sliced(values, may_bin=name == LENGTH or not dataset.task.has_labels)
    return columns


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return str(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)


def _sliced(values: pl.Series, may_bin: bool) -> pl.Series:
    cleaned = {text: whole_id(text.strip()) or None for text in values.drop_nulls().unique()}
    values = values.replace_strict(cleaned, default=None, return_dtype=pl.String)
    numbers = values.cast(pl.Float64, strict=False)
    words = values.filter(~numbers.is_finite().fill_null(False)).drop_nulls().unique()
    # Among words, "NA" may be North America.
    if is_numeric := bool(numbers.is_finite().any()) and all(may_bin and is_missing(word) for word in words):
        values = values.replace(dict.fromkeys(words))
        numbers = values.cast(pl.Float64)
    if is_numeric and may_bin and numbers.drop_nulls().n_unique() > _MOST_UNBINNED:
        return _binned(numbers)
    spelled = commonest_spellings(values.drop_nulls().to_list())
    names = {text: spelled[label_key(text)] for text in values.drop_nulls().unique()}
    order: Sequence[str] = (
        sorted(spelled.values(), key=float) if is_numeric else sorted(spelled.values(), key=label_key)
    )
    return values.replace_strict(names, default=None, return_dtype=pl.String).cast(pl.Enum(order))


def _binned(numbers: pl.Series) -> pl.Series:
    """Bins of about one size, each named by its lowest and highest number. Equal numbers share a bin."""
    known = np.sort(numbers.drop_nulls().to_numpy())
    quantiles = np.quantile(known, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf")
    # Where most samples have the highest number, the others still get a bin.
    highs = np.unique([*quantiles, known[known < known[-1]][-1]] if quantiles[0] == known[-1] else quantiles)
    lows = known[np.searchsorted(known, [-np.inf, *highs[:-1]], side="right")]
    names = [
        " to ".join(dict.fromkeys(f"{end:.15g}" for end in ends)) for ends in zip(lows, highs, strict=True)
    ]
    places = np.searchsorted(highs, numbers.fill_null(known[0]).to_numpy())
    named = pl.Series(names).gather(places)
    return (
        pl.select(pl.when(numbers.is_not_null()).then(named))
        .to_series()
        .cast(pl.Enum(list(dict.fromkeys(names))))
    )
