"""What a section is made of. All text here is plain; the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from emobench_assets.report.charts.drawing import Plot


@dataclass(frozen=True)
class Panel:
    plot: Plot
    title: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Figure:
    """`key` says what each symbol means, by its name. On a desktop `wide` takes the panels' place."""

    title: str
    caption: str
    panels: Sequence[Panel]
    key: Mapping[str, str] = field(default_factory=dict)
    wide: Plot | None = None
    unfolded: int = 6
    """Panels past this many are folded away."""


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its exported files."""

    name: str
    title: str
    rows: Sequence[Mapping[str, str]]
    note: str = ""
    folded: bool = True

    @property
    def header(self) -> list[str]:
        """The columns in which some row has something."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        header = self.header
        return [[row.get(name, "") for name in header] for row in self.rows]


@dataclass(frozen=True)
class Quote:
    verdict: str
    about: str
    text: str


@dataclass(frozen=True)
class Quotes:
    title: str
    quotes: Sequence[Quote]


@dataclass(frozen=True)
class Hint:
    """How to get what is missing."""

    text: str
    command: str = "emobench run --model NAME --dataset MELD"


Block = Figure | Table | Quotes | Hint


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
    lead: str = ""
