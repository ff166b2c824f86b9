"""Renaming a model in the text of emobench.yaml, which keeps its comments and layout."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import yaml

_Edit = tuple[int, int, str]
"""From where to where, and the new text."""


def renamed_in(text: str, olds: Collection[str], new: str) -> str | None:
    """None if changing the names where they stand would change something else too, as through an anchor."""
    changed = text
    for start, end, words in sorted(set(_edits(text, olds, new)), reverse=True):
        changed = changed[:start] + words + changed[end:]
    # Through JSON, so that what an anchor shares becomes a copy in each place.
    wanted = json.loads(json.dumps(yaml.safe_load(text), default=str))
    for entry in wanted.get("models") or ():
        if entry["name"] in olds:
            entry |= {"name": new, "model_id": entry.get("model_id") or entry["name"]}
    for schedule in wanted.get("schedules") or ():
        if "models" in schedule:
            schedule["models"] = [new if name in olds else name for name in schedule["models"]]
    with suppress(yaml.YAMLError):
        if json.loads(json.dumps(yaml.safe_load(changed), default=str)) == wanted:
            return changed
    return None


def _edits(text: str, olds: Collection[str], new: str) -> Iterator[_Edit]:
    root, loaded = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    for entry, values in zip(_items(root, "models"), loaded.get("models") or (), strict=False):
        key, name = _pair(entry, "name")
        if name is None or name.value not in olds:
            continue
        start, end = name.start_mark.index, name.end_mark.index
        yield start, end, _scalar(new)
        if values.get("model_id"):
            continue
        id_ = f"model_id: {_scalar(name.value)}"
        if (blank := _pair(entry, "model_id"))[0]:
            yield blank[0].start_mark.index, blank[1].end_mark.index, id_
        elif entry.flow_style:
            yield end, end, f", {id_}"
        else:
            line_end = end + len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
            yield line_end, line_end, ("\r\n" if "\r\n" in text else "\n") + " " * key.start_mark.column + id_
    for name in (name for schedule in _items(root, "schedules") for name in _items(schedule, "models")):
        if name.value in olds:
            yield name.start_mark.index, name.end_mark.index, _scalar(new)


def _pair(mapping: Any, name: str) -> tuple[Any, Any]:
    return next(((key, value) for key, value in mapping.value if key.value == name), (None, None))


def _items(mapping: Any, name: str) -> list[Any]:
    listed = _pair(mapping, name)[1]
    return listed.value if isinstance(listed, yaml.SequenceNode) else []


def _scalar(name: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./@+-]*", name) and isinstance(_loaded(name), str)
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def _loaded(word: str) -> object:
    """A name such as 2024-13-01 is taken for a date, and is none."""
    with suppress(ValueError):
        return yaml.safe_load(word)
    return None
