"""Manual corrections of the label read from a reply. They override the reading rules and the second reader."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PureWindowsPath

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.second_reader import UNREAD
from emobench_assets.llm.status import OK
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import now
from emobench_assets.store.journal_entries import PERSON, TICK, Entry, Line, StoredCorrection, of_kind
from emobench_assets.store.table import Row

NO_LABEL = "(no label)"
"""How people see and write the reading of a reply that gives none."""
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


def correction_lines(entries: Iterable[Entry], changes: Iterable[StoredCorrection]) -> list[Line]:
    """The changes as journal lines, made later than any of the folder's `entries`."""
    # The clock may have been set back, or be behind that of a home that was merged.
    earlier = (datetime.fromisoformat(stored.made) + TICK for stored in of_kind(entries, StoredCorrection))
    made, at = max([datetime.now(UTC), *earlier]).isoformat(), now()
    return [Line(replace(change, made=made), at) for change in changes]
