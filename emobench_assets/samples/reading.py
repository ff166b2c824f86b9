"""Reads the label or explanation in a model's reply. A reply that does not commit to one label has none."""

import re
from collections.abc import Sequence

from emobench_assets.llm.base import Form, Slot, StopReason
from emobench_assets.llm.reply_parts import split_reply
from emobench_assets.llm.status import OK, failure_status, is_refusal
from emobench_assets.samples.answers import has_answer, read_label
from emobench_assets.samples.choices import choice_form, read_choices, read_letter
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Dataset, Generation, Joint
from emobench_assets.samples.echoes import own_sample, without_echoes
from emobench_assets.samples.label_words import Vocabulary, vocabularies
from emobench_assets.samples.plain_text import fold, plain_text, tidy, without_speech
from emobench_assets.samples.verdicts import find_verdicts, verdict_of

_PAIR = re.compile(
    r"(?:(?:final )?answer:|(?:the )?emotion and intent(?::| are))?"
    r"\W*+(\w++)(?: \(emotion\))?[^\w:]++(?:and )?(\w++)(?: \(intent\))?\W*+"
)
_FINISHED = re.compile(r"""(?s).*(?:[.!?\n}。！？]|: ?['"‘“][\w ]{1,40}['"’”])""")
_SENTENCES = re.compile(r"""(?s).*(?:[.!?]['"’”)]?(?=\s|\Z)|[。！？])""")


def read_prediction(
    dataset: Dataset, reply: str, stop: StopReason, prompt: str = ""
) -> tuple[str, str | None]:
    """The reply's status, and its label or explanation if that is ok. What repeats `prompt` is no label."""
    predicted = None
    if stop in ("stop", "length"):
        text, cut = _answer(reply, stop)
        finished = _finished_part(text, _FINISHED) if cut else text
        match dataset.task:
            case Generation():
                predicted = _read_explanation(text, cut)
            case Choice() as task:
                predicted = read_choices(task, finished, prompt)
            case Classification(labels):
                found = {read_letter(labels, finished, prompt), _read_labels(dataset, text, cut, prompt)} - {
                    None
                }
                predicted = found.pop() if len(found) == 1 else None
            case Joint():
                predicted = _read_labels(dataset, text, cut, prompt)
    return (OK, predicted) if predicted else (failure_status(reply, stop), None)


def read_stated_label(dataset: Dataset, reply: str, stop: StopReason) -> str | None:
    """The label that a reply gives in so many words; one in its prose does not count."""
    text, halves = _for_labels(*_answer(reply, stop)), vocabularies(dataset)
    return _only_verdict(text, halves) or _read_halves(text, halves, is_whole=False)


def own_words(dataset: Dataset, reply: str, prompt: str) -> str | None:
    """The reply's answer with "…" for what repeats the prompt; None if it says nothing else."""
    answer = split_reply(reply).answer
    if isinstance(dataset.task, Choice):
        return answer
    text = tidy(answer)
    own = _unechoed(text, fold(prompt), vocabularies(dataset))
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


def _answer(reply: str, stop: StopReason) -> tuple[str, bool]:
    """The reply's answer, and whether a limit on length has cut it."""
    parts = split_reply(reply)
    return parts.answer, stop == "length" and not parts.has_ended


def _for_labels(text: str, cut: bool) -> str:
    return tidy(_finished_part(text, _FINISHED) if cut else text)


def _unechoed(text: str, prompt: str, halves: Sequence[Vocabulary]) -> str:
    return without_echoes(text, prompt, lambda words: _is_labels(words, halves))


def _read_explanation(text: str, cut: bool) -> str | None:
    if cut:
        text = _finished_part(text, _SENTENCES)
    return None if is_refusal(text) or not re.search(r"\w", text) else text


def _finished_part(text: str, pattern: re.Pattern[str]) -> str:
    finished = pattern.match(text)
    return finished[0] if finished else ""


def _read_labels(dataset: Dataset, text: str, cut: bool, prompt: str) -> str | None:
    text = _for_labels(text, cut)
    halves = vocabularies(dataset)
    if label := _only_verdict(text, halves):
        return label
    prompt = fold(prompt)
    if prompt:
        text = _unechoed(text, prompt, halves)
    own = own_sample(text, prompt)
    # A question that follows an answer is an invented one; before any answer it is part of the reasoning.
    if own != text and (_only_verdict(own.strip(), halves) or any(has_answer(own, half) for half in halves)):
        return _read_halves(own, halves, is_whole=True)
    return _read_halves(text, halves, is_whole=not cut)


def _is_labels(words: str, halves: Sequence[Vocabulary]) -> bool:
    """Whether they are only labels, with or without keys, as in the prompt's options or its example."""
    return all(
        any(verdict_of(part, half) or half.label_of(part.strip()) for half in halves)
        for part in words.split(",")
    )


def _only_verdict(line: str, halves: Sequence[Vocabulary]) -> str | None:
    if len(halves) == 1:
        return verdict_of(line, halves[0])
    if pair := _PAIR.fullmatch(line):
        for words in (pair.groups(), pair.groups()[::-1]):
            if label := _join([half.label_of(word) for half, word in zip(halves, words, strict=True)]):
                return label
    return None


def _read_halves(text: str, halves: Sequence[Vocabulary], is_whole: bool) -> str | None:
    if len(halves) == 1 and (label := verdict_of(text, halves[0], may_be_sentence=True)):
        return label
    text = without_speech(text)
    plain = plain_text(text)
    if len(halves) == 2:
        edges = (plain, text.partition("\n")[0], text.rpartition("\n")[2])
        pairs = {_only_verdict(line, halves) for line in edges} - {None}
        if pairs:
            keyed = _join([read_label(plain, [], half, is_whole=False) for half in halves])
            return pairs.pop() if len(pairs) == 1 and keyed in (None, *pairs) else None
    return _join([read_label(plain, find_verdicts(text, half, is_whole), half, is_whole) for half in halves])


def _join(labels: Sequence[str | None]) -> str | None:
    return JOINT.join(filter(None, labels)) if all(labels) else None
