"""The settings that can change an answer: as part of a journal key, and as a readable name."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from emobench_assets.errors import InputError, nearest, suggest
from emobench_assets.llm.spec import MODALITIES, SETTINGS, ModelSpec, settings_in_key
from emobench_assets.store.digests import digest
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.study.induction import mood_name
from emobench_assets.study.prompts import text_hash

IMPORTED = "imported"

RequestSettings = dict[str, Any]

OF_ROBUSTNESS = ("rewording", "label_order", "reverse_scale")
"""The settings that --robustness varies."""
_BY_NAME = ("prompt", "induce")
"""The settings that are given by a name. A setup holds the texts that it stands for."""

_NAMING = settings_in_key("with video", "always", "with labels", "if given", "through the question")
_UNNAMED: RequestSettings = {
    "model_id": None,
    "seed": 0,
    **{name: ModelSpec.model_fields[name].default for name in _NAMING if name not in OF_ROBUSTNESS},
    "prompts": {},
    **dict.fromkeys(OF_ROBUSTNESS, 0),
}
"""The settings in the order that a variant's name lists them, each with the value at which it is left out."""
VARIANT_SETTINGS = {*_UNNAMED, "modalities"}
_NOT_IN_KEYS = {"prompts", *OF_ROBUSTNESS, *settings_in_key("through the question")}

_LONGEST_OBJECT_NAME, _SHORTEST_HASH = 80, 4
_PLAIN_FIELD = re.compile(r'\w+(?:\.\w+)+=(?:[\w.+-]+|"(?!(?:true|false|null)")[A-Za-z][\w-]*")')


def text_setup(spec: ModelSpec) -> RequestSettings:
    given = filter(spec.is_given, settings_in_key("if given"))
    return spec.model_dump(include={"platform", *settings_in_key("always"), *given})


def dataset_setup(spec: ModelSpec, has_one_label: bool = True) -> RequestSettings:
    modalities = list(spec.modalities or ("text",))
    video = spec.model_dump(include=set(settings_in_key("with video"))) if "video" in modalities else {}
    if video.pop("sound_in_video", False):
        # Without its sound, the clip goes as video_url sends it.
        video |= {"video_url": True} | ({"sound_in_video": True} if "audio" in modalities else {})
    asking = _asking(spec, "datasets")
    # The shares of votes take no other request.
    if has_one_label and spec.votes == 1:
        asking.update(filter(spec.is_given, settings_in_key("with labels")))
    return {**text_setup(spec), "modalities": modalities, **video, **spec.model_dump(include=asking)}


def questionnaire_setup(spec: ModelSpec, shuffle: bool, seed: int) -> RequestSettings:
    order = {"shuffle": shuffle, **({"seed": seed} if shuffle else {})}
    return {**text_setup(spec), **order, **spec.model_dump(include=_asking(spec, "questionnaires"))}


def _asking(spec: ModelSpec, kind: str) -> set[str]:
    """The given settings that change this kind of subject's questions. The subject adds those that have texts."""
    given = filter(spec.is_given, settings_in_key("through the question"))
    return {name for name in given if SETTINGS[name].only_for == kind and name not in _BY_NAME}


def as_given(setup: RequestSettings) -> RequestSettings:
    """As a user would give these settings: a prompt and a mood by their names."""
    return setup | {name: setup[name]["name"] for name in _BY_NAME if isinstance(setup.get(name), dict)}


def without_variation(setup: RequestSettings) -> RequestSettings:
    """What a variant shares with the setups that --robustness adds to it."""
    return {name: value for name, value in setup.items() if name not in OF_ROBUSTNESS}


def reviewer_setup(role: str, spec: ModelSpec) -> RequestSettings:
    """The settings of a judge or second reader. They include its id, as its verdicts are compared across rounds."""
    model_id = {"model_id": spec.id} if spec.id != spec.name else {}
    prompts = spec.model_dump(include={"prompts"}, exclude_none=True).get("prompts")
    return {**text_setup(spec), role: spec.name, **model_id, **({"prompts": prompts} if prompts else {})}


def keyed_settings(setup: RequestSettings) -> RequestSettings:
    """The settings that enter a journal key: not those that the messages or the repeat number already show."""
    if _NOT_IN_KEYS.isdisjoint(setup):
        return setup
    return {name: value for name, value in setup.items() if name not in _NOT_IN_KEYS}


def is_same_setup(stored: RequestSettings, setup: RequestSettings) -> bool:
    return setup == _in_order(stored)


def _in_order(stored: RequestSettings) -> RequestSettings:
    """Format 1 may hold modalities as they were typed, in any order and without the text that is always sent."""
    ordered = [m for m in MODALITIES if m == "text" or m in stored.get("modalities", ())]
    return stored | {"modalities": ordered} if "modalities" in stored else stored


def differences(stored: RequestSettings, setup: RequestSettings) -> RequestSettings:
    """The stored setup's values, where the other has different ones. A setting that one lacks is at its default."""
    stored, setup = _UNNAMED | _in_order(stored), _UNNAMED | setup
    return {name: value for name, value in stored.items() if value != setup.get(name)}


def uses_clip(setup: RequestSettings) -> bool:
    return bool(setup["modalities"] != ["text"])


def without_text_hash(variant: str) -> str:
    """The variant's name without the hash that marks a later text of its prompt."""
    return re.sub(r"(,prompt=[\w.-]+)@\w+", r"\1", variant)


def find_variant(word: str, variants: Iterable[str], complaint: str) -> str:
    """The variant that a user means: the one of that name, or else the only one with that part.

    What could be a whole name, such as `text,prompt=cot`, is never taken for a part of a longer one. Without a
    variant, it raises the complaint and a suggestion.
    """
    names, given = list(dict.fromkeys(variants)), set(word.split(","))
    if word in names:
        return word
    matches = [name for name in names if _parts(name) >= given]
    unnamed = set(OF_ROBUSTNESS) - {part.partition("=")[0] for part in given}
    matches = [name for name in matches if unnamed.isdisjoint(re.findall(r",(\w+)", name))] or matches
    if whole := [name for name in matches if re.sub(r"(,induce=[^,]+)@\w+", r"\1", name) == word]:
        matches = whole
    elif longer := [name for name in matches if name.partition(",")[0] in given]:
        raise InputError(f"{complaint} Did you mean {' or '.join(map(json.dumps, sorted(longer)))}?")
    if len(matches) > 1:
        candidates = "".join(f"\n  {name}" for name in sorted(matches))
        raise InputError(
            f'"{word}" fits several variants. Give a part that only one has, or its name:{candidates}'
        )
    if matches:
        return matches[0]
    near = nearest(word, [*names, *(setting for name in names for setting in name.split(",")[1:])])
    raise InputError(f"{complaint} {suggest(word, [near] if near else names)}")


def _parts(variant: str) -> set[str]:
    """Each setting, each word in one, and the start of a system message's hash.

    Every dataset's variant sends text, so `text` means text alone.
    """
    settings = {*variant.split(","), *re.sub(r"@\w+", "", variant).split(",")}
    starts = {
        prefix + found[:end]
        for found in re.findall(r",system=(\w+)", variant)
        for prefix, least in (("system=", 1), ("", _SHORTEST_HASH))
        for end in range(least, len(found))
    }
    return settings | starts | (set(re.split("[,+=@]", variant)) - {"text"})


def variant_name(
    setup: RequestSettings, usual_platform: str | None = None, is_first_text: bool = True
) -> str:
    """Such as `text+video,frames=4,constrained`, `shuffled`, or a judge's or reader's name.

    The platform is named only where it is not the one on which the model was first asked, and a prompt's text
    only where it is not the first under that name.
    """
    if "modalities" in setup:
        parts = ["+".join(setup["modalities"])]
    elif "shuffle" in setup:
        parts = ["shuffled" if setup["shuffle"] else "ordered"]
    else:
        parts = [setup[JUDGE if JUDGE in setup else READER]]
    for name, unnamed in _UNNAMED.items():
        value = setup.get(name, unnamed)
        if name == "prompt" and value:
            parts.append(f"prompt={value['name']}" + ("" if is_first_text else f"@{text_hash(value)}"))
        elif name == "induce" and value:
            parts.append(f"induce={mood_name(value)}")
        elif name == "prompts" and value:
            parts.append(f"prompts@{digest(value)[:8]}")
        elif value != unnamed:
            parts.append(setting_name(name, value))
    if usual_platform not in (None, setup["platform"]):
        parts.append(f"platform={setup['platform']}")
    return ",".join(parts)


def setting_name(name: str, value: Any) -> str:
    """An object is spelled out, as in `extra_body.seed=1`, unless that would be long or could be misread."""
    if name == "system":
        # A name goes everywhere, also where the text is withheld.
        return f"system={digest(value)[:8]}"
    if not isinstance(value, dict):
        return name if value is True else f"{name}={value}"
    fields = list(_fields(name, value))
    spelled = ",".join(fields).replace('"', "")
    is_plain = len(spelled) <= _LONGEST_OBJECT_NAME and all(map(_PLAIN_FIELD.fullmatch, fields))
    return spelled if is_plain else f"{name}@{digest(value)[:8]}"


def _fields(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value and all(key.isidentifier() for key in value):
        for key in sorted(value):
            yield from _fields(f"{path}.{key}", value[key])
    else:
        yield f"{path}={json.dumps(value)}"
