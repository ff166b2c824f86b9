"""A sample as a variant puts it to a model: under its prompt, order of labels, wording and mood, once for each vote."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.label_order import permuted
from emobench_assets.datasets.options import letters_of, listed
from emobench_assets.datasets.rewordings import OF_DATASETS
from emobench_assets.datasets.tasks.base import Labels
from emobench_assets.llm.base import Message
from emobench_assets.store.table import Row
from emobench_assets.study.induction import induced
from emobench_assets.study.prompts import (
    OWN_SYSTEM,
    Listing,
    NotListedError,
    StoredPrompt,
    conversation,
    prompt_in,
    prompted,
    require_order,
    words_asked,
)
from emobench_assets.study.subjects import Question
from emobench_assets.study.variants import RequestSettings, uses_clip


@dataclass(frozen=True)
class Posed:
    questions: Sequence[Question]
    """One for each vote."""
    dataset: Dataset
    """With the labels, or the sample's choices, in the order shown."""
    prompt: str
    """What a reply may echo, and where its letters are looked up."""


def pose(setup: RequestSettings, dataset: Dataset, sample: Row) -> Posed:
    """The questions for a stored sample or a row of `annotations`.

    Asking and reading the journal both call this, so their keys agree.
    """
    dataset = dataset.with_choices(_loaded(sample["choices"]))
    prompt, order, words = prompt_in(setup), setup.get("label_order", 0), sample["text"] or ""
    messages, shown = _messages(prompt, dataset, sample, 0), dataset
    if order:
        given, messages = messages, _messages(prompt, dataset, sample, order)
        if messages == given:
            # The labels may stand in a field, or the template may sort them.
            messages = tuple(
                replace(message, content=dataset.task.reordered(message.content, words, order))
                if message.role == "system" or message is given[-1]
                else message
                for message in given
            )
        if messages == given:
            raise NotListedError("its prompt does not list the labels, so no other order can be given.")
        shown = dataset.with_choices(_lists(dataset, sample, order))
    if number := setup.get("rewording"):
        messages = OF_DATASETS.of_messages(messages, words, number)
    if mood := setup.get("induce"):
        messages = induced(messages, mood, sample["sample_id"])
    clip_hash = sample["clip_hash"] if uses_clip(setup) else None
    votes = setup.get("votes", 1) if dataset.task.has_labels else 1
    return Posed(
        [
            Question(sample["sample_id"], messages, clip_hash=clip_hash, repeat=n or None)
            for n in range(votes)
        ],
        shown,
        words_asked(messages) if prompt and prompt["system"] != OWN_SYSTEM else messages[-1].content,
    )


def _messages(prompt: StoredPrompt | None, dataset: Dataset, sample: Row, order: int) -> tuple[Message, ...]:
    words = sample["text"] or ""
    given = dataset.task.reordered(sample["prompt"], words, order) if order else sample["prompt"]
    if prompt is None:
        return conversation(sample["system"], given)
    lists = [_listing(labels, dataset.task.has_letters) for labels in _lists(dataset, sample, order)]
    values = {
        "prompt": given,
        "system": sample["system"] or "",
        "text": words,
        "labels": lists[0] if len(lists) == 1 else Listing(lists, "\n\n".join(map(str, lists))),
        "fields": _loaded(sample["fields"]) or {},
    }
    if dataset.task.has_letters:
        require_order(prompt, values, "labels", ascii_uppercase)
    if order:
        spelled_out = {
            part: dataset.task.reordered(prompt[part], "", order) for part in ("system", "template")
        }
        prompt = {**prompt, **spelled_out}
    return prompted(prompt, values)


def _lists(dataset: Dataset, sample: Row, order: int) -> list[Labels]:
    return [
        permuted(labels, order) for labels in dataset.task.lists_in(sample["prompt"], sample["text"] or "")
    ]


def _listing(labels: Labels, is_lettered: bool) -> Listing:
    return Listing(labels, listed(labels, letters_of(labels)) if is_lettered else ", ".join(labels))


def _loaded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value
