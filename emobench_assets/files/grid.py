"""The rows of a CSV or a sheet as a rectangle of cells, whatever stands above its header."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from emobench_assets.errors import InputError
from emobench_assets.files.limits import MAX_CELLS, MAX_COLUMNS, MAX_RECORDS, require_within
from emobench_assets.files.text import flag_hint, quoted
from emobench_assets.files.writing import unguard

HEADER_WITHIN = 20


class NoHeaderError(InputError):
    """No row near the top has the columns that are looked for."""


@dataclass(frozen=True, slots=True)
class Source:
    """A file or sheet, as messages name it. A sheet has no separator."""

    place: str
    separator: str = ""


@dataclass(slots=True)
class Row:
    """A row's cells, and its number in a sheet or the line of a file on which it starts."""

    line: int
    cells: list[str]
    source: Source

    @property
    def place(self) -> str:
        return f"{self.source.place}, {'line' if self.source.separator else 'row'} {self.line}"


@dataclass(frozen=True)
class HeaderSearch:
    """The header is the row near the top that has the highest `fit`; `wanted` describes it to the user."""

    fit: Callable[[list[str]], int]
    wanted: str

    def candidates(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in islice(rows, HEADER_WITHIN):
            yield row
            # Ranking rows of very many cells would take longer than reading the file.
            if len(row.cells) * HEADER_WITHIN > MAX_COLUMNS and self.fit(row.cells):
                break

    def rank(self, row: Row) -> tuple[int, bool, int, int]:
        names = [_trim(unguard(cell)).strip('"') for cell in row.cells]
        width = sum(map(bool, names))
        margin = next((n for n, name in enumerate(names) if name), 0)
        return self.fit(names[margin:]) if width else 0, width > 1, -row.line, width

    def require_fit(self, row: Row) -> Row:
        if self.rank(row)[0]:
            return row
        found = ", ".join(quoted(cell) for cell in row.cells[:8])
        raise NoHeaderError(
            f"{row.source.place}: no header row {self.wanted} ({row.place.rpartition(', ')[2]} has: {found}). "
            f"Name the columns in the first row, or call them 1, 2, ... with {flag_hint('--no-header')}."
        )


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


def numbered_header(width: int, source: Source) -> Row:
    """Stands above the first row of a table that has no header."""
    return Row(0, [str(number) for number in range(1, width + 1)], source)


def rectangle(header: Row, rows: Callable[[], Iterable[Row]], at_most: int) -> list[Row]:
    """The header, trimmed, and the rows under it, all of its width. `rows` gives `at_most` rows, none empty."""
    names = [_trim(unguard(cell)) for cell in header.cells]
    while names and not names[-1]:
        names.pop()
    width, source = len(names), header.source
    _require_readable_size((row for row in rows() if row.line > header.line), at_most, width, source)
    require_distinct(filter(None, names), header.place)
    fields = list(map(field_name, names))
    named = set(filter(None, fields))
    # Where a record could spell the header, as with one column or pandas' 0 and 1, it is a record.
    may_repeat = width > 1 and not all(map(str.isdigit, named))
    titles, grid = [], [Row(header.line, names, source)]
    for row in rows():
        if row.line <= header.line:
            titles.append(row)
            continue
        if len(row.cells) != width:
            _require_no_extra_cell(row, grid[0])
        cells = [unguard(cell) if "'" in cell else cell for cell in row.cells[:width]]
        cells += [""] * (width - len(cells))
        # Files joined with `cat` repeat their header, which is no record.
        if not (may_repeat and _has_the_names(cells, named)):
            grid.append(Row(row.line, cells, source))
        elif list(map(field_name, cells)) != fields:
            raise InputError(
                f"{row.place}: a second header has its columns in another order than the first. "
                "Put them in one order, or keep the files apart."
            )
    for title in titles[:-1]:
        _require_title(title, grid)
    margin = next((n for n in range(width) if any(row.cells[n].strip() for row in grid)), 0)
    return [Row(row.line, row.cells[margin:], source) for row in grid] if margin else grid


def _trim(name: str) -> str:
    return name.strip().strip("\ufeff\u200b").strip()


def _require_readable_size(rows: Iterator[Row], at_most: int, width: int, source: Source) -> None:
    """Counting the rows takes a fraction of the time that keeping them does."""
    most = min(MAX_RECORDS, MAX_CELLS // max(width, 1))
    if at_most > most:
        height = sum(1 for _ in islice(rows, most + 1))
        require_within(height * width, MAX_CELLS, "cells", source.place)
        require_within(height, MAX_RECORDS, "records", source.place)


def _require_no_extra_cell(row: Row, header: Row) -> None:
    width, separator = len(header.cells), row.source.separator
    if extra := next((cell for cell in row.cells[width:] if cell.strip()), None):
        whose, add = (
            ("the header's", "Name its column") if header.line else ("most rows'", "Give each row that cell")
        )
        other = f"put quotes around a cell that holds {quoted(separator)}" if separator else "clear the cell"
        raise InputError(
            f"{row.place}: {quoted(extra)} lies beyond {whose} {width} columns. {add}, or {other}."
        )


def _require_title(row: Row, grid: list[Row]) -> None:
    """A row above the header is a record if it fills every named column, one of them as a record does."""
    header, *records = grid[:1000]
    cells = chain(row.cells, [""] * len(header.cells))
    filled = {n: cell for n, (name, cell) in enumerate(zip(header.cells, cells, strict=False)) if name}
    if (
        len(filled) > 1
        and all(map(str.strip, filled.values()))
        and any(record.cells[n] == cell for record in records for n, cell in filled.items())
    ):
        raise InputError(
            f"{row.place}: this looks like a record, but stands above the header ({header.place.rpartition(', ')[2]}). "
            f"Move the header to the top, or, if there is none, give {flag_hint('--no-header')}."
        )


def _has_the_names(cells: list[str], fields: set[str]) -> bool:
    filled = filter(str.strip, cells)
    first = next(filled, None)
    return (
        first is not None and field_name(first) in fields and set(map(field_name, (first, *filled))) == fields
    )
