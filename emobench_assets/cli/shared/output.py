"""Tables on stdout, in each value of --format."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from emobench_assets.cli.shared import terminal
from emobench_assets.files.display import DisplayTable, printable, to_markdown
from emobench_assets.files.latex import to_latex
from emobench_assets.files.writing import csv_text, json_text

FORMATS = ("table", "csv", "json", "markdown", "latex")
FOR_PROGRAMS = ("csv", "json")
FOR_PAPERS = ("markdown", "latex")
"""These name no folder, address or person. The others are for the owner's own programs, and stay exact."""
_WRITERS = {"table": terminal.to_terminal, "markdown": to_markdown, "latex": to_latex}


def display(table: DisplayTable, format: str = "table") -> None:
    """Print a table in one of the formats for people."""
    terminal.write(sys.stdout, _WRITERS[format](table) + "\n")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], format: str = "table") -> None:
    """Print rows of plain values in any format."""
    terminal.write(sys.stdout, render_table(header, rows, format), is_json=format == "json")


def print_with_needed_columns(
    header: Sequence[str],
    rows: Sequence[Sequence[object]],
    is_needed: Callable[[str], bool],
    format: str = "table",
) -> None:
    """For people, without the columns that tell no rows apart. CSV and JSON are for programs, and keep them all."""
    kept = [at for at, name in enumerate(header) if format in FOR_PROGRAMS or is_needed(name)]
    print_table([header[at] for at in kept], [[row[at] for at in kept] for row in rows], format)


def print_lines(lines: Iterable[str]) -> None:
    """Print each line once, escaped: it may hold text from a service, such as a model's version."""
    for line in dict.fromkeys(lines):
        print(printable(line, kept=""))


def render_table(header: Sequence[str], rows: Sequence[Sequence[object]], format: str) -> str:
    if format == "json":
        return json_text([dict(zip(header, row, strict=True)) for row in rows]) + "\n"
    if format == "csv":
        return csv_text(header, [[_csv_value(cell) for cell in row] for row in rows])
    table = DisplayTable.of(header, rows, null="NULL" if format == "table" else "")
    return (
        _WRITERS[format](replace(table, keys=_naming_columns(table)) if format == "latex" else table) + "\n"
    )


def _naming_columns(table: DisplayTable) -> int:
    """The fewest first columns that tell the rows apart, so that each part of a wide table can be read alone."""
    distinct = len(set(map(tuple, table.rows)))
    counts = range(1, len(table.header) + 1)
    return next((count for count in counts if len({tuple(row[:count]) for row in table.rows}) == distinct), 1)


def _csv_value(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    return float(value) if isinstance(value, Decimal) else str(value)
