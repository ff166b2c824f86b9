"""What the providers' batch APIs share: the interface, failed calls, and downloading and reading results.

It keeps no state: the journal has all that a later process needs.
"""

from __future__ import annotations

import json
import logging
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Reply,
    Request,
    RunStoppedError,
    TransientError,
    UnreachableError,
)
from emobench_assets.llm.hosted.chat import HostedChat, unstreamed
from emobench_assets.llm.hosted.responses import ServiceError, Settings, blocked, cut_off
from emobench_assets.llm.second_tries import NoRoomError
from emobench_assets.llm.services import Redactor
from emobench_assets.media.parts import MediaError

if TYPE_CHECKING:
    import httpx2

Ending = Literal["completed", "failed", "expired", "cancelled"]


@dataclass(frozen=True)
class Line:
    """One request as the provider's batch holds it."""

    data: bytes
    """JSON, with no line break."""
    sent: Mapping[str, Any] = field(default_factory=dict)
    """What the reply's `sent` has besides its settings and media."""
    uploads: Sequence[str] = ()
    """Files at the provider that have to outlive the batch."""


@dataclass(frozen=True)
class Progress:
    ending: Ending | None
    """None while it is under way, or being cancelled."""
    reason: str | None = None
    """The provider's words on why it failed as a whole."""
    is_queue_full: bool = False
    """It was turned away unread, as the account may queue no more tokens for the model."""


@dataclass(frozen=True)
class Found:
    id: str
    is_certain: bool
    """False if only its time and its number of requests say that it is the one."""


class NotCreatedError(CallError):
    """The provider has certainly made no batch."""

    is_passing: bool = False
    """Whether trying again soon may help."""


class QueueFullError(NotCreatedError):
    """The account may queue no more tokens for the model. A smaller or a later batch may be taken."""


class ResultsGoneError(CallError):
    """The provider knows the batch, and no longer has its results."""


class ExpiredError(CallError):
    """The batch ran out of time before this request's turn."""


class CancelledError(CallError):
    """The batch was cancelled before this request's turn."""


class WithBatches(HostedChat):
    """A platform whose provider has a batch API."""

    @abstractmethod
    def batch_service(self) -> BatchService:
        """It uses this chat's connection, and so ends with `close`."""


logger = logging.getLogger(__name__)

T = TypeVar("T")
Fault = TypeVar("Fault", bound=Exception)
Explain = Callable[[ServiceError], Exception | None]

CLOCK_SKEW = timedelta(days=2)
"""How far back a listing is read: more than a clock is off that is set to the wrong time zone."""
DOUBT_SKEW = timedelta(hours=1)
"""How long before ours a batch that cannot be identified may seem to have been made, and still be ours."""
_MAY_HAVE_CREATED = (302, 303, 408, 409, 499)
"""Statuses below 500 that a gateway may give for a request that it has passed on."""


class BatchService(ABC):
    """A batch has a `name` of ours from before it exists, and the provider's `id` from then on.

    A request's id is the batch's name, a hyphen and a number. Methods that call the provider raise CallError,
    which is a TransientError where trying again may help, or RunStoppedError.
    A subclass makes each call through `_ask`.
    """

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]
    """Of the lines together, each with its line break."""
    id_field: ClassVar[str] = "custom_id"
    """The field that holds the request's id in a line of results."""

    def __init__(self, chat: HostedChat) -> None:
        self.chat = chat
        self.extra_body = unstreamed(chat.spec.extra_body)
        self._redactor = Redactor(chat.spec)

    @abstractmethod
    def line(self, request_id: str, request: Request, settings: Settings) -> Line:
        """The request has its media. Also raises MediaError."""

    @abstractmethod
    def submit(self, name: str, lines: Path) -> str:
        """Create the batch from a file with a line for each request, in one try, and give its id.

        After any error but NotCreatedError, the batch may exist.
        """

    @abstractmethod
    def find(self, name: str, began: datetime, count: int, known: Collection[str]) -> list[Found]:
        """The batch that is certainly this one, or else all that may be. `known` are the ids of other batches."""

    @abstractmethod
    def progress(self, batch_id: str) -> Progress:
        """A batch that the provider does not know raises RunStoppedError: the key may be another account's."""

    @abstractmethod
    def clean_up(self, name: str, batch_id: str | None, uploads: Collection[str]) -> None:
        """Delete the requests and clips that were uploaded for it. Warns of what is left, and never raises."""

    @abstractmethod
    def _result_lines(self, batch_id: str) -> Iterator[bytes]: ...

    @abstractmethod
    def _reply(self, result: Mapping[str, Any]) -> Reply:
        """The reply in one line of results. Raises what `read_response` does, ExpiredError or CancelledError."""

    @abstractmethod
    def _cancel(self, batch_id: str) -> object: ...

    def results(self, batch_id: str, settings: Settings) -> Iterator[tuple[str, Reply | CallError]]:
        """Of a batch that has ended: each request's id and outcome, in any order. Some may be missing."""
        for line in self._result_lines(batch_id):
            request_id, result = _read_line(line, self.id_field)
            if request_id is None:
                logger.warning("%s: a line of batch %s names no request.", self.chat.spec.name, batch_id)
                continue
            found = _line_outcome(self._reply, result, line, unstreamed(settings))
            yield request_id, found if isinstance(found, Reply) else self._redacted(found)

    def cancel(self, batch_id: str) -> None:
        """It is no error if the batch has ended."""
        try:
            self._ask(lambda: self._cancel(batch_id))
        except (CallError, RunStoppedError):
            if self.progress(batch_id).ending is None:
                raise

    def _ask(self, call: Callable[[], T], explain: Explain = lambda error: None) -> T:
        """Make an SDK call, with its errors translated and redacted. `explain` may translate a status differently."""
        fault: Exception
        try:
            with self.chat.sdk_errors():
                return call()
        except ServiceError as error:
            fault = explain(error) or self._translate_error(error)
        except (CallError, RunStoppedError, MediaError) as error:
            fault = error
        except Exception as error:  # The SDKs fail in many ways on an answer that is not their service's.
            fault = TransientError(
                f"the call to {self.chat.address} failed ({type(error).__name__}: {error})."
            )
        # Raised out here, so that it carries no unredacted error as its context.
        raise self._redacted(fault)

    def _translate_error(self, error: ServiceError) -> CallError | RunStoppedError:
        if error.kind == "model":
            return RunStoppedError(
                f"{self.chat.address} takes no batches, or none for this model. {error} "
                "Check the model's name and --base-url."
            )
        return self.chat.translate_error(error, has_media=False)

    def _redacted(self, error: Fault) -> Fault:
        error.args = (self._redactor.message(str(error)),)
        error.__context__ = None
        return error

    def _prepare(self, call: Callable[[], T]) -> T:
        """Make a call that comes before the creation, so that its failure means that no batch exists."""
        try:
            return self._ask(call)
        except (CallError, RunStoppedError, MediaError) as error:
            raise _not_created(error) from None

    def _create(self, call: Callable[[], object]) -> str:
        def refused(error: ServiceError) -> Exception | None:
            if self._is_queue_full(error):
                return QueueFullError(str(error))
            is_certain = error.status < 500 and error.status not in _MAY_HAVE_CREATED
            return _not_created(self._translate_error(error)) if is_certain else None

        try:
            batch_id = self._ask(call, refused)
        except UnreachableError as error:
            raise _not_created(error) from None
        if not (isinstance(batch_id, str) and batch_id):
            raise TransientError(f"{self.chat.address} did not say which batch it made.")
        return batch_id

    def _is_queue_full(self, error: ServiceError) -> bool:
        return error.kind == "queue full"

    def _look_up(self, batch_id: str, call: Callable[[], T], state_field: str) -> T:
        def unknown(error: ServiceError) -> Exception | None:
            if error.status != 404:
                return None
            return RunStoppedError(
                f"{self.chat.address} does not know batch {batch_id}. {error} "
                "Use a key of the account and project that submitted it."
            )

        batch = self._ask(call, unknown)
        if not getattr(batch, state_field, None):
            raise TransientError(f"{self.chat.address} did not say how batch {batch_id} stands.")
        return batch

    def _download(self, fetch: Callable[[IO[bytes]], object], least: int = 0) -> Iterator[bytes]:
        """The lines that `fetch` writes, of which the provider has counted at least `least`."""

        def gone(error: ServiceError) -> Exception | None:
            is_gone = error.status in (404, 410)
            return ResultsGoneError(f"the batch's results are no longer there. {error}") if is_gone else None

        # Through a file, so that no connection waits while replies are stored.
        with tempfile.TemporaryFile() as file:
            self._ask(lambda: _download_to(self.chat.http, self.chat.address, fetch, file), gone)
            file.seek(0)
            count, is_cut = 0, False
            for line in filter(bytes.strip, file):
                is_cut = not line.endswith(b"\n") and _read_line(line, self.id_field)[1] is None
                if not is_cut:
                    count += 1
                    yield line
        # To take the rest for missing would be to buy it again.
        if is_cut or count < least:
            raise TransientError(f"the download of the batch's results broke off after {count} lines.")

    def _by_results(self, name: str, batch_id: str) -> Found | None:
        """Identify an ended batch by the request ids in its results. None if they show that it is another batch."""
        try:
            for line in self._result_lines(batch_id):
                if request_id := _read_line(line, self.id_field)[0]:
                    return Found(batch_id, True) if request_id.startswith(f"{name}-") else None
        except ResultsGoneError:
            pass
        return Found(batch_id, False)

    def _warn_of(self, left: Collection[str]) -> None:
        if left:
            names = ", ".join(left)
            logger.warning("%s: these uploads could not be deleted: %s", self.chat.spec.name, names)


def _not_created(cause: Exception) -> NotCreatedError:
    is_passing = isinstance(cause, TransientError)
    way_out = "Run again later." if is_passing else "Without --batch, the requests go one by one."
    error = NotCreatedError(f"no batch was made: {cause} {way_out}")
    error.is_passing = is_passing
    return error


Result = Mapping[str, Any]


def _read_line(line: bytes, id_field: str) -> tuple[str | None, Result | None]:
    """The request's id, which a damaged line may still show, and the line's object."""
    text = line.decode(errors="replace").lstrip("\ufeff")
    with suppress(ValueError, RecursionError):
        if isinstance(result := json.loads(text, strict=False), dict):
            request_id = result.get(id_field)
            return request_id if isinstance(request_id, str) else None, result
    shown = re.search(rf'"{id_field}"\s*:\s*"([\w-]+)"', text)
    return shown[1] if shown else None, None


def object_at(result: Result, name: str) -> Result:
    """The JSON object under `name`, or an empty one if the field is absent or of another type."""
    value = result.get(name)
    return value if isinstance(value, dict) else {}


def _line_outcome(
    read: Callable[[Result], Reply], result: Result | None, line: bytes, settings: Settings
) -> Reply | CallError:
    try:
        # An odd line must not cost the lines after it.
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            if result is not None:
                return _line_reply(read, result, settings)
    except DoubtfulReplyError as error:
        return DoubtfulReplyError(replace(error.reply, sent=settings))
    except CallError as error:
        return error
    except RunStoppedError as error:
        return CallError(str(error), billed=error.billed)
    text = line.decode(errors="replace").strip()
    return CallError(f"its line of the batch's results cannot be read: {text}.", billed=Reply(text))


def _line_reply(read: Callable[[Result], Reply], result: Result, settings: Settings) -> Reply:
    try:
        return replace(read(result), sent=settings)
    except ServiceError as error:
        if error.kind == "cut off":
            return replace(cut_off(error), sent=settings)
        if error.kind in ("blocked", "flagged"):
            return blocked(error, settings)
        is_passing = error.kind in ("throttled", "spending rate", "transient")
        kind = TransientError if is_passing else NoRoomError if error.refuses_more_room else CallError
        raise kind(str(error), billed=error.billed) from None


_MOST_REDIRECTS = 5


def _download_to(
    http: httpx2.Client, address: str, fetch: Callable[[IO[bytes]], object], file: IO[bytes]
) -> None:
    """Has an SDK `fetch` into the file, and goes on from the redirect that it fails at, if any."""
    try:
        fetch(file)
    except Exception as error:
        request = getattr(getattr(error, "response", None), "next_request", None)
        if request is None:
            raise
        follow(http, address, request, file)


def follow(http: httpx2.Client, address: str, request: httpx2.Request, file: IO[bytes]) -> None:
    import httpx2

    home = httpx2.URL(address)
    for _ in range(_MOST_REDIRECTS):
        url = request.url
        if (url.scheme, url.host, url.port) != (home.scheme, home.host, home.port):
            request = httpx2.Request("GET", url)
        request.extensions["timeout"] = http.timeout.as_dict()
        with closing(http.send(request, stream=True, auth=None)) as response:
            if response.is_success:
                file.writelines(response.iter_bytes())
                return
            if response.next_request is None:
                response.read()
                response.raise_for_status()
            request = response.next_request or request
    raise CallError(f"{address} redirects the download of the batch's results without end.")
