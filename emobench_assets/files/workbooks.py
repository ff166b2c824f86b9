"""An Excel workbook's sheet as the rows of text that its CSV would have."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.files.archives import unpacked_pieces
from emobench_assets.files.grid import HEADER_WITHIN, HeaderSearch, Row, Source, numbered_header, rectangle
from emobench_assets.files.limits import (
    MAX_BYTES,
    MAX_CELL_LENGTH,
    MAX_CELLS,
    MAX_RECORDS,
    MAX_XML_ELEMENTS,
    require_within,
)
from emobench_assets.files.text import quoted, well_formed
from emobench_assets.files.values import plain


def sheet_grid(data: bytes, place: str, sheet: str | None, search: HeaderSearch | None) -> list[Row]:
    """The header and the rows under it. With no `search`, the columns are numbered."""
    rows = _read_sheet(data, place, sheet)
    if search:
        header = search.require_fit(max(search.candidates(rows), key=search.rank))
    else:
        header = numbered_header(max(len(row.cells) for row in rows), rows[0].source)
    return rectangle(header, lambda: rows, len(rows))


def _read_sheet(data: bytes, place: str, name: str | None) -> list[Row]:
    # It reads a row at a time. Faster libraries build the whole sheet first, gigabytes for one stray cell.
    from openpyxl import load_workbook

    try:
        _require_readable_size(data, place)
        # It warns of styles and extensions that it would not save again.
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            return list(_rows(_choose(book.worksheets, place, name), place))
    except InputError:
        raise
    except Exception:  # On a damaged part, the library raises whatever its code runs into.
        raise InputError(
            f"{place}: a workbook or zip that is damaged, cut off or of another kind than .xlsx. "
            "Copy it again, or save it as .xlsx."
        ) from None


def _require_readable_size(data: bytes, place: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError(
                f"{place}: this is a zip archive, not a workbook. Unpack it and give the file inside."
            )
        size = sum(entry.file_size for entry in archive.infolist())
        require_within(size, MAX_BYTES, "bytes once unpacked", place)
        elements = 0
        for piece in unpacked_pieces(archive, place):
            elements += piece.count(b"<") - piece.count(b"</")
            require_within(elements, MAX_XML_ELEMENTS, "XML elements", place)


def _choose(sheets: list[Any], place: str, name: str | None) -> Any:
    filled = [sheet for sheet in sheets if next(_rows(sheet, place), None)]
    if not filled:
        raise InputError(f"{place}: the workbook is empty.")
    fitting = [
        sheet for sheet in filled if not name or sheet.title.strip().casefold() == name.strip().casefold()
    ]
    if len(fitting) == 1:
        return fitting[0]
    cause = f"no sheet {quoted(name)} with data" if name else "several sheets"
    titles = ", ".join(quoted(sheet.title) for sheet in filled)
    raise InputError(f"{place}: {cause}. Choose one with --sheet: {titles}.")


def _rows(sheet: Any, place: str) -> Iterator[Row]:
    """The rows that are not empty, each without the empty cells at its end."""
    source = Source(f"{place}, sheet {quoted(sheet.title)}")
    # Some programs state a size that leaves rows out.
    sheet.reset_dimensions()
    count = height = size = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        require_within(count := count + (len(row) or 1), MAX_CELLS, "cells", source.place)
        cells = ["" if cell.value is None or cell.data_type == "e" else _text(cell.value) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            if (height := height + 1) > MAX_RECORDS + HEADER_WITHIN:
                require_within(height, MAX_RECORDS, "records", source.place)
            require_within(max(map(len, cells)), MAX_CELL_LENGTH, "characters in a cell", source.place)
            # The workbook holds a text once, however many cells show it.
            require_within(size := size + sum(map(len, cells)), MAX_BYTES, "characters", source.place)
            yield Row(number, cells, source)


def _text(value: Any) -> str:
    match value:
        case str() if "_x" in value:
            from openpyxl.utils.escape import unescape

            return well_formed(unescape(value).replace("\r\n", "\n"))
        case str():
            return value
        case bool():
            return str(value).upper()
        case float():
            return str(value).removesuffix(".0")
    return str(plain(value, ""))
