"""The samples or situations that pass an address's filters: a page of them, or one with its neighbours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from emobench_assets.errors import InputError, require_name
from emobench_assets.files.text import quoted
from emobench_assets.viewer.address import Address, NotFoundError

PAGE_SIZE = 50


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
    address: Address
    rows: pl.DataFrame
    """In order: each one's `id`, whether the filters but `show` have `kept` it, and a flag for each of `shows`."""
    shows: Mapping[str, str]
    """The title of each value of `show` that means something here."""
    labels: Sequence[str]
    predictions: Sequence[str] = ()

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
        own = min(max(int(number), 1), last)
        before, after = (
            self.address.link(page=str(n)) if 0 < n <= last else None for n in (own - 1, own + 1)
        )
        start = (own - 1) * PAGE_SIZE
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
            self.address.link("/sample", id=own[0]) if len(own) else None for own in (earlier[-1:], later)
        )
        place = len(earlier) + 1 if len(earlier) + len(later) < passing.height else None
        up = self.address.link(page=str(len(earlier) // PAGE_SIZE + 1))
        return Neighbours(place, passing.height, before, after, up)

    @property
    def _passing(self) -> pl.DataFrame:
        return self.rows.with_row_index().filter("kept", self.address.show)
