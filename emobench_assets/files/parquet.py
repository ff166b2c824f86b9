"""A Parquet file's rows, and the names of its labels."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.files.grid import field_name, require_distinct
from emobench_assets.files.limits import MAX_BYTES, MAX_CELLS, MAX_RECORDS, require_within
from emobench_assets.files.text import well_formed

_ROWS_AT_ONCE = 64


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            rows, size = file.metadata.num_rows, 0
            require_within(rows, MAX_RECORDS, "records", str(path))
            require_within(rows * file.metadata.num_columns, MAX_CELLS, "cells", str(path))
            require_distinct(file.schema_arrow.names, str(path))
            for batch in file.iter_batches(_ROWS_AT_ONCE):
                require_within(size := size + batch.nbytes, MAX_BYTES, "bytes once unpacked", str(path))
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: a damaged or cut-off Parquet file ({error}). Write it again.") from None


def label_names(path: Path | str, column: str) -> list[str] | None:
    """The names of a column's codes, counted from 0, which Hugging Face stores with a ClassLabel."""
    if not is_parquet(Path(path)):
        return None
    import pyarrow
    from pyarrow.parquet import read_schema

    try:
        features = json.loads(read_schema(path).metadata[b"huggingface"])["info"]["features"]
        (feature,) = (features[name] for name in features if field_name(name) == field_name(column))
        # A list of labels is {"feature": ...}, or [...] in older files.
        names = (feature[0] if isinstance(feature, list) else feature.get("feature", feature))["names"]
    except (
        pyarrow.ArrowException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        return None
    return [well_formed(str(name)) for name in names] if isinstance(names, list) and names else None
