"""Tables on stdout, for people and for programs."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal

from emobench_assets.files.markup import latex_table, markdown_table
from emobench_assets.files.writing import csv_text

FORMATS = ("table", "csv", "json", "markdown", "latex")
_MAX_CELL = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], format: str = "table") -> None:
    sys.stdout.write(render_table(header, rows, format))


def render_table(header: Sequence[str], rows: Sequence[Sequence[object]], format: str) -> str:
    if format == "json":
        objects = [dict(zip(header, map(_json_value, row), strict=True)) for row in rows]
        return json.dumps(objects, ensure_ascii=False, default=str) + "\n"
    if format == "csv":
        return csv_text(header, [[_csv_value(cell) for cell in row] for row in rows])
    if format == "table":
        return "".join(f"{line}\n" for line in _terminal_lines(header, rows))
    write = markdown_table if format == "markdown" else latex_table
    return write(header, [[_shown(cell) for cell in row] for row in rows]) + "\n"


def _json_value(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_value(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    return float(value) if isinstance(value, Decimal) else str(value)


def _shown(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e6 else str(value)


def _terminal_lines(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    from rich.cells import cell_len

    def cell(value: object) -> str:
        # A reply must not be able to move the cursor or recolour the terminal.
        text = _UNPRINTABLE.sub(
            lambda found: ascii(found[0])[1:-1], "NULL" if value is None else _shown(value)
        )
        return text if len(text) <= _MAX_CELL else text[: _MAX_CELL - 1] + "…"

    lines = [[cell(name) for name in header], *([cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    numeric = [
        all(
            row[column] is None or re.fullmatch(r"[-+$]?[\d.,]+(e[-+]\d+)?%?|", cell(row[column]))
            for row in rows
        )
        for column in range(len(header))
    ]
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        padding = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        padded = (
            pad + text if right else text + pad
            for text, pad, right in zip(line, padding, numeric, strict=True)
        )
        yield "  ".join(padded).rstrip()
