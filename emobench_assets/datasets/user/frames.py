"""A table that a Python program holds, such as a list of dicts or a data frame, as records."""

from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import polars as pl

from emobench_assets.datasets.user.reading import Table
from emobench_assets.errors import (
    InputError,
)
from emobench_assets.files.grid import field_name, require_distinct
from emobench_assets.files.records import Record, records_of

_PLACE = "data"


def table_of(data: Any, label: str) -> Table:
    return Table(_PLACE, "add_dataset", Path.cwd(), records_in(data), _label_names(data, label))


def records_in(data: Any) -> list[Record]:
    return records_of(_rows(data), _PLACE)


def is_column(values: object) -> bool:
    """Whether it holds values in an order."""
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | Set | Mapping)


def _rows(data: Any) -> Iterable[Mapping[Any, Any]]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        try:
            return data.lazy().collect().iter_rows(named=True)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{_PLACE}: {error}") from None
    if isinstance(data, Mapping):
        return _rows_of_columns(data)
    if hasattr(data, "reset_index") and hasattr(data, "columns"):
        require_distinct(map(str, data.columns), _PLACE)
        index = [name for name in data.index.names if name is not None and name not in data.columns]
        return _rows_of_columns(dict((data.reset_index(index) if index else data).items()))
    if hasattr(data, "to_pylist"):
        return list(data.to_pylist())
    if isinstance(data, Iterable) and is_column(data):
        return data
    raise InputError(
        f"{_PLACE} must be a path, a list of dicts, a dict of columns or a frame, not {type(data).__name__}."
    )


def _rows_of_columns(columns: Mapping[Any, Any]) -> Iterable[Mapping[Any, Any]]:
    for name in (name for name, values in columns.items() if not is_column(values)):
        raise InputError(
            f"{_PLACE}: the column {name!r} must be a list, not {type(columns[name]).__name__}. Give a list of dicts,"
            " or a dict of lists."
        )
    lists = {
        name: values.to_pylist() if hasattr(values, "to_pylist") else list(values)
        for name, values in columns.items()
    }
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(values):,}" for name, values in lists.items())
        raise InputError(
            f"{_PLACE}: the columns differ in length ({lengths}). Give each a value for every row."
        )
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))


def _label_names(data: Any, label: str) -> list[str] | None:
    """Those of a Hugging Face Dataset's ClassLabel."""
    features = getattr(data, "features", None)
    for name, feature in features.items() if isinstance(features, Mapping) else ():
        # A list of labels has the ClassLabel as its own feature.
        names = getattr(getattr(feature, "feature", feature), "names", None)
        if field_name(str(name)) == field_name(label) and names:
            return list(map(str, names))
    return None
