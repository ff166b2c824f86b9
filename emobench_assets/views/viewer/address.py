"""What an address asks for: a subject, the evaluations that stand side by side, and which of their samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase

import polars as pl
from starlette.datastructures import ImmutableMultiDict

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.errors import InputError, find_name, require_name
from emobench_assets.files.text import quoted
from emobench_assets.results.choice import EvaluationName, choose_side_by_side, latest, without_starter
from emobench_assets.results.reader import Results
from emobench_assets.results.records import Evaluation, EvaluationId
from emobench_assets.sharing.privacy import StandIns
from emobench_assets.views.viewer_links import samples_link

FILTERS = ("show", "label", "predicted", "slice", "value", "text", "by", "sort")
MOST_SIDES, PAGE_SIZE = len(ascii_uppercase), 50
ANY = "*"
"""In a filter, it stands for one half of a pair of labels."""
Query = ImmutableMultiDict[str, str]
_PARAMETERS = ("dataset", "model", "edition", "page", "id", *FILTERS)


class NotFoundError(InputError):
    """The address names something that the home lacks."""


@dataclass(frozen=True)
class Side:
    letter: str
    evaluation: Evaluation

    @property
    def id(self) -> EvaluationId:
        return self.evaluation.id


@dataclass(frozen=True)
class Address:
    subject: str
    dataset: Dataset | None
    """None for a questionnaire."""
    sides: Sequence[Side]
    """All of one edition."""
    others: Sequence[EvaluationId]
    """The evaluations that could stand beside them."""
    filters: Mapping[str, str]
    terms: Sequence[str]
    """Those of round, variant and edition that the page shows."""

    @property
    def ids(self) -> list[EvaluationId]:
        return [side.id for side in self.sides]

    @property
    def edition(self) -> str:
        return self.sides[0].id.edition

    @property
    def show(self) -> str:
        return self.filters.get("show", "all")

    def link(self, to: str = "/samples", sides: Sequence[Side] | None = None, **changed: str | None) -> str:
        names = (side.id.name for side in (self.sides if sides is None else sides))
        return samples_link(self.subject, names, to, **{"edition": self.edition, **self.filters, **changed})

    def only(self, first: Side | None = None, **filters: str | None) -> str:
        """The link with no other filters. `predicted` is of the side that comes first."""
        sides = sorted(self.sides, key=lambda side: side is not first)
        return self.link("/samples", sides, **(dict.fromkeys(FILTERS) | filters))

    def without(self, side: Side) -> str:
        changed = {"show": None} if len(self.sides) == 2 else {}
        changed |= {"predicted": None} if side is self.sides[0] else {}
        return self.link("/samples", [other for other in self.sides if other is not side], **changed)


def read_address(results: Results, query: Query) -> Address:
    for name in query:
        require_name(name, _PARAMETERS, f"An address has no parameter {quoted(name)}.")
    words = list(dict.fromkeys(filter(None, query.getlist("model"))))
    if len(words) > MOST_SIDES:
        raise InputError(f"At most {MOST_SIDES} evaluations stand side by side. Choose fewer.")
    try:
        subject = _subject(results, query.get("dataset", ""))
        every = [each for each in results.evaluations.values() if each.id.subject == subject]
        if edition := query.get("edition"):
            complaint = f"{subject} has no results on the edition {quoted(edition)}."
            require_name(edition, {each.id.edition for each in every}, complaint)
            every = [each for each in every if each.id.edition == edition]
        names = _names(results, words, every) or [EvaluationName(latest(without_starter(every)).id.model)]
        chosen = choose_side_by_side(every, names)
    except InputError as error:
        raise NotFoundError(str(error)) from None
    if not chosen:
        raise InputError(
            f"These models ran on different editions of {subject}, which cannot stand side by side."
        )
    others = [each for each in every if each.id.edition == chosen[0].id.edition and each not in chosen]
    return Address(
        subject,
        results.datasets.get(subject),
        list(map(Side, ascii_uppercase, chosen)),
        [each.id for each in sorted(others, key=lambda each: each.id.model)],
        {name: query[name] for name in FILTERS if query.get(name)},
        results.distinctions.terms(chosen[0].id),
    )


def holds_text(columns: str) -> str:
    """SQL for whether one of the columns matches `?`, which is a `text_pattern`."""
    return f"regexp_matches(concat_ws(chr(10), {columns}), ?, 'i')"


def text_pattern(text: str) -> str:
    """Finds the text with any kind of quotation mark or space in the place of each."""
    kinds = {sign: f"[{signs}]" for signs in ("'‘’ʼ´`", '"“”„', " \u00a0") for sign in signs}
    return "".join(kinds.get(sign, f"\\x{{{ord(sign):x}}}") for sign in text.strip())


def _subject(results: Results, word: str) -> str:
    held = sorted({id_.subject for id_ in results.evaluations})
    by_code = {results.datasets[name].code: name for name in held if name in results.datasets}
    names = by_code | {name: name for name in held}
    return names.get(word) or names[find_name(word, names, f"There are no results on {quoted(word)}.")]


def _names(results: Results, words: Sequence[str], evaluations: Sequence[Evaluation]) -> list[EvaluationName]:
    ids = [each.id for each in evaluations]
    if "folder:" in " ".join(words):
        # The report's links have the public names that it shows.
        stand_ins = StandIns.of_tables(results.db)
        real = {stand_ins.hide(id_.name): id_.name for id_ in ids}
        words = [real.get(word, word) for word in words]
    names = (EvaluationName.parse(word, {id_.model for id_ in ids}) for word in words)
    # A plus sign that is typed into an address arrives as a space.
    known = {id_.variant.replace("+", " "): id_.variant for id_ in ids}
    return [
        replace(name, variants=[known.get(typed, typed.replace(" ", "+")) for typed in name.variants])
        for name in names
    ]


@dataclass(frozen=True)
class Tab:
    title: str
    count: int
    link: str
    is_current: bool


@dataclass(frozen=True)
class Page:
    ids: Sequence[str]
    start: int
    total: int
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Neighbours:
    place: int | None
    """From 1; None for one that the filters leave out, as they may once its reading is corrected."""
    total: int
    before: str | None
    after: str | None
    up: str


@dataclass(frozen=True)
class Listing:
    """The samples or situations that pass an address's filters: a page of them, or one with its neighbours."""

    address: Address
    rows: pl.DataFrame
    """In order: each one's `id`, whether the filters but `show` have `kept` it, and a flag for each of `shows`."""
    shows: Mapping[str, str]
    """The title of each value of `show` that means something here."""
    labels: Sequence[str]
    predictions: Sequence[str] = ()
    orders: Mapping[str, str] = field(default_factory=dict)
    """The title of each value of `sort`."""

    def __post_init__(self) -> None:
        show = self.address.show
        require_name(
            show, self.rows.drop("id", "kept").columns, f"{self.address.subject} cannot show {quoted(show)}."
        )

    @property
    def tabs(self) -> list[Tab]:
        counts = self.rows.filter("kept").select(pl.exclude("id").sum()).row(0, named=True)
        idle = {"corrected": not counts.get("corrected")} | dict.fromkeys(
            ("answered", "failed"), not counts["failed"]
        )
        return [
            Tab(title, counts[name], self.address.link(show=name), name == self.address.show)
            for name, title in self.shows.items()
            if name == self.address.show or not idle.get(name)
        ]

    def page(self, number: str) -> Page:
        if not (number.isascii() and number.isdigit() and len(number) < 10):
            raise InputError(f"{quoted(number)} is no page number.")
        ids = self._passing["id"]
        last = max(-(-len(ids) // PAGE_SIZE), 1)
        current = min(max(int(number), 1), last)
        before, after = (
            self.address.link(page=str(n)) if 0 < n <= last else None for n in (current - 1, current + 1)
        )
        start = (current - 1) * PAGE_SIZE
        return Page(ids[start : start + PAGE_SIZE].to_list(), start, len(ids), before, after)

    def around(self, id_: str) -> Neighbours:
        if (index := self.rows["id"].index_of(id_)) is None:
            raise NotFoundError(
                f"These results on {self.address.subject} have nothing with the id {quoted(id_)}."
            )
        passing = self._passing
        earlier, later = (
            passing.filter(side)["id"] for side in (pl.col("index") < index, pl.col("index") > index)
        )
        before, after = (
            self.address.link("/sample", id=ids[0]) if len(ids) else None for ids in (earlier[-1:], later)
        )
        place = len(earlier) + 1 if len(earlier) + len(later) < passing.height else None
        up = self.address.link(page=str(len(earlier) // PAGE_SIZE + 1))
        return Neighbours(place, passing.height, before, after, up)

    @property
    def _passing(self) -> pl.DataFrame:
        return self.rows.with_row_index().filter("kept", self.address.show)
