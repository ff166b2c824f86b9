"""A table of the report as it goes on paper: what all rows share is said once, and long texts become footnotes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from string import ascii_lowercase

from emobench_assets.files.booktabs import Cell, booktabs, parts
from emobench_assets.report.blocks import Table
from emobench_assets.report.wording import listed, printable

_IDENTITY = {"Variant": "", "Round": "round ", "Edition": "edition "}
_Row = Mapping[str, str]
_LONGEST_CELL = 160
# In letters of the printed page's tables.
_PRINTED_LINE, _PRINTED_GAP, _WIDEST_PRINTED = 156, 2, 30


@dataclass(frozen=True)
class PaperTable:
    header: Sequence[str]
    groups: Mapping[str, Sequence[Sequence[Cell]]]
    """The rows under each heading, which may be empty."""
    keys: int
    """How many of the first columns name a row."""
    note: str
    footnotes: Sequence[tuple[str, str]]

    def latex(self, title: str) -> str:
        rows = [row for own in self.groups.values() for row in own]
        headings = [heading for heading, own in self.groups.items() for _ in own]
        note = printable(f"{title}. {self.note}")
        return booktabs(self.header, rows, note, self.keys, self.footnotes, headings)

    def printed_parts(self) -> Iterator[tuple[list[str], dict[str, list[list[Cell]]]]]:
        """The header and groups of each part of the printed table. A later part has no row that is empty there."""
        rows = [row for own in self.groups.values() for row in own]
        widths = [
            _PRINTED_GAP
            + min(max(*map(len, name.split()), *(len(row[place].text) for row in rows)), _WIDEST_PRINTED)
            for place, name in enumerate(self.header)
        ]
        places = range(len(self.header))
        for run in parts(widths[self.keys :], _PRINTED_LINE - sum(widths[: self.keys])):
            own = places[self.keys :][run]
            shown = [*places[: self.keys], *own]
            groups = {
                heading: [
                    [row[n] for n in shown] for row in rows if not run.start or any(row[n].text for n in own)
                ]
                for heading, rows in self.groups.items()
            }
            yield [self.header[n] for n in shown], {heading: rows for heading, rows in groups.items() if rows}


def for_paper(
    table: Table, is_short: bool = False, most_rows: int | None = None, warning: str = ""
) -> PaperTable:
    """The short form drops columns, but no result and no note."""
    table = (is_short and table.short_form) or table
    table = replace(table, rows=table.rows[:most_rows])
    present = table.header
    keys = [name for name in table.keys if name in present]
    # A table that is not about models, such as that of the prompts, keeps these as columns.
    named = [name for name in _IDENTITY if name in present and name not in keys and "Model" in present]
    identity = _Identity(table.rows, named)
    has_published = len({row.get("Source") for row in table.rows}) > 1
    told_otherwise = (*keys, *table.heading, *named, "Note", *(["Source"] if has_published else []))
    wanted = table.short if is_short and table.short else present
    columns = [*keys, *(name for name in wanted if name in present and name not in told_otherwise)]
    letters, footnotes = _letters(), dict[str, str]()

    def footnote(text: str) -> str:
        return text and (footnotes.get(text) or footnotes.setdefault(text, next(letters)))

    def text_of(row: _Row, name: str) -> str:
        text = identity.name(row) if name == "Model" else row.get(name, "")
        return printable(text.partition(" (")[0] if is_short and name in table.bare else text)

    def cell(row: _Row, name: str) -> Cell:
        text = text_of(row, name)
        if name == keys[0]:
            return Cell(
                text, has_published and row["Source"] == "measured", footnotes=footnote(row.get("Note", ""))
            )
        return Cell("see note", footnotes=footnote(text)) if len(text) > _LONGEST_CELL else Cell(text)

    groups = defaultdict(list)
    for row in table.rows:
        groups[": ".join(filter(None, (text_of(row, name) for name in table.heading)))].append(row)
    body = {
        heading: [[cell(row, name) for name in columns] for row in rows] for heading, rows in groups.items()
    }
    bold = "Models in bold were measured here; the others are published." if has_published else ""
    return PaperTable(
        columns,
        body,
        len(keys),
        " ".join(filter(None, [table.note, warning, bold, *identity.sentences()])),
        [(letter, printable(text)) for text, letter in footnotes.items()],
    )


class _Identity:
    """A model's variant, round and edition are said below the table. Where it has several, they follow its name."""

    def __init__(self, rows: Sequence[_Row], columns: Sequence[str]) -> None:
        self._values: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in columns}
        for row, name in product(rows, columns):
            if row[name]:
                self._values[name][row["Model"]].add(row[name])
        self._unknown = {name for row, name in product(rows, columns) if not row[name]}
        """Published rows have no variant or round."""

    def name(self, row: _Row) -> str:
        detail = ", ".join(
            f"{_IDENTITY[name]}{row[name]}"
            for name, by_model in self._values.items()
            if row[name] and len(by_model[row["Model"]]) > 1
        )
        return f"{row['Model']} ({detail})" if detail else row["Model"]

    def sentences(self) -> Iterator[str]:
        for name, by_model in self._values.items():
            having = defaultdict(list)
            for model, values in by_model.items():
                if len(values) == 1:
                    having[min(values)].append(model)
            if having:
                *rarer, commonest = sorted(having, key=lambda value: len(having[value]))
                said = [f"{value} for {listed(having[value], len(by_model))}" for value in rarer]
                rest = "" if len(having[commonest]) == len(by_model) else " where no other is named"
                whose = " of the measured models" if name in self._unknown else ""
                yield f"{name}{whose}: {'; '.join([*said, commonest + rest])}."


def _letters() -> Iterator[str]:
    return ("".join(letters) for length in count(1) for letters in product(ascii_lowercase, repeat=length))
