"""Second tries: a reply that is cut off by a token limit that the user did not set is asked again with a higher one."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from emobench_assets.llm.base import CallError, LLMChat, Reply, Request, promoted
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.store.journal_entries import Mark

CUT_OFF = "cut off by a token limit that was not chosen"
"""The `reason` of the attempt that such a reply is stored as."""
LIMIT_NAME = re.compile(r"max_?(?:[a-z]+_?)?tokens|n(?:um)?_predict", re.IGNORECASE)
GROWTH = 4
ASSUMED_LIMIT = 4096
"""A service's own, where it cuts a reply off and counts no tokens."""


class NoRoomError(CallError):
    """The service takes no higher limit."""


def has_own_limit(settings: Mapping[str, Any]) -> bool:
    """Whether the user set a token limit, in a model's entry or in stored settings."""
    return bool(settings.get("max_tokens") or LIMIT_NAME.search(json.dumps(settings.get("extra_body"))))


def limit_in(sent: Mapping[str, Any]) -> int:
    """The token limit among these settings, or 0."""
    return max([0, *(n for name, n in sent.items() if LIMIT_NAME.fullmatch(name) and isinstance(n, int))])


def room_after(platform: type[LLMChat], spec: ModelSpec, reply: Reply) -> int | None:
    """The limit to ask again with, unless the reply has ended by itself or at the user's own limit."""
    if reply.stop != "length" or not platform.takes_more_room or has_own_limit(vars(spec)):
        return None
    return GROWTH * (max(reply.output_tokens or 0, limit_in(reply.sent)) or ASSUMED_LIMIT)


def second_try(platform: type[LLMChat], spec: ModelSpec, request: Request, reply: Reply) -> Request | None:
    """The request with a higher limit, or None if the reply is final. A second try is always final."""
    room = None if request.max_tokens else room_after(platform, spec, reply)
    return replace(request, max_tokens=room, first_try=reply) if room else None


def as_attempt(reply: Reply) -> Reply:
    return replace(reply, reason=CUT_OFF)


def left_standing(first_try: Reply) -> Reply:
    """The cut-off first try as the final reply, after the service has refused a higher limit."""
    return promoted(replace(first_try, reason=None), **{Mark.NO_MORE_ROOM: True})
