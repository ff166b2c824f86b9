"""Signs that a server passed over part of a request without an error: its media, or the reply's form."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from emobench_assets.llm.base import Form, Reply, Request
from emobench_assets.llm.status import visible_text

logger = logging.getLogger(__name__)

OFF_FORM, TOO_FEW_TOKENS = "off_form", "too_few_tokens"
"""Keys of a reply's `sent`, which are there only where they are true."""

# Below what the thriftiest known models count, so that a count under their sum leaves no room for the media.
_BYTES_PER_TOKEN = 5
_PIXELS_PER_TOKEN = 1200
_LARGE_FRAME_TOKENS = 32
_CLIP_TOKENS = 64
_SOUND_TOKENS_PER_SECOND = 5
_SHORTEST_SOUND_LIMIT = 30

_BYTES_THAT_CHANGE_A_COUNT = 16
_REPLIES_BEFORE_A_WARNING = 3


def least_media_tokens(sent: Mapping[str, Any]) -> float:
    """The fewest tokens that a model can have been given for the media in a reply's `sent`."""
    width, height = sent.get("frame_size") or (0, 0)
    frames: float = sent.get("frames", 0) * min(width * height / _PIXELS_PER_TOKEN, _LARGE_FRAME_TOKENS)
    sound: float = min(sent.get("sound_seconds", 0), _SHORTEST_SOUND_LIMIT) * _SOUND_TOKENS_PER_SECOND
    return frames + sound + (_CLIP_TOKENS if "video" in sent else 0)


def prompt_bytes(request: Request) -> int:
    return sum(len(message.content.encode(errors="replace")) for message in request.messages)


class Watch:
    """Records the signs in each reply of a run, and warns once of each kind. It makes no call."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._counts: set[int] = set()
        self._lengths: set[int] = set()
        self._with_media = self._too_few = 0
        self._example = ""

    def checked(self, form: Form | None, length: int, reply: Reply, media: Mapping[str, Any]) -> Reply:
        """`length` is the request's `prompt_bytes`."""
        with self._lock:
            signs = self._form_signs(form, reply) | self._media_signs(length, reply, media)
        return replace(reply, sent={**reply.sent, **signs}) if signs else reply

    def end(self) -> None:
        """A short run may not have had the replies that a warning waits for."""
        with self._lock:
            self._warn_of_media(after=1)

    def _form_signs(self, form: Form | None, reply: Reply) -> dict[str, bool]:
        if form is None:
            return {}
        fits = form.fits(visible_text(reply.text))
        # A reply that is cut off, refused or empty says nothing about the server.
        if fits or reply.stop != "stop" or not visible_text(reply.text):
            return {"constrained": fits}
        self._warn(
            OFF_FORM,
            "a reply is not in the form that was asked for, so the server seems to ignore structured output. "
            "Such replies are kept and read as free text, and their figures are marked.",
        )
        return {"constrained": False, OFF_FORM: True}

    def _media_signs(self, length: int, reply: Reply, media: Mapping[str, Any]) -> dict[str, bool]:
        if not (reply.input_tokens and (for_media := least_media_tokens(media))):
            return {}
        self._with_media += 1
        self._counts.add(reply.input_tokens)
        self._lengths.add(length)
        # One count for short and long prompts alike is a placeholder, and shows nothing.
        is_fixed = (
            len(self._counts) == 1 and max(self._lengths) - min(self._lengths) >= _BYTES_THAT_CHANGE_A_COUNT
        )
        least = length / _BYTES_PER_TOKEN + for_media
        if is_fixed or reply.input_tokens >= least:
            return {}
        self._too_few += 1
        self._example = f"{reply.input_tokens} tokens for a request that needs at least {least:.0f}"
        self._warn_of_media(after=_REPLIES_BEFORE_A_WARNING)
        return {TOO_FEW_TOKENS: True}

    def _warn_of_media(self, after: int) -> None:
        if self._too_few >= after and self._too_few > self._with_media / 2:
            self._warn(
                TOO_FEW_TOKENS,
                f"the server seems to have dropped the clips' pictures or sound: it counts {self._example}. "
                "`emobench doctor --model` finds out; a text model needs --modalities text.",
            )

    def _warn(self, sign: str, message: str) -> None:
        if sign not in self._warned:
            self._warned.add(sign)
            logger.warning("%s: %s", self._model, message)
