"""What replies have cost: a run's, a partition's, and the `usage` table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from emobench_assets.llm.base import Reply
from emobench_assets.llm.prices import of_reply
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.store.journal import Entries, JournalFolder
from emobench_assets.store.journal_entries import (
    MODEL,
    Entry,
    Purchase,
    StoredPlan,
    StoredReply,
    is_purchase,
    of_kind,
    purchases,
)
from emobench_assets.store.table import RESULT, SUBJECT, Row, Table, integer, number, text

if TYPE_CHECKING:
    import polars as pl

USAGE = Table(
    "usage",
    "Tokens and dollars for every call in the journal, also failed attempts and replies to data since replaced.",
    (
        *RESULT,
        SUBJECT,
        text("role", "model; or judge or reader, for the calls about this model's replies."),
        text("called_model", "The model that was called: this model, its judge or its second reader."),
        integer("calls", "Replies received."),
        integer("input_tokens", "Tokens sent; NULL if a reply did not count them."),
        integer("output_tokens", "Tokens received, reasoning included; NULL if a reply did not count them."),
        number("cost", "US dollars; NULL, never 0, where a price is unknown."),
        integer(
            "failed_calls", "Attempts that were billed and gave no reply. The tokens and cost include them."
        ),
        integer("batch_calls", "The replies among `calls` that came from a batch, at its lower price."),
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
    failed_calls: int


def spending(calls: Sequence[Purchase]) -> Spending:
    """A failed attempt without token counts is left out. One that timed out has the forecast's."""
    paid = (call for call in calls if not call.is_promoted)
    billed = [call for call in paid if isinstance(call, StoredReply) or call.input_tokens or call.cost]
    replies = len(of_kind(calls, StoredReply))

    def total(name: str) -> Any:
        values = [getattr(call, name) for call in billed]
        return None if None in values else sum(values)

    return Spending(
        replies, total("input_tokens"), total("output_tokens"), total("cost"), max(len(billed) - replies, 0)
    )


def compute_usage(journals: Iterable[Entries], prices: Prices) -> pl.DataFrame:
    return USAGE.frame(
        row
        for journal in journals
        for place, entries in journal.items()
        for row in _rows(place, entries, prices)
    )


def prices_in(entries: Sequence[ModelSpec]) -> Prices:
    return {(spec.name, spec.platform): spec for spec in reversed(entries) if spec.price}


def repriced(place: JournalFolder, entries: Sequence[Entry], prices: Prices) -> Iterator[Entry]:
    """A price in emobench.yaml corrects the one that was noted when the call was made."""
    platforms = {plan.variant: plan.setup["platform"] for plan in of_kind(entries, StoredPlan)}
    for entry in entries:
        if (
            is_purchase(entry)
            and not entry.is_promoted
            and (spec := prices.get((_called(place, entry), platforms.get(entry.variant, ""))))
        ):
            counted = Reply("", entry.stop, entry.input_tokens, entry.output_tokens, cost=entry.cost)
            yield replace(entry, cost=of_reply(spec, counted, bool(entry.batch)))
        else:
            yield entry


def _called(place: JournalFolder, call: Purchase) -> str:
    """A model may have been renamed since."""
    return place.model if call.role == MODEL else call.called_model


def _rows(place: JournalFolder, entries: Sequence[Entry], prices: Prices) -> Iterator[Row]:
    groups = defaultdict(list)
    for call in purchases(repriced(place, entries, prices)):
        groups[call.variant, call.edition, call.role, _called(place, call)].append(call)
    for keys, calls in groups.items():
        row: Row = dict(zip(("variant", "edition", "role", "called_model"), keys, strict=True))
        row["batch_calls"] = sum(bool(reply.batch) for reply in of_kind(calls, StoredReply))
        yield place._asdict() | row | vars(spending(calls))
