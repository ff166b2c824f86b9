"""A table of figures for a paper: LaTeX with booktabs, continued below itself where it is too large for an article."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from emobench_assets.files.latex_letters import DEFINITIONS, typeset, width

# In ems and lines of \footnotesize. An article has at least 38.9 by 45, at 10, 11 and 12 pt.
_LINE, _GAP, _PAGE = 38.6, 0.8, 42
_WIDEST_TEXTS, _WIDEST_HEADING = (30, 24, 20, *range(18, 4, -1)), 6.5
_BOLD, _SCRIPT, _SPACE = 1.15, 0.94, 0.4
_FIGURE = re.compile(r"([-+<$]?\d[\d.,]*+%?(?! to)|–|)(?: ?\(?([-+]?[\d.]+ to [-+]?[\d.]+)\)?)?")
_RULES = "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom"))


@dataclass(frozen=True)
class Cell:
    text: str
    is_bold: bool = False
    mark: str = ""
    """An arrow after a figure."""
    footnotes: str = ""
    """The letters of the notes that go with it."""


@dataclass(frozen=True)
class _Column:
    align: str
    width: float
    cells: Sequence[str]
    """The heading first."""
    lines: Sequence[int]
    """About how many each cell takes."""


def booktabs(
    header: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    note: str,
    keys: int = 1,
    footnotes: Sequence[tuple[str, str]] = (),
    headings: Sequence[str] = (),
) -> str:
    """The first `keys` columns name the rows, and stand in each part. A footnote is a letter and its text.

    `headings` has one for each row, or none: the line that stands above it and its like.
    """
    cells = [[row[place] for row in rows] for place in range(len(header))]
    figures = {
        place: _figures(header[place], own)
        for place, own in enumerate(cells)
        if place >= keys and sum(bool(_FIGURE.fullmatch(cell.text)) for cell in own) > len(own) / 2
        if all(_FIGURE.fullmatch(cell.text) or width(cell.text) <= _WIDEST_HEADING for cell in own)
    }

    def lay_out(widest: float) -> list[list[_Column]]:
        columns = [
            figures.get(place) or _texts(header[place], own, widest) for place, own in enumerate(cells)
        ]
        room = _LINE + _GAP - sum(own.width for own in columns[:keys])
        return [
            [*columns[:keys], *columns[keys:][part]]
            for part in parts([own.width for own in columns[keys:]], room)
        ]

    def cost(layout: list[list[_Column]]) -> tuple[float, int]:
        excess = max(sum(own.width for own in part) - _GAP - _LINE for part in layout)
        return max(excess, 0), sum(sum(_heights(part)) + 2 for part in layout)

    layout = min(map(lay_out, _WIDEST_TEXTS), key=cost)
    notes = [
        _breakable(note),
        *(rf"\textsuperscript{{{letter}}}\,{_breakable(text)}" for letter, text in footnotes),
    ]
    return "\n".join(
        [
            r"% Made for \usepackage{booktabs}; without it the rules are plain.",
            # Within \resizebox or \mbox the parts could not stand below each other.
            r"\ifhmode\ifinner\vbox\else\par\fi\fi\bgroup\footnotesize\centering\setlength{\tabcolsep}{0.4em}%",
            f"{_RULES}%",
            *DEFINITIONS,
            *(
                line
                for part in layout
                for line in _tabulars(part, headings or [""] * len(rows), len(layout) > 1)
            ),
            r"\raggedright",
            *(rf"{text}\par" for text in notes),
            r"\egroup",
        ]
    )


def parts(widths: Sequence[float], room: float) -> list[slice]:
    """The narrowest runs of columns that are as few as the widest would be, so that none is left over by itself."""
    return min((_runs(widths, room * share / 20) for share in range(1, 21)), key=len)


def _runs(sizes: Sequence[float], room: float) -> list[slice]:
    starts = [0]
    for end in range(1, len(sizes)):
        if sum(sizes[starts[-1] : end + 1]) > room:
            starts.append(end)
    return [slice(*ends) for ends in pairwise([*starts, len(sizes)])]


def _heights(columns: Sequence[_Column]) -> list[int]:
    return [max(lines) for lines in zip(*(own.lines for own in columns), strict=True)]


def _tabulars(columns: Sequence[_Column], headings: Sequence[str], fills_line: bool) -> Iterator[str]:
    """One for each page, since a tabular cannot break."""
    header, *lines = (
        " & ".join(cells) + r" \\" for cells in zip(*(own.cells for own in columns), strict=True)
    )
    top, *heights = _heights(columns)
    above = {text: _boxed(Cell(text), _LINE - 1, "t", r"\raggedright") for text in set(headings) - {""}}
    starts = {n for n, text in enumerate(headings) if text and (n == 0 or text != headings[n - 1])}
    heights = [height + (above[headings[n]][2] if n in starts else 0) for n, height in enumerate(heights)]
    pages = parts(heights, _PAGE - top - max((lines for *_, lines in above.values()), default=0))
    fills_line = fills_line or len(pages) > 1
    opening = r"\begin{tabular*}{\linewidth}{@{\extracolsep{\fill}}" if fills_line else r"\begin{tabular}{@{}"
    for page in pages:
        yield opening + "".join(own.align for own in columns) + "@{}}"
        yield from (r"\toprule", header, r"\midrule")
        for n in range(len(lines))[page]:
            if headings[n] and (n in starts or n == page.start):
                yield rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{\itshape {above[headings[n]][0]}}} \\"
            yield lines[n]
        yield r"\bottomrule"
        yield rf"\end{{tabular{'*' * fills_line}}}\par\medskip"


def _figures(heading: str, cells: Sequence[Cell]) -> _Column:
    is_marked = any(cell.mark for cell in cells)
    texts, widths = zip(*(_figure(cell, is_marked) for cell in cells), strict=True)
    widest = max(*widths, min(max(map(width, heading.split()), default=0), _WIDEST_HEADING))
    top, top_width, lines = _boxed(Cell(heading), widest, "b", r"\raggedleft")
    return _Column("r", _GAP + max(top_width, *widths), [top, *texts], [lines, *(1 for _ in cells)])


def _figure(cell: Cell, is_marked: bool) -> tuple[str, float]:
    """An interval is set smaller."""
    found = _FIGURE.fullmatch(cell.text)
    value, interval = (found[1], found[2] or "") if found else (cell.text, "")
    text, size = _signed(value), width(value) + 0.3 * value.startswith("-")
    if cell.is_bold:
        text, size = rf"\textbf{{{text}}}", size * _BOLD
    if interval:
        text += rf" {{\scriptsize({_signed(interval)})}}"
        size += _SPACE + _SCRIPT * (width(f"({interval})") + 0.3 * interval.count("-"))
    mark = typeset(cell.mark) or (r"\phantom{$\uparrow$}" if is_marked else "")
    return text + mark, size + 0.6 * is_marked


def _signed(text: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", _opening(typeset(text)))


def _texts(heading: str, cells: Sequence[Cell], widest: float) -> _Column:
    top = _boxed(Cell(heading), widest, "b", r"\raggedright")
    texts, widths, lines = zip(
        top, *(_boxed(cell, widest, "t", r"\raggedright") for cell in cells), strict=True
    )
    return _Column("l", _GAP + max(widths), texts, lines)


def _boxed(cell: Cell, widest: float, anchor: str, setting: str) -> tuple[str, float, int]:
    """The LaTeX, its width and about how many lines it takes."""
    scale = _BOLD if cell.is_bold else 1
    letters = rf"\textsuperscript{{{cell.footnotes}}}" if cell.footnotes else ""
    size = scale * width(cell.text) + _SCRIPT * width(cell.footnotes)
    text = (
        _opening(typeset(cell.text))
        if size <= widest
        else _breakable(cell.text, (widest - width(cell.footnotes)) / scale)
    )
    text = rf"\textbf{{{text}}}" if cell.is_bold else text
    if size <= widest:
        return text + letters, size, 1
    box = rf"\parbox[{anchor}]{{{widest:.2f}em}}{{{setting}\strut {text}{letters}\strut}}"
    words = [scale * width(word) + _SPACE for word in cell.text.split()]
    return (
        box,
        widest,
        len(_runs(words, widest + _SPACE)) + sum(int(word / (widest + _SPACE)) for word in words),
    )


def _opening(text: str) -> str:
    # After a rule, booktabs would read an opening parenthesis as that command's option.
    return re.sub(r"\A\(", "{(}", text)


def _breakable(text: str, widest: float = _LINE / 2) -> str:
    """A word that is too long for its box may break at a sign or, failing that, anywhere."""

    def pieces(word: str) -> list[str]:
        parts = [word] if width(word) <= widest else re.split(r"(?<=[/_,=|@:+-])(?=.)", word)
        return [piece for part in parts for piece in ([part] if width(part) <= widest else part)]

    return " ".join(r"\allowbreak{}".join(map(typeset, pieces(word))) for word in text.split())
