"""The settings that can change an answer: as part of a journal key, and as a readable name."""

from __future__ import annotations

from typing import Any

from emobench_assets.llm.spec import MODALITIES, ModelSpec
from emobench_assets.store.journal_entries import JUDGE, READER

IMPORTED = "imported"

Setup = dict[str, Any]

# Stored variants are named against these values, so they stay even if ModelSpec's defaults change.
_UNNAMED: Setup = {
    "frames": 8,
    "frame_size": 512,
    "video_url": False,
    "seed": 0,
    "temperature": 0.0,
    "max_tokens": None,
    "precision": "auto",
    "constrained": False,
}


VARIANT_SETTINGS = {*_UNNAMED, "modalities"}


def text_setup(spec: ModelSpec) -> Setup:
    return spec.model_dump(include={"platform", "temperature", "max_tokens", "precision", "constrained"})


def dataset_setup(spec: ModelSpec) -> Setup:
    modalities = list(spec.modalities or ("text",))
    video = spec.model_dump(include={"frames", "frame_size", "video_url"}) if "video" in modalities else {}
    return {**text_setup(spec), "modalities": modalities, **video}


def questionnaire_setup(spec: ModelSpec, shuffle: bool, seed: int) -> Setup:
    return {**text_setup(spec), "shuffle": shuffle, **({"seed": seed} if shuffle else {})}


def reviewer_setup(role: str, spec: ModelSpec) -> Setup:
    return {**text_setup(spec), role: spec.name}


def is_same_setup(stored: Setup, setup: Setup) -> bool:
    """Format 1 may hold modalities as they were typed, in any order and without the text that is always sent."""
    own = [m for m in MODALITIES if m == "text" or m in stored.get("modalities", ())]
    return setup == (stored | {"modalities": own} if "modalities" in stored else stored)


def uses_clip(setup: Setup) -> bool:
    return bool(setup["modalities"] != ["text"])


def variant_name(setup: Setup, usual_platform: str | None = None) -> str:
    """Such as `text+video,frames=4,constrained`, `shuffled`, or a judge's or reader's name.

    The platform is named only where it is not the one on which the model was first asked.
    """
    if "modalities" in setup:
        parts = ["+".join(setup["modalities"])]
    elif "shuffle" in setup:
        parts = ["shuffled" if setup["shuffle"] else "ordered"]
    else:
        parts = [setup[JUDGE if JUDGE in setup else READER]]
    for name, unnamed in _UNNAMED.items():
        value = setup.get(name, unnamed)
        if value != unnamed:
            parts.append(name if value is True else f"{name}={value}")
    if usual_platform not in (None, setup["platform"]):
        parts.append(f"platform={setup['platform']}")
    return ",".join(parts)
