"""Gold answers and ids as files hold them. Unlike a reply, an answer must be a label exactly, however it is wrapped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import product

from emobench_assets.errors import InputError, suggest
from emobench_assets.files.grid import field_name
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.samples.datasets import JOINT, Choice, Classification, Dataset, Joint
from emobench_assets.samples.options import label_key, letters_of

_TRUTH = {"yes": "true", "1": "true", "no": "false", "0": "false"}
_WRAPPED = re.compile(r"""\{\s*['"][\w ]+['"]\s*:\s*['"]?([\w -]+)['"]?\s*\}""")
_EMOTION = re.compile(r"emotion(?: label)?\W+(\w+)")
_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?", re.ASCII)
_CODE = re.compile(r"(?:-|(?:label|class)[ _-]?)?\d+", re.ASCII)
_FULL_STOP = re.compile(r"(?<=\w)[.。]$")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
# As R, pandas, databases and spreadsheets write it. "None" is a common label for no emotion.
_MISSING = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "#value!", "#ref!", "#name?"))
_MOST_SHOWN = 5


@lru_cache(maxsize=4096)
def gold_key(answer: str) -> str:
    """Answers with one key are one label. A number's key is its plainest spelling: "1" for "+01.0"."""
    key = _FULL_STOP.sub("", label_key(unicodedata.normalize("NFKC", answer)))
    if not _NUMBER.fullmatch(key):
        return key
    digits = format(Decimal(key.replace("\N{MINUS SIGN}", "-")) or Decimal(0), "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def is_number(answer: str) -> bool:
    return bool(_NUMBER.fullmatch(gold_key(answer)))


def is_code(answer: str) -> bool:
    """Whether it numbers a class and does not name it: 0, -1, LABEL_2."""
    return bool(_CODE.fullmatch(gold_key(answer)))


def is_missing(answer: str) -> bool:
    return gold_key(answer) in _MISSING


def whole_id(own: str) -> str:
    """The id before a table made a float of it."""
    return found[1] if (found := _WHOLE_FLOAT.fullmatch(own)) else own


def as_known_ids(ids: Sequence[str], known: Collection[str]) -> list[str]:
    """Each id as `known` spells it, where one of the two became a float. "007" is not "7", nor "1.10" "1.1"."""
    given, uses = Counter(map(whole_id, set(ids))), Counter(map(whole_id, known))
    spelled = {key: own for own in known if uses[key := whole_id(own)] == given[key] == 1}
    return [spelled.get(whole_id(own), own) for own in ids]


def require_columns(
    place: str, records: Sequence[Record], named: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Refuse a flag that names no column. Returns each field's name as it is written."""
    written = {field: name for own in records for field, name in zip(own.fields, own.original, strict=False)}
    for flag, name in named:
        if field_name(name) not in written:
            raise InputError(
                f"{place}: no column {quoted(name)}, which --{flag} names. {suggest(name, written.values())}"
            )
    return written


def first_few(items: Iterable[str]) -> str:
    """Labels or ids, as a message lists them."""
    shown = list(items)
    more = f" and {len(shown) - _MOST_SHOWN:,} more" if len(shown) > _MOST_SHOWN else ""
    return ", ".join(shown[:_MOST_SHOWN]) + more


def read_gold(dataset: Dataset, text: str) -> str | None:
    """The gold label or reference explanation; None if it is not one of the dataset's labels."""
    words = " ".join(text.lower().replace("_", " ").split())
    match dataset.task:
        case Classification(labels):
            wrapped = _WRAPPED.fullmatch(words)
            label = (wrapped[1] if wrapped else words).removesuffix(".")
            label = _TRUTH.get(gold_key(label), label)
            return label if label in labels else None
        case Joint() as task:
            return _read_pair(task, words)
        case Choice(options) as task if options:
            by_spelling, by_key = _spellings(task)
            return by_spelling.get(label_key(text)) or by_key.get(gold_key(text))
        case _:
            return text.strip()


def require_gold(record: Record, dataset: Dataset, text: str) -> str:
    """The same, or an error that names the record and says what to write."""
    if (gold := read_gold(dataset, text)) is not None:
        return gold
    match dataset.task:
        case Joint(emotions, intents):
            advice = f"Give an emotion ({', '.join(emotions)}) and an intent ({', '.join(intents)})."
        case Choice(options):
            advice = f"Use one of: {JOINT.join(map(', '.join, options))}."
        case Classification(labels):
            advice = f"Use one of: {', '.join(labels)}."
    raise record.error(f"{quoted(text)} is no gold label of {dataset.name}. {advice}")


@lru_cache(maxsize=4)
def _spellings(task: Choice) -> tuple[dict[str, str], dict[str, str]]:
    """One option for each question, by its text or its letter in the prompt: as spelled, and by `gold_key`."""
    spellings = [
        [*zip(letters_of(own) if task.by_sample else "", own, strict=False), *zip(own, own, strict=True)]
        for own in task.options
    ]
    answers = (zip(*parts, strict=True) for parts in product(*spellings))
    found = {label_key(JOINT.join(written)): JOINT.join(meant) for written, meant in answers}
    return found, {gold_key(written): meant for written, meant in found.items()}


def _read_pair(task: Joint, words: str) -> str | None:
    """The emotion follows its name, or comes first. The wording around the intent is not known."""
    emotion = _EMOTION.search(words) or re.match(r"\W*(\w+)", words)
    if emotion is None or emotion[1] not in task.emotions:
        return None
    rest = re.findall(r"\w+", f"{words[: emotion.start()]} {words[emotion.end() :]}")
    labels = [word for word in rest if word in (*task.emotions, *task.intents)]
    return emotion[1] + JOINT + labels[0] if len(labels) == 1 and labels[0] in task.intents else None
