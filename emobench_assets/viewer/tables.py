"""The snapshot as one request sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import polars as pl

from emobench_assets.runs.grown_tables import GROWN_TABLES
from emobench_assets.runs.studies import known_datasets
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.schema import VOTES
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect
from emobench_assets.store.table import RESULT_KEYS, Row

_SUBJECT_COLUMNS = dict.fromkeys(("responses", "scores", "comparisons"), "questionnaire")


@dataclass(frozen=True)
class Tables:
    home: Home
    datasets: Datasets
    db: duckdb.DuckDBPyConnection

    def frame(self, sql: str, params: Sequence[Any] = ()) -> pl.DataFrame:
        return pl.DataFrame(self.db.sql(sql, params=list(params) or None))

    def rows(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return self.frame(sql, params).to_dicts()

    def of_sides(self, table: str, sides: Sequence[Row], sql: str, *params: Any) -> pl.DataFrame:
        """`sql` reads `own`: the table's rows of these evaluations, each with its place among them as `side`."""
        # Plain conditions, unlike a join, let DuckDB pass over the other evaluations' rows unread.
        keys = (*RESULT_KEYS, _SUBJECT_COLUMNS.get(table, "dataset"))
        where = " AND ".join(f"{key} = ?" for key in keys)
        own = " UNION ALL ".join(
            f"SELECT *, {n} AS side FROM {table} WHERE {where}" for n in range(len(sides))
        )
        values = [side[key] for side in sides for key in (*RESULT_KEYS, "subject")]
        return self.frame(f"WITH own AS NOT MATERIALIZED ({own}) {sql}", [*values, *params])


@contextmanager
def open_tables(home: Home) -> Iterator[Tables]:
    with connect(home, *GROWN_TABLES, VOTES) as db:
        yield Tables(home, known_datasets(home), db)
