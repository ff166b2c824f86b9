"""Building a request's JSON body, and merging the user's `extra_body` into it."""

import json
from collections.abc import Mapping
from typing import Any

from emobench_assets.llm.base import Request

SOUND_IN_VIDEO = {"mm_processor_kwargs": {"use_audio_in_video": True}}
"""How vLLM is told to use a clip's own sound track."""


def merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """An object that both have gets the fields of both."""
    shared = (name for name in extra if isinstance(body.get(name), dict) and isinstance(extra[name], dict))
    return {**body, **extra, **{name: merged(body[name], extra[name]) for name in shared}}


def system_text(request: Request) -> str:
    return "\n\n".join(message.content for message in request.messages if message.role == "system")


def unstreamed(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in ("stream", "stream_options")}


def respelled(extra: Mapping[str, Any], body: Mapping[str, Any]) -> dict[str, Any]:
    """`extra` with the spelling of `body` for the fields that both have, as Gemini's SDK merges them."""
    spellings = {_spelling(name): name for name in body}
    fields = {spellings.get(_spelling(name), name): value for name, value in extra.items()}
    shared = (name for name in fields if isinstance(body.get(name), dict) and isinstance(fields[name], dict))
    return fields | {name: respelled(fields[name], body[name]) for name in shared}


def _spelling(name: str) -> str:
    return name.replace("_", "").lower()


def clash(body: Mapping[str, Any], extra: Mapping[str, Any]) -> str | None:
    """The path of a field in `extra` that would replace one of `body`. Gemini takes topP for top_p."""
    spelled = {_spelling(name): value for name, value in body.items()}
    for name, value in extra.items():
        if _spelling(name) not in spelled:
            continue
        if not (isinstance(value, dict) and isinstance(spelled[_spelling(name)], dict)):
            return name
        if inner := clash(spelled[_spelling(name)], value):
            return f"{name}.{inner}"
    return None


def json_body(value: object) -> bytes:
    """Given the value itself, an SDK would hold its base64 beside the encoded body until the answer came."""
    return json.dumps(value, separators=(",", ":")).encode()


def json_body_with(fields: dict[str, str], name: str, body: bytes) -> bytes:
    """An object of the fields and, under `name`, a body that is encoded already."""
    return b'%s,"%s":%s}' % (json_body(fields)[:-1], name.encode(), body)
