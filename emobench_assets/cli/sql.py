"""Query the tables of results with SQL. A query cannot change them."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.output import print_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError, nearest

if TYPE_CHECKING:
    import duckdb

EXAMPLES = r"""
    # What each table holds, and one table's columns
    emobench sql
    emobench sql "DESCRIBE metrics"
    # The samples that each model got wrong, with their text
    emobench sql "SELECT model, text, p.expected, predicted FROM predictions p JOIN annotations \
      USING (dataset, edition, sample_id) WHERE NOT correct"
    # Every accuracy, as CSV
    emobench sql "SELECT model, variant, dataset, value FROM metrics WHERE metric = 'accuracy'" \
      --format csv
"""

_OURS = "database_name = 'emobench' AND schema_name = 'main'"
_TABLES = f"SELECT table_name AS name, comment AS description FROM duckdb_tables() WHERE {_OURS} ORDER BY 1"
_COLUMNS = f"""
    SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns() WHERE {_OURS}
    GROUP BY 1 ORDER BY 1"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "query",
        nargs="?",
        default="",
        metavar="QUERY",
        help="a query in DuckDB's SQL (default: list the tables)",
    )
    add_format(parser)


def main(args: argparse.Namespace) -> int:
    import duckdb

    from emobench_assets.results.opening import open_tables
    from emobench_assets.store.home import Home
    from emobench_assets.store.snapshot import connect

    with connect(open_tables(Home.open())) as db:
        try:
            rows = db.execute(args.query if args.query.strip(" \n;") else _TABLES).fetchall()
        except duckdb.Error as error:
            raise InputError(_explained(db, args.query, str(error))) from None
        names = [column[0] for column in db.description or ()]
    # JSON objects would lose all but one of the columns that share a name.
    header = [name if name not in names[:at] else f"{name}_{at + 1}" for at, name in enumerate(names)]
    print_table(header, rows, args.format)
    return 0


def _explained(db: duckdb.DuckDBPyConnection, query: str, error: str) -> str:
    """DuckDB's message or, for an unknown table or column, the names that there are."""
    if table := re.search(r"Table with name (.*) does not exist", error):
        tables = dict(db.execute(_TABLES).fetchall())
        near = f' Did you mean "{name}"?' if (name := nearest(table[1], tables)) else ""
        lines = (f"  {name}: {description}" for name, description in tables.items())
        return "\n".join([f'There is no table "{table[1]}".{near} The tables are:', *lines])
    if column := re.search(r'(?:Referenced column|does not have a column named) "(.*?)"', error):
        columns, words = dict(db.execute(_COLUMNS).fetchall()), re.findall(r"\w+", query.lower())
        lines = (f"{name} has: {', '.join(has)}." for name, has in columns.items() if name in words)
        others = [name for name, has in columns.items() if column[1].lower() in has]
        where = [f'"{column[1]}" is a column of: {", ".join(others)}.'] * bool(others)
        return "\n".join([error.partition("\n")[0], *where, *lines])
    return error
