"""Several models against a base, as a paper shows them: a row for each model and a column for each subject."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from emobench_assets.analysis.compare import Difference
from emobench_assets.analysis.evaluations import Key
from emobench_assets.files.booktabs import Cell, booktabs
from emobench_assets.report.wording import MISSING, count, sentences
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
        value = self.values[row]
        return (
            MISSING if value is None else format(value, "+.1f" if self.first.scope == "category" else ".1f")
        )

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
            records.append(record)
        return records

    def latex(self) -> str:
        codes = {name: own.code for name, own in self.datasets.items()}
        header = ["Model", *(codes.get(column.title, column.title) for column in self._columns)]
        rows = [
            [Cell(name), *(Cell(c.figure(row), c.is_best(row), c.mark(row)) for c in self._columns)]
            for row, name in enumerate(self.names)
        ]
        spelled = [
            f"{codes[c.title]}: {c.title}" for c in self._columns if codes.get(c.title, c.title) != c.title
        ]
        below = [*self.legend(), *([f"{'; '.join(spelled)}."] if spelled else [])]
        return booktabs(header, rows, " ".join(below))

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
        for name, judge in {name: own for each in self.compared for name, own in each.judges.items()}.items():
            yield f"The judge of {name} is {judge}."
        sizes = (f"{c.title} {c.first.pairs:,}" for c in self._columns if c.first.scope != "dimension")
        yield f"Each column rests on the samples or situations that all of its models have: {', '.join(sizes)}."
        if any(column.first.edition == STARTER for column in self._columns):
            yield STARTER_NOTE

    def notes(self) -> Iterator[str]:
        """Each difference's note, with the models' names for A and B, and what is missing."""
        places: dict[str, dict[str, None]] = defaultdict(dict)
        for column in self._columns:
            for name, own in zip(self.names, column.differences, strict=True):
                said = " ".join(s for s in sentences(own.note) if s != STARTER_NOTE) if own else ""
                if said:
                    places[f"with {self.names[0]} as A and {name} as B: {said}"][column.title] = None
        yield from (f"{', '.join(titles)}, {said}" for said, titles in places.items())
        for name, each in zip(self.names[1:], self.compared, strict=True):
            if each.left_out:
                yield f"Not compared for {name}: {', '.join(each.left_out)}."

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
            if title in (*_OF_MODEL, *(column.title for column in columns)):
                title = f"{title} ({scope})"
            by_row = [found[key].get(row) for row in range(len(self.names))]
            columns.append(_Column(title, next(iter(found[key].values())), by_row))
        return columns
