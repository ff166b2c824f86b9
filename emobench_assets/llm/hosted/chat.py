"""The base class of hosted platforms: the connection, translating errors, and dropping rejected parameters."""

import json
import logging
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from emobench_assets.errors import InputError, suggest
from emobench_assets.llm import services
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    LLMChat,
    Reply,
    Request,
    RunStoppedError,
    ThrottledError,
    TimedOutError,
    TransientError,
    UnreachableError,
)
from emobench_assets.llm.hosted.responses import TOP_LOGPROBS, ServiceError, Settings, blocked
from emobench_assets.llm.second_tries import NoRoomError
from emobench_assets.llm.services import Redactor, proxy_advice
from emobench_assets.llm.spec import BY_VOTES, SETTINGS, Modality, ModelSpec, refuse_settings
from emobench_assets.llm.throttle import SpendingRateError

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


logger = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
SIDE_CALL_SECONDS = 10.0
"""For calls that a user should not be kept waiting by: listing models, deleting an upload."""

_sending = ContextVar[Request | None]("sending", default=None)
"""For the hooks of the HTTP client, which an SDK calls."""


class HostedChat(LLMChat, ABC):
    """A subclass writes `fields`, `send` and `list_models`, and lists what it takes in `takes_settings`."""

    takes: ClassVar[tuple[Modality, ...]] = ("text", "video")
    takes_jpegs = takes_more_room = True
    takes_settings: ClassVar[tuple[str, ...]] = (
        "constrained",
        "top_p",
        "top_k",
        "reasoning_effort",
        "extra_body",
    )
    efforts: ClassVar[tuple[str, ...]] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    prompt_fields: ClassVar[tuple[str, ...]] = ("model", "messages")
    """The body's fields that `send` fills in, and `extra_body` may not set."""
    streaming: ClassVar[Settings] = {}
    """What is added for a service that answers only as a stream."""
    max_tokens_name: ClassVar[str] = "max_tokens"
    more_room_name: ClassVar[str | None] = None
    """The name for a second try's limit, if `max_tokens_name` is not accepted by all of the service's models."""
    default_max_tokens: ClassVar[int | None] = None
    fallbacks: ClassVar[Mapping[str, str | None]] = {"temperature": None}
    """The parameters that may be renamed, or dropped (None), when the service rejects them."""

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        import httpx2

        super().__init__(model_name)
        self.spec = spec
        self.address = services.address(spec) or ""
        self.key = services.api_key(spec)
        self._settings = self._first_settings(spec)
        self._took_media = self._has_answered = False
        self._proxy_advice = proxy_advice(self.address)
        self._lock = threading.Lock()
        # The SDKs log their URLs, so what is secret in one is passed beside it.
        url = urlsplit(services.full_url(spec) or "")
        login = (unquote(url.username or ""), unquote(url.password or ""))
        try:
            self.http = httpx2.Client(
                auth=login if any(login) else None,
                params=tuple(parse_qsl(url.query)),
                timeout=httpx2.Timeout(spec.timeout, connect=min(spec.timeout, CONNECT_SECONDS)),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
                follow_redirects=False,  # A redirect would take the key along to another server.
                event_hooks={"request": [self._lengthen_timeout], "response": [self._note_headers]},
            )
        except (ValueError, ImportError, httpx2.InvalidURL) as error:
            if not self._proxy_advice:
                raise
            cause = Redactor(spec).message(str(error)).rstrip(".")
            raise InputError(
                f"{spec.name}: the proxy cannot be used: {cause}. {self._proxy_advice}"
            ) from None

    @classmethod
    @abstractmethod
    def fields(cls, settings: Settings, schema: Mapping[str, Any] | None) -> dict[str, Any]:
        """The settings, and the schema to hold the reply to, as they stand in the request's body."""

    @abstractmethod
    def send(self, request: Request, settings: Settings) -> Reply:
        """Make one call. Raises what `read_response` does, or the SDK's error for a status or a broken connection."""

    @abstractmethod
    def list_models(self) -> list[str]: ...

    @classmethod
    def batch_settings(cls, spec: ModelSpec, sent: Mapping[str, Any]) -> Settings:
        """The settings for a batch: those that the service accepted, going by the `sent` of an ordinary reply."""
        settings = {}
        for first_name, value in cls._named_settings(spec).items():
            name: str | None = first_name
            while name and name in cls.fallbacks and name not in sent:
                name = cls.fallbacks[name]
            if name:
                settings[name] = value
        return settings

    @classmethod
    def room_for(cls, request: Request) -> Settings:
        """What a second try adds to the settings."""
        return {cls.more_room_name or cls.max_tokens_name: request.max_tokens} if request.max_tokens else {}

    @classmethod
    def check(cls, spec: ModelSpec) -> None:
        refuse_settings(spec, "precision")
        if spec.reasoning_effort not in (None, *cls.efforts):
            raise InputError(
                f'{spec.name}: {spec.platform} has no reasoning_effort "{spec.reasoning_effort}". '
                f"Choose from: {', '.join(cls.efforts)}."
            )
        fields = cls.fields(cls._named_settings(spec), {"type": ""} if spec.constrained else None)
        if spec.sound_in_video:
            fields |= SOUND_IN_VIDEO
        if spec.probabilities:
            fields |= TOP_LOGPROBS
        if path := clash(fields | dict.fromkeys(cls.prompt_fields), spec.extra_body):
            raise InputError(
                f"{spec.name}: extra_body sets {path}, which emobench sets too. Leave it to its own setting."
            )

    @classmethod
    def _named_settings(cls, spec: ModelSpec) -> dict[str, Any]:
        max_tokens = spec.max_tokens or cls.default_max_tokens
        temperature = cls.temperature_sent(spec)
        return (
            ({} if temperature is None else {"temperature": temperature})
            | ({cls.max_tokens_name: max_tokens} if max_tokens else {})
            | spec.parameters
        )

    @classmethod
    def _first_settings(cls, spec: ModelSpec) -> Settings:
        # Without being asked to, a stream counts no tokens.
        wanted = cls.streaming if spec.extra_body.get("stream") else {}
        return cls._named_settings(spec) | {n: v for n, v in wanted.items() if n not in spec.extra_body}

    def _lengthen_timeout(self, call: Any) -> None:
        """Give a retry its longer timeout. The SDKs fix theirs when they are made, but all send through `http`."""
        if call.method == "POST" and (request := _sending.get()) and (seconds := request.timeout):
            call.extensions["timeout"] = {**call.extensions["timeout"], "read": seconds, "write": seconds}
            if "X-Server-Timeout" in call.headers:  # Gemini gives up by it.
                call.headers["X-Server-Timeout"] = str(math.ceil(seconds))

    def _note_headers(self, response: Any) -> None:
        if request := _sending.get():
            request.note_headers(response.headers)

    def complete(self, request: Request) -> Reply:
        earlier = _sending.set(request)
        try:
            reply = self._negotiate(request)
        except (CallError, RunStoppedError) as error:
            # A proxy's faults look like the service's own, until a reply has come through it.
            if self._proxy_advice:
                error.args = (f"{error} {self._proxy_advice}",)
            raise
        finally:
            _sending.reset(earlier)
        self._proxy_advice = ""
        return reply

    def _negotiate(self, request: Request) -> Reply:
        """Send the request, and again without each parameter that the service rejects, or as a stream."""
        first = self._settings
        settings: Settings = {**first, **self.room_for(request)}
        objections: list[str] = []
        has_media = any(message.media for message in request.messages)
        while True:
            try:
                with self.sdk_errors():
                    reply = self.send(request, settings)
                break
            except DoubtfulReplyError as error:
                raise DoubtfulReplyError(replace(error.reply, sent=settings)) from None
            except ServiceError as error:
                name = next((name for name in settings if name in self.fallbacks and error.names(name)), None)
                if request.max_tokens and error.refuses_more_room and not (name and self.fallbacks[name]):
                    raise NoRoomError(str(error)) from None
                if name is None and error.kind in ("blocked", "flagged"):
                    return blocked(error, settings)
                if name is None and not self._wants_stream(error, settings):
                    meaning = self.translate_error(error, has_media)
                    meaning.billed = error.billed
                    raise meaning from None
                objections.append(error.message)
                settings = self._without(settings, name) if name else {**settings, **self.streaming}
        self._took_media |= has_media
        self._has_answered = True
        # Kept only now that they have worked: an error can mention a parameter that is not its cause.
        if objections and not request.max_tokens:
            self._adopt(settings, first, objections)
        return replace(reply, sent={**settings, **reply.sent})

    def _wants_stream(self, error: ServiceError, settings: Settings) -> bool:
        is_decided = "stream" in settings or "stream" in self.spec.extra_body
        return bool(self.streaming) and not is_decided and any(map(error.names, ("stream", "streaming")))

    def close(self) -> None:
        self.http.close()

    @contextmanager
    def sdk_errors(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except Exception as error:
            if isinstance(response := getattr(error, "response", None), httpx2.Response):
                raise ServiceError(response.status_code, response.text, response.headers) from None
            cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise UnreachableError(f"cannot reach {self.address}: {cause}.") from None
            if isinstance(cause, httpx2.TimeoutException):
                kind = TimedOutError if isinstance(cause, httpx2.ReadTimeout) else TransientError
                seconds = ((request := _sending.get()) and request.timeout) or self.spec.timeout
                raise kind(f"no answer from {self.address} in {seconds:g} s.") from None
            if isinstance(cause, httpx2.RequestError):
                raise TransientError(f"the connection to {self.address} broke: {cause}.") from None
            raise

    def translate_error(self, error: ServiceError, has_media: bool) -> CallError | RunStoppedError:
        match error.kind:
            case "key":
                names = " or ".join(services.key_variables(self.spec))
                return RunStoppedError(f"{self.address} refused the key. {error} Check {names}.")
            case "quota":
                return RunStoppedError(f"the quota or credit is spent. {error} Run again when there is more.")
            case "model":
                return RunStoppedError(f"{self.address} does not serve this model. {error} {self._nearest()}")
            case "address":
                return RunStoppedError(f"{self.address} is not the API's address. {error} Check --base-url.")
            case "media" if has_media and not self._took_media:
                fewer = "text,video or " if self.spec.modalities == ("text", "video", "audio") else ""
                return RunStoppedError(
                    f"the model does not take the clip. {error} Use --modalities {fewer}text."
                )
            case "spending rate":
                return SpendingRateError(str(error), error.retry_after)
            case "throttled" | "queue full":
                return ThrottledError(str(error), error.retry_after)
            case "transient":
                return TransientError(str(error), error.retry_after)
            case "rejected" if not self._has_answered and (setting := self._rejected_setting(error)):
                way_out = BY_VOTES if setting == "probabilities" else "Change it or leave it out."
                return RunStoppedError(f"the service rejects {setting}. {way_out} {error}")
        return CallError(str(error))

    def _rejected_setting(self, error: ServiceError) -> str | None:
        for name in filter(self.spec.is_given, SETTINGS):
            setting = SETTINGS[name]
            words = [*setting.error_words, *([name] if setting.is_parameter else [])]
            if any(map(error.names, self.spec.extra_body if name == "extra_body" else words)):
                return name
        return None

    def _nearest(self) -> str:
        try:
            names = self.list_models()
        except Exception:  # Only a hint is lost, and the error that matters is on its way.
            names = []
        if not names or self.model_name in names:
            return "Check the model's name and --base-url, which for most servers ends in /v1."
        return suggest(self.model_name, names)

    def _without(self, settings: Settings, name: str) -> Settings:
        others = {other: value for other, value in settings.items() if other != name}
        new_name = self.fallbacks[name]
        return {**others, new_name: settings[name]} if new_name else others

    def _adopt(self, settings: Settings, first: Settings, objections: list[str]) -> None:
        with self._lock:
            if self._settings is not first:
                return
            self._settings = settings
        logger.warning(
            "%s: the service rejects %s, so requests go with %s. It said: %s",
            self.spec.name,
            " and ".join(name for name in first if name not in settings) or "requests that are not streamed",
            ", ".join(f"{name}={value}" for name, value in settings.items()) or "its own defaults",
            Redactor(self.spec).message(" ".join(objections)),
        )
