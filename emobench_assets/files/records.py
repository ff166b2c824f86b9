"""The one reader of records: JSON, JSON lines, CSV, an Excel workbook or Parquet, told apart by content."""

import difflib
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, islice
from pathlib import Path
from typing import Any, Literal

from emobench_assets.errors import InputError
from emobench_assets.files.delimited import csv_grid
from emobench_assets.files.grid import HeaderSearch, Row, field_name, require_distinct
from emobench_assets.files.json_tables import nested_paths, nesting_message, table_in
from emobench_assets.files.limits import MAX_CELLS, MAX_RECORDS, require_within
from emobench_assets.files.parquet import is_parquet, parquet_rows
from emobench_assets.files.text import FileOptions, decode, json_values, parse_json, quoted, read_bytes
from emobench_assets.files.values import plain
from emobench_assets.files.workbooks import sheet_grid

_ZIP_START = (b"PK\x03\x04", b"PK\x05\x06")
# A CSV's title may begin with a bracket too: "[draft] Results".
_JSON_START = re.compile(r"\s*(?:\{|\[(?![\w -]+\][^\S\n]*\w))")
# With no header, anyone's text comes first: "[NAME], you made my day".
_SURE_JSON_START = re.compile(r'\s*(?:\[\s*[\[{]|\{)\s*["\d]')
_NOT_DATA_START = re.compile(r"\s*(```|(?:(?://|#|/\*)[^\n]*\n\s*)++(?=[\[{]))")


@dataclass(frozen=True)
class Content:
    format: Literal["csv", "json", "parquet", "workbook"]
    text: str = ""
    zipped: bytes = b""


def read_content(path: Path | str, options: FileOptions) -> Content:
    """A file's format, and its text or a workbook's bytes. Parquet is left on the disk."""
    place = str(path)
    if is_parquet(Path(path)):
        options.require_only(place=place, kind="a Parquet file")
        return Content("parquet")
    data = read_bytes(path)
    if data.startswith(_ZIP_START):
        options.require_only("sheet", "no_header", place=place, kind="a workbook")
        return Content("workbook", zipped=data)
    text = decode(data, place, options.encoding)
    if (_SURE_JSON_START if options.no_header else _JSON_START).match(text):
        options.require_only("encoding", place=place, kind="JSON")
        return Content("json", text)
    if not options.no_header and _NOT_DATA_START.match(text):
        raise InputError(f"{place}: a code fence or a comment stands before the data. Remove it.")
    options.require_only("encoding", "no_header", place=place, kind="a CSV or TSV file")
    return Content("csv", text)


@dataclass(frozen=True, slots=True)
class Record:
    """One object or row. `fields` has its names in one spelling, `original` has them as they were written."""

    place: str
    fields: dict[str, Any]
    original: Collection[str]

    def text(self, *names: str) -> str:
        """The text under the first of `names` that has any; one of them must."""
        text = self.optional_text(*names)
        if text is not None:
            return text
        for name in names:
            if field_name(name) in self.fields:
                raise self.error(f'"{name}" is empty. Fill it in, or remove the record.')
        raise _missing(self, names)

    def optional_text(self, *names: str) -> str | None:
        """The text under the first of `names` that has any, untrimmed. Numbers and booleans become text."""
        for name in names:
            value = self.fields.get(field_name(name))
            if isinstance(value, list | dict):
                raise self.error(f'"{name}" is {_kind(value)}. Give one text or number.')
            text = str(value).lower() if isinstance(value, bool) else str(value)
            if value is not None and text.strip():
                return text
        return None

    def nested(self, name: str) -> Any:
        """The list or dict under `name`, which a CSV cell holds as JSON; None if absent or blank."""
        value = self.fields.get(field_name(name))
        if isinstance(value, str):
            value = parse_json(value, f'{self.place}, in "{name}"') if value.strip() else None
        if value is None or isinstance(value, list | dict):
            return value
        raise self.error(f'"{name}" is {_kind(value)}. Give a JSON list or object.')

    def has_list(self, name: str) -> bool:
        """Whether the field holds a list or an object."""
        return isinstance(self.fields.get(field_name(name)), list | dict)

    def with_lists_as_text(self) -> "Record":
        """With each list or object as a CSV's cell would hold it."""
        nested = (name for name, value in self.fields.items() if isinstance(value, list | dict))
        texts = {name: json.dumps(self.fields[name], ensure_ascii=False) for name in nested}
        return Record(self.place, self.fields | texts, self.original) if texts else self

    def others(self, used: Collection[str]) -> dict[str, Any]:
        """The fields that are not `used`, under their names as they were written."""
        skipped = _field_names(tuple(used))
        named = zip(self.original, self.fields.items(), strict=True)
        return {written: value for written, (name, value) in named if name not in skipped}

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")


def read_records(
    path: Path | str, *, keys: Collection[str], options: FileOptions = FileOptions()
) -> list[Record]:
    """A file's records. `keys`, the field names that the caller knows, tell a header from a title."""
    place, known = str(path), dict.fromkeys(map(field_name, keys))
    content = read_content(path, options)
    if content.format == "parquet":
        return _require_flat(records_of(parquet_rows(Path(path)), place), known, place)
    if content.format == "json":
        return _json_records(content.text, place, known)

    numbers = {name for name in known if name.isdigit()}

    def fit(cells: list[str]) -> int:
        found = known.keys() & map(field_name, cells)
        # A cell that holds 1 does not make its row a header, unless the row is the 0, 1, ... of pandas.
        is_from_pandas = numbers <= found and all(cell == str(n) for n, cell in enumerate(cells))
        return len(found if is_from_pandas else found - numbers) if known else 1

    grid = _grid(content, place, options, HeaderSearch(fit, "with any of " + ", ".join(map(quoted, known))))
    del content
    grid.reverse()
    header = grid.pop().cells
    # A column with no name, such as the index that pandas writes, is no field.
    names = tuple(filter(None, header))
    fields = _field_names(names)
    # Each row is let go as its record is made, so that the two are not held at once.
    rows = (grid.pop() for _ in range(len(grid)))
    return [
        Record(row.place, dict(zip(fields, compress(row.cells, header), strict=True)), names) for row in rows
    ]


def records_of(rows: Iterable[Mapping[Any, Any]], place: str) -> list[Record]:
    """The records of rows that are in memory, with the values that JSON has."""
    records, cells = [], 0
    for number, row in enumerate(rows, 1):
        here = f"{place}, row {number}"
        records.append(_record(here, plain(row, here)))
        require_within(number, MAX_RECORDS, "records", place)
        require_within(cells := cells + len(row), MAX_CELLS, "cells", place)
    return records


def read_grid(
    path: Path | str, *, is_header: Callable[[list[str]], bool], options: FileOptions = FileOptions()
) -> list[Row]:
    """The header of a CSV or sheet and the rows under it, all of one width, without title and empty rows."""
    search = HeaderSearch(is_header, "of the expected kind")
    return _grid(read_content(path, options), str(path), options, search)


def is_csv(path: Path | str, options: FileOptions = FileOptions()) -> bool:
    """Whether a file is a CSV, or a workbook, whose sheet is read as one."""
    return read_content(path, options).format in ("csv", "workbook")


def require_field(records: Sequence[Record], *names: str) -> None:
    """Refuse records of which none has any of `names`, even blank: the field is misnamed, not unanswered."""
    wanted = set(map(field_name, names))
    if records and all(wanted.isdisjoint(record.fields) for record in records):
        raise _missing(records[0], names)


def require_distinct_ids(records: Sequence[Record], ids: Sequence[str]) -> None:
    first: dict[str, Record] = {}
    for record, id_ in zip(records, ids, strict=True):
        if first.setdefault(id_, record) is not record:
            place = first[id_].place.rpartition(", ")[2]
            raise record.error(f"the id {quoted(id_)} is also that of {place}. Give each its own.")


def _grid(content: Content, place: str, options: FileOptions, search: HeaderSearch) -> list[Row]:
    wanted = None if options.no_header else search
    if content.format == "workbook":
        return sheet_grid(content.zipped, place, options.sheet, wanted)
    return csv_grid(content.text, place, wanted)


def _json_records(text: str, place: str, known: Collection[str]) -> list[Record]:
    values = list(islice(json_values(text, place), MAX_RECORDS + 1))
    require_within(len(values), MAX_RECORDS, "records", place)
    if len(values) == 1 and (table := table_in(values[0][1], known, place)):
        prefix, items = table
        require_within(len(items), MAX_RECORDS, "records", place)
        records = [_record(f"{place}, record {number}", item) for number, item in enumerate(items, 1)]
        return _require_flat(records, known, place, prefix)
    return _require_flat([_record(f"{place}, line {line}", value) for line, value in values], known, place)


def _require_flat(
    records: list[Record], known: Collection[str], place: str, prefix: str = ""
) -> list[Record]:
    """Refuse records that have the known fields only further down.

    `known` may list alternatives, so one that is nested proves nothing while some are at the top and others nowhere.
    """
    absent = set(known)
    paths = nested_paths((record.fields for record in records), absent, prefix)
    for record in records if paths else ():
        absent.difference_update(record.fields)
    paths = {path: field for path, field in paths.items() if field in absent}
    if paths and (absent >= set(known) - {"id"} or absent == set(paths.values())):
        raise InputError(f"{place}: {nesting_message(paths)}")
    return records


def _record(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise InputError(f'{place}: this is {_kind(value)}. Write each record as {{"name": value, ...}}.')
    written = tuple(value)
    names = _field_names(written)
    fields = value if names == written else dict(zip(names, value.values(), strict=True))
    if len(fields) < len(value):
        require_distinct(value, place)
    return Record(place, fields, names if names == written else written)


@lru_cache(maxsize=16)
def _field_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(field_name, names))


def _kind(value: Any) -> str:
    kinds = {list: "a list", dict: "an object", str: "text", bool: "a boolean", type(None): "null"}
    return kinds.get(type(value), "a number")


def _missing(record: Record, names: Sequence[str]) -> InputError:
    written = dict(zip(record.fields, record.original, strict=False))
    found = ", ".join(map(quoted, list(written.values())[:12])) or "nothing"
    wanted = field_name(names[0])
    if paths := nested_paths([record.fields], set(map(field_name, names))):
        return record.error(nesting_message(paths))
    # An abbreviation or a typo. A looser match would offer "expected_value" for "predicted_value".
    near = [field for field in written if len(field) > 2 and wanted.startswith(field)]
    near += difflib.get_close_matches(wanted, written, n=1, cutoff=0.85)
    near += [field for field in written if field[:4] == wanted[:4]]
    advice = f'Rename {quoted(written[near[0]])} to "{names[0]}".' if near else f'Add "{names[0]}".'
    return record.error(f"no {' or '.join(map(quoted, names))} (found: {found}). {advice}")
