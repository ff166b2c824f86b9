"""Reads the label or explanation in a model's reply, and says which replies a prompt asks for."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from emobench_assets.llm.base import Form, Slot, StopReason
from emobench_assets.llm.reply_parts import split_reply
from emobench_assets.llm.status import OK, failure_status, is_refusal
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Dataset, Joint
from emobench_assets.samples.label_order import label_lists
from emobench_assets.samples.label_reader import Question, is_only_answers, only_label, read_labels
from emobench_assets.samples.options import lettered_in, letters_of, options_of
from emobench_assets.samples.plain_text import fold, tidy, without_echoes

_FINISHED = re.compile(
    r"""(?s).*(?:[.!?\n}。！？]|: ?['"‘“][\w ]{1,40}['"’”])|.{1,60}?(?=,? because|(?:,| -) (?:the|as|it|s?he)\b)"""
)
_SENTENCES = re.compile(r"""(?s).*(?:[.!?]['"’”)]?(?=\s|\Z)|[。！？])""")
_ONE_FIELD = re.compile(r"""\{['"](?:emotion|label|answer)['"]: ?(?:'(?P<bare>[^']*)'|(?P<json>".*"))\}""")
_HALVES = ("emotion|情绪|情感", "intent|intention|意图")


def read_prediction(
    dataset: Dataset, reply: str, stop: StopReason, prompt: str = ""
) -> tuple[str, str | None]:
    """The reply's status, and its label or explanation if that is ok. What repeats `prompt` is no label."""
    predicted = None
    if stop in ("stop", "length"):
        text, is_cut = _answer(reply, stop, _SENTENCES if dataset.is_free_text else _FINISHED)
        if not dataset.is_free_text:
            predicted = _read_label(dataset, text, prompt, is_whole=not is_cut)
        elif re.search(r"\w", text) and not is_refusal(text):
            predicted = text
    return (OK, predicted) if predicted else (failure_status(reply, stop), None)


def read_stated_label(dataset: Dataset, reply: str, stop: StopReason) -> str | None:
    """The label that a reply gives in so many words; a description does not count."""
    return _read_label(dataset, _answer(reply, stop, _FINISHED)[0], "", is_whole=False)


def own_words(dataset: Dataset, reply: str, prompt: str) -> str | None:
    """The reply's answer with "…" for what repeats the prompt; None if it says nothing else."""
    answer = split_reply(reply).answer
    if isinstance(dataset.task, Choice):
        return answer
    text = tidy(answer)
    own = _unechoed(text, fold(prompt), _questions(dataset, prompt))
    if own == text:
        return answer
    return own if re.search(r"\w", own) else None


def reply_form(dataset: Dataset) -> Form | None:
    """The replies that the benchmark's prompts ask for; an explanation is free."""
    match dataset.task:
        case Classification(labels):
            return Form((Slot("{'emotion': '", labels, "emotion"),), "'}")
        case Joint(emotions, intents):
            emotion = Slot("{'emotion label': '", emotions, "emotion")
            return Form((emotion, Slot("', 'intent label': '", intents, "intent")), "'}")
        case Choice() as task:
            return choice_form(task)
        case _:
            return None


def choice_form(task: Choice) -> Form:
    """What the prompt asks for: the option or its letter, alone or in a JSON object."""
    allowed = [tuple((task.by_sample and letters_of(own)) or own) for own in task.options]
    if not task.keys:
        return Form(tuple(Slot("", own) for own in allowed))
    slots = zip(task.keys, allowed, strict=False)
    return Form(
        tuple(Slot(('", ' if n else "{") + f'"{key}": "', own, key) for n, (key, own) in enumerate(slots)),
        '"}',
    )


def _answer(reply: str, stop: StopReason, finished: re.Pattern[str]) -> tuple[str, bool]:
    """The reply's answer as far as it is `finished`, and whether a limit on length has cut it."""
    parts = split_reply(reply)
    if stop != "length" or parts.has_ended:
        return parts.answer, False
    found = finished.match(parts.answer)
    return found[0] if found else "", True


def _read_label(dataset: Dataset, text: str, prompt: str, is_whole: bool) -> str | None:
    lists = label_lists(dataset)
    if len(lists) == 1 and (exact := _unwrapped(text)) in lists[0]:
        return exact
    questions = _questions(dataset, prompt)
    if len(questions) == 1:
        # A letter, alone or with its choice.
        named = set(map(questions[0].options.exact.get, exact.split(") ", 1)))
        if len(named) == 1 and (label := named.pop()):
            return label
    text = tidy(text)
    if len(questions) == 1 and (label := only_label(text, questions[0].options)):
        return label
    prompt = fold(prompt)
    labels = questions and read_labels(_unechoed(text, prompt, questions), questions, prompt, is_whole)
    return JOINT.join(labels) if labels else None


def _unwrapped(text: str) -> str:
    """The value of a reply that is just the field that prompts ask for; else the reply."""
    if field := _ONE_FIELD.fullmatch(text):
        with suppress(ValueError):
            return str(json.loads(field["json"]) if field["json"] else field["bare"])
    return text


def _questions(dataset: Dataset, prompt: str) -> list[Question]:
    task, questions = dataset.task, []
    is_lettered = isinstance(task, Choice) and task.by_sample
    for number, labels in enumerate(label_lists(dataset), 1):
        lettered = zip(letters_of(labels), labels, strict=False) if is_lettered else lettered_in(prompt)
        key = _HALVES[number - 1] if isinstance(task, Joint) else f"(?:answer|question|q|问题|答案) ?{number}"
        questions.append(Question(options_of(labels, dataset.synonyms, tuple(lettered)), key))
    return questions


def _unechoed(text: str, prompt: str, questions: Sequence[Question]) -> str:
    return without_echoes(text, prompt, lambda words: is_only_answers(words, questions)) if prompt else text
