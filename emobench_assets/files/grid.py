"""CSV text to a rectangle of cells, whatever its separator and whatever stands above its header."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from emobench_assets.errors import InputError
from emobench_assets.files.formulas import unguard
from emobench_assets.files.limits import (
    MAX_CELL_LENGTH,
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_RECORDS,
    LimitError,
    require_within,
)
from emobench_assets.files.text import quoted

SEPARATORS = ",;\t"
HEADER_WITHIN = 20

_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")
# Several times as fast, where it will do.
_LF_LINE = re.compile(r".++\n?|\n")


@dataclass(frozen=True, slots=True)
class Row:
    """A row's cells, and the line of the file on which it starts."""

    line: int
    cells: list[str]


def field_name(name: str) -> str:
    """The one spelling of a header or key: "Predicted Value " is "predicted_value"."""
    return re.sub(r"[\s-]+", "_", _trim(name).lower())


def require_distinct(names: Iterable[str], place: str) -> None:
    """Refuse headers or keys that are the same field."""
    seen: dict[str, str] = {}
    for name in names:
        field = field_name(name)
        if field in seen:
            spelling = "" if seen[field] == name else f" (also as {quoted(seen[field])})"
            raise InputError(f"{place}: {quoted(name)} appears twice{spelling}. Rename or remove one.")
        seen[field] = name


def parse_grid(text: str, place: str, fit: Callable[[list[str]], int], wanted: str) -> list[Row]:
    """The header, trimmed, and the rows under it, all of its width.

    The header is the row near the top that has the highest `fit`; `wanted` describes it to the user.
    """
    csv.field_size_limit(MAX_CELL_LENGTH)
    text = _plain_line_ends(text)
    separators = SEPARATORS
    if named := _SEPARATOR_LINE.match(text):
        separators, text = named[1], text[named.end() :]
    separator, header = _find_header(text, place, separators, fit, wanted)
    # Only a header typed as "a, b, c" shows that the space after a separator is not part of the text.
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:] if cell)

    def rows() -> Iterator[Row]:
        return (row for row in _rows(text, place, separator, spaced=spaced) if row.line >= header.line)

    # Counting the rows takes a fraction of the time that keeping them does.
    width = len(_names(next(rows())))
    most = min(MAX_RECORDS, MAX_CELLS // max(width, 1))
    if text.count("\n") + text.count("\r") > most:
        height = sum(1 for _ in islice(rows(), 1, most + 2))
        require_within(height * width, MAX_CELLS, "cells", place)
        require_within(height, MAX_RECORDS, "records", place)
    return _rectangle(rows(), place, separator)


def _names(header: Row) -> list[str]:
    names = [_trim(unguard(cell)) for cell in header.cells]
    while names and not names[-1]:
        names.pop()
    return names


def _trim(name: str) -> str:
    return name.strip().strip("\ufeff\u200b").strip()


def _plain_line_ends(text: str) -> str:
    """Undo a conversion of the whole file to CRLF or CR, which also changed the breaks inside cells."""
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\n") == text.count("\r\n") else text


def _rows(text: str, place: str, separator: str, *, spaced: bool = False) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = csv.reader(
        _lines(text, place, separator), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise LimitError(
                f"{place}, line {line}: a cell is longer than the limit of {MAX_CELL_LENGTH:,} characters. "
                "Shorten it, or close the quote that it begins with."
            ) from None
        raise InputError(
            f"{place}, line {line}: a quote is not closed, or text follows a closing quote. "
            'Put the whole cell in quotes, and write each quote inside it twice ("").'
        ) from None


def _lines(text: str, place: str, separator: str) -> Iterator[str]:
    mark = re.escape(separator)
    too_wide = re.compile(rf'(?:(?:[^"{mark}]++|"[^"]*+")*+{mark}){{{MAX_COLUMNS}}}+')
    for line in _split_lines(text):
        if len(line) >= MAX_COLUMNS and line.count(separator) >= MAX_COLUMNS and too_wide.match(line):
            raise LimitError(f"{place}: more than the limit of {MAX_COLUMNS:,} columns. Split the file.")
        yield line


def _split_lines(text: str) -> Iterator[str]:
    """StringIO would hold the text a second time, at four bytes a character."""
    return (found[0] for found in (_LINE if "\r" in text else _LF_LINE).finditer(text))


def _find_header(
    text: str, place: str, separators: str, fit: Callable[[list[str]], int], wanted: str
) -> tuple[str, Row]:
    faults: list[InputError] = []

    def tops() -> Iterator[tuple[str, Row]]:
        for separator in separators:
            try:
                for row in islice(_rows(text, place, separator), HEADER_WITHIN):
                    yield separator, row
                    # Ranking rows of very many cells would take longer than reading the file.
                    if len(row.cells) * HEADER_WITHIN > MAX_COLUMNS and fit(row.cells):
                        break
            except InputError as fault:
                # Its traceback would keep the line in memory.
                faults.append(type(fault)(str(fault)))

    def rank(top: tuple[str, Row]) -> tuple[int, bool, int, int]:
        names = [_trim(unguard(cell)).strip('"') for cell in top[1].cells]
        while names and not names[0]:
            del names[0]
        width = sum(map(bool, names))
        return fit(names) if names else 0, width > 1, -top[1].line, width

    best = max(tops(), key=rank, default=None)
    if best is None:
        raise faults[0] if faults else InputError(f"{place}: the file is empty.")
    if not rank(best)[0]:
        if too_much := [fault for fault in faults if isinstance(fault, LimitError)]:
            raise too_much[0]
        if len(faults) == len(separators):
            raise faults[0]
        found = ", ".join(quoted(cell) for cell in best[1].cells[:8])
        raise InputError(
            f"{place}: no header row {wanted} (line {best[1].line} has: {found}). "
            "Name the columns in the first row, separated by commas, semicolons or tabs."
        )
    return best


def _rectangle(rows: Iterator[Row], place: str, separator: str) -> list[Row]:
    header = next(rows)
    names = _names(header)
    require_distinct(filter(None, names), f"{place}, line {header.line}")
    width = len(names)
    fields = list(map(field_name, names))
    named = set(filter(None, fields))
    grid = [Row(header.line, names)]
    for row in rows:
        if extra := next((cell for cell in row.cells[width:] if cell.strip()), None):
            raise InputError(
                f"{place}, line {row.line}: {quoted(extra)} lies beyond the header's {width} columns. "
                f"Name its column, or put quotes around a cell that holds {quoted(separator)}."
            )
        cells = [unguard(cell) for cell in row.cells[:width]] + [""] * (width - len(row.cells))
        # Files joined with `cat` repeat their header, which is no record.
        if width == 1 or not _has_the_names(cells, named):
            grid.append(Row(row.line, cells))
        elif list(map(field_name, cells)) != fields:
            raise InputError(
                f"{place}, line {row.line}: a second header has its columns in another order than line "
                f"{header.line}. Put them in one order, or keep the files apart."
            )
    margin = next((n for n in range(width) if any(row.cells[n].strip() for row in grid)), 0)
    return [Row(row.line, row.cells[margin:]) for row in grid] if margin else grid


def _has_the_names(cells: list[str], fields: set[str]) -> bool:
    filled = filter(str.strip, cells)
    first = next(filled, None)
    return (
        first is not None and field_name(first) in fields and set(map(field_name, (first, *filled))) == fields
    )
