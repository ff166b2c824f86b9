"""Anthropic's messages and message batches."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import quote

from pydantic import BaseModel

from emobench_assets.errors import InputError
from emobench_assets.llm.base import CallError, Message, Reply, Request, TransientError
from emobench_assets.llm.hosted.batch_service import (
    CLOCK_SKEW,
    DOUBT_SKEW,
    BatchService,
    CancelledError,
    ExpiredError,
    Found,
    Line,
    Progress,
    Result,
    ResultsGoneError,
    WithBatches,
    follow,
    object_at,
)
from emobench_assets.llm.hosted.chat import (
    SIDE_CALL_SECONDS,
    json_body,
    json_body_with,
    merged,
    system_text,
    unstreamed,
)
from emobench_assets.llm.hosted.responses import (
    Content,
    Count,
    Lenient,
    Output,
    Response,
    ServiceError,
    Settings,
    last,
    read_response,
    split_content,
)
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import payloads

if TYPE_CHECKING:
    from anthropic.types.messages import MessageBatch

MOST_PICTURES = 100
MANY_PICTURES = 20
LARGEST_OF_MANY = 2000
PICTURE_BYTES = 5 * 2**20
REQUEST_BYTES = 32_000_000


class _CacheWrites(BaseModel):
    ephemeral_1h_input_tokens: Count = None


class _Usage(BaseModel):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation: Lenient[_CacheWrites] = None
    speed: Lenient[str] = None

    @property
    def prompt_tokens(self) -> int | None:
        """`input_tokens` leaves out what went into or came from a cache, which a gateway may turn on."""
        cached = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return None if self.input_tokens is None else self.input_tokens + cached


class _Event(BaseModel):
    message: Lenient[dict[str, Any]] = None
    content_block: Lenient[dict[str, Any]] = None
    delta: Lenient[dict[str, Any]] = None
    usage: Lenient[dict[str, Any]] = None


class AnthropicMessage(Response):
    content: Lenient[Content] = None
    stop_reason: Lenient[str] = None
    model: Lenient[str] = None
    usage: Lenient[_Usage] = None

    @classmethod
    def from_events(cls, events: Sequence[Mapping[str, Any]]) -> Self:
        steps = [_Event.model_validate(event) for event in events]
        start = cls.model_validate(last(step.message for step in steps) or {})
        counts = last(step.usage for step in steps) or {}
        return cls.model_validate(
            {
                "content": [step.content_block or step.delta for step in steps],
                "stop_reason": last(step.delta.get("stop_reason") for step in steps if step.delta),
                "model": start.model,
                "usage": dict(start.usage or ()) | {name: count for name, count in counts.items() if count},
            }
        )

    def output(self) -> Output | None:
        if self.content is None and self.stop_reason is None:
            return None
        return Output(*split_content(self.content), self.stop_reason, has_content=bool(self.content))

    def billed(self) -> Reply:
        usage = self.usage or _Usage()
        return Reply(
            "",
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens,
            model_version=self.model,
            cached_tokens=usage.cache_read_input_tokens or 0,
            cache_write_tokens=usage.cache_creation_input_tokens,
            hour_cache_write_tokens=(usage.cache_creation or _CacheWrites()).ephemeral_1h_input_tokens,
            service_tier=usage.speed,  # Its own `service_tier` is capacity bought ahead, and has no price.
        )


class AnthropicChat(WithBatches):
    default_max_tokens = 8192  # The service requires a limit, and thinking counts against it.
    efforts = ("none", "low", "medium", "high", "xhigh", "max")
    prompt_fields = ("model", "messages", "system")
    streaming: ClassVar[Settings] = {"stream": True}

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        from anthropic import Anthropic

        super().__init__(model_name, spec=spec)
        self.client = Anthropic(
            api_key=self.key,
            base_url=self.address.removesuffix("/v1"),
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
        )

    def batch_service(self) -> BatchService:
        return AnthropicBatches(self)

    @classmethod
    def check(cls, spec: ModelSpec) -> None:
        super().check(spec)
        if spec.temperature > 1:
            raise InputError(f"{spec.name}: anthropic takes a temperature from 0 to 1.")
        too_large = spec.frames > MANY_PICTURES and spec.frame_size > LARGEST_OF_MANY
        if "video" in (spec.modalities or ()) and (spec.frames > MOST_PICTURES or too_large):
            raise InputError(
                f"{spec.name}: anthropic takes at most {MOST_PICTURES} pictures, and at most {MANY_PICTURES} "
                f"if they are over {LARGEST_OF_MANY} pixels. Use fewer or smaller frames."
            )

    @classmethod
    def temperature_sent(cls, spec: ModelSpec) -> float | None:
        # Some models refuse the two together, and only top_p is the user's.
        is_left_out = "temperature" not in spec.model_fields_set
        return None if spec.is_given("top_p") and is_left_out else spec.temperature

    @classmethod
    def fields(cls, settings: Settings, schema: Mapping[str, Any] | None) -> dict[str, Any]:
        fields = dict(settings)
        output: dict[str, Any] = {"format": {"type": "json_schema", "schema": schema}} if schema else {}
        match fields.pop("reasoning_effort", None):
            case "none":
                fields["thinking"] = {"type": "disabled"}
            case str(effort):
                output["effort"] = effort
        return fields | ({"output_config": output} if output else {})

    def send(self, request: Request, settings: Settings) -> Reply:
        # The SDK's plain post: messages.create takes no temperature, and does not check the reply.
        body = self.body(request, settings, self.spec.extra_body)
        answer = self.client.post("/v1/messages", cast_to=bytes, content=body)
        return read_response(AnthropicMessage, answer.decode(errors="replace"), self.address)

    def body(self, request: Request, settings: Settings, extra_body: Mapping[str, Any]) -> bytes:
        messages = [_message(message) for message in request.messages if message.role != "system"]
        body: dict[str, Any] = {"model": self.model_name, "messages": messages}
        body |= self.fields(settings, request.schema)
        if system := system_text(request):
            body["system"] = system
        return json_body(merged(body, extra_body))

    def list_models(self) -> list[str]:
        return [model.id for model in self.client.models.list(limit=1000, timeout=SIDE_CALL_SECONDS).data]


def _message(message: Message) -> dict[str, Any]:
    pictures = [payload.base64 for part in message.media for payload in payloads(part)]
    sizes = [len(picture) for picture in pictures]
    if sum(sizes) > REQUEST_BYTES or max(sizes, default=0) > PICTURE_BYTES:
        raise CallError(
            f"the frames come to {sum(sizes) / 1e6:.0f} MB, and anthropic takes 32 MB a request "
            "and 5 MB a picture. Use fewer or smaller frames."
        )
    blocks = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": picture}}
        for picture in pictures
    ]
    content = [*blocks, {"type": "text", "text": message.content}] if blocks else message.content
    return {"role": message.role, "content": content}


PATH = "/v1/messages/batches"
# A line's error has a type where an ordinary call's has a status.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchService):
    """A batch is sent whole and carries no name, so a lost one is found by its time, size and results."""

    most_requests = 100_000
    most_bytes = 240_000_000
    chat: AnthropicChat

    def line(self, request_id: str, request: Request, settings: Settings) -> Line:
        body = self.chat.body(request, unstreamed(settings), self.extra_body)
        return Line(json_body_with({"custom_id": request_id}, "params", body))

    def submit(self, name: str, lines: Path) -> str:
        headers = {"Content-Length": str(self._prepare(lambda: sum(map(len, _body(lines)))))}

        def create() -> object:
            # The SDK's plain post: batches.create would hold all the requests in memory, twice.
            client = self.chat.client
            answer = client.post(PATH, cast_to=bytes, content=_body(lines), options={"headers": headers})
            return json.loads(answer)["id"]

        return self._create(create)

    def find(self, name: str, began: datetime, count: int, known: Collection[str]) -> list[Found]:
        batches, began = self._ask(lambda: self._listed(began, count))
        doubtful = []
        for batch in batches:
            if batch.id in known:
                continue
            has_ended = batch.processing_status == "ended"
            found = self._by_results(name, batch.id) if has_ended else Found(batch.id, False)
            if found and found.is_certain:
                return [found]
            if found and batch.created_at >= began - DOUBT_SKEW:
                doubtful.append(found)
        return doubtful

    def _listed(self, began: datetime, count: int) -> tuple[list[MessageBatch], datetime]:
        """The recent batches of `count` requests, and `began` by the service's clock if that is behind."""
        answer = self.chat.client.messages.batches.with_raw_response.list(limit=100)
        with suppress(ValueError, TypeError):
            ahead = parsedate_to_datetime(answer.headers.get("date", "")) - datetime.now(UTC)
            began += min(ahead, timedelta(0))
        batches = []
        for page in answer.parse().iter_pages():
            recent = [batch for batch in page.data if batch.created_at >= began - CLOCK_SKEW]
            batches += [batch for batch in recent if _count(batch) == count]
            if len(recent) < len(page.data):
                break
        return batches, began

    def progress(self, batch_id: str) -> Progress:
        batch = self._batch(batch_id)
        if batch.processing_status != "ended":
            return Progress(None)
        counts = batch.request_counts
        return Progress("cancelled" if counts.canceled else "expired" if counts.expired else "completed")

    def _batch(self, batch_id: str) -> MessageBatch:
        return self._look_up(
            batch_id, lambda: self.chat.client.messages.batches.retrieve(batch_id), "request_counts"
        )

    def _result_lines(self, batch_id: str) -> Iterator[bytes]:
        batch = self._batch(batch_id)
        if batch.archived_at:
            raise ResultsGoneError(f"the results of batch {batch_id} are no longer there: it is archived.")
        if not batch.results_url:
            raise TransientError(f"the results of batch {batch_id} are not there yet.")
        fetch = partial(self._fetch, batch_id, batch.results_url)
        return self._download(fetch, batch.request_counts.succeeded or 0)

    def _fetch(self, batch_id: str, results_url: str, file: IO[bytes]) -> None:
        """Not by batches.results, which takes the key to whichever host `results_url` names."""
        import httpx2
        from anthropic import NotFoundError

        path = f"{PATH}/{quote(batch_id, safe='')}/results"
        try:
            response = self.chat.client.get(path, cast_to=httpx2.Response, stream=True)
        except NotFoundError as error:
            request = httpx2.Request("GET", results_url, headers=error.request.headers)
            follow(self.chat.http, self.chat.address, request, file)
            return
        try:
            file.writelines(response.iter_bytes())
        finally:
            response.close()

    def _reply(self, result: Result) -> Reply:
        result = object_at(result, "result")
        match result["type"]:
            case "expired":
                raise ExpiredError("the batch expired before this request's turn.")
            case "canceled":
                raise CancelledError("the batch was cancelled before this request's turn.")
            case "errored":
                error = object_at(object_at(result, "error"), "error") or object_at(result, "error")
                status = _STATUSES.get(str(error.get("type")), 500)
                raise ServiceError.of(status, error)
        return read_response(AnthropicMessage, json.dumps(result["message"]), self.chat.address)

    def _cancel(self, batch_id: str) -> object:
        return self.chat.client.messages.batches.cancel(batch_id)

    def clean_up(self, name: str, batch_id: str | None, uploads: Collection[str]) -> None:
        """Nothing was uploaded, and to delete the batch would be to delete its results."""


def _count(batch: MessageBatch) -> int:
    counts = batch.request_counts
    return counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired


def _body(lines: Path) -> Iterator[bytes]:
    yield b'{"requests":['
    with lines.open("rb") as stream:
        for number, line in enumerate(filter(bytes.strip, stream)):
            yield b"," + line if number else line
    yield b"]}"
