"""A Parquet file's rows, with the values that JSON has."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.files.grid import require_distinct
from emobench_assets.files.limits import MAX_BYTES, MAX_CELLS, MAX_RECORDS, require_within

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
                yield from map(_plain, batch.to_pylist())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path}: a damaged or cut-off Parquet file ({error}). Write it again.") from None


def _plain(value: Any) -> Any:
    """Bytes, such as a clip within the file, are left out. Dates and decimals become text."""
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float():
            return value if math.isfinite(value) else None
        case bytes() | None:
            return None
    return value if isinstance(value, str | int) else str(value)
