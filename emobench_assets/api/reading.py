"""`query` and `compare`: they read the snapshot, and call no model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import duckdb
import polars as pl

from emobench_assets.analysis.compare import Side, compare_sides
from emobench_assets.analysis.results import Results
from emobench_assets.api.arguments import as_list, explained
from emobench_assets.errors import InputError
from emobench_assets.report.comparison import present
from emobench_assets.results.opening import open_tables
from emobench_assets.runs.studies import known_datasets
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect

log = logging.getLogger(__name__)


def query(sql: str, params: Sequence[object] = (), *, home: Path | str | None = None) -> pl.DataFrame:
    """The result of a query in DuckDB's SQL on the home's tables. Each `?` in it takes one of `params`."""
    if not isinstance(sql, str) or not sql.strip(" \n;"):
        raise InputError('Give a query as text, such as "SHOW TABLES".')
    with explained():
        opened = open_tables(Home.open(given=home))
        with connect(opened) as db:
            try:
                return pl.DataFrame(db.sql(sql, params=params or None))
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                raise InputError(str(error)) from None


def compare(
    a: str,
    b: str,
    *more: str,
    datasets: str | Sequence[str] = (),
    questionnaires: str | Sequence[str] = (),
    round_a: str | None = None,
    round_b: str | None = None,
    variant_a: str | Sequence[str] = (),
    variant_b: str | Sequence[str] = (),
    edition: str | None = None,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """Paired tests of `b` against `a`, each a model or MODEL@ROUND, on the subjects that both have.

    The rows are those of `emobench compare --format json`: `diff` is b - a, and `p` is corrected across them.
    With `more` models, each is tested against `a`, and there is a row for each model.
    """
    as_list([a, b, *more, *(name for name in (round_a, round_b, edition) if name is not None)])
    sides = [
        Side(a, round_a, as_list(variant_a)),
        *(Side(name, round_b, as_list(variant_b)) for name in (b, *more)),
    ]
    with explained():
        opened = open_tables(Home.open(given=home))
        with Results.open(opened, known_datasets(opened)) as results:
            comparisons = compare_sides(results, sides, edition, as_list(datasets), as_list(questionnaires))
    shown = present([a, b, *more], comparisons, results.datasets)
    for warning in shown.warnings():
        log.warning("%s", warning)
    # These may be None in every row.
    types = dict.fromkeys(("ci_low", "ci_high", "p", "detectable"), pl.Float64) | {"note": pl.String}
    return pl.DataFrame(shown.records(), schema_overrides=None if more else types, infer_schema_length=None)
