"""CSV text to rows of cells, whatever its separator, and whether its quotes enclose cells or are text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from emobench_assets.errors import InputError
from emobench_assets.files.grid import HeaderSearch, Row, Source, numbered_header, rectangle
from emobench_assets.files.limits import MAX_CELL_LENGTH, MAX_COLUMNS, LimitError

MAY_BE_BARE = "\t|"
"""Separators that prose lacks, so that people join cells with them and quote nothing."""
QUOTE_ADVICE = 'Put the whole cell in quotes, and write each quote inside it twice ("").'

_LINE = re.compile(r"[^\r\n]++(?:\r\n?|\n)?|\r\n?|\n")
# Several times as fast, where it will do.
_LF_LINE = re.compile(r".++\n?|\n")


def split_lines(text: str, start: int = 0) -> Iterator[str]:
    """StringIO would hold the text a second time, at four bytes a character."""
    return (found[0] for found in (_LINE if "\r" in text else _LF_LINE).finditer(text, start))


def has_bare_quotes(text: str, header: Row, *, spaced: bool) -> bool:
    """Whether each line is a row whose quotes are text. Refuses a comma file whose quotes would join rows."""
    separator = header.source.separator
    above = list(islice(split_lines(text), header.line))
    if '"' not in text or '"' in "".join(above[-1:]):
        return False
    start, edge = sum(map(len, above)), re.escape(separator) + r"\r\n"

    def cell(content: str) -> str:
        return rf'(?<![^{edge}{" " * spaced}])"{content}"(?![^{edge}])'

    def is_every_quote_in(pattern: str) -> bool:
        return bool(re.compile(rf'(?:[^"]++|{pattern})*+').fullmatch(text, start))

    any_cell, one_line = cell('(?:[^"]++|"")*+'), cell(r'(?:[^"\n]++|"")*+')
    is_sound = is_every_quote_in(any_cell)
    if not is_sound and separator in MAY_BE_BARE:
        return True
    if is_sound and text.find('""', start) >= 0:
        return False
    up_to_long_cell = re.compile(rf'(?:[^"]++|{one_line}|(?!{any_cell})")*+({any_cell}|\Z)')
    joined = None
    for found in up_to_long_cell.finditer(text, start):
        if found[1] and is_sound and not _spans_rows(text, found[1], header):
            return False
        joined = joined or (found if found[1] else None)
        if separator != "\t":
            break
    if separator in MAY_BE_BARE:
        is_needless = is_every_quote_in(cell(rf'(?! )[^"{edge}]++(?<! )'))
        return bool(joined) or (is_needless and not _quotes_alike(text, start, separator))
    if joined:
        first, last = (text.count("\n", 0, at) + 1 for at in joined.span(1))
        raise InputError(
            f"{header.source.place}, line {first}: a quote opens here and closes on line {last}, which would join "
            f"lines that look like rows. {QUOTE_ADVICE} If they are one row, put the header's names in quotes."
        )
    return False


def _spans_rows(text: str, cell: str, header: Row) -> bool:
    """Whether a quoted cell has separators for each of its line breaks, as joined rows would."""
    separator, lines = header.source.separator, list(filter(str.strip, cell.split("\n")))
    each = 1 if separator in MAY_BE_BARE else len(header.cells) - 1
    if cell.count(separator) < each * (len(lines) - 1):
        return False
    # Prose has commas and spaced bars too, but does not end or begin its lines with another row's cell.
    last, first = lines[0].split(separator)[1:][-1:], lines[-1].split(separator)[:-1][:1]
    rows = (line.rstrip("\n").split(separator) for line in split_lines(text) if '"' not in line)
    whole = (row for row in rows if len(row) == len(header.cells) and row[0].strip() and row[-1].strip())
    is_unlike_prose = separator in MAY_BE_BARE and f" {separator} " not in cell
    return is_unlike_prose or any(row[-1:] == last or row[:1] == first for row in whole)


def _quotes_alike(text: str, start: int, separator: str) -> bool:
    """A program that quotes without need does so for a whole column, or, as Excel does, for every comma."""
    kinds = {
        (column, "," in cell, cell.lstrip().startswith('"'))
        for line in split_lines(text, start)
        for column, cell in enumerate(line.split(separator))
        if cell.strip()
    }
    return len(kinds) == len({kind[:2] for kind in kinds})


SEPARATORS = ",;\t|"

# With no header to tell, a tab is the least likely to be part of a cell, and a bar often parts a cell's list.
_LIKELIEST_FIRST = "\t;,|"
_ROWS_SAMPLED = 100
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_MARKDOWN_RULE = re.compile(r"[ |:+-]*---[ |:+-]*")


def csv_grid(text: str, place: str, search: HeaderSearch | None) -> list[Row]:
    """The header and the rows under it. With no `search`, the columns are numbered."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    text = _plain_line_ends(text)
    separators = SEPARATORS if search else _LIKELIEST_FIRST
    if named := _SEPARATOR_LINE.match(text):
        separators, text = named[1], text[named.end() :]
    sources = [Source(place, separator) for separator in separators]
    header = _find_header(text, sources, search) if search else _number_columns(text, sources)
    # Only a header typed as "a, b, c" shows that the space after a separator is not part of the text.
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    if spaced:
        header = next(row for row in _rows(text, header.source, spaced=True) if row.line >= header.line)
    bare = has_bare_quotes(text, header, spaced=spaced)

    def rows() -> Iterator[Row]:
        for row in _rows(text, header.source, spaced=spaced, bare=bare):
            if bare and row.line > header.line:
                _require_whole(row, header)
            if not (spaced and row.line == header.line + 1 and _MARKDOWN_RULE.fullmatch("|".join(row.cells))):
                yield row

    return rectangle(header, rows, text.count("\n") + text.count("\r") + 1)


def _plain_line_ends(text: str) -> str:
    """Undo a conversion of the whole file to CRLF or CR, which also changed the breaks inside cells."""
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\n") == text.count("\r\n") else text


def _rows(text: str, source: Source, *, spaced: bool = False, bare: bool = False) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = csv.reader(
        _lines(text, source, bare),
        delimiter=source.separator,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
        skipinitialspace=spaced,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells, source)
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise LimitError(
                f"{source.place}, line {line}: a cell is longer than the limit of {MAX_CELL_LENGTH:,} characters. "
                "Shorten it, or close the quote that it begins with."
            ) from None
        raise InputError(
            f"{source.place}, line {line}: a quote is not closed, or text follows a closing quote. {QUOTE_ADVICE}"
        ) from None


def _lines(text: str, source: Source, bare: bool) -> Iterator[str]:
    mark = re.escape(source.separator)
    too_wide = re.compile(rf'(?:(?:[^"{mark}]++|"[^"]*+")*+{mark}){{{MAX_COLUMNS}}}+')
    for line in split_lines(text):
        if (
            len(line) >= MAX_COLUMNS
            and line.count(source.separator) >= MAX_COLUMNS
            and (bare or too_wide.match(line))
        ):
            raise LimitError(
                f"{source.place}: more than the limit of {MAX_COLUMNS:,} columns. Split the file."
            )
        yield line


def _require_whole(row: Row, header: Row) -> None:
    """A short line with a lone quote is a piece of a quoted cell, in a file that is only partly quoted."""
    if len(row.cells) < len(header.cells) and sum(cell.count('"') for cell in row.cells) % 2:
        raise InputError(
            f"{row.place}: this seems to be part of a cell with line breaks, but the file is not quoted "
            f"throughout. For every cell that holds a quote or a line break: {QUOTE_ADVICE}"
        )


def _find_header(text: str, sources: list[Source], search: HeaderSearch) -> Row:
    faults: list[InputError] = []

    def tops() -> Iterator[Row]:
        for source in sources:
            try:
                yield from search.candidates(_rows(text, source))
            except InputError as fault:
                # Its traceback would keep the line in memory.
                faults.append(type(fault)(str(fault)))

    best = max(tops(), key=search.rank, default=None)
    if best is None:
        raise faults[0] if faults else InputError(f"{sources[0].place}: the file is empty.")
    if not search.rank(best)[0]:
        if too_much := [fault for fault in faults if isinstance(fault, LimitError)]:
            raise too_much[0]
        if len(faults) == len(sources):
            raise faults[0]
    return search.require_fit(best)


def _number_columns(text: str, sources: list[Source]) -> Row:
    """By the separator that gives the most rows one width."""

    def rate(source: Source) -> tuple[tuple[float, bool, bool], int, Source]:
        try:
            shapes, is_sound = _shapes(_rows(text, source)), True
        except LimitError:
            raise
        except InputError:
            shapes, is_sound = _shapes(_rows(text, source, bare=True)), source.separator in MAY_BE_BARE
        widths = Counter(width for width, _ in shapes)
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        share = widths[width] / len(shapes) if width > 1 else 0
        is_prose = source.separator not in MAY_BE_BARE and any(spaced for _, spaced in shapes)
        return (share, is_sound, not is_prose), width, source

    rated = list(map(rate, sources))
    if not all(width for _, width, _ in rated):
        raise InputError(f"{sources[0].place}: the file is empty.")
    _, width, source = max(rated, key=lambda rating: rating[0])
    return numbered_header(width, source)


def _shapes(rows: Iterator[Row]) -> list[tuple[int, bool]]:
    """Each first row's width, and whether a space follows a separator, as in a sentence."""
    return [
        (len(row.cells), any(cell.startswith(" ") for cell in row.cells[1:]))
        for row in islice(rows, _ROWS_SAMPLED)
    ]
