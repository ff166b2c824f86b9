"""Reads an annotation's gold answer. Unlike a reply, it must be a label exactly, however it is wrapped."""

import re
from itertools import product

from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Dataset, Joint
from emobench_assets.samples.options import label_key, letters_of

_TRUTH = {"yes": "true", "1": "true", "1.0": "true", "no": "false", "0": "false", "0.0": "false"}
_WRAPPED = re.compile(r"""\{\s*['"][\w ]+['"]\s*:\s*['"]?([\w -]+)['"]?\s*\}""")
_EMOTION = re.compile(r"emotion(?: label)?\W+(\w+)")


def read_gold(dataset: Dataset, text: str) -> str | None:
    """The gold label or reference explanation; None if it is not one of the dataset's labels."""
    words = " ".join(text.lower().replace("_", " ").split())
    match dataset.task:
        case Classification(labels):
            wrapped = _WRAPPED.fullmatch(words)
            label = (wrapped[1] if wrapped else words).removesuffix(".")
            label = _TRUTH.get(label, label)
            return label if label in labels else None
        case Joint() as task:
            return _read_pair(task, words)
        case Choice(options) as task if options:
            return _read_options(task, text)
        case _:
            return text.strip()


def require_gold(record: Record, dataset: Dataset, text: str) -> str:
    """The same, or an error that names the record and says what to write."""
    if (gold := read_gold(dataset, text)) is not None:
        return gold
    match dataset.task:
        case Joint(emotions, intents):
            advice = f"Give an emotion ({', '.join(emotions)}) and an intent ({', '.join(intents)})."
        case Classification() | Choice() as task:
            advice = f"Use one of: {', '.join(task.labels)}."
    raise record.error(f"{quoted(text)} is no gold label of {dataset.name}. {advice}")


def _read_options(task: Choice, text: str) -> str | None:
    """One option for each question, by its text or by the letter that the prompt gives it."""
    spellings = [
        [*zip(letters_of(own) if task.by_sample else "", own, strict=False), *zip(own, own, strict=True)]
        for own in task.options
    ]
    answers = (zip(*parts, strict=True) for parts in product(*spellings))
    found = {label_key(JOINT.join(written)): JOINT.join(meant) for written, meant in answers}
    return found.get(label_key(text))


def _read_pair(task: Joint, words: str) -> str | None:
    """The emotion follows its name, or comes first. The wording around the intent is not known."""
    emotion = _EMOTION.search(words) or re.match(r"\W*(\w+)", words)
    if emotion is None or emotion[1] not in task.emotions:
        return None
    rest = re.findall(r"\w+", f"{words[: emotion.start()]} {words[emotion.end() :]}")
    labels = [word for word in rest if word in (*task.emotions, *task.intents)]
    return emotion[1] + JOINT + labels[0] if len(labels) == 1 and labels[0] in task.intents else None
