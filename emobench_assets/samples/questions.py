"""A sample as a variant puts it to a model: under its prompt, in its order of labels, once for each vote."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from emobench_assets.llm.base import Message
from emobench_assets.samples.datasets import Choice, Classification, Dataset, Joint
from emobench_assets.samples.label_order import Labels, as_listed, label_lists, permuted, reordered
from emobench_assets.samples.options import letters_of, listed
from emobench_assets.samples.rewordings import reworded
from emobench_assets.store.table import Row
from emobench_assets.study.prompts import (
    OWN_SYSTEM,
    StoredPrompt,
    conversation,
    prompted,
    require_order,
    words_asked,
)
from emobench_assets.study.questions import Question
from emobench_assets.study.templates import Listing, NotListedError
from emobench_assets.study.variants import Setup, uses_clip


@dataclass(frozen=True)
class Posed:
    questions: Sequence[Question]
    """One for each vote."""
    dataset: Dataset
    """With the labels, or the sample's choices, in the order shown."""
    prompt: str
    """What a reply may echo, and where its letters are looked up."""


def pose(setup: Setup, dataset: Dataset, sample: Row) -> Posed:
    """Asking and reading back both get their keys from this. `sample` is a stored one or a row of `annotations`."""
    dataset = dataset.with_choices(_loaded(sample["choices"]))
    prompt, order, words = setup.get("prompt"), setup.get("label_order", 0), sample["text"] or ""
    messages, shown = _messages(prompt, dataset, sample, 0), dataset
    if order:
        given, messages = messages, _messages(prompt, dataset, sample, order)
        if messages == given:
            # They may stand in a field, or the template may sort them.
            messages = tuple(
                replace(own, content=reordered(own.content, words, dataset, order))
                if own.role == "system" or own is given[-1]
                else own
                for own in given
            )
        if messages == given:
            raise NotListedError("its prompt does not list the labels, so no other order can be given.")
        shown = _with_lists(dataset, _lists(dataset, sample, order))
    if number := setup.get("rewording"):
        messages = (*messages[:-1], Message("user", reworded(messages[-1].content, words, number)))
    clip_hash = sample["clip_hash"] if uses_clip(setup) else None
    votes = 1 if dataset.is_free_text else setup.get("votes", 1)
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
    own = reordered(sample["prompt"], words, dataset, order) if order else sample["prompt"]
    if prompt is None:
        return conversation(sample["system"], own)
    lists = [_listing(labels, has_letters(dataset)) for labels in _lists(dataset, sample, order)]
    values = {
        "prompt": own,
        "system": sample["system"] or "",
        "text": words,
        "labels": lists[0] if len(lists) == 1 else Listing(lists, "\n\n".join(map(str, lists))),
        "fields": _loaded(sample["fields"]) or {},
    }
    if has_letters(dataset):
        require_order(prompt, values, "labels", ascii_uppercase)
    if order:
        spelled_out = {part: reordered(prompt[part], "", dataset, order) for part in ("system", "template")}
        prompt = {**prompt, **spelled_out}
    return prompted(prompt, values)


def _lists(dataset: Dataset, sample: Row, order: int) -> list[Labels]:
    lists = label_lists(dataset)
    if not isinstance(dataset.task, Choice):
        lists = tuple(as_listed(sample["prompt"], sample["text"] or "", labels) for labels in lists)
    return [permuted(labels, order) for labels in lists]


def _with_lists(dataset: Dataset, lists: Sequence[Labels]) -> Dataset:
    if isinstance(dataset.task, Choice):
        return dataset.with_choices(lists)
    return replace(dataset, task=Joint(*lists) if isinstance(dataset.task, Joint) else Classification(*lists))


def has_letters(dataset: Dataset) -> bool:
    return isinstance(dataset.task, Choice) and dataset.task.by_sample


def _listing(labels: Labels, is_lettered: bool) -> Listing:
    return Listing(labels, listed(labels, letters_of(labels)) if is_lettered else ", ".join(labels))


def _loaded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value
