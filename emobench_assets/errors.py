"""Errors that are the user's to read: the command line prints them without a traceback."""

import difflib
import errno
import importlib.util
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

# By their text, which is all that DuckDB keeps of an error in a call back to Python, and Dagster of a step's.
_STOP = r"(KeyboardInterrupt|DagsterExecutionInterruptedError|InterruptException)\b"
_INTERRUPTION = re.compile(
    rf"[\w.]*{_STOP}|RuntimeError: Query interrupted|[\w.]+Exception: .* failed: {_STOP}"
)
_SINGULAR = {"models": "model", "datasets": "dataset", "questionnaires": "questionnaire"}
"""The settings that are lists, whose flag is given once for each value."""
NEGATIVE = re.compile(r"-\.?\d")
"""The start of a word that is a value and no flag, as in --labels -1=negative."""


class EmobenchError(Exception):
    """Work stopped. The message names the place, the cause and the way out."""

    exit_status = 1


class InputError(EmobenchError):
    """A file, flag or setting is wrong, and nothing was changed."""

    exit_status = 2


class MissingExtraError(InputError):
    """An optional part of the package is not installed."""


@dataclass(frozen=True)
class Objection:
    """Something that is done only with the user's yes."""

    text: str
    purpose: str = ""
    """What `instead` is for, such as "To keep both"."""
    instead: Mapping[str, object] = field(default_factory=dict)
    """The settings that do what the user probably meant. One that is None is to be left out."""


Confirm = Callable[[Sequence[Objection]], None]
"""Raises ConsentError unless there are none, or the user agrees."""


class ConsentError(InputError):
    """The yes is missing. Each interface words the ways on as its users would type them."""

    def __init__(self, objections: Sequence[Objection], unchanged: str) -> None:
        self.objections, self.unchanged = objections, unchanged
        super().__init__(self.worded(lambda settings: shlex.join(as_flags(settings))))

    def worded(self, spell: Callable[[Mapping[str, object]], str]) -> str:
        lines = []
        for objection in self.objections:
            lines += (
                [f"{objection.text} {objection.purpose}:", f"  {spell(objection.instead)}"]
                if objection.instead
                else [objection.text]
            )
        return "\n".join([*lines, f"{self.unchanged} To do it all the same:", f"  {spell({'yes': True})}"])


def refuse_unless(
    is_agreed: bool, objections: Sequence[Objection], unchanged: str = "Nothing was asked."
) -> None:
    """Where nobody can be asked."""
    if objections and not is_agreed:
        raise ConsentError(objections, unchanged)


def flag_of(setting: str) -> str:
    return "--" + _SINGULAR.get(setting, setting).replace("_", "-")


def setting_of(flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    return next((setting for setting, singular in _SINGULAR.items() if singular == name), name)


def as_flags(settings: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in settings.items():
        match value:
            case None:
                pass
            case bool():
                words += [flag_of(name if value else f"no_{name}")]
            case list() if name == "modalities":
                words += [flag_of(name), ",".join(value)]
            case list():
                words += _with_values(flag_of(name), *value) if value else []
            case dict():
                words += [flag_of(name), json.dumps(value, ensure_ascii=False)]
            case _:
                words += _with_values(flag_of(name), str(value))
    return words


def _with_values(flag: str, *values: str) -> list[str]:
    return [f"{flag}={value}" for value in values] if any(map(looks_like_flag, values)) else [flag, *values]


def looks_like_flag(word: str) -> bool:
    return word.startswith("-") and not NEGATIVE.match(word)


def describe(error: EmobenchError | OSError) -> str:
    """The message for an error of ours, or for one of the disk's."""
    if isinstance(error, EmobenchError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{place}the disk is full. Free some space, then run the same command again."
    return f"{place}{error.strerror or error}"


def is_interruption(error: BaseException | None) -> bool:
    """Whether Ctrl-C is behind an error. A library that is stopped in compiled code raises one of its own."""
    while error:
        if tells_of_interruption(f"{type(error).__name__}: {error}"):
            return True
        error = error.__cause__ or error.__context__
    return False


def tells_of_interruption(text: str) -> bool:
    """Of an error as a traceback's last line shows it."""
    return bool(_INTERRUPTION.match(text))


def suggest(word: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or lists the names where none is near."""
    distinct = {name.lower(): name for name in names}.values()
    if "," in word and {*(parts := word.strip(",").split(","))} <= {*distinct}:
        return f"Separate names with spaces, not commas: {shlex.join(parts)}"
    if (closest := nearest(word, distinct)) is not None:
        return f'Did you mean "{closest}"?'
    return f"Choose from: {', '.join(distinct)}." if distinct else "There are none yet."


def nearest(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` is most likely a slip for, if any is near."""
    closest = max(names, key=lambda name: _nearness(word.lower(), name.lower()), default=None)
    return closest if closest is not None and _nearness(word.lower(), closest.lower()) else None


def near_flags(word: str, flags: Iterable[str]) -> list[str]:
    """Up to three that `word` may stand for. First come those whose whole name is among its words, in its order."""
    words = f"-{word.lstrip('-').lower().replace('_', '-')}-"
    names = [flag for flag in flags if flag.startswith("--")]
    within = sorted(
        (words.find(f"{flag[1:]}-"), -len(flag), flag) for flag in names if f"{flag[1:]}-" in words
    )
    longer = [flag for flag in names if words in f"{flag}-"]
    found = [*(flag for *_, flag in within), *filter(None, [nearest(word, names)]), *longer]
    return list(dict.fromkeys(found))[:3]


def _nearness(word: str, name: str) -> float:
    """0 unless `word` could be a slip for `name`. The dashes that all flags share make none of them near."""
    word, name = word.lstrip("-"), name.lstrip("-")
    ratio = difflib.SequenceMatcher(None, name, word).ratio()
    # In a short word, one swapped or doubled letter already costs a third.
    is_slip = set(word) == set(name) or word in name or name in word
    return ratio if ratio >= (0.6 if is_slip else 0.75) else 0


def require_name(name: str, names: Collection[str], complaint: str) -> None:
    """Refuse a name that is not one of `names`, with the complaint and a suggestion."""
    if name not in names:
        raise InputError(f"{complaint} {suggest(name, names)}")


def find_name(word: str, names: Collection[str], complaint: str) -> str:
    """The one of `names` that `word` spells in any letter case. If none, the complaint and a suggestion."""
    for name in names:
        if name.lower() == word.lower():
            return name
    raise InputError(f"{complaint} {suggest(word, names)}")


def is_installed(*modules: str) -> bool:
    """Whether the top-level modules can be imported, found without importing them."""
    return all(importlib.util.find_spec(module) for module in modules)


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless `modules`, which `extra` brings, are installed."""
    if not is_installed(*modules):
        raise MissingExtraError(
            f'{purpose} needs the "{extra}" extra. In the project\'s folder, run: pip install ".[{extra}]"'
        )
