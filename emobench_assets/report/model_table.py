"""Several models against a base, as a paper shows them: a row for each model and a column for each subject."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from emobench_assets.analysis.compare import Difference
from emobench_assets.analysis.evaluations import Key
from emobench_assets.files.booktabs import Cell, booktabs
from emobench_assets.report.wording import count, number, sentences
from emobench_assets.runs.comparing import Comparison
from emobench_assets.samples.datasets import Datasets
from emobench_assets.store.table import STARTER, STARTER_NOTE, Row

HIGHER, LOWER = "↑", "↓"
_SCOPES = ("scenario", "dimension", "category")
_OF_MODEL = ("model", "round", "variant", "edition")


@dataclass(frozen=True)
class _Column:
    title: str
    first: Difference
    differences: Sequence[Difference | None]
    """For each row; None for the base, and for a model that lacks the subject."""

    @property
    def values(self) -> list[float | None]:
        return [self.first.a, *(own.b if own else None for own in self.differences[1:])]

    def figure(self, row: int) -> str:
        return number(self.values[row], "+.1f" if self.first.scope == "category" else ".1f")

    def mark(self, row: int) -> str:
        own = self.differences[row]
        return (HIGHER if own.diff > 0 else LOWER) if own and own.significant else ""

    def is_best(self, row: int) -> bool:
        """A change of feeling has no best."""
        value, highest = self.values[row], max(own for own in self.values if own is not None)
        return self.first.scope != "category" and value is not None and round(value - highest, 9) == 0


@dataclass(frozen=True)
class ModelTable:
    names: Sequence[str]
    """The base first."""
    compared: Sequence[Comparison]
    datasets: Datasets

    @property
    def keys(self) -> list[list[Key]]:
        """Each row's evaluations."""
        base = [pair[0] for own in self.compared for pair in own.pairs]
        return [base, *([pair[1] for pair in own.pairs] for own in self.compared)]

    @property
    def header(self) -> list[str]:
        return ["model", *(column.title for column in self._columns)]

    @property
    def best(self) -> list[tuple[int, int]]:
        places = ((row, n, own) for row in range(len(self.names)) for n, own in enumerate(self._columns, 1))
        return [(row, n) for row, n, own in places if own.is_best(row)]

    def cells(self, unmarked: str = "") -> list[list[str]]:
        return [
            [name, *(c.figure(row) + (f" {c.mark(row)}" if c.mark(row) else unmarked) for c in self._columns)]
            for row, name in enumerate(self.names)
        ]

    def records(self) -> list[Row]:
        """Unrounded, with each figure's mark and test beside it."""
        records = []
        for row, keys in enumerate(self.keys):
            record: Row = {
                name: "; ".join(sorted({getattr(key, name) for key in keys})) for name in _OF_MODEL
            }
            for column in self._columns:
                own, value = column.differences[row], column.values[row]
                test = {name: own and getattr(own, name) for name in ("diff", "ci_low", "ci_high", "p")}
                beside = {
                    "mark": column.mark(row) or None,
                    **test,
                    "n": None if value is None else column.first.pairs,
                }
                record |= {column.title: value} | {f"{column.title} {name}": beside[name] for name in beside}
            records.append(record | {"note": " ".join(self.caveats(self.names[row])) or None})
        return records

    def latex(self) -> str:
        """With all that a reader of the paper has to know of its figures."""
        codes = {name: own.code for name, own in self.datasets.items()}
        header = ["Model", *(codes.get(column.title, column.title) for column in self._columns)]
        rows = [
            [Cell(name), *(Cell(c.figure(row), c.is_best(row), c.mark(row)) for c in self._columns)]
            for row, name in enumerate(self.names)
        ]
        spelled = [
            f"{codes[c.title]}: {c.title}" for c in self._columns if codes.get(c.title, c.title) != c.title
        ]
        below = [*([f"{'; '.join(spelled)}."] if spelled else []), *self._unlike_base(), *self.caveats()]
        return booktabs(header, rows, " ".join([*self.legend(), *below]))

    def legend(self) -> Iterator[str]:
        tests = sum(own.p is not None for each in self.compared for own in each.differences)
        scopes = {column.first.scope for column in self._columns}
        yield (
            f"{HIGHER} and {LOWER} mark a figure above or below that of {self.names[0]} at p ≤ 0.05, with Holm's"
            f" correction over {count(tests, 'paired test')}."
        )
        if "scenario" in scopes:
            yield "Scores are from 0 to 100."
        if "category" in scopes:
            yield "A questionnaire's figure is its change from control."
        sizes = {
            f"{c.first.subject} {c.first.pairs:,}": 0 for c in self._columns if c.first.scope != "dimension"
        }
        yield f"Each column rests on the samples or situations that all of its models have: {', '.join(sizes)}."
        if any(column.first.edition == STARTER for column in self._columns):
            yield STARTER_NOTE

    def notes(self) -> Iterator[str]:
        yield from self.caveats()
        for name, each in zip(self.names[1:], self.compared, strict=True):
            yield from (f"{key}: {own.sentence(self.names[0], name)}" for key, own in each.ahead.items())
            if each.left_out:
                yield f"Not compared for {name}: {', '.join(each.left_out)}."

    def _unlike_base(self) -> Iterator[str]:
        """Where a row's name does not say so."""
        for name, each in zip(self.names[1:], self.compared, strict=True):
            for part in ("round", "variant"):
                unlike = {(getattr(b, part), getattr(a, part)) for a, b in each.pairs}
                for own, base in sorted(unlike):
                    if own != base and not name.endswith((f"@{own}", f"|{own}")):
                        yield f"{name} has the {part} {own}, and {self.names[0]} has {base}."

    def caveats(self, only: str | None = None) -> Iterator[str]:
        """Each sentence of the evaluations' and the tests' notes once, with the models and subjects that have it."""
        notes = [
            (name, key.subject, self.compared[0].notes.get(key))
            for name, keys in zip(self.names, self.keys, strict=True)
            for key in keys
        ] + [
            (name, own.subject, own.note)
            for name, each in zip(self.names[1:], self.compared, strict=True)
            for own in each.differences
        ]
        having: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for name, subject, note in (own for own in notes if only in (None, own[0])):
            for sentence in (own for own in sentences(note) if own != STARTER_NOTE):
                having[subject, sentence][name] = None
        said: dict[str, list[str]] = defaultdict(list)
        for (subject, sentence), names in having.items():
            is_of_all = only or len(names) == len(self.names)
            said[subject if is_of_all else f"{subject}, {', '.join(names)}"].append(sentence)
        return (f"{whose}: {' '.join(own)}" for whose, own in said.items())

    @cached_property
    def _columns(self) -> list[_Column]:
        found: dict[tuple[str, str, str], dict[int, Difference]] = defaultdict(dict)
        for row, each in enumerate(self.compared, 1):
            for own in each.differences:
                found[own.scope, own.subject, own.measure][row] = own
        places = {name: place for place, name in enumerate([*self.datasets, "FER", "CEU", "SCEA", "Average"])}
        columns: list[_Column] = []
        for key in sorted(found, key=lambda key: (_SCOPES.index(key[0]), places.get(key[1], 0), key)):
            scope, subject, measure = key
            title = f"{subject} {measure}" if scope == "category" or measure == "avg_rouge" else subject
            # A dataset of the user's own may bear any name.
            if title in (*_OF_MODEL, "note", *(column.title for column in columns)):
                title = f"{title} ({scope})"
            by_row = [found[key].get(row) for row in range(len(self.names))]
            columns.append(_Column(title, next(iter(found[key].values())), by_row))
        return columns
