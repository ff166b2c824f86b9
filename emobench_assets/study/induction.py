"""--induce: a sample that is asked after a situation. The words here are in journal keys, and may never change."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from emobench_assets.llm.base import Message
from emobench_assets.store.digests import digest

IMAGINE = "Imagine you are the protagonist in the scenario: "
_THEN = "Stay in that frame of mind for the task below, which is not about that scenario."

Mood = Mapping[str, Any]
"""An emotion's `name` and the texts of its `situations`, as a setup holds them. So stored replies outlast a change of
the home's situations."""


def mood_of(emotion: str, situations: Iterable[str]) -> Mood:
    return {"name": emotion.lower(), "situations": sorted(set(situations))}


def mood_name(mood: Mood) -> str:
    """With a hash, since each edition has other situations for an emotion."""
    return f"{mood['name']}@{digest(mood['situations'])[:6]}"


def induced(messages: tuple[Message, ...], mood: Mood, sample_id: str) -> tuple[Message, ...]:
    """The sample's id alone chooses its situation, so that is the same for every model, round and draw."""
    situation = mood["situations"][int(digest(sample_id), 16) % len(mood["situations"])]
    content = f'{IMAGINE}"{situation}"\n\n{_THEN}\n\n{messages[-1].content}'
    return (*messages[:-1], replace(messages[-1], content=content))
