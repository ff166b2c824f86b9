"""A sample as a variant puts it to a model: under its prompt, order of labels and wording, once for each vote."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.label_order import permuted
from emobench_assets.datasets.options import letters_of, listed
from emobench_assets.datasets.tasks.base import Labels
from emobench_assets.llm.base import Message
from emobench_assets.store.table import Row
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
        messages = (*messages[:-1], Message("user", reworded(messages[-1].content, words, number)))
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


REWORDINGS = (1, 2, 3)
"""The other wordings of a prompt, which are model-written. They are in journal keys, and may never change."""

_FRAMES = (
    ("Read the task below, then answer it.\n\n", ""),
    ("Here is one item from an annotation task.\n\n", "\n\nYour answer:"),
    ("", "\n\nConsider all that you were given before you reply."),
)
_CHINESE_FRAMES = (
    ("请先阅读下面的任务，再作答。\n\n", ""),
    ("下面是一项标注任务中的一道题。\n\n", "\n\n你的回答："),
    ("", "\n\n回答之前，请考虑所给的全部信息。"),
)
_PHRASES = {
    # EmoBench-M
    r"The person in (?:the )?video says:": (
        "The speaker's words are:",
        "Transcript:",
        "In this clip, someone says:",
    ),
    r"The context sentences? in the video (?:is|are):": (
        "What comes first is:",
        "Context:",
        "The lead-up goes:",
    ),
    r"The punchline sentence in the video is:": (
        "What comes last is:",
        "Punchline:",
        "The closing line goes:",
    ),
    r"(?:Please watch the \w+ video and d|D)etermine the emotion (?:it conveys|conveyed)\.": (
        "Which emotion comes across in the clip?",
        "Task: identify the emotion that is expressed.",
        "Say what feeling is being shown.",
    ),
    r"Does this statement express(?= \w+\?)": (
        "Would you say that this remark shows",
        "Task: does the utterance contain",
        "Is this an instance of",
    ),
    r"Analyze the emotion and intent\.": (
        "Which emotion and which intent come across?",
        "Task: identify the emotion and the intent.",
        "Say what emotion is shown, and with what intent.",
    ),
    r"Choose one(?= (?:emotion|intent):)": ("Pick one", "Options for the", "Select a single"),
    r"Do not provide any \w+ explanations or \w+ content\.": (
        "Give no explanation.",
        "Output nothing but the answer.",
        "There is no need to say why.",
    ),
    r"Choose one of the \w+ labels as your \w+ answer:": (
        "Pick exactly one of these labels:",
        "Allowed labels:",
        "Your answer has to be one of the following:",
    ),
    r"Respond in the format:": ("Write your answer as:", "Output format:", "Use this form for your reply:"),
    # Datasets of the user's own
    r"Which label fits this (?:text|clip) best\?": (
        "Which of the labels describes it best?",
        "Task: assign the most suitable label.",
        "How would you label this?",
    ),
    r"Which choice fits best\?": (
        "Which of the choices is the best one?",
        "Task: select the most suitable choice.",
        "What would you choose?",
    ),
    r"(?<=\n\n)Labels:(?=\n)": ("The labels are:", "Allowed labels:", "You can pick from:"),
    r"(?<=\n\n)Choices:(?=\n)": ("The choices are:", "Allowed choices:", "You can pick from:"),
    r"Reply with(?= one of these | the letter of one )": ("Answer with", "Output", "Write"),
    r"(?<=,) and nothing else\.": (" with no explanation.", " and no other text.", " and leave it at that."),
    # EmoBench (Sabour et al.)
    r"(?<=## )Scenario": ("Situation", "Passage", "What happened"),
    r"(?<=## )Choices": ("Options", "Candidates", "Possible answers"),
    r"In this scenario, what is": (
        "Given the above, what would be",
        "Which is",
        "Here, what do you think is",
    ),
    r"What emotion\(s\) would": ("How would", "Which emotion or emotions would", "What feelings would"),
    r"(?<=## )场景": ("情境", "材料", "事情经过"),
    r"在这个场景中，": ("根据以上内容，", "请判断：", "你认为，"),
    r"在这种情况下，": ("根据以上内容，", "请判断：", "你认为，"),
}
_ANY_PHRASE = re.compile("|".join(f"({phrase})" for phrase in _PHRASES))
_REPLACEMENTS = tuple(_PHRASES.values())


def reworded(prompt: str, words: str, number: int) -> str:
    """Replaces the instructions that it knows and adds a sentence, so that an unknown prompt changes too.

    The sample's `words`, the labels and the form of the reply stay as they are.
    """
    before, kept, after = prompt.partition(words) if words else (prompt, "", "")
    is_chinese = len(re.findall(r"[一-鿿]", before + after)) > len(re.findall(r"[A-Za-z]", before + after))
    opening, closing = (_CHINESE_FRAMES if is_chinese else _FRAMES)[number - 1]

    def replaced(found: re.Match[str]) -> str:
        is_spoken = found.start() < len(before + kept) and found.end() > len(before)
        return found[0] if is_spoken else _REPLACEMENTS[(found.lastindex or 1) - 1][number - 1]

    return opening + _ANY_PHRASE.sub(replaced, prompt) + closing
