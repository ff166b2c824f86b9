"""Manual corrections of the label read from a reply. They override the reading rules and the second reader."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import PureWindowsPath

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.second_reader import UNREAD
from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.llm.status import OK
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal, JournalFolder, now
from emobench_assets.store.journal_entries import PERSON, TICK, Entry, Line, StoredCorrection, of_kind
from emobench_assets.store.table import Row

Corrections = Mapping[str, str | None]
"""By a reply's id: the label, or None for a reply that gives none."""


def asked_reply_id(sample_id: str, prompt: str, reply: str) -> str:
    """A correction applies to the same text in answer to the same prompt, in every variant and vote."""
    return digest(sample_id, prompt, reply)


def imported_reply_id(edition: str, position: int, result: Row) -> str:
    """A hash of the imported record, not of the sample that it matches now. Packs drop a clip's folders."""
    return digest(
        edition, result["sample_id"] or position, PureWindowsPath(result["clip"]).name, result["reply"]
    )


def standing(entries: Iterable[Entry]) -> Corrections:
    """The latest correction of each reply, by its time, so that the order of merging makes no difference."""
    in_order = sorted(
        of_kind(entries, StoredCorrection), key=lambda stored: datetime.fromisoformat(stored.made)
    )
    return {
        key: stored.label
        for key, stored in {stored.reply: stored for stored in in_order}.items()
        if not stored.undone
    }


def corrected(row: Row, dataset: Dataset, corrections: Corrections, key: str) -> Row:
    """A row of `predictions` with its correction applied, unless the dataset no longer has that label."""
    row = row | {"reply_ids": [key]}
    if key not in corrections:
        return row
    said = corrections[key]
    if (label := said and as_label(dataset, said)) is None and said:
        return row
    status = OK if label else UNREAD if row["status"] == OK else row["status"]
    return row | {
        "status": status,
        "predicted": label,
        "read_by": PERSON,
        "for_reader": None,
        "reader_failed": None,
    }


def as_label(dataset: Dataset, words: str) -> str | None:
    """The answer as the dataset spells it now, or None if it has no such answer."""
    if not dataset.task.has_one_label:
        return dataset.task.gold(words)
    return next(
        (label for label in dataset.task.answers if label and label_key(label) == label_key(words)), None
    )


def add_correction(
    journal: Journal,
    place: JournalFolder,
    edition: str,
    item: str,
    reply: str,
    label: str | None,
    undo: bool = False,
) -> None:
    """`reply` is one of a prediction's `reply_ids`."""
    if journal.is_busy(place):
        raise EmobenchError(
            f"A run is asking {place.model} about {place.subject}, so nothing was changed. Try again when it ends."
        )
    with journal.lock(place):
        if place not in journal.places(place.model):
            raise InputError(f"The replies of {place.model} to {place.subject} have been removed or renamed.")
        earlier = (
            stored
            for stored in of_kind(journal.read(place, PERSON), StoredCorrection)
            if stored.reply == reply
        )
        # The clock may have been set back, or be behind that of a home that was merged.
        made = max([datetime.now(UTC), *(datetime.fromisoformat(stored.made) + TICK for stored in earlier)])
        entry = StoredCorrection(
            edition=edition, item=item, reply=reply, label=label, undone=undo or None, made=made.isoformat()
        )
        journal.add({place: [Line(entry, now())]})
