"""The interface of a platform: `LLMChat`, the requests that it gets, and the replies and errors that it gives."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from emobench_assets.errors import EmobenchError

if TYPE_CHECKING:
    from pathlib import Path

    from emobench_assets.llm.spec import Modality, ModelSpec
    from emobench_assets.media.decoded import Decoded
    from emobench_assets.media.parts import Part

StopReason = Literal["stop", "length", "refused", "blocked"]
VideoForm = Literal["frames", "clip", "clip without sound", "clip with sound"]
"""How a model gets a clip. With "clip" the service samples `frames` of it; with the last two the server decides."""


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `media` holds the frames, sound or video that go with its text."""

    role: str
    """`system`, `user` or `assistant`."""
    content: str
    """The text."""
    media: tuple[Part, ...] = ()
    """Only the last message has any."""


@dataclass(frozen=True)
class Slot:
    """Fixed text, then exactly one of the options."""

    lead: str
    options: tuple[str, ...]
    name: str = "answer"
    """Its field in the form's JSON object."""
    is_number: bool = False
    if_empty: str | None = None
    """Makes it a set: any of the options with ", " between them, or this word. It is then the form's only slot."""

    @property
    def values(self) -> list[Any]:
        return list(map(json.loads, self.options) if self.is_number else self.options)

    @property
    def schema(self) -> dict[str, Any]:
        is_whole = all("." not in option for option in self.options)
        one = {
            "type": ("integer" if is_whole else "number") if self.is_number else "string",
            "enum": self.values,
        }
        return one if self.if_empty is None else {"type": "array", "items": one}

    def fits(self, value: object) -> bool:
        if self.if_empty is None:
            return value in self.values
        return isinstance(value, list) and all(item in self.values for item in value)


@dataclass(frozen=True)
class Form:
    """The only replies that constrained decoding allows: each slot in turn, then the closing text."""

    slots: tuple[Slot, ...]
    closing: str = ""

    JOINT: ClassVar[str] = " + "

    @property
    def answers(self) -> list[str]:
        """Every way to fill the slots, with JOINT between their options. The last slot changes fastest."""
        return list(map(self.JOINT.join, product(*(slot.options for slot in self.slots))))

    @property
    def schema(self) -> dict[str, Any]:
        """The form as a JSON schema, in the one shape that every service's structured output takes."""
        return {
            "type": "object",
            "properties": {slot.name: slot.schema for slot in self.slots},
            "required": [slot.name for slot in self.slots],
            "additionalProperties": False,
        }

    def fits(self, text: str) -> bool:
        """Whether the text is a JSON object that `schema` allows."""
        try:
            found = json.loads(text)
        except (ValueError, RecursionError):
            return False
        return (
            isinstance(found, dict)
            and len(found) == len(self.slots)
            and all(slot.fits(found.get(slot.name)) for slot in self.slots)
        )


@dataclass(frozen=True)
class Request:
    """One question, as `LLMChat.complete` receives it."""

    key: str
    messages: tuple[Message, ...]
    """The conversation to answer."""
    clip: Path | None = None
    form: Form | None = None
    max_tokens: int | None = None
    """A higher limit, for the second try of a reply that the platform's default limit cut off."""
    first_try: Reply | None = field(default=None, compare=False, repr=False)
    held: Reply | None = field(default=None, compare=False, repr=False)
    """Its reply from a run that ended before it knew whether the clip had arrived."""
    probed: tuple[Modality, ...] = field(default=(), compare=False, repr=False)
    """The modalities that an earlier run's probe has cleared for this server and these settings."""
    timeout: float | None = field(default=None, compare=False)
    """Seconds for this attempt. They are more than the model's `timeout` once that has been too short."""
    keep_attempt: Callable[[Reply], None] = field(default=lambda _: None, compare=False, repr=False)
    """Stores and counts a further call that the platform has made, which is not the request's reply."""
    note_headers: Callable[[Mapping[str, str]], None] = field(
        default=lambda _: None, compare=False, repr=False
    )
    """Takes a response's headers, in lower case, so that the run keeps to the rate limits that they announce."""
    decoded: Decoded | None = field(default=None, compare=False, repr=False)
    text: str | None = None
    """The sample's words alone, without the question."""
    labels: Form | None = None
    """The labels that the sample may be given, if it has any, whether or not the reply is constrained."""
    wants_probabilities: bool = False
    """Whether the reply should give a probability for each of `labels.answers`."""

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON schema to hold the reply to, if it is constrained."""
        return self.form.schema if self.form else None


def prompt_bytes(request: Request) -> int:
    return sum(len(message.content.encode(errors="replace")) for message in request.messages)


@dataclass(frozen=True)
class Reply:
    """What a model answered, even if that is nothing. A failed call is an exception, never a Reply."""

    text: str
    """The reply."""
    stop: StopReason = "stop"
    """Why it ended: `stop`, `length`, `refused` or `blocked`."""
    input_tokens: int | None = None
    """Tokens in the request. A cost, and so a cap, needs both counts."""
    output_tokens: int | None = None
    """Tokens in the reply, reasoning included."""
    model_version: str | None = None
    """The version that the service named."""
    latency: float | None = None
    cost: float | None = None
    sent: Mapping[str, Any] = field(default_factory=dict)
    """The settings and media that were really sent, as JSON values."""
    cached_tokens: int = 0
    audio_tokens: int = 0
    """Parts of `input_tokens` that have prices of their own."""
    reasoning: str | None = None
    """What the model thought first, where the service sends that apart from the text."""
    reason: str | None = None
    """The service's own words on why the reply is blocked, is empty or ended unusually."""
    cache_write_tokens: int | None = None
    hour_cache_write_tokens: int | None = None
    """The part of `input_tokens` that went into a cache, and the part of that which is kept for an hour."""
    service_tier: str | None = None
    """The tier that served it, such as "flex", in the service's word."""
    held_by: str | None = None
    """For an attempt that is held until its media are known to have arrived: the id of the MediaCheck."""
    is_promoted: bool | None = None
    """Whether it is already stored, and paid for, as an attempt."""
    probabilities: Mapping[str, float] | None = None
    """By each of the request's `labels.answers`. They add up to 1."""
    tokens: Sequence[str] | None = None
    logprobs: Sequence[Mapping[str, float]] | None = None
    """In place of `probabilities`: for each of the answer's `tokens`, those of the likeliest tokens at its place."""


def promoted(attempt: Reply, **marks: object) -> Reply:
    """Turn a stored attempt into its request's reply, at no further cost. `marks` are added to `sent`."""
    return replace(attempt, cost=0.0, held_by=None, is_promoted=True, sent={**attempt.sent, **marks})


def token_count(value: object) -> int | None:
    """None for a value that is no plausible count, so that the reply that came with it is still kept."""
    return int(value) if isinstance(value, Integral) and 0 <= int(value) < 2**31 else None


@dataclass(frozen=True)
class Failure:
    """Our failure to get a reply. The next run asks again."""

    status: Literal["error", "media_error"]
    message: str


class _BilledError(Exception):
    billed: Reply | None = None
    """The tokens and any text of the attempt that failed. They are stored and counted, but never scored."""

    def __init__(self, *args: object, billed: Reply | None = None) -> None:
        super().__init__(*args)
        self.billed = billed


class CallError(_BilledError):
    """This request failed for good; others may succeed."""


class DoubtfulReplyError(CallError):
    """An empty or blocked reply of a kind that services also give during a passing fault."""

    def __init__(self, reply: Reply) -> None:
        what = "blocked the request" if reply.stop == "blocked" else "sent an empty reply"
        super().__init__(f"the service {what} ({(reply.reason or 'no reason given').rstrip('.')}).")
        self.reply = reply


class TransientError(CallError):
    """This request may succeed if it is sent again."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, billed: Reply | None = None
    ) -> None:
        """`retry_after` is the seconds to wait. `billed` is what the failed attempt cost or said, if anything."""
        super().__init__(message, billed=billed)
        self.retry_after = retry_after


class ThrottledError(TransientError):
    """The service is asking for fewer requests."""


class TimedOutError(TransientError):
    """The request was sent and no answer came in time. The service may still answer it, and bill it."""


class UnreachableError(TransientError):
    """No connection could be made."""


class RunStoppedError(_BilledError, EmobenchError):
    """No further request can succeed or may be paid for: a bad key, an unknown model, a spent budget."""


class LLMChat:
    """A platform. A subclass needs only `chat`, or `complete` to report tokens and reasoning too.

    An exception from either fails that one sample, unless it is a `TransientError` or a `RunStoppedError`.
    """

    takes: ClassVar[tuple[Modality, ...]] = ("text",)
    """The modalities that it can send: any of `text`, `video` and `audio`."""
    takes_more_room: ClassVar[bool] = False
    """Whether it heeds a request's `max_tokens`."""
    takes_jpegs: ClassVar[bool] = False
    """Whether frames come as `jpegs` in place of `images`, which take ten times the memory."""
    takes_settings: ClassVar[tuple[str, ...]] = ()
    """The optional settings that it honours, such as `top_p` or `constrained`, and its own keys of `options`."""

    def __init__(self, model_name: str, **kwargs: Any) -> None:
        """`model_name` is the model's id, and `kwargs["spec"]` has the settings of its entry as attributes."""
        self.model_name = model_name

    def chat(self, messages: list[Message]) -> list[str]:
        """The model's replies to one conversation; the first is used."""
        raise NotImplementedError

    @classmethod
    def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
        """What a run sends when it names no modalities: all that the model is known to take."""
        return cls.takes

    @classmethod
    def video_form(cls, spec: ModelSpec) -> VideoForm:
        """The form in which the model is shown a clip."""
        return "frames"

    @classmethod
    def temperature_sent(cls, spec: ModelSpec) -> float | None:
        """None where it is left to the service."""
        return spec.temperature

    @classmethod
    def check(cls, spec: ModelSpec) -> None:
        """Raise InputError for what would keep a run from starting, or a setting that cannot be honoured."""

    @classmethod
    def check_subject(cls, spec: ModelSpec, subject: str, labels: Form | None) -> None:
        """Raise InputError if the model cannot answer a dataset or questionnaire whose samples all have `labels`."""

    def complete(self, request: Request) -> Reply:
        """Answer one request. Called from several threads at once."""
        replies: object = self.chat(list(request.messages))
        if isinstance(replies, list | tuple) and replies and isinstance(replies[0], str):
            return Reply(replies[0])
        raise CallError(
            f"{type(self).__name__}.chat returned {replies!r}. "
            'It must return a list that holds the reply as a string, such as ["happy"].'
        )

    def close(self) -> None:
        """Let go of connections or weights."""


class BatchChat(LLMChat):
    """A platform that runs its model in this process, and so groups the requests itself. Not a batch API."""

    takes_settings: ClassVar[tuple[str, ...]] = ("constrained",)

    @classmethod
    def version(cls, spec: ModelSpec) -> str | None:
        """The `model_version` that its replies would have now, if that is known without loading it."""
        return None

    def complete_all(
        self, requests: Sequence[Request], with_media: Callable[[Request], Request]
    ) -> Iterator[tuple[Request, Reply | Failure]]:
        """Yield each request's outcome as soon as it has one, in any order.

        `with_media` decodes a request's clip, or raises MediaError.
        """
        raise NotImplementedError
