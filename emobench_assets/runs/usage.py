"""What replies have cost: a run's, a partition's, and the `usage` table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from emobench_assets.llm.prices import cost
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.store.journal import Entries, Place
from emobench_assets.store.journal_entries import Entry, StoredPlan, StoredReply, of_kind
from emobench_assets.store.table import RESULT, SUBJECT, Row, Table, integer, number, text

if TYPE_CHECKING:
    import polars as pl

USAGE = Table(
    "usage",
    "Tokens and dollars for every reply in the journal, also replies to data that has since been replaced.",
    (
        *RESULT,
        SUBJECT,
        text("role", "model; or judge or reader, for the calls about this model's replies."),
        text("called_model", "The model that was called: this model, its judge or its second reader."),
        integer("calls", "Replies received."),
        integer("input_tokens", "Tokens sent; NULL if a reply did not count them."),
        integer("output_tokens", "Tokens received, reasoning included; NULL if a reply did not count them."),
        number("cost", "US dollars; NULL, never 0, where a price is unknown."),
    ),
    ("model", "round", "subject"),
)

Prices = Mapping[tuple[str, str], ModelSpec]
"""The entries of emobench.yaml that have a price, by name and platform."""


@dataclass(frozen=True)
class Spending:
    """A total is None where a part of it is unknown: the sum of the rest would pass for the whole."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


def spending(replies: Sequence[StoredReply]) -> Spending:
    def total(name: str) -> Any:
        values = [getattr(reply, name) for reply in replies]
        return None if None in values else sum(values)

    return Spending(len(replies), total("input_tokens"), total("output_tokens"), total("cost"))


def compute_usage(journals: Iterable[Entries], prices: Prices) -> pl.DataFrame:
    return USAGE.frame(
        row
        for journal in journals
        for place, entries in journal.items()
        for row in _rows(place, entries, prices)
    )


def _rows(place: Place, entries: Sequence[Entry], prices: Prices) -> Iterator[Row]:
    platforms = {plan.variant: plan.setup["platform"] for plan in of_kind(entries, StoredPlan)}
    groups = defaultdict(list)
    for reply in of_kind(entries, StoredReply):
        # A price in emobench.yaml corrects the one that was noted when the reply was bought.
        if priced := prices.get((reply.called_model, platforms.get(reply.variant, ""))):
            reply = replace(reply, cost=cost(priced, reply.input_tokens, reply.output_tokens))
        groups[reply.variant, reply.edition, reply.role, reply.called_model].append(reply)
    for keys, replies in groups.items():
        own = dict(zip(("variant", "edition", "role", "called_model"), keys, strict=True))
        yield place._asdict() | own | vars(spending(replies))
