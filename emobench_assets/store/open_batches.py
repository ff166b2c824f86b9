"""The batches whose replies have yet to reach the journal."""

from dataclasses import dataclass

from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import BATCH, StoredBatch, StoredBatchState, of_kind


@dataclass(frozen=True)
class OpenBatch:
    place: Place
    intent: StoredBatch
    id: str | None
    """None if a run was stopped before it heard whether the provider had created the batch."""


def open_batches(journal: Journal, place: Place) -> list[OpenBatch]:
    if not journal.signature(place, BATCH):
        return []
    entries = journal.read(place, BATCH)
    states = of_kind(entries, StoredBatchState)
    ids, ended = {own.name: own.id for own in states}, {own.name for own in states if own.ending}
    return [
        OpenBatch(place, intent, ids.get(intent.name))
        for intent in of_kind(entries, StoredBatch)
        if intent.name not in ended
    ]


def all_open_batches(journal: Journal, model: str | None = None) -> list[OpenBatch]:
    return [batch for place in journal.places(model) for batch in open_batches(journal, place)]
