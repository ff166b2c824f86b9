"""Reading what a service sends back, in any service's format: errors, and replies.

A response with status 200 has been paid for, so whatever can be read of it is kept.
"""

import json
import math
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from itertools import accumulate
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from emobench_assets.files.text import well_formed
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Reply,
    RunStoppedError,
    StopReason,
    TransientError,
    token_count,
)
from emobench_assets.llm.second_tries import LIMIT_NAME
from emobench_assets.llm.services import redirection
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.status import visible_text

Kind = Literal[
    "queue full",
    "spending rate",
    "quota",
    "cut off",
    "too long",
    "flagged",
    "blocked",
    "key",
    "media",
    "model",
    "address",
    "throttled",
    "transient",
    "rejected",
]


@dataclass(frozen=True)
class Rule:
    kind: Kind
    statuses: tuple[int, ...] | range
    words: str = ""
    """A pattern to be found in the error, if the status alone does not decide."""
    unless_told_to_wait: bool = False


_MEDIA = r"(?:image|vision|multi-?modal|audio|video)"
_TOO_LONG = (
    r"context[_ ](?:length|window|limit|size)|input token count"
    r"|(?:prompt|input|request|message)s?[_ ](?:is |was |are )?too[_ ](?:long|large)"
)
_SPENT = (
    r"insufficient[_ ](?:quota|balance|credit)|credit balance|billing_(?:hard_limit|not_active)"
    r"|usage limits|spend(?:ing)? cap|PerDay|limit: 0\b|credits are depleted"
)
RULES = (
    Rule("queue full", (400, 429), r"enqueued"),
    # OpenRouter reserves credit for each request in flight, and gives it back as they end.
    Rule("throttled", (402,), r"in[-_ ]flight"),
    Rule(
        "spending rate",
        (429,),
        r"(?s)spend[-_ ]based|spend(?:ing)?[-_ ]?rate|^(?=.*spend).*(?:10|ten)[-_ ]?min",
    ),
    Rule("cut off", (400,), r"could not finish the message because|output limit was reached"),
    Rule("quota", (402,)),
    Rule("quota", (400, 403, 429), _SPENT),
    Rule("quota", (400, 403, 429), r"spend(?:ing)? limit", unless_told_to_wait=True),
    # Whatever the status suggests, neither waiting nor another key makes a request shorter.
    Rule("too long", (400, 403, 413, 422, 429, 500), _TOO_LONG),
    # Gemini words a limit by the minute like this too, and then says how long to wait.
    Rule(
        "quota", (429,), r"(?s)^(?!.*per ?minute).*(?:your current quota|per day)", unless_told_to_wait=True
    ),
    # A closed account is often told of the usage policy too, and would have every sample stored as blocked.
    Rule(
        "key",
        (400, 403),
        r"\b(?:access|account|key|organi[sz]ation|project) (?:is|was|has been) (?:\w+ly )?"
        r"(?:banned|deactivated|disabled|revoked|suspended|terminated)",
    ),
    # OpenAI gives this to harmless prompts too, and takes them when they are sent again.
    Rule("flagged", (400,), r"invalid_prompt|invalid prompt:.*(?:flagged|safety)"),
    Rule(
        "blocked",
        (400, 403, 422, 451),
        r"content[_ ](?:policy|filter|management|moderation|exists risk)|usage polic|safety system|was flagged"
        r"|PROHIBITED_CONTENT|data_?inspection_?failed|(?:inappropriate|sensitive|unsafe) content|敏感内容",
    ),
    Rule("key", (401, 403)),
    Rule("key", (400,), r"API[_ ]key[_ ](?:not valid|invalid|expired)|(?:incorrect|invalid)[_ ]API[_ ]key"),
    Rule(
        "media",
        (400, 404, 415, 422, 500),
        rf"(?:not support|n't support|not accept|not an?) .{{0,20}}{_MEDIA}|text-only"
        rf"|no endpoints? .{{0,40}}(?:support|take|accept).{{0,20}}{_MEDIA}"
        rf"|{_MEDIA}.{{0,30}}(?:not|only) (?:supported|enabled)|unknown variant .image_url",
    ),
    Rule("model", (404,)),
    Rule(
        "model",
        (400, 422),
        r"model_not_(?:found|available)|(?:invalid|unknown|not a valid) model|is pinned to"
        r"|model\b.{0,100}(?:not found|does not exist)",
    ),
    Rule("address", range(300, 400)),
    Rule("address", (405, 407)),
    Rule("throttled", (429, 503, 529)),
    Rule("transient", (408, 409, 425)),
    Rule("transient", range(500, 600)),
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


class ServiceError(Exception):
    """An error response. `kind` classifies it: the services' wordings differ more than their faults do."""

    def __init__(
        self, status: int, body: str, headers: Mapping[str, str] = {}, billed: Reply | None = None
    ) -> None:
        self.status = status
        self.billed = billed
        self.retry_after = _retry_after(headers, body)
        self.message, self._parameter = _read_body(body)
        self._body = body[:8000]
        super().__init__(f"HTTP {status}: {self.message.strip().rstrip('.') or 'no reason given'}.")

    @classmethod
    def of(cls, status: int, error: object, billed: Reply | None = None) -> "ServiceError":
        """From an error object that came inside a successful response or a batch's results."""
        return cls(status, json.dumps({"error": error}, ensure_ascii=False), billed=billed)

    @property
    def kind(self) -> Kind:
        for rule in RULES:
            excused = rule.unless_told_to_wait and self.retry_after is not None
            if (
                self.status in rule.statuses
                and not excused
                and re.search(rule.words, self._body, re.IGNORECASE)
            ):
                return rule.kind
        return "rejected"

    @property
    def refuses_more_room(self) -> bool:
        """As the answer to a second try: whether its higher token limit is the cause."""
        return self.kind == "too long" or (self.status == 400 and bool(LIMIT_NAME.search(self.message)))

    @property
    def names_a_spent_quota(self) -> bool:
        """Whether it says what is used up, which is more than that some quota is exceeded."""
        return re.search(f"{_SPENT}|spend", self._body, re.IGNORECASE) is not None

    def names(self, parameter: str) -> bool:
        """Whether the service objects to this parameter, and not to the length of one prompt."""
        if self.status not in (400, 422) or self.kind == "too long" or "too long" in self.message.lower():
            return False
        spelling = rf"\b{re.escape(parameter).replace('_', '_?')}\b"
        return re.search(spelling, f"{self._parameter} {self.message}", re.IGNORECASE) is not None


def _read_body(body: str) -> tuple[str, str]:
    """The message, and the parameter that it is about."""
    try:
        error: Any = json.loads(body.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return body, ""
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    if isinstance(error, dict):
        return str(error.get("message") or body), str(error.get("param") or "")
    return (error if isinstance(error, str) else body), ""


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    in_body = _RETRY_DELAY.search(body)
    value = headers.get("retry-after") or (in_body[1] if in_body else "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(value),
        lambda: parsedate_to_datetime(value).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(0.0, seconds)
    return None


Content = str | dict[str, Any] | list[str | dict[str, Any] | None]

_TEXT_FIELDS = (
    "text",
    "thinking",
    "reasoning",
    "reasoning_content",
    "content",
    "summary",
    "refusal",
    "value",
)


def split_content(content: object) -> tuple[str, str]:
    """The text that is the reply, and the text that is reasoning."""
    pieces = list(_pieces(content, is_reasoning=False))
    return (
        "".join(text for text, is_reasoning in pieces if not is_reasoning),
        "".join(text for text, is_reasoning in pieces if is_reasoning),
    )


def all_text(content: object) -> str:
    return "".join(text for text, _ in _pieces(content, is_reasoning=False))


def _pieces(content: object, is_reasoning: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(content, str):
        yield content, is_reasoning
    elif isinstance(content, list):
        for block in content:
            yield from _pieces(block, is_reasoning)
    elif isinstance(content, dict):
        field = next((field for field in _TEXT_FIELDS if content.get(field)), "")
        kind = f"{content.get('type')} {field}"
        thinks = content.get("thought") is True or any(
            word in kind for word in ("think", "thought", "reason")
        )
        if "tool" not in kind:
            yield from _pieces(content.get(field), is_reasoning or thinks)


T = TypeVar("T")
Settings = Mapping[str, Any]
"""What a request is sent with, by name, as a reply records it."""


# One list for all services, since a gateway passes on the words of the service behind it.
_FINISH_REASONS: dict[StopReason, str] = {
    "stop": "stop end_turn stop_sequence eos eos_token tool_calls tool_use function_call malformed_function_call",
    "length": "length model_length max_tokens max_output_tokens model_context_window_exceeded continuation",
    "refused": "refusal",
    "blocked": "content_filter content_filtered sensitive safety recitation language blocklist spii escalation"
    " prohibited_content image_safety image_prohibited_content model_armor guardrail_intervened",
}
_STOPS = {word: stop for stop, words in _FINISH_REASONS.items() for word in words.split()}
_BROKEN_OFF = re.compile("error|fail|abort|cancel|interrupt|pause|time.?out|overload|insufficient|malformed")
_RAN_OUT = re.compile("length|token")
_ACCOUNT_CLOSED = "pup_limited_disabled"
NO_CAUSE_GIVEN = "OTHER"
TOP_LOGPROBS = {"logprobs": True, "top_logprobs": 20}
_TOKENS_AT_AN_END = 32
_LONGEST_UNREAD_BODY = 1_000_000


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


Count = Annotated[int | None, BeforeValidator(token_count)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Lenient = Annotated[T | None, WrapValidator(_or_none)]
"""A field that is None if it has an unexpected shape, so that the rest of the response is kept."""


@dataclass(frozen=True)
class Output:
    """What the model wrote, and why it ended in the service's own word."""

    text: str
    reasoning: str
    finish_reason: str | None
    stop: StopReason | None = None
    """Where something other than the finish reason decides it."""
    has_content: bool = True
    """False if the text is absent, which is less than an empty one."""
    tokens: Sequence["Token"] | None = None


class Candidate(BaseModel):
    token: Annotated[str, BeforeValidator(lambda text: well_formed(str(text)))]
    logprob: Lenient[Annotated[float, Field(allow_inf_nan=False)]] = None


class Token(Candidate):
    """One of a reply's tokens, as OpenAI and Ollama both give them."""

    top_logprobs: Lenient[list[Candidate]] = None

    @property
    def likeliest(self) -> dict[str, float]:
        """With itself among them. Two tokens may be spelled alike."""
        others = self.top_logprobs or []
        found: dict[str, float] = {}
        for each in [*others, *([self] if others and all(o.token != self.token for o in others) else [])]:
            if each.logprob is not None:
                low, high = sorted((each.logprob, found.get(each.token, -math.inf)))
                found[each.token] = high + math.log1p(math.exp(low - high))
        return found


def _with_logprobs(reply: Reply, tokens: Sequence[Token]) -> Reply:
    """Those of the answer, without any reasoning. Of a long one only the two ends keep their likeliest tokens."""
    start = "".join(token.token for token in tokens).rfind(visible_text(reply.text))
    ends = accumulate(len(token.token) for token in tokens)
    kept = [token for token, end in zip(tokens, ends, strict=True) if end > start]
    middle = range(_TOKENS_AT_AN_END, len(kept) - _TOKENS_AT_AN_END)
    logprobs = [{} if place in middle else token.likeliest for place, token in enumerate(kept)]
    return (
        replace(reply, tokens=[token.token for token in kept], logprobs=logprobs) if any(logprobs) else reply
    )


class Response(BaseModel):
    """A service's response format. Every field is Lenient, so that any JSON object can be parsed."""

    @abstractmethod
    def billed(self) -> Reply:
        """The token counts and the model's version, as a reply with no text."""

    @abstractmethod
    def output(self) -> Output | None:
        """None if the response holds no reply."""

    @classmethod
    @abstractmethod
    def from_events(cls, events: Sequence[Mapping[str, Any]]) -> Self:
        """Assemble the response from a stream of server-sent events."""


def last(values: Iterable[T | None]) -> T | None:
    """The last value that is set, for a field that only some of a stream's events have."""
    return next(filter(None, reversed(list(values))), None)


def read_response(shape: type[Response], body: str, address: str, spec: ModelSpec | None = None) -> Reply:
    """The reply, or else raises an error that carries what was billed. With a `spec`, the model's name must match."""
    body = body.lstrip("\ufeff")
    events = _events(body)
    objects = events or [_object(body)]
    response = shape.from_events(events) if events else shape.model_validate(objects[0])
    error = last(event.get("error") for event in objects)
    output, reply = response.output(), response.billed()
    if output:
        reply = replace(reply, text=output.text, reasoning=output.reasoning or None)
        reply = _with_logprobs(reply, output.tokens) if output.tokens else reply
    if spec and (redirect := redirection(spec, reply.model_version)):
        raise RunStoppedError(redirect, billed=reply)
    if error:
        raise _reported(error, reply)
    if output is None:
        # One that counts tokens did come from the model's service, which may do better next time.
        raise (TransientError if reply.input_tokens else CallError)(
            f"{address} answered with something that is not a reply: {body or 'nothing'}.",
            billed=replace(reply, text=body[:_LONGEST_UNREAD_BODY]),
        )
    if events and not output.finish_reason and not body.rstrip().endswith("[DONE]"):
        raise TransientError("the service broke off its reply in the middle of a stream.", billed=reply)
    return _finished(reply, output)


def blocked(error: ServiceError, settings: Settings) -> Reply:
    """A content-policy error as a blocked reply. Raises DoubtfulReplyError if a retry may get through."""
    billed = error.billed or Reply("")
    if billed.input_tokens is None and not (billed.text or billed.reasoning):
        billed = replace(billed, input_tokens=0, output_tokens=0, cost=0.0)
    reply = replace(billed, stop="blocked", sent=settings, reason=str(error))
    if error.kind == "flagged":
        raise DoubtfulReplyError(reply) from None
    return reply


def cut_off(error: ServiceError) -> Reply:
    """A cut-off reply, for a service that sends an error when reasoning has used up the token limit."""
    return replace(error.billed or Reply(""), stop="length", reason=str(error))


def _object(text: str) -> dict[str, Any]:
    # Through json, as pydantic's own parser refuses a reply that was cut inside a surrogate pair.
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _events(body: str) -> list[dict[str, Any]]:
    """The objects in a stream of server-sent events."""
    blocks = (re.findall(r"(?m)^data:(.*)", block) for block in re.split(r"\r?\n\r?\n", body))
    events: list[dict[str, Any]] = []
    for lines in blocks:
        # An event may span lines, but some servers leave out the empty line between events.
        events += [event] if (event := _object("\n".join(lines))) else filter(None, map(_object, lines))
    return events


def _reported(fault: object, billed: Reply) -> Exception:
    """The error in a 200 response. A gateway that has already sent its status mostly puts the real one in the body."""
    code = str(fault.get("code")) if isinstance(fault, dict) else ""
    has_status = re.fullmatch("[45][0-9][0-9]", code)
    error = ServiceError.of(int(code) if has_status else 400, fault, billed)
    if not has_status and error.kind == "rejected":
        return TransientError(f"the service broke off its reply: {error.message.rstrip('.')}.", billed=billed)
    return error


def _finished(reply: Reply, output: Output) -> Reply:
    word, reason = (output.finish_reason or "").lower(), f"finish reason: {output.finish_reason}"
    stop, has_text = output.stop or _STOPS.get(word), bool(output.text.strip())
    if word == _ACCOUNT_CLOSED:
        raise RunStoppedError(f"the service has limited or closed the account ({reason}).", billed=reply)
    # Servers make up words of their own for an ordinary end, so one that is unknown does not cost a reply.
    has_worked = has_text or output.reasoning or (output.has_content and reply.output_tokens)
    if stop is None and (_BROKEN_OFF.search(word) or not has_worked):
        raise TransientError(f"the service broke off its reply ({reason}).", billed=reply)
    if stop is None and _RAN_OUT.search(word):
        stop = "length"
    is_plain = has_text and (not word or _STOPS.get(word) in ("stop", "length"))
    reply = replace(reply, stop=stop or "stop", reason=None if is_plain else reason)
    has_no_cause = stop is None or word == NO_CAUSE_GIVEN.lower()
    if not has_text and (has_no_cause or (stop == "stop" and _is_nothing(reply, output))):
        raise DoubtfulReplyError(reply)
    return reply


def _is_nothing(reply: Reply, output: Output) -> bool:
    """Whether the model produced nothing at all. An empty text that it spent tokens on is a real reply."""
    spent_none = bool(reply.input_tokens and reply.output_tokens == 0)
    return not (output.text or output.reasoning) and (spent_none or not output.has_content)
