"""A DisplayTable as LaTeX for booktabs, for one column or two, which compiles with names in any script.

LaTeX cannot split a table by its columns: tabularx lets a wide one overflow, and scaling makes it too small to read.
So the columns' widths are estimated here, and a table that is too wide or too long continues in further parts.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from emobench_assets.files.display import Cell, DisplayTable, even_runs, runs

# In ems and lines of \footnotesize. An article has at least 38.9 by 45, at 10, 11 and 12 pt.
_LINE, _COLUMN_GAP, _PAGE = 38.6, 0.8, 42
_HALF_LINE = 22.6
"""One of an article's two columns has at least 22.9."""
_TEXT_WIDTHS = (30, 24, 20, *range(18, 4, -1))
"""The widths at which wrapping the text columns is tried."""
_WIDEST_HEADING, _SPACE, _UNICODE_NUMBER = 6.5, 0.4, 4.4
_BOLD_SCALE, _SMALL_SCALE = 1.15, 0.94

_OPENING = (
    r"% Needs \usepackage{booktabs}.",
    # Within \resizebox or \mbox the parts could not stand below each other.
    r"\ifhmode\ifinner\vbox\else\par\fi\fi\bgroup\footnotesize\centering\setlength{\tabcolsep}{0.4em}%",
)
# xeCJK and LuaTeX-ja change the font for characters from U+2E80 on.
_CHARACTER_MACRO = (
    "% A character that the document's font lacks is set as a Greek letter of mathematics, or as its Unicode number.",
    r"\providecommand{\emobenchchar}[3]{\ifnum0\ifdefined\Umathchar\iffontchar\font#1 1\fi\fi",
    r"  \ifnum#1>11903 \ifdefined\xeCJKsetup1\fi\ifdefined\ltjsetparameter1\fi\fi>0 #2\else#3\fi}%",
)
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, LaTeX would read these two as that command's options.
    "[": "{[}",
    "*": "{*}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≤": r"$\le$",
    "–": "--",
}
# What LaTeX's default font encoding can set, besides ASCII.
_OTHER_LETTERS = "ßæÆøØœŒłŁı“”‘’—…·×°±§¡¿"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LAST_LATIN = "\u017f"
_MATH_ACCENTS = {"": "{}", "\u0301": r"\acute{{{}}}", "\u0308": r"\ddot{{{}}}"}
_GREEK = {
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", (rf"\mathrm{{{letter}}}" for letter in "ABEZHIKMNOPTX"), strict=True)),
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].capitalize().replace("Lamda", "Lambda")
        for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    "ο": "o",
    "ς": r"\varsigma",
}


class _Box(NamedTuple):
    """A cell as it is set."""

    latex: str
    width: float
    lines: int = 1


@dataclass(frozen=True)
class _Column:
    align: str
    boxes: Sequence[_Box]
    """The heading first."""

    @property
    def width(self) -> float:
        return _COLUMN_GAP + max(box.width for box in self.boxes)


_Part = Sequence[_Column]


def to_latex(table: DisplayTable) -> str:
    """Where it is too wide for one of two columns, it holds a second layout, and the line's width chooses."""

    def lines(line: float) -> tuple[list[str], float]:
        parts = _lay_out(table, line)
        found = [text for part in parts for text in _tabulars(table, part, line, fills_line=len(parts) > 1)]
        return found, max(map(_part_width, parts))

    grid, width = lines(_LINE)
    if width > _HALF_LINE or any(_width(heading) > _HALF_LINE - 1 for heading in table.headings):
        grid = [rf"\ifdim\linewidth<{_LINE}em", *lines(_HALF_LINE)[0], r"\else", *grid, r"\fi"]
    notes = [
        *map(_breakable, table.notes),
        *(rf"\textsuperscript{{{letter}}}\,{_breakable(note)}" for note, letter in table.footnotes.items()),
    ]
    body = [
        *grid,
        r"\raggedright",
        *(rf"{note}\par" for note in notes),
    ]
    needs_macro = any(r"\emobenchchar" in line for line in body)
    return "\n".join([*_OPENING, *(_CHARACTER_MACRO if needs_macro else ()), *body, r"\egroup"])


def _part_width(part: _Part) -> float:
    return sum(column.width for column in part) - _COLUMN_GAP


def _lay_out(table: DisplayTable, line: float) -> list[_Part]:
    """The parts, with the texts wrapped at the width that fits the line in the fewest lines."""
    cells, keys = [table.column(index) for index in range(len(table.header))], table.keys
    figures = {
        index: _figure_column(name, cells[index], is_stacked=line < _LINE)
        for index, name in enumerate(table.header)
        if index >= keys and _holds_figures(cells[index])
    }

    def wrapped_at(limit: float) -> list[_Part]:
        columns = [
            figures.get(index) or _text_column(name, cells[index], limit, table.footnotes)
            for index, name in enumerate(table.header)
        ]
        room = line + _COLUMN_GAP - sum(column.width for column in columns[:keys])
        groups = even_runs([column.width for column in columns[keys:]], room)
        return [[*columns[:keys], *columns[keys:][group]] for group in groups]

    def cost(parts: list[_Part]) -> tuple[float, int]:
        excess = max(map(_part_width, parts)) - line
        return max(excess, 0), sum(sum(_row_heights(part)) + 2 for part in parts)

    return min(map(wrapped_at, _TEXT_WIDTHS), key=cost)


def _holds_figures(cells: Sequence[Cell]) -> bool:
    """Most cells are numbers, and the others short words such as "none"."""
    words = [cell for cell in cells if not cell.is_number]
    return len(words) < len(cells) / 2 and all(
        _width(cell.text) <= _WIDEST_HEADING and not cell.note for cell in words
    )


def _row_heights(part: _Part) -> list[int]:
    return [max(box.lines for box in row) for row in zip(*(column.boxes for column in part), strict=True)]


def _tabulars(table: DisplayTable, part: _Part, line: float, fills_line: bool) -> Iterator[str]:
    """The lines of one tabular for each page that the part takes."""
    header, *rows = (
        " & ".join(box.latex for box in row) + r" \\"
        for row in zip(*(column.boxes for column in part), strict=True)
    )
    header_height, *heights = _row_heights(part)
    headings = {text: _text_box(Cell(text), line - 1) for text in set(table.headings) - {""}}
    for index in filter(table.starts_group, range(len(rows))):
        heights[index] += headings[table.heading(index)].lines
    repeated_heading = max((box.lines for box in headings.values()), default=0)
    pages = even_runs(heights, _PAGE - header_height - repeated_heading)
    fills_line = fills_line or len(pages) > 1
    opening = r"\begin{tabular*}{\linewidth}{@{\extracolsep{\fill}}" if fills_line else r"\begin{tabular}{@{}"
    for page in pages:
        yield opening + "".join(column.align for column in part) + "@{}}"
        yield from (r"\toprule", header, r"\midrule")
        for index in range(len(rows))[page]:
            if table.heading(index) and (table.starts_group(index) or index == page.start):
                heading = headings[table.heading(index)].latex
                yield rf"\multicolumn{{{len(part)}}}{{@{{}}l@{{}}}}{{\itshape {heading}}} \\"
            yield rows[index]
        yield r"\bottomrule"
        yield rf"\end{{tabular{'*' * fills_line}}}\par\medskip"


def _figure_column(heading: str, cells: Sequence[Cell], is_stacked: bool) -> _Column:
    has_marks = any(cell.mark for cell in cells)
    boxes = [_figure_box(cell, has_marks, is_stacked) for cell in cells]
    longest_word = min(max(map(_width, heading.split()), default=0), _WIDEST_HEADING)
    limit = max(longest_word, *(box.width for box in boxes))
    return _Column("r", [_text_box(Cell(heading), limit, anchor="b", ragged="left"), *boxes])


def _figure_box(cell: Cell, has_marks: bool, is_stacked: bool) -> _Box:
    """The interval is set smaller, beside or below it. In a column with marks, every figure leaves room for one."""

    def signed(text: str) -> _Box:
        latex = re.sub(r"(?<!\S)-(?=\d)", "$-$", _cell_text(text))
        return _Box(latex, _width(text) + 0.3 * text.count("-"))

    latex, width, _ = signed(cell.text)
    if cell.is_bold:
        latex, width = rf"\textbf{{{latex}}}", width * _BOLD_SCALE
    if has_marks:
        latex, width = latex + (_typeset(cell.mark) or r"\phantom{$\uparrow$}"), width + 0.6
    if not cell.interval:
        return _Box(latex, width)
    interval = signed(cell.interval)
    small, small_width = rf"{{\scriptsize({interval.latex})}}", _SMALL_SCALE * (interval.width + _width("()"))
    if is_stacked:
        return _Box(
            rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{latex}\\{small}\end{{tabular}}", max(width, small_width), 2
        )
    return _Box(f"{latex} {small}", width + _SPACE + small_width)


def _text_column(heading: str, cells: Sequence[Cell], limit: float, letters: Mapping[str, str]) -> _Column:
    boxes = (_text_box(cell, limit, letters.get(cell.note, "")) for cell in cells)
    return _Column("l", [_text_box(Cell(heading), limit, anchor="b"), *boxes])


@lru_cache(maxsize=4096)
def _text_box(cell: Cell, limit: float, letter: str = "", anchor: str = "t", ragged: str = "right") -> _Box:
    """On one line if it is no wider than `limit`, and else wrapped. `letter` is that of its footnote."""
    text, scale = str(cell), _BOLD_SCALE if cell.is_bold else 1
    width = scale * _width(text) + _SMALL_SCALE * _width(letter)
    latex = _cell_text(text) if width <= limit else _breakable(text, (limit - _width(letter)) / scale)
    latex = rf"\textbf{{{latex}}}" if cell.is_bold else latex
    latex += rf"\textsuperscript{{{letter}}}" if letter else ""
    if width <= limit:
        return _Box(latex, width)
    words = [scale * _width(word) + _SPACE for word in text.split()]
    lines = len(runs(words, limit + _SPACE)) + sum(int(word / (limit + _SPACE)) for word in words)
    return _Box(rf"\parbox[{anchor}]{{{limit:.2f}em}}{{\ragged{ragged}\strut {latex}\strut}}", limit, lines)


def _cell_text(text: str) -> str:
    # After a rule, booktabs would read an opening parenthesis as that command's option.
    return re.sub(r"\A\(", "{(}", _typeset(text))


def _breakable(text: str, limit: float = _HALF_LINE / 2) -> str:
    """A word that is wider than `limit` may break at a sign or, failing that, anywhere."""

    def pieces(word: str) -> list[str]:
        parts = [word] if _width(word) <= limit else re.split(r"(?<=[/_,=|@:+-])(?=.)", word)
        return [piece for part in parts for piece in ([part] if _width(part) <= limit else part)]

    return " ".join(r"\allowbreak{}".join(map(_typeset, pieces(word))) for word in text.split())


@cache
def _typeset(text: str) -> str:
    """Any text as LaTeX for pdfLaTeX, XeLaTeX and LuaLaTeX, with no package or special font."""

    def typeset(character: str) -> str:
        if _is_in_default_font(character):
            return _ESCAPES.get(character, character)
        stand_in = _greek(character) or rf"\mbox{{\scriptsize[U+{ord(character):04X}]}}"
        return rf"\emobenchchar{{{ord(character)}}}{{{character}}}{{{stand_in}}}"

    pieces = " ".join(unicodedata.normalize("NFC", text).split()).split("--")
    return "-{}-".join("".join(map(typeset, piece)) for piece in pieces)


@cache
def _width(text: str) -> float:
    """In ems, and never less than in Computer Modern or Times."""

    def width(character: str) -> float:
        if not _is_in_default_font(character):
            return 0.9 if _greek(character) else _UNICODE_NUMBER
        if character in "MWmw%&#@<>=+æÆœŒ—…×±":
            return 1.06
        if character in " .,:;'ijlft()":
            return 0.4
        return 0.81 if character.isupper() else 0.52 if character.isdigit() else 0.59

    return sum(map(width, text))


def _is_in_default_font(character: str) -> bool:
    if character.isascii() or character in _OTHER_LETTERS or character in _ESCAPES:
        return True
    letter, *accents = list(unicodedata.normalize("NFD", character))
    return character <= _LAST_LATIN and letter.isascii() and set(accents) <= set(_ACCENTS)


def _greek(character: str) -> str | None:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    form = _MATH_ACCENTS.get("".join(accents))
    return f"${form.format(_GREEK[letter])}$" if form and letter in _GREEK else None
