"""Whether the quotes in CSV text enclose its cells, or are part of what someone wrote."""

import re
from collections.abc import Iterator
from itertools import islice

from emobench_assets.errors import InputError
from emobench_assets.files.grid import Row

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
