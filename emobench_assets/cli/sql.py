"""Query the tables of results with SQL. A query cannot change them."""

import argparse

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.output import print_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError

EXAMPLES = r"""
    # The tables, and one table's columns
    emobench sql "SHOW TABLES"
    emobench sql "DESCRIBE metrics"
    # Every accuracy, as CSV
    emobench sql "SELECT model, variant, dataset, value FROM metrics WHERE metric = 'accuracy'" \
      --format csv
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("query", metavar="QUERY", help="a query in DuckDB's SQL")
    add_format(parser)


def main(args: argparse.Namespace) -> int:
    import duckdb

    from emobench_assets.results.opening import open_tables
    from emobench_assets.store.home import Home
    from emobench_assets.store.snapshot import connect

    if not args.query.strip(" \n;"):
        raise InputError('The query is empty. Try: emobench sql "SHOW TABLES"')
    with connect(open_tables(Home.open())) as db:
        try:
            rows = db.execute(args.query).fetchall()
        except duckdb.Error as error:
            raise InputError(str(error)) from None
        names = [column[0] for column in db.description or ()]
    # JSON objects would lose all but one of the columns that share a name.
    header = [name if name not in names[:at] else f"{name}_{at + 1}" for at, name in enumerate(names)]
    print_table(header, rows, args.format)
    return 0
