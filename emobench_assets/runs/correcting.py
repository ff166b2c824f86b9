"""Storing corrected readings, all of them or none: those of a page of the viewer, of a file or of a frame."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from emobench_assets.datasets.corrections import as_label, correction_lines, standing
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.predictions import for_sample, predictions_of
from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.text import quoted
from emobench_assets.results.records import EvaluationId, grouped
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import PERSON, Line, StoredCorrection
from emobench_assets.workspace import Workspace, known_datasets


@dataclass(frozen=True)
class Correction:
    place: str
    """Where it was written, for messages."""
    id: EvaluationId
    sample_id: str
    reply: str
    """The `digest` of the text that the person saw."""
    was: str | None
    """The reading that they saw."""
    label: str | None
    undo: bool = False
    for_all: bool = False
    """Whether it also holds for the evaluation's other replies with the same words."""


class _Reply(NamedTuple):
    sample_id: str
    key: str
    text: str
    by_rules: str | None
    choices: str | None


def can_be_corrected(dataset: Dataset, reply: str | None) -> bool:
    """`dataset` has the sample's own choices."""
    is_open = dataset.task.label_lists if dataset.task.has_labels else not dataset.task.is_judged
    return bool(is_open and reply and reply.strip())


def words_mean_the_same(dataset: Dataset) -> bool:
    """Where each sample has choices of its own, "B" names another answer each time."""
    return dataset.has_one_label_set or not dataset.task.has_labels


def store_corrections(workspace: Workspace, corrections: Sequence[Correction]) -> int:
    """Returns how many readings have changed."""
    journal, datasets = workspace.journal, known_datasets(workspace.home)
    by_place = grouped(corrections, lambda each: JournalFolder(each.id.model, each.id.round, each.id.subject))
    for place in filter(journal.is_busy, by_place):
        raise EmobenchError(
            f"A run is asking {place.model} about {place.subject}, so nothing was changed. Try again when it ends."
        )
    with journal.lock(*by_place):
        lines = {
            place: _lines(workspace, place, datasets[place.subject], some) for place, some in by_place.items()
        }
        journal.add(lines)
    return sum(map(len, lines.values()))


def _lines(
    workspace: Workspace, place: JournalFolder, dataset: Dataset, corrections: Sequence[Correction]
) -> list[Line]:
    entries = workspace.journal.read(place, PERSON)
    earlier = standing(entries)
    wanted: dict[str, tuple[Correction, _Reply]] = {}
    said_of_it: dict[tuple[str, str], list[str | None]] = {}
    for correction, reply in _with_replies(workspace, place, dataset, corrections):
        was, said = (
            correction.was,
            earlier.get(reply.key, reply.by_rules if correction.for_all else correction.was),
        )
        # A correction whose label the data has lost is on no page.
        now = said and (as_label(for_sample(dataset, reply._asdict()), said) or was)
        # It goes over another correction only if that says what was said of the reply in view.
        if not correction.for_all:
            said_of_it[correction.place, correction.reply] = [now] if reply.key in earlier else []
        elif reply.key in wanted or (
            reply.key in earlier and now not in said_of_it[correction.place, correction.reply]
        ):
            continue
        if not correction.for_all and now != was and (correction.undo or now != correction.label):
            raise InputError(
                f"{correction.place}: the reading has meanwhile been corrected to {quoted(now or 'no label')}, so"
                " nothing was changed. Look at it again."
            )
        other, _ = wanted.setdefault(reply.key, (replace(correction, was=now), reply))
        if (other.label, other.undo) != (correction.label, correction.undo):
            raise InputError(
                f"{correction.place}: the same reply has another reading in {other.place}, so nothing was changed."
                " Keep one."
            )
    changes = []
    for correction, reply in wanted.values():
        is_undone = correction.undo or bool(correction.label and correction.label == reply.by_rules)
        if reply.key in earlier if is_undone else correction.label != correction.was:
            label, edition = None if is_undone else correction.label, correction.id.edition
            changes.append(
                StoredCorrection(
                    edition=edition,
                    item=reply.sample_id,
                    reply=reply.key,
                    label=label,
                    undone=is_undone or None,
                    made="",
                )
            )
    return correction_lines(entries, changes)


def _with_replies(
    workspace: Workspace, place: JournalFolder, dataset: Dataset, corrections: Sequence[Correction]
) -> Iterator[tuple[Correction, _Reply]]:
    """Each with the reply that it names. Then, marked `for_all`, those that go to other replies with its words."""
    uncorrected = predictions_of(workspace.catalog, place, dataset, workspace.journal.read(place))

    @cache
    def replies(id_: EvaluationId) -> dict[str, list[_Reply]]:
        rows = uncorrected.filter(variant=id_.variant, edition=id_.edition).iter_rows(named=True)
        found = (
            _Reply(row["sample_id"], key, vote["reply"], vote["predicted"], row["choices"])
            for row in rows
            for key, vote in zip(row["reply_ids"], json.loads(row["votes"] or "[]") or [row], strict=True)
            if key
        )
        return grouped(found, lambda reply: reply.sample_id)

    spread: list[Iterable[tuple[Correction, _Reply]]] = []
    for each in corrections:
        # A second try may have replaced the reply that the person saw.
        reply = next(
            (r for r in replies(each.id).get(each.sample_id, ()) if digest(r.text) == each.reply), None
        )
        if reply is None:
            raise InputError(
                f"{each.place}: that reply is no longer there, so nothing was changed. Look at it again."
            )
        yield replace(each, for_all=False), reply
        if each.for_all and words_mean_the_same(dataset):
            alike = (r for of_sample in replies(each.id).values() for r in of_sample)
            spread.append([(each, r) for r in alike if (r.text or "").strip() == reply.text.strip()])
    for pairs in spread:
        yield from pairs
