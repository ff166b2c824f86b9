"""One sample: its clip, what each side was sent, and each reply with how it was read."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from emobench_assets.llm.base import Message
from emobench_assets.media.parts import MediaError
from emobench_assets.report.results import grouped
from emobench_assets.samples.datasets import JOINT, Dataset
from emobench_assets.samples.label_order import Labels, label_lists
from emobench_assets.samples.predictions import for_sample
from emobench_assets.samples.questions import Posed, pose
from emobench_assets.samples.reading import read_prediction
from emobench_assets.store.digests import digest
from emobench_assets.store.journal_entries import PERSON
from emobench_assets.store.table import Row
from emobench_assets.study.templates import PromptError
from emobench_assets.viewer.address import Address
from emobench_assets.viewer.clips import find_clip, frames_sent, media_in_words
from emobench_assets.viewer.sample_list import sample_rows
from emobench_assets.viewer.tables import Tables


@dataclass(frozen=True)
class Reply:
    row: Row
    """Of `predictions`, or of `votes`."""
    id: str | None
    """A hash of its text; None unless its reading can be corrected."""
    by_rules: str | None = None
    """What the rules make of one that a person has corrected."""

    @property
    def halves(self) -> list[str]:
        return list((self.row["predicted"] or "").split(JOINT))


@dataclass(frozen=True)
class Answer:
    """One side's."""

    prediction: Row
    replies: Sequence[Reply]
    """Several with votes."""
    messages: tuple[Message, ...]
    media: str
    judgments: Sequence[Row]


@dataclass(frozen=True)
class Sample:
    row: Row
    """As `sample_rows` gives it."""
    dataset: Dataset
    """With the sample's own choices."""
    answers: Sequence[Answer | None]

    @property
    def label_lists(self) -> Sequence[Labels]:
        return label_lists(self.dataset)


def read_sample(tables: Tables, address: Address, dataset: Dataset, id_: str) -> Sample:
    (row,) = sample_rows(tables, address, [id_])
    votes, judgments = (
        grouped(
            tables.of_sides(
                name, address.sides, f"FROM own WHERE sample_id = ? ORDER BY {order}", id_
            ).to_dicts(),
            "side",
        )
        for name, order in (("votes", "vote"), ("judgments", "judge"))
    )
    own = for_sample(dataset, row["sample"]) if row["sample"] else dataset
    answers: list[Answer | None] = []
    for place, (side, prediction) in enumerate(zip(address.sides, row["replies"], strict=True)):
        if prediction is None:
            answers.append(None)
            continue
        posed = _posed(side, dataset, row["sample"])
        replies = [_reply(reply, own, posed) for reply in votes.get((place,), [prediction])]
        messages = posed.questions[0].messages if posed else ()
        answers.append(
            Answer(
                prediction, replies, messages, media_in_words(prediction["sent"]), judgments.get((place,), ())
            )
        )
    return Sample(row, own, answers)


def _posed(side: Row, dataset: Dataset, sample: Row | None) -> Posed | None:
    """A reply is found by a hash of its prompt, so the prompt that this makes is the one that was sent."""
    with suppress(PromptError):
        return pose(json.loads(side["settings"]), dataset, sample) if sample and side["settings"] else None
    return None


def _reply(row: Row, dataset: Dataset, posed: Posed | None) -> Reply:
    if not (label_lists(dataset) and (row["reply"] or "").strip()):
        return Reply(row, None)
    by_rules = None
    if posed and row["read_by"] == PERSON:
        shown = dataset if dataset.has_one_label_set else posed.dataset
        by_rules = read_prediction(shown, row["reply"], row["stop_reason"], posed.prompt)[1] or "no label"
    return Reply(row, digest(row["reply"]), by_rules)


def sample_page(tables: Tables, address: Address, dataset: Dataset, id_: str) -> dict[str, Any]:
    sample, prompts = read_sample(tables, address, dataset, id_), dict[tuple[Message, ...], list[str]]()
    for side, answer in zip(address.sides, sample.answers, strict=True):
        if answer and answer.messages and answer.prediction["status"] != "media_error":
            prompts.setdefault(answer.messages, []).append(side["letter"])
    annotation = sample.row["sample"] or {}
    page: dict[str, Any] = {"clip": None, "clip_fault": None, "strips": (), "has_changed": False}
    if annotation.get("clip") or any(own["clip"] for own in sample.row["replies"] if own):
        try:
            page["clip"] = find_clip(tables.home, address.subject, address.edition, id_)
            now = page["clip"].sample.with_clip_hash(tables.home).clip_hash
            page["has_changed"] = annotation.get("clip_hash") not in (None, now)
            if not page["has_changed"]:
                page["strips"] = frames_sent(page["clip"], address.sides, sample.row["replies"])
        except MediaError as error:
            page["clip_fault"] = str(error)
    return page | {
        "sample": sample,
        "prompts": prompts,
        "fields": json.loads(annotation.get("fields") or "{}"),
    }
