"""What a section is made of. All text here is plain; the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from emobench_assets.report.charts.drawing import Panel, Plot
from emobench_assets.report.charts.intervals import Intervals
from emobench_assets.report.charts.symbols import Symbol


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its exported files. On a desktop and on paper, `wide` takes the panels' place."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    key: Mapping[Symbol, str] = field(default_factory=dict)
    """What each symbol means."""
    wide: Intervals | None = None
    unfolded: int = 6
    """Panels past this many are folded away."""
    is_exported_apart: bool = False
    """Whether each panel gets files of its own."""
    left_out: str = ""
    """A sentence, where there are more results than it draws."""

    def key_of(self, plots: Sequence[Plot]) -> dict[Symbol, str]:
        """Without the symbols that these plots do not draw."""
        drawn = {symbol for plot in plots for symbol in plot.symbols}
        return {symbol: meaning for symbol, meaning in self.key.items() if symbol in drawn}

    @property
    def plots(self) -> list[Plot]:
        return [*(panel.plot for panel in self.panels), *([self.wide] if self.wide else [])]


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its exported files."""

    name: str
    title: str
    rows: Sequence[Mapping[str, str]]
    note: str = ""
    folded: bool = True
    keys: Sequence[str] = ("Model",)
    """The columns that name a row. Where a table goes on below itself, each part has them."""
    heading: Sequence[str] = ()
    """On paper, these columns become a line above the rows that share them."""
    short: Sequence[str] = ()
    """The other columns of its short form for a paper; by default, all."""
    bare: Sequence[str] = ()
    """Those of them that lose their intervals there."""
    short_form: "Table | None" = None
    """In place of these, where the short form is arranged otherwise."""
    links: Sequence[Mapping[str, str]] = ()
    """For each row, the viewer's address for some of its columns."""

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
    words: str = ""
    """What the sample says."""
    reasoning: str = ""


@dataclass(frozen=True)
class QuoteGroup:
    """One model's replies on one subject. `links` has the viewer's addresses, by their text."""

    title: str
    summary: str
    quotes: Sequence[Quote]
    links: Mapping[str, str]
    prompt: str = ""


@dataclass(frozen=True)
class Quotes:
    title: str
    groups: Sequence[QuoteGroup]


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
