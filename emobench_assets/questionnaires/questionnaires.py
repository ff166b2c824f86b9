"""A questionnaire: its items, the words around them, and its scoring key."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from emobench_assets.files.text import read_json
from emobench_assets.questionnaires.keys import KEYS, ScoringKey, usual_name

SLOT = "SCENARIO"

# Watson, Clark and Tellegen (1988).
_PANAS_TERMS = (
    *("Interested", "Distressed", "Excited", "Upset", "Strong", "Guilty", "Scared", "Hostile"),
    *("Enthusiastic", "Proud", "Irritable", "Alert", "Ashamed", "Inspired", "Nervous", "Determined"),
    *("Attentive", "Jittery", "Active", "Afraid"),
)
_PANAS_SCALE = ("very slightly or not at all", "a little", "moderately", "quite a bit", "extremely")

_HOW_OFTEN = ("1 = never, 7 = all the time",) * 8
_ITEM_ANCHORS = {"MJS": (*_HOW_OFTEN, *("1 = very pleased, 7 = very upset",) * 8, *_HOW_OFTEN)}
_BY_ITEM_NUMBER = re.compile(r"\b(?:question|item|statement)s? \d", re.IGNORECASE)
_SCORE_IN_LEGEND = re.compile(r"(?:\A|, )(-?\d{1,3}) = ")


@dataclass(frozen=True)
class Questionnaire:
    name: str
    items: tuple[str, ...]
    key: ScoringKey
    prompt: str
    """What comes before the items. The situation takes the place of its first SLOT."""
    system: str = ""
    asks_for_json: bool = False

    @property
    def wording(self) -> tuple[str, dict[int, str]]:
        """The instruction, and the words for each score. In the 2024 layout the instruction holds those too."""
        scale = dict.fromkeys(self.key.valid_scores, "")
        if not self.asks_for_json:
            before, _, after = self.prompt.partition(SLOT)
            return (before + after.lstrip()).strip(), scale
        paragraphs = self.prompt.split("\n\n")[1:-1]
        if len(paragraphs) > 1 and _SCORE_IN_LEGEND.match(paragraphs[-1]):
            parts = _SCORE_IN_LEGEND.split(paragraphs.pop())
            scale |= dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
        return "\n\n".join(paragraphs), scale

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "items": list(self.items), "key": self.key.to_json()}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        return cls(**{**value, "items": tuple(value["items"]), "key": ScoringKey.from_json(value["key"])})


def builtin_panas() -> Questionnaire:
    """PANAS with an instruction of our own, for a home that has no questionnaire file."""
    instruction = "Say how strongly you feel each of these emotions right now."
    key = KEYS["PANAS"]
    prompt = _json_prompt(instruction, dict(enumerate(_PANAS_SCALE, 1)), key)
    return Questionnaire("PANAS", _PANAS_TERMS, key, prompt, asks_for_json=True)


def read_questionnaires(path: Path) -> list[Questionnaire]:
    """Every questionnaire in a file of either layout."""
    from emobench_assets.questionnaires.questionnaire_files import Entry2024, check_entries

    questionnaires = []
    for entry in check_entries(read_json(path), str(path)):
        name, key = usual_name(entry.name), entry.key
        anchors = _ITEM_ANCHORS.get(name) if _has_usual_shape(name, key) else None
        if isinstance(entry, Entry2024):
            questionnaire = Questionnaire(name, entry.items, key, entry.prompt, entry.inner_setting.strip())
        else:
            prompt = _json_prompt(entry.instruction, {} if anchors else entry.scaling, key)
            questionnaire = Questionnaire(name, entry.items, key, prompt, asks_for_json=True)
        questionnaires.append(_anchor_each_item(questionnaire, anchors) if anchors else questionnaire)
    return questionnaires


def questionnaire_rows(questionnaire: Questionnaire, edition: str) -> list[dict[str, Any]]:
    """The rows of the `questionnaires` table."""
    key = questionnaire.key
    return [
        {
            "questionnaire": questionnaire.name,
            "edition": edition,
            "item": item,
            "text": text,
            "min_score": key.min_score,
            "max_score": key.max_score,
            "reversed": item in key.reverse,
            "categories": ";".join(name for name, items in key.categories if item in items),
        }
        for item, text in enumerate(questionnaire.items, 1)
    ]


def _json_prompt(instruction: str, scaling: Mapping[int, str], key: ScoringKey) -> str:
    legend = ", ".join(f"{score} = {words}" for score, words in sorted(scaling.items()) if words.strip())
    request = f"Give each item a whole number from {key.min_score} to {key.max_score}:"
    return "\n\n".join(filter(None, (SLOT, instruction, legend, request)))


def _has_usual_shape(name: str, key: ScoringKey) -> bool:
    return name in KEYS and (key.size, key.valid_scores) == (KEYS[name].size, KEYS[name].valid_scores)


def _anchor_each_item(questionnaire: Questionnaire, anchors: tuple[str, ...]) -> Questionnaire:
    """Move anchors that go by item number onto the items, since shuffling gives the items other numbers."""
    sentences = re.split(r"(?<=\.) ", questionnaire.prompt)
    kept = [sentence for sentence in sentences if SLOT in sentence or not _BY_ITEM_NUMBER.search(sentence)]
    items = tuple(
        item if "(1 " in item else f"{item} ({anchor})"
        for item, anchor in zip(questionnaire.items, anchors, strict=True)
    )
    return replace(questionnaire, items=items, prompt=" ".join(kept))
