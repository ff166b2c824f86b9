"""What hosted platforms share: a connection, the meaning of errors, and parameters that a model rejects."""

import json
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from emobench_assets.errors import suggest
from emobench_assets.llm import services
from emobench_assets.llm.base import (
    CallError,
    LLMChat,
    Reply,
    Request,
    RunStoppedError,
    ThrottledError,
    TransientError,
    UnreachableError,
    token_count,
)
from emobench_assets.llm.hosted.faults import ServiceError
from emobench_assets.llm.redaction import Redactor
from emobench_assets.llm.spec import Modality, ModelSpec, refuse_settings

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
SIDE_CALL_SECONDS = 10.0
"""For calls that a user should not be kept waiting by: listing models, deleting an upload."""

Settings = Mapping[str, float | int]
Shape = TypeVar("Shape", bound=BaseModel)
T = TypeVar("T")


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


Count = Annotated[int | None, BeforeValidator(token_count)]
Detail = Annotated[T | None, WrapValidator(_or_none)]
"""A field that is unknown if it has an odd shape, so that the reply beside it is kept."""


class HostedChat(LLMChat, ABC):
    """A subclass translates: `send` one request, and `list_models`."""

    takes: ClassVar[tuple[Modality, ...]] = ("text", "video")
    max_tokens_name: ClassVar[str] = "max_tokens"
    default_max_tokens: ClassVar[int | None] = None
    fallbacks: ClassVar[Mapping[str, str | None]] = {"temperature": None}
    """The parameters that may be renamed, or dropped (None), when the service rejects them."""

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        import httpx2

        super().__init__(model_name)
        self.spec = spec
        self.address = services.address(spec) or ""
        self.key = services.api_key(spec)
        self._settings: Settings = {"temperature": spec.temperature}
        if max_tokens := spec.max_tokens or self.default_max_tokens:
            self._settings = {**self._settings, self.max_tokens_name: max_tokens}
        self._took_media = False
        self._lock = threading.Lock()
        # The SDKs log their URLs, so what is secret in one is passed beside it.
        url = urlsplit(services.full_url(spec) or "")
        login = (unquote(url.username or ""), unquote(url.password or ""))
        self.http = httpx2.Client(
            auth=login if any(login) else None,
            params=tuple(parse_qsl(url.query)),
            timeout=httpx2.Timeout(spec.timeout, connect=min(spec.timeout, CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=spec.max_workers),
            follow_redirects=False,  # A redirect would take the key along to another server.
        )

    @abstractmethod
    def send(self, request: Request, settings: Settings) -> Reply:
        """Make one call. Raises ServiceError, or the SDK's error for a status or a broken connection."""

    @abstractmethod
    def list_models(self) -> list[str]: ...

    @classmethod
    def check(cls, spec: ModelSpec) -> None:
        services.check_access(spec)
        refuse_settings(spec, "precision")

    def complete(self, request: Request) -> Reply:
        settings = first = self._settings
        objections: list[str] = []
        has_media = any(message.media for message in request.messages)
        while True:
            try:
                with self._sdk_errors():
                    reply = self.send(request, settings)
                break
            except ServiceError as error:
                name = next((name for name in settings if name in self.fallbacks and error.names(name)), None)
                if name is None and error.kind == "blocked":
                    return Reply("", "blocked", 0, 0, cost=0.0, sent=settings)
                if name is None:
                    raise self._meaning(error, has_media) from None
                objections.append(error.message)
                settings = self._without(settings, name)
        self._took_media |= has_media
        # Kept only now that they have worked: an error can mention a parameter that is not its cause.
        if objections:
            self._adopt(settings, first, objections)
        return replace(reply, sent={**settings, **reply.sent})

    def close(self) -> None:
        self.http.close()

    def parse(self, shape: type[Shape], body: str) -> Shape:
        """A successful answer's body. Anything else that comes with status 200 is an error."""
        try:
            # Through json, as pydantic's own parser refuses a reply that was cut inside a surrogate pair.
            value = json.loads(body)
            error = value.get("error") if isinstance(value, dict) else None
            if not error:
                return shape.model_validate(value)
        except (ValueError, RecursionError):
            error = None
        # Gateways that have already sent their 200 report the real status in the body.
        if isinstance(error, dict) and error.get("code") in range(400, 600):
            raise ServiceError(error["code"], body)
        raise CallError(f"{self.address} answered with something that is not a reply: {body or 'nothing'}.")

    @contextmanager
    def _sdk_errors(self) -> Iterator[None]:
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
                raise TransientError(f"no answer from {self.address} in {self.spec.timeout:g} s.") from None
            if isinstance(cause, httpx2.RequestError):
                raise TransientError(f"the connection to {self.address} broke: {cause}.") from None
            raise

    def _meaning(self, error: ServiceError, has_media: bool) -> Exception:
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
            case "throttled":
                return ThrottledError(str(error), error.retry_after)
            case "transient":
                return TransientError(str(error), error.retry_after)
        return CallError(str(error))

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
            self.model_name,
            " and ".join(name for name in first if name not in settings),
            ", ".join(f"{name}={value}" for name, value in settings.items()) or "its own defaults",
            Redactor(self.spec).message(" ".join(objections)),
        )
