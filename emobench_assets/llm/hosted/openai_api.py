"""OpenAI's chat completions and batches, and the other services that speak them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Final, Self, TypeVar

from pydantic import BaseModel

from emobench_assets.llm import prices
from emobench_assets.llm.base import (
    CallError,
    Message,
    Reply,
    Request,
    RunStoppedError,
    StopReason,
    TransientError,
)
from emobench_assets.llm.hosted.batch_service import (
    CLOCK_SKEW,
    DOUBT_SKEW,
    BatchService,
    CancelledError,
    Ending,
    ExpiredError,
    Found,
    Line,
    Progress,
    Result,
    WithBatches,
    object_at,
)
from emobench_assets.llm.hosted.chat import (
    SIDE_CALL_SECONDS,
    SOUND_IN_VIDEO,
    HostedChat,
    json_body,
    json_body_with,
    merged,
    unstreamed,
)
from emobench_assets.llm.hosted.responses import (
    TOP_LOGPROBS,
    Content,
    Count,
    Dollars,
    Lenient,
    Output,
    Response,
    ServiceError,
    Settings,
    Token,
    all_text,
    cut_off,
    last,
    read_response,
    split_content,
)
from emobench_assets.llm.spec import Modality, ModelSpec
from emobench_assets.media.parts import Payload, Video, payloads

if TYPE_CHECKING:
    from openai import OpenAI
    from openai.pagination import SyncCursorPage
    from openai.types import Batch, FileObject


class _Message(BaseModel):
    content: Content | None = None
    refusal: Lenient[str] = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None

    @property
    def reasoning_text(self) -> str:
        """A server that fills several of the fields says the same in each."""
        fields = self.reasoning_content, self.reasoning, self.reasoning_details
        return next(filter(None, map(all_text, fields)), "") or split_content(self.content)[1]


class _Logprobs(BaseModel):
    content: Lenient[list[Token]] = None


class _Choice(BaseModel):
    logprobs: Lenient[_Logprobs] = None
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: Lenient[str] = None

    @property
    def tokens(self) -> list[Token]:
        return (self.logprobs and self.logprobs.content) or []


class _Details(BaseModel):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    audio_tokens: Count = None


class _Costs(BaseModel):
    upstream_inference_cost: Lenient[Dollars] = None


class _Usage(BaseModel):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: Lenient[_Details] = None
    estimated_cost: Lenient[Dollars] = None
    cost: Lenient[Dollars] = None
    cost_details: Lenient[_Costs] = None
    is_byok: Lenient[bool] = None

    @property
    def dollars(self) -> float | None:
        """DeepInfra's figure, or OpenRouter's. With a key of the user's own, the latter is only its fee."""
        if self.cost is None:
            return self.estimated_cost
        upstream = (self.cost_details or _Costs()).upstream_inference_cost if self.is_byok else 0.0
        return None if upstream is None else self.cost + upstream

    @property
    def output_tokens(self) -> int | None:
        if self.prompt_tokens is None or self.total_tokens is None:
            return self.completion_tokens
        # Some services count reasoning in the total alone, and bill it as output.
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)


class Completion(Response):
    choices: Lenient[list[_Choice]] = None
    model: Lenient[str] = None
    service_tier: Lenient[str] = None
    usage: Lenient[_Usage] = None

    @classmethod
    def from_events(cls, events: Sequence[Mapping[str, Any]]) -> Self:
        chunks = [cls.model_validate(event) for event in events]
        choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
        pieces = [piece for choice in choices if (piece := choice.delta or choice.message)]
        message = _Message(
            content="".join(split_content(piece.content)[0] for piece in pieces),
            refusal="".join(piece.refusal or "" for piece in pieces),
            reasoning="".join(piece.reasoning_text for piece in pieces),
        )
        finish_reason = last(choice.finish_reason for choice in choices)
        logprobs = _Logprobs(content=[token for choice in choices for token in choice.tokens])
        return cls(
            choices=[_Choice(message=message, finish_reason=finish_reason, logprobs=logprobs)]
            if choices
            else None,
            model=last(chunk.model for chunk in chunks),
            service_tier=last(chunk.service_tier for chunk in chunks),
            usage=last(chunk.usage for chunk in chunks),
        )

    def output(self) -> Output | None:
        if not self.choices:
            return None
        choice = self.choices[0]
        message = choice.message or choice.delta or _Message()
        text = split_content(message.content)[0] or message.refusal or ""
        stop: StopReason | None = "refused" if message.refusal else None
        return Output(
            text,
            message.reasoning_text,
            choice.finish_reason,
            stop,
            message.content is not None,
            choice.tokens,
        )

    def billed(self) -> Reply:
        usage = self.usage or _Usage()
        details = usage.prompt_tokens_details or _Details()
        return Reply(
            "",
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens,
            model_version=self.model,
            cached_tokens=details.cached_tokens or 0,
            audio_tokens=details.audio_tokens or 0,
            cache_write_tokens=details.cache_write_tokens,
            service_tier=self.service_tier,
            cost=usage.dollars,
        )


class CompatibleChat(HostedChat):
    """Another company's service. Without OpenAI's SDK, it is told nothing of the user's OpenAI account."""

    takes_settings = (*HostedChat.takes_settings, "chat_template_kwargs", "probabilities")
    streaming: ClassVar[Settings] = {"stream": True, "stream_options": {"include_usage": True}}
    fallbacks: ClassVar[Mapping[str, str | None]] = {
        "temperature": None,
        "max_tokens": "max_completion_tokens",
        "max_completion_tokens": None,
        "stream_options": None,
    }

    @classmethod
    def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
        # Few models take sound, so it is sent only when it is named.
        return ("text", "video")

    @classmethod
    def fields(cls, settings: Settings, schema: Mapping[str, Any] | None) -> dict[str, Any]:
        form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        return {**settings, **({"response_format": form} if schema else {})}

    def send(self, request: Request, settings: Settings) -> Reply:
        try:
            with self.sdk_errors():
                answer = self._post("/chat/completions", self.body(request, settings, self.spec.extra_body))
            return read_response(Completion, answer.decode(errors="replace"), self.address, self.spec)
        except ServiceError as error:
            if error.kind != "cut off":
                raise
            prompt_tokens = prices.estimate(self.spec, [request]).input_tokens
            return prices.at_its_limit(self.spec, replace(cut_off(error), sent=settings), prompt_tokens)

    def body(self, request: Request, settings: Settings, extra_body: Mapping[str, Any]) -> bytes:
        body = {"model": self.model_name, "messages": [_message(m) for m in request.messages]}
        fields = self.fields(settings, request.schema) | (TOP_LOGPROBS if request.wants_probabilities else {})
        # Only with a track: vLLM fails when it is told to use the sound of a clip that has none.
        if any(isinstance(part, Video) and part.has_sound for m in request.messages for part in m.media):
            fields |= SOUND_IN_VIDEO
        return json_body(merged(body | fields, extra_body))

    def list_models(self) -> list[str]:
        listing = json.loads(self._get("/models"))
        # Together sends the bare list.
        return [str(model["id"]) for model in (listing if isinstance(listing, list) else listing["data"])]

    def _post(self, path: str, body: bytes) -> bytes:
        return (
            self.http.post(self._url(path), content=body, headers=self.headers()).raise_for_status().content
        )

    def _get(self, path: str) -> bytes:
        answer = self.http.get(self._url(path), headers=self.headers(), timeout=SIDE_CALL_SECONDS)
        return answer.raise_for_status().content

    def _url(self, path: str) -> str:
        return self.address.rstrip("/") + path

    def headers(self) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return {"Accept": "application/json", "Content-Type": "application/json", **key}

    def sdk_client(self) -> OpenAI:
        from openai import OpenAI

        return OpenAI(
            api_key=self.key or "none",
            admin_api_key="",
            base_url=self.address,
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
        )


class DeepInfraChat(CompatibleChat, WithBatches):
    def batch_service(self) -> BatchService:
        return OpenAIBatches(self, is_openai=False)


class OpenAIChat(CompatibleChat, WithBatches):
    """Through the SDK, which adds the account's organisation, project and headers from the environment."""

    takes = ("text", "video", "audio")
    takes_settings = ("constrained", "top_p", "reasoning_effort", "extra_body", "probabilities")
    more_room_name = "max_completion_tokens"

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        super().__init__(model_name, spec=spec)
        self._client = self.sdk_client()

    def batch_service(self) -> BatchService:
        return OpenAIBatches(self, is_openai=True)

    def _post(self, path: str, body: bytes) -> bytes:
        # The SDK's plain post: chat.completions.create would check each frame's type and not the reply's.
        return self._client.post(path, cast_to=bytes, content=body, options={"headers": self.headers()})

    def _get(self, path: str) -> bytes:
        return self._client.get(
            path, cast_to=bytes, options={"headers": self.headers(), "timeout": SIDE_CALL_SECONDS}
        )


def _message(message: Message) -> dict[str, Any]:
    media = [_block(payload) for part in message.media for payload in payloads(part)]
    content = [*media, {"type": "text", "text": message.content}] if media else message.content
    return {"role": message.role, "content": content}


def _block(payload: Payload) -> dict[str, Any]:
    kind, _, encoding = payload.mime_type.partition("/")
    if kind == "audio":
        return {"type": "input_audio", "input_audio": {"data": payload.base64, "format": encoding}}
    return {"type": f"{kind}_url", f"{kind}_url": {"url": payload.url}}


Item = TypeVar("Item", "Batch", "FileObject")

ENDPOINT: Final = "/v1/chat/completions"
NAME_FIELD = "emobench_batch"
_ENDINGS: dict[str, Ending] = {
    "completed": "completed",
    "failed": "failed",
    "expired": "expired",
    "cancelled": "cancelled",
}
_UNANSWERED = {"expired": ExpiredError, "cancelled": CancelledError}
"""By DeepInfra's codes. OpenAI's start with "batch_"."""


class OpenAIBatches(BatchService):
    """A file of requests goes up, and files of results and of errors come back. DeepInfra has them too."""

    most_requests = 50_000
    most_bytes = 190_000_000
    chat: CompatibleChat

    def __init__(self, chat: CompatibleChat, is_openai: bool) -> None:
        from openai import omit

        super().__init__(chat)
        client = chat.sdk_client()
        # The SDK takes headers from the user's OpenAI account, which no other company may see.
        withheld: dict[str, Any] = {} if is_openai else dict.fromkeys(client.default_headers, omit)
        headers = chat.headers()
        withheld = {name: value for name, value in withheld.items() if name.title() not in headers}
        self._client = client.with_options(default_headers=withheld | headers)

    def line(self, request_id: str, request: Request, settings: Settings) -> Line:
        body = self.chat.body(request, unstreamed(settings), self.extra_body)
        return Line(
            json_body_with({"custom_id": request_id, "method": "POST", "url": ENDPOINT}, "body", body)
        )

    def submit(self, name: str, lines: Path) -> str:
        file_id = self._prepare(lambda: self._upload(name, lines))
        create = partial(self._client.batches.create, endpoint=ENDPOINT, completion_window="24h")
        return self._create(lambda: create(input_file_id=file_id, metadata={NAME_FIELD: name}).id)

    def _upload(self, name: str, lines: Path) -> str:
        with lines.open("rb") as stream:
            file = (_file_name(name), stream, "application/jsonl")
            return self._client.files.create(file=file, purpose="batch").id

    def find(self, name: str, began: datetime, count: int, known: Collection[str]) -> list[Found]:
        earliest = (began - CLOCK_SKEW).timestamp()
        batches = self._ask(lambda: _listed(self._client.batches.list(limit=100), earliest))
        unnamed = []
        for batch in batches:
            named = (batch.metadata or {}).get(NAME_FIELD)
            if named == name:
                return [Found(batch.id, True)]
            if not named and batch.id not in known:
                unnamed.append(batch)
        # Not every server gives the metadata back.
        found = [match for batch in unnamed if (match := self._identify(batch, name, began, count))]
        return [match for match in found if match.is_certain][:1] or found

    def _identify(self, batch: Batch, name: str, began: datetime, count: int) -> Found | None:
        # Requests are counted only once the file has been validated.
        if batch.request_counts and batch.request_counts.total not in (None, 0, count):
            return None
        try:
            file_name = self._ask(lambda: self._client.files.retrieve(batch.input_file_id).filename)
        except TransientError:
            raise
        except (CallError, RunStoppedError):
            file_name = ""
        if file_name:
            return Found(batch.id, True) if name in file_name else None
        found = self._by_results(name, batch.id) if batch.status in _ENDINGS else Found(batch.id, False)
        is_early = _is_before(batch, (began - DOUBT_SKEW).timestamp())
        return None if found and is_early and not found.is_certain else found

    def progress(self, batch_id: str) -> Progress:
        batch = self._batch(batch_id)
        errors = (batch.errors.data if batch.errors else None) or ()
        # A fault of the whole file is repeated for each of its lines.
        reason = " ".join(dict.fromkeys(str(error.message or error.code) for error in errors))
        is_queue_full = not batch.output_file_id and any(e.code == "token_limit_exceeded" for e in errors)
        return Progress(_ENDINGS.get(batch.status), self._redactor.message(reason) or None, is_queue_full)

    def _batch(self, batch_id: str) -> Batch:
        return self._look_up(batch_id, lambda: self._client.batches.retrieve(batch_id), "status")

    def _result_lines(self, batch_id: str) -> Iterator[bytes]:
        batch = self._batch(batch_id)
        answered = (batch.request_counts.completed if batch.request_counts else 0) or 0
        if batch.output_file_id:
            yield from self._download(partial(self._fetch, batch.output_file_id), answered)
        elif batch.status == "completed" and (answered or not batch.error_file_id):
            raise TransientError(f"batch {batch_id} is complete, but its results are not there yet.")
        if batch.error_file_id:
            yield from self._download(partial(self._fetch, batch.error_file_id))

    def _fetch(self, file_id: str, file: IO[bytes]) -> None:
        with self._client.files.with_streaming_response.content(file_id) as response:
            file.writelines(response.iter_bytes())

    def _reply(self, result: Result) -> Reply:
        response = object_at(result, "response")
        body = object_at(response, "body") or {"error": result["error"]}
        error = object_at(result, "error") or object_at(body, "error")
        code = str(error.get("code")).removeprefix("batch_")
        if "choices" not in body and code in _UNANSWERED:
            raise _UNANSWERED[code](str(error.get("message") or code))
        if (status := int(response.get("status_code") or (400 if code == "invalid_request" else 200))) != 200:
            raise ServiceError(status, json.dumps(body, ensure_ascii=False))
        return read_response(Completion, json.dumps(body), self.chat.address, self.chat.spec)

    def _cancel(self, batch_id: str) -> object:
        return self._client.batches.cancel(batch_id)

    def clean_up(self, name: str, batch_id: str | None, uploads: Collection[str]) -> None:
        # By its name, as an upload whose answer was lost has no id here, and belongs to no batch.
        files = self._client.with_options(timeout=SIDE_CALL_SECONDS).files
        try:
            for file in self._ask(lambda: _listed(files.list(purpose="batch"))):
                if file.filename == _file_name(name):
                    self._ask(partial(files.delete, file.id))
        except (CallError, RunStoppedError):
            self._warn_of([_file_name(name)])


def _file_name(name: str) -> str:
    return f"{name}.jsonl"


def _is_before(item: Batch | FileObject, time: float) -> bool:
    return isinstance(item.created_at, int | float) and 0 < item.created_at < time


def _listed(page: SyncCursorPage[Item], earliest: float = 0) -> list[Item]:
    """What was made since `earliest`. An answer that is no listing is an error, and never an empty one."""
    items: dict[str, Item] = {}
    while True:
        new = {item.id: item for item in page.data if item.id not in items}
        items |= new
        if not new and page.has_more:
            raise CallError("the service's listing does not go on to its next page.")
        listed = list(items.values())
        # Only a listing that starts with the newest can be left early.
        is_past = bool(new) and _is_before(listed[-1], min(earliest, listed[0].created_at or 0))
        if not new or is_past or not page.has_next_page():
            return [item for item in listed if not _is_before(item, earliest)]
        page = page.get_next_page()
