"""A table for people to read, and its writers for Markdown and HTML. Every cell stays text in each format.

`listed` and `printable` serve any text for people.
`files.latex` writes the same table for a paper, and `cli.shared.terminal` for a terminal.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from itertools import pairwise, product
from string import ascii_lowercase
from typing import Self

_NUMBER = re.compile(r"[-+<$]?\d[\d.,]*(e[-+]\d+)?%?|NULL|–|")
_MARKDOWN_SIGNS = re.compile(r"[\\`*|\[\]~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
"""Control characters, marks that would reverse the text around them, and what XML forbids."""
_LONG_KEY, _LONG_CELL = 18, 36
"""In HTML, a cell with more characters than this may wrap."""


def printable(text: str, kept: str = "\n\r\t") -> str:
    """With each unprintable character but those `kept` spelled as Python does."""
    return UNPRINTABLE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def count(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int = 3) -> str:
    """Such as `a, b, c and 4 more`. Semicolons part items that hold commas."""
    names = list(dict.fromkeys(items))
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} more"]
    if len(names) < 2:
        return "".join(names)
    if any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return f"{', '.join(names[:-1])} and {names[-1]}"


@dataclass(frozen=True)
class Cell:
    text: str
    """Or, like a header, a template's markup, in a table that is only written as HTML."""
    interval: str = ""
    """Such as "48.0 to 56.7"."""
    mark: str = ""
    """An arrow after a figure."""
    note: str = ""
    """A footnote."""
    link: str = ""
    """Only HTML shows it."""
    is_bold: bool = False
    style: str = ""
    """Its classes in HTML."""
    is_folded: bool = False
    """Whether HTML shows it as a mark that opens."""

    def __str__(self) -> str:
        interval = f"({self.interval})" if self.text and self.interval else self.interval
        return " ".join(filter(None, [self.text, interval, self.mark]))

    @property
    def is_number(self) -> bool:
        """An empty cell, or one for a missing value, counts as a number too."""
        return _NUMBER.fullmatch(self.text) is not None

    @classmethod
    def of(cls, value: object, null: str = "") -> "Cell":
        if isinstance(value, Cell):
            return value
        if isinstance(value, float) and abs(value) < 1e6:
            return cls(f"{value:.6g}")
        return cls(null if value is None else value if isinstance(value, str) else str(value))


@dataclass(frozen=True)
class DisplayTable:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    """Paragraphs below the table."""
    keys: int = 1
    """How many of the first columns name a row. A table that is split into parts repeats them."""
    headings: Sequence[str] = ()
    """Empty, or one for each row. HTML and LaTeX put a heading above each run of rows that share it."""
    sorted_by: int | None = None
    """The column whose highest values come first. HTML tells a screen reader."""

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        notes: Sequence[str] = (),
        null: str = "",
    ) -> Self:
        """From values of any type. `null` stands for None."""
        return cls(header, [[Cell.of(value, null) for value in row] for row in rows], notes)

    def column(self, index: int) -> list[Cell]:
        return [row[index] for row in self.rows]

    def heading(self, index: int) -> str:
        return self.headings[index] if self.headings else ""

    def starts_group(self, index: int) -> bool:
        return bool(self.heading(index)) and (index == 0 or self.heading(index) != self.heading(index - 1))

    @cached_property
    def footnotes(self) -> dict[str, str]:
        """The letter of each note: a to z, then aa, ab and so on."""
        letters = (
            "".join(word) for size in itertools.count(1) for word in product(ascii_lowercase, repeat=size)
        )
        notes = dict.fromkeys(cell.note for row in self.rows for cell in row if cell.note)
        return dict(zip(notes, letters, strict=False))

    @property
    def row_notes(self) -> list[str]:
        """Each footnote after its row's name, for the formats that have no superscripts."""
        notes = (f"{row[0].text}: {cell.note}" for row in self.rows for cell in row if cell.note)
        return list(dict.fromkeys(notes))

    def split(self, line: int, widest: int) -> Iterator[Self]:
        """Parts that each fit a line of so many characters, where longer cells wrap at `widest`.

        The parts after the first leave out the rows that would be empty there.
        """
        widths = [
            2 + min(max([*map(len, name.split()), *(len(str(cell)) for cell in self.column(index))]), widest)
            for index, name in enumerate(self.header)
        ]
        keys, others = range(self.keys), range(self.keys, len(self.header))
        for run in even_runs(widths[self.keys :], line - sum(widths[: self.keys])):
            columns = [*keys, *others[run]]
            kept = [
                index
                for index, row in enumerate(self.rows)
                if run.start == 0 or any(str(row[column]) for column in others[run])
            ]
            yield replace(
                self,
                header=[self.header[column] for column in columns],
                rows=[[self.rows[index][column] for column in columns] for index in kept],
                headings=[self.heading(index) for index in kept],
            )


def even_runs(sizes: Sequence[float], room: float) -> list[slice]:
    """As few runs as fit into `room`, and of about one size, so that the last is not a lone leftover."""
    return min((runs(sizes, room * twentieths / 20) for twentieths in range(1, 21)), key=len)


def runs(sizes: Sequence[float], room: float) -> list[slice]:
    """Consecutive runs, each as long as fits into `room`, and at least one item long."""
    starts, used = [0], 0.0
    for index, size in enumerate(sizes):
        if index and used + size > room:
            starts.append(index)
            used = 0
        used += size
    return [slice(*ends) for ends in pairwise([*starts, len(sizes)])]


def markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SIGNS.sub(lambda found: "\\" + found[0], " ".join(text.split()))
    return escape(escaped, quote=False)


def to_markdown(table: DisplayTable, space: str = " ") -> str:
    """`space` stands between the words of an interval; "&nbsp;" keeps a narrow column from breaking it."""

    def written(cell: Cell) -> str:
        text = markdown_text(str(cell))
        if cell.interval:
            text = text.replace(cell.interval, cell.interval.replace(" ", space))
        return f"**{text}**" if cell.is_bold else text

    rows = [map(markdown_text, table.header), ["---"] * len(table.header)]
    rows += (map(written, row) for row in table.rows)
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([grid, *map(markdown_text, [*table.row_notes, *table.notes])])


def to_html(
    table: DisplayTable,
    id_: str = "",
    origin: str = "",
    letters: dict[str, str] | None = None,
    style: str = "",
    caption: str = "",
    row_headers: bool = False,
) -> str:
    """The <table> element alone; the page places the notes and the footnotes.

    `origin` goes before each link. `letters` are the whole table's `footnotes`, where this is a part of it.
    """
    letters = table.footnotes if letters is None else letters

    def written(cell: Cell, index: int) -> str:
        text = cell.text if _is_markup(cell.text) else str(cell)
        is_long = not _is_markup(text) and (len(text) > (_LONG_CELL if index else _LONG_KEY) or "\n" in text)
        classes = " ".join(["long"] * is_long + ["bold"] * cell.is_bold + cell.style.split())
        content = f'<a href="{escape(origin + cell.link)}">{_html(text)}</a>' if cell.link else _html(text)
        if cell.is_folded and text:
            content, classes = f'<details class="mark"><summary>† note</summary>{content}</details>', ""
        footnote = f"<sup>{letters[cell.note]}</sup>" if cell.note else ""
        tag, scope = ("th", "row") if row_headers and index < table.keys else ("td", "")
        return f"<{tag}{_attribute('scope', scope)}{_attribute('class', classes)}>{content}{footnote}</{tag}>"

    header = "".join(
        f'<th scope="col"{_attribute("aria-sort", "descending" * (index == table.sorted_by))}>{_html(name)}</th>'
        for index, name in enumerate(table.header)
    )
    lines = [
        f"<table{_attribute('id', id_)}{_attribute('class', style)}>",
        *([f"<caption>{_html(caption)}</caption>"] if caption else []),
        f"<thead><tr>{header}</tr></thead>",
        "<tbody>",
    ]
    for index, row in enumerate(table.rows):
        if table.starts_group(index):
            heading = escape(table.heading(index))
            lines.append(f'<tr class="heading"><td colspan="{len(row)}">{heading}</td></tr>')
        lines.append(f"<tr>{''.join(map(written, row, itertools.count()))}</tr>")
    return "\n".join([*lines, "</tbody>", "</table>"])


def _is_markup(text: str) -> bool:
    """Whether a template made it, and so has escaped the values in it."""
    return hasattr(text, "__html__")


def _html(text: str) -> str:
    return str(text) if _is_markup(text) else escape(text)


def _attribute(name: str, value: str) -> str:
    return f' {name}="{escape(value)}"' if value else ""
