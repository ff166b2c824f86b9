"""Reading the snapshot, emobench.duckdb."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import duckdb

from emobench_assets.errors import InputError
from emobench_assets.store.home import Home

if TYPE_CHECKING:
    import polars as pl


@contextmanager
def connect(home: Home) -> Iterator[duckdb.DuckDBPyConnection]:
    """A read-only connection to the snapshot as it is now; later runs do not change what it sees."""
    if not home.snapshot.exists():
        raise InputError(
            f"{home.root} has no tables yet. `emobench demo`, `data add`, `run`, `import` or `rebuild` makes them."
        )
    # DuckDB shares one database among a process's connections to a path, even after the file is replaced.
    # Attaching it to a database of our own opens the file afresh.
    with duckdb.connect() as db:
        try:
            db.execute(f"ATTACH {literal(str(home.snapshot))} AS emobench (READ_ONLY); USE emobench")
        except duckdb.Error as error:
            raise InputError(f"{home.snapshot}: {error}\n`emobench rebuild` makes it again.") from error
        yield db


def literal(text: str) -> str:
    """Text in SQL, for the places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"


def query(home: Home, sql: str, params: Sequence[object] = ()) -> pl.DataFrame:
    import polars as pl

    with connect(home) as db:
        return pl.DataFrame(db.sql(sql, params=list(params) or None))
