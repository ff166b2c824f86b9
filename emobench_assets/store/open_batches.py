"""The batches whose replies have yet to reach the journal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import (
    BATCH,
    MODEL,
    StoredBatch,
    StoredBatchState,
    of_kind,
)


@dataclass(frozen=True)
class OpenBatch:
    place: JournalFolder
    intent: StoredBatch
    id: str | None
    """None if a run was stopped before it heard whether the provider had created the batch."""

    @cached_property
    def keys(self) -> set[str]:
        return {request["key"] for request in self.intent.requests}

    def __str__(self) -> str:
        whose = "" if self.intent.called_role == MODEL else f"{self.intent.called_role}'s "
        return f"the {whose}batch {self.id or self.intent.name} of {self.place.model} on {self.place.subject}"


def batches_at(journal: Journal, place: JournalFolder) -> list[tuple[StoredBatch, StoredBatchState | None]]:
    """Every batch of the place, with its latest state."""
    entries = journal.read(place, BATCH) if journal.signature(place, BATCH) else []
    states = {state.name: state for state in of_kind(entries, StoredBatchState)}
    return [(intent, states.get(intent.name)) for intent in of_kind(entries, StoredBatch)]


def open_batches(journal: Journal, place: JournalFolder) -> list[OpenBatch]:
    return [
        OpenBatch(place, intent, state.id if state else None)
        for intent, state in batches_at(journal, place)
        if not (state and state.ending)
    ]


def still_open(journal: Journal, batch: OpenBatch) -> OpenBatch | None:
    """As the journal has it now."""
    return next(
        (other for other in open_batches(journal, batch.place) if other.intent.name == batch.intent.name),
        None,
    )


def all_open_batches(journal: Journal, model: str | None = None) -> list[OpenBatch]:
    return [batch for place in journal.places(model) for batch in open_batches(journal, place)]
