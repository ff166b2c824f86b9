"""A table of figures for a paper: LaTeX with booktabs, continued below itself where it is wider than an article."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from emobench_assets.files.markup import latex_text

# In ems of \small, which is 35.6 to a line of a 12 pt article and more at the smaller sizes.
_LINE, _GAP = 35.0, 0.8
_WIDEST_NAME, _WIDEST_HEADING = 13.0, 6.5
_SIGNS = {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "≤": r"$\le$", "–": "--"}


@dataclass(frozen=True)
class Cell:
    text: str
    is_bold: bool = False
    mark: str = ""


def booktabs(header: Sequence[str], rows: Sequence[Sequence[Cell]], note: str) -> str:
    """The first column names the rows, and stands in each part."""
    names = [Cell(header[0]), *(row[0] for row in rows)]
    first = [_boxed(cell.text, _WIDEST_NAME, "t", r"\raggedright") for cell in names]
    room = _LINE - min(max(_width(cell.text) for cell in names), _WIDEST_NAME)
    columns, widths = [], []
    for place, heading in enumerate(header[1:], 1):
        cells = [row[place] for row in rows]
        is_marked = any(cell.mark for cell in cells)
        figures = max(_width(cell.text) for cell in cells) + 0.6 * is_marked
        widths.append(_GAP + max(min(_width(heading), _WIDEST_HEADING), figures))
        top = _boxed(heading, _WIDEST_HEADING, "b", r"\raggedleft")
        columns.append([top, *(_figure(own, is_marked) for own in cells)])
    # The narrowest parts that are as few as the widest would be, so that no column is left over by itself.
    parts = min((_parts(widths, room * share / 20) for share in range(1, 21)), key=len)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begingroup\small\centering\setlength{\tabcolsep}{0.4em}",
            *(line for part in parts for line in _tabular([first, *columns[part]], len(parts) > 1)),
            rf"\parbox{{\linewidth}}{{\footnotesize\raggedright {_breakable(note)}}}\par",
            r"\endgroup",
        ]
    )


def _parts(widths: Sequence[float], room: float) -> list[slice]:
    starts = [0]
    for end in range(1, len(widths)):
        if sum(widths[starts[-1] : end + 1]) > room:
            starts.append(end)
    return [slice(*ends) for ends in pairwise([*starts, len(widths)])]


def _tabular(columns: Sequence[Sequence[str]], fills_line: bool) -> Iterator[str]:
    heading, *lines = (" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True))
    opening = (
        r"\begin{tabular*}{\linewidth}{@{\extracolsep{\fill}}l" if fills_line else r"\begin{tabular}{@{}l"
    )
    yield opening + "r" * (len(columns) - 1) + "@{}}"
    yield from (r"\toprule", heading, r"\midrule", *lines, r"\bottomrule")
    yield rf"\end{{tabular{'*' * fills_line}}}\par\medskip"


def _figure(cell: Cell, is_marked: bool) -> str:
    text = _text(cell.text).replace("-", "$-$", 1) if cell.text.startswith("-") else _text(cell.text)
    mark = _SIGNS.get(cell.mark) or (r"\phantom{$\uparrow$}" if is_marked else "")
    return (rf"\textbf{{{text}}}" if cell.is_bold else text) + mark


def _boxed(text: str, widest: float, anchor: str, setting: str) -> str:
    if _width(text) <= widest:
        # After a rule, booktabs would read an opening parenthesis as that command's option.
        return re.sub(r"\A\(", "{(}", _text(text))
    return rf"\parbox[{anchor}]{{{widest:g}em}}{{{setting}\strut {_breakable(text, widest)}\strut}}"


def _breakable(text: str, widest: float = _LINE / 2) -> str:
    """A word that is too long for its box may break at a sign or, failing that, anywhere."""

    def pieces(word: str) -> list[str]:
        parts = [word] if _width(word) <= widest else re.split(r"(?<=[/_,=|@:.-])(?=.)", word)
        return [piece for part in parts for piece in ([part] if _width(part) <= widest else part)]

    return " ".join(r"\allowbreak{}".join(map(_text, pieces(word))) for word in text.split())


def _text(text: str) -> str:
    return latex_text(text).translate(str.maketrans(_SIGNS))


def _width(text: str) -> float:
    """In ems, never less than in Computer Modern or Times."""

    def of(character: str) -> float:
        if character in "MWmw%&#@<>=+" or unicodedata.east_asian_width(character) in "WF":
            return 1.06
        return 0.81 if character.isupper() else 0.4 if character in " .,:;'ijlft" else 0.59

    return sum(map(of, text))
