"""What a section of the report is made of. All text here is plain; the template escapes it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from emobench_assets.files.display import Cell, DisplayTable, listed
from emobench_assets.results.choice import Distinctions
from emobench_assets.results.records import EvaluationId, grouped
from emobench_assets.views.charts import Intervals, Panel, Plot, Symbol
from emobench_assets.views.wording import PLAIN_TERMS, joined

Cells = Mapping[str, str | Cell]
"""A table's row, by column."""

_IDENTITY_WORDS = {"Variant": "", "Round": "round ", "Edition": "edition "}
_MEASURED = " of the measured models"
_LONGEST_PAPER_CELL = 160


@dataclass(frozen=True)
class Chart:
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
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for panel in self.panels for caveat in panel.caveats))

    @property
    def plots(self) -> list[Plot]:
        return [*(panel.plot for panel in self.panels), *([self.wide] if self.wide else [])]


def left_out(most: int, total: int, which: str) -> str:
    return f"Drawn for the {most} {which} of {total}." if total > most else ""


def identity(id_: EvaluationId) -> dict[str, str]:
    """The cells that say which evaluation a row is about."""
    return {"Model": id_.model, "Round": id_.round, "Variant": id_.variant, "Edition": id_.edition}


@dataclass(frozen=True)
class Table:
    """A table of the report, which has a whole form for the screen and one or two for paper."""

    name: str
    """The stem of its exported files."""
    title: str
    rows: Sequence[Cells]
    note: str = ""
    folded: bool = True
    keys: Sequence[str] = ("Model",)
    """The columns that name a row."""
    heading: Sequence[str] = ()
    """On paper, these columns become a line above the rows that share them."""
    short: Sequence[str] = ()
    """The other columns of its short form for a paper; by default, all."""
    bare: Sequence[str] = ()
    """Those of them that lose their intervals there."""
    short_form: "Table | None" = None
    """In place of these two, where the short form is arranged otherwise."""

    @property
    def header(self) -> list[str]:
        """The columns in which some row has something."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(_text(row, name) for row in self.rows)]

    @property
    def has_links(self) -> bool:
        return any(Cell.of(cell).link for row in self.rows for cell in row.values())

    def first(self, rows: int) -> Self:
        return replace(self, rows=self.rows[:rows])

    def without_terms(self, distinctions: Distinctions) -> Self:
        """With no column of round, variant or edition that tells no results apart. The note has its value instead."""
        titles, said = dict[str, str | None](), []
        for name in (name for name in self.header if not distinctions.shows(name.lower())):
            values, title = {_text(row, name) for row in self.rows}, PLAIN_TERMS.get(name.lower())
            # The datasets' value may differ from the questionnaires'.
            if title and (len(values - {""}) > 1 or name == self.keys[0]):
                titles[name] = title
            else:
                titles[name] = None
                said += [f"{title}{_MEASURED * ('' in values)}: {max(values)}."] if title else []
        return replace(
            self,
            rows=[
                {title: cell for name, cell in row.items() if (title := titles.get(name, name))}
                for row in self.rows
            ],
            note=joined([self.note, *said]),
            keys=[title for name in self.keys if (title := titles.get(name, name))],
            short_form=self.short_form and self.short_form.without_terms(distinctions),
        )

    def with_titles(self, titles: Mapping[str, str]) -> Self:
        """With each dataset under its usual name."""

        def named(column: str, cell: str | Cell) -> str | Cell:
            return titles.get(cell, cell) if column.startswith("Dataset") and isinstance(cell, str) else cell

        rows = [{column: named(column, cell) for column, cell in row.items()} for row in self.rows]
        return replace(self, rows=rows, short_form=self.short_form and self.short_form.with_titles(titles))

    def whole(self) -> DisplayTable:
        header = self.header
        return DisplayTable.of(header, ([row.get(name) for name in header] for row in self.rows), [self.note])

    def for_screen(self) -> DisplayTable:
        """With each note folded into a mark."""
        folded = (row | {"Note": Cell(_text(row, "Note"), is_folded=True)} for row in map(dict, self.rows))
        return replace(self, rows=list(folded)).whole()

    def for_paper(self, is_short: bool = False) -> DisplayTable:
        """What all rows share is said once below, and notes and long texts become footnotes.

        The short form drops columns, but no result and no note.
        """
        if is_short and self.short_form:
            return self.short_form.for_paper(is_short)
        present = self.header
        keys = [name for name in self.keys if name in present]
        # A table that is not about models, such as that of the prompts, keeps these as columns.
        of_model = [
            name for name in _IDENTITY_WORDS if name in present and name not in keys and "Model" in present
        ]
        models = _ModelNames(self.rows, of_model)
        has_published = len({_text(row, "Source") for row in self.rows}) > 1
        moved = (*keys, *self.heading, *of_model, "Note", *(["Source"] if has_published else []))
        wanted = self.short if is_short and self.short else present
        columns = [*keys, *(name for name in wanted if name in present and name not in moved)]

        def text(row: Cells, name: str) -> str:
            return models.name(row) if name == "Model" else _text(row, name)

        def cell(row: Cells, name: str) -> Cell:
            if name == keys[0]:
                is_measured = has_published and row["Source"] == "measured"
                return Cell(text(row, name) + "*" * is_measured, note=_text(row, "Note"))
            if len(text(row, name)) > _LONGEST_PAPER_CELL:
                return Cell("see note", note=text(row, name))
            plain = Cell(text(row, name)) if name == "Model" else replace(Cell.of(row.get(name)), link="")
            return replace(plain, interval="") if is_short and name in self.bare else plain

        groups = grouped(self.rows, lambda row: joined((text(row, name) for name in self.heading), ": "))
        starred = "Models with * were measured here; the others are published." if has_published else ""
        return DisplayTable(
            columns,
            [[cell(row, name) for name in columns] for rows in groups.values() for row in rows],
            [joined([self.note, starred, *models.sentences()])],
            len(keys),
            [heading for heading, rows in groups.items() for _ in rows],
        )


def _text(row: Cells, name: str) -> str:
    return str(row.get(name, ""))


class _ModelNames:
    """A model's variant, round and edition are said below the table. Where it has several, they follow its name."""

    def __init__(self, rows: Sequence[Cells], columns: Sequence[str]) -> None:
        self._values: dict[str, dict[str, set[str]]] = {column: defaultdict(set) for column in columns}
        self._blank_in = set[str]()
        """The columns that published rows leave empty."""
        for row in rows:
            for column in columns:
                if value := _text(row, column):
                    self._values[column][_text(row, "Model")].add(value)
                else:
                    self._blank_in.add(column)

    def name(self, row: Cells) -> str:
        model = _text(row, "Model")
        detail = ", ".join(
            f"{_IDENTITY_WORDS[column]}{row[column]}"
            for column, by_model in self._values.items()
            if row[column] and len(by_model[model]) > 1
        )
        return f"{model} ({detail})" if detail else model

    def sentences(self) -> Iterator[str]:
        for column, by_model in self._values.items():
            models_with = defaultdict(list)
            for model, values in by_model.items():
                if len(values) == 1:
                    models_with[min(values)].append(model)
            if models_with:
                *rarer, commonest = sorted(models_with, key=lambda value: len(models_with[value]))
                exceptions = [f"{value} for {listed(models_with[value], len(by_model))}" for value in rarer]
                rest = "" if len(models_with[commonest]) == len(by_model) else " where no other is named"
                whose = _MEASURED if column in self._blank_in else ""
                yield f"{column}{whose}: {'; '.join([*exceptions, commonest + rest])}."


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


Block = Chart | Table | Quotes | Hint


@dataclass(frozen=True)
class Section:
    """One with no blocks is left out."""

    anchor: str
    title: str
    blocks: Sequence[Block]
    lead: str = ""
