"""Gemini's generateContent, which takes a clip whole, and its batch jobs."""

from __future__ import annotations

import json
import logging
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from emobench_assets.llm.base import Message, Reply, Request, TransientError, VideoForm
from emobench_assets.llm.hosted.batch_service import (
    BatchService,
    CancelledError,
    Ending,
    Found,
    Line,
    Progress,
    Result,
    WithBatches,
    object_at,
)
from emobench_assets.llm.hosted.chat import SIDE_CALL_SECONDS, json_body, merged, respelled, system_text
from emobench_assets.llm.hosted.responses import (
    NO_CAUSE_GIVEN,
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
from emobench_assets.media.parts import MediaError, Payload, Video, payloads

if TYPE_CHECKING:
    from google.genai.types import BatchJob, File
    from pydantic import BaseModel

logger = logging.getLogger(__name__)

INLINE_BYTES = (20_000_000 - 100_000) * 3 // 4
"""What fits in a 20 MB request once it is base64, with room for the prompt."""
HIGHEST_FPS = 24.0
POLL_SECONDS = 1.0

Uploader = Callable[[Payload], "File"]


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _Content(_Wire):
    parts: Content | None = None


class _Candidate(_Wire):
    content: _Content | None = None
    finish_reason: Lenient[str] = None

    @property
    def text_and_reasoning(self) -> tuple[str, str]:
        return split_content(self.content and self.content.parts)


class _Feedback(_Wire):
    block_reason: Lenient[str] = None


class _Share(_Wire):
    modality: str = ""
    token_count: Count = None


class _Usage(_Wire):
    prompt_token_count: Count = None
    candidates_token_count: Count = None
    thoughts_token_count: Count = None
    cached_content_token_count: Count = None
    prompt_tokens_details: list[_Share] = []
    service_tier: Lenient[str] = None


class GeminiResponse(_Wire, Response):
    candidates: Lenient[list[_Candidate]] = []
    prompt_feedback: Lenient[_Feedback] = None
    usage_metadata: Lenient[_Usage] = None
    model_version: Lenient[str] = None

    @classmethod
    def from_events(cls, events: Sequence[Mapping[str, Any]]) -> Self:
        chunks = [cls.model_validate(event) for event in events]
        pieces = [chunk.candidates[0] for chunk in chunks if chunk.candidates]
        texts = [piece.text_and_reasoning for piece in pieces]
        parts: Content = [
            part for text, thought in texts for part in (text, {"text": thought, "thought": True})
        ]
        whole = _Candidate(content=_Content(parts=parts), finish_reason=last(p.finish_reason for p in pieces))
        return cls(
            candidates=[whole] if pieces else [],
            prompt_feedback=last(chunk.prompt_feedback for chunk in chunks),
            usage_metadata=last(chunk.usage_metadata for chunk in chunks),
            model_version=last(chunk.model_version for chunk in chunks),
        )

    def output(self) -> Output | None:
        if self.candidates:
            first = self.candidates[0]
            has_parts = bool(first.content and first.content.parts)
            is_blocked = first.finish_reason == NO_CAUSE_GIVEN
            return Output(
                *first.text_and_reasoning, first.finish_reason, "blocked" if is_blocked else None, has_parts
            )
        if self.candidates is None or not (self.prompt_feedback or self.usage_metadata):
            return None
        return Output("", "", (self.prompt_feedback or _Feedback()).block_reason or NO_CAUSE_GIVEN, "blocked")

    def billed(self) -> Reply:
        usage = self.usage_metadata or _Usage()
        # Gemini leaves out a count of 0, and bills thinking as output.
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return Reply(
            "",
            input_tokens=usage.prompt_token_count,
            output_tokens=output if self.usage_metadata else None,
            model_version=self.model_version,
            cached_tokens=usage.cached_content_token_count or 0,
            audio_tokens=sum(
                s.token_count or 0 for s in usage.prompt_tokens_details if s.modality == "AUDIO"
            ),
            service_tier=usage.service_tier,
        )


class GeminiChat(WithBatches):
    takes = ("text", "video", "audio")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh")
    prompt_fields = ("model", "contents", "systemInstruction")
    max_tokens_name = "max_output_tokens"
    fallbacks: ClassVar[Mapping[str, str | None]] = {"temperature": None, "max_output_tokens": None}

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        from google.genai import Client, types

        super().__init__(model_name, spec=spec)
        root, _, version = self.address.rpartition("/")
        has_version = version in ("v1", "v1beta", "v1alpha")
        options = types.HttpOptions(
            base_url=root if has_version else self.address,
            api_version=version if has_version else None,
            timeout=max(1, round(spec.timeout * 1000)),
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_client=self.http,
        )
        self.client = Client(vertexai=False, api_key=self.key, http_options=options)
        self.api_root = self.address if has_version else f"{self.address}/v1beta"
        self._uploads: set[str] = set()

    def batch_service(self) -> BatchService:
        return GeminiBatches(self)

    @classmethod
    def video_form(cls, spec: ModelSpec) -> VideoForm:
        return "clip"

    @classmethod
    def fields(cls, settings: Settings, schema: Mapping[str, Any] | None) -> dict[str, Any]:
        config = dict(settings)
        match config.pop("reasoning_effort", None):
            case "none":
                config["thinking_config"] = {"thinking_budget": 0}
            case str(effort):
                config["thinking_config"] = {"thinking_level": effort.upper()}
        if schema:
            config |= {"response_mime_type": "application/json", "response_json_schema": schema}
        return {"generation_config": config}

    def send(self, request: Request, settings: Settings) -> Reply:
        from google.genai import errors, types

        config = types.GenerateContentConfig.model_validate(
            {
                **self.fields(settings, request.schema)["generation_config"],
                "http_options": {"extra_body": self.spec.extra_body} if self.spec.extra_body else None,
                "system_instruction": system_text(request) or None,
                "automatic_function_calling": {"disable": True},
                "automatic_continuation": False,
                "should_return_http_response": True,
            }
        )
        sent: dict[str, Any] = {}
        try:
            with ExitStack() as cleanup:
                contents: Any = self.contents(request, sent, lambda clip: self.upload(clip, cleanup))
                answer = self.client.models.generate_content(
                    model=self.model_name, contents=contents, config=config
                ).sdk_http_response
        except errors.APIError as error:
            raise ServiceError(error.code, json.dumps(error.details), error.response.headers) from None
        return replace(read_response(GeminiResponse, (answer and answer.body) or "", self.address), sent=sent)

    def list_models(self) -> list[str]:
        timeout = int(SIDE_CALL_SECONDS * 1000)
        models = self.client.models.list(config={"page_size": 1000, "http_options": {"timeout": timeout}})
        return [model.name.removeprefix("models/") for model in models.page if model.name]

    def close(self) -> None:
        # Left by requests that an interrupt cut short, or by a deletion that failed.
        left = [name for name in sorted(self._uploads) if not self.delete(name)]
        if left:
            logger.warning("Gemini keeps these uploads for 48 hours, as deleting failed: %s", ", ".join(left))
        super().close()

    def contents(self, request: Request, sent: dict[str, Any], upload: Uploader) -> list[dict[str, Any]]:
        """Notes in `sent` how the clip goes."""
        return [self._content(m, sent, upload) for m in request.messages if m.role != "system"]

    def _content(self, message: Message, sent: dict[str, Any], upload: Uploader) -> dict[str, Any]:
        parts = []
        for part in message.media:
            (payload,) = payloads(part)
            sent["uploaded"] = payload.size > INLINE_BYTES
            block: dict[str, Any] = (
                {"file_data": {"file_uri": upload(payload).uri, "mime_type": payload.mime_type}}
                if sent["uploaded"]
                else {"inline_data": {"data": payload.data, "mime_type": payload.mime_type}}
            )
            if isinstance(part, Video) and part.duration > 0:
                # Left alone, Gemini looks at one frame a second, whatever the variant says.
                sent["fps"] = min(HIGHEST_FPS, round(self.spec.frames / part.duration, 6))
                block["video_metadata"] = {"fps": sent["fps"]}
            parts.append(block)
        role = "model" if message.role == "assistant" else "user"
        return {"role": role, "parts": [*parts, {"text": message.content}]}

    def upload(self, payload: Payload, cleanup: ExitStack, name: str = "") -> File:
        # Named here, so that it can be deleted even if the answer to the upload is lost.
        name = name or f"files/emobench-{uuid.uuid4().hex[:24]}"
        self._uploads.add(name)
        cleanup.callback(lambda: self.delete(name))
        files = self.client.files
        with payload.open() as stream:
            file = files.upload(file=stream, config={"name": name, "mime_type": payload.mime_type})
        self._uploads.discard(name)
        name = file.name or name
        self._uploads.add(name)

        deadline = time.monotonic() + self.spec.timeout
        while file.state != "ACTIVE":
            if file.state == "FAILED":
                raise MediaError(f"Gemini could not process the clip: {file.error and file.error.message}.")
            if time.monotonic() > deadline:
                raise TransientError(f"Gemini was still processing the clip after {self.spec.timeout:g} s.")
            time.sleep(POLL_SECONDS)
            file = files.get(name=name)
        return file

    def keep(self, names: Collection[str]) -> None:
        """Spare these uploads at `close`."""
        self._uploads.difference_update(names)

    def delete(self, name: str) -> bool:
        try:
            self.client.files.delete(
                name=name, config={"http_options": {"timeout": int(SIDE_CALL_SECONDS * 1000)}}
            )
        except Exception as error:  # A reply that is paid for must not be lost to this.
            # Gemini answers 403 for a file that does not exist.
            if getattr(error, "code", None) not in (403, 404):
                return False
        self._uploads.discard(name)
        return True


_ENDINGS: dict[str | None, Ending] = {
    "JOB_STATE_SUCCEEDED": "completed",
    "JOB_STATE_PARTIALLY_SUCCEEDED": "completed",
    "JOB_STATE_FAILED": "failed",
    "JOB_STATE_EXPIRED": "expired",
    "JOB_STATE_CANCELLED": "cancelled",
}
# A line's error has one of gRPC's codes where an ordinary call's has a status.
_CANCELLED = 1
_STATUSES = {3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 10: 409, 11: 400, 14: 503, 16: 401}


class GeminiBatches(BatchService):
    # Far below the service's limits, as a job that expires gives none of its results.
    """A file of requests goes up, beside the clips that are too large to be in it."""

    most_requests = 1000
    most_bytes = 200_000_000
    id_field = "key"
    chat: GeminiChat

    def line(self, request_id: str, request: Request, settings: Settings) -> Line:
        from google.genai import types

        sent: dict[str, Any] = {}
        contents, uploads = self._ask(lambda: self._contents(request, sent))
        config = self.chat.fields(settings, request.schema)["generation_config"]
        body: dict[str, Any] = {
            "contents": [_wire(types.Content.model_validate(content)) for content in contents],
            "generationConfig": _wire(types.GenerationConfig.model_validate(config)),
        }
        if system := system_text(request):
            body["systemInstruction"] = {"parts": [{"text": system}], "role": "user"}
        body = merged(body, respelled(self.extra_body, body))
        return Line(json_body({"key": request_id, "request": body}), sent, uploads)

    def _contents(self, request: Request, sent: dict[str, Any]) -> tuple[list[dict[str, Any]], list[str]]:
        uploads: list[str] = []
        with self._keeping(uploads) as cleanup:

            def upload(clip: Payload) -> File:
                file = self.chat.upload(clip, cleanup)
                uploads.append(str(file.name))
                return file

            return self.chat.contents(request, sent, upload), uploads

    @contextmanager
    def _keeping(self, uploads: Collection[str]) -> Iterator[ExitStack]:
        """What is uploaded within is deleted only if that fails."""
        with ExitStack() as cleanup:
            yield cleanup
            cleanup.pop_all()
        self.chat.keep(uploads)

    def submit(self, name: str, lines: Path) -> str:
        file_name = self._prepare(lambda: self._upload(name, lines))
        batches, model = self.chat.client.batches, self.chat.model_name
        return self._create(
            lambda: batches.create(model=model, src=file_name, config={"display_name": name}).name
        )

    def _is_queue_full(self, error: ServiceError) -> bool:
        # Gemini may say no more than that some quota is exceeded.
        return super()._is_queue_full(error) or (error.status == 429 and not error.names_a_spent_quota)

    def _upload(self, name: str, lines: Path) -> str:
        self.chat.delete(_file_name(name))  # An earlier try may have left one, and a name is given only once.
        uploads: list[str] = []
        with self._keeping(uploads) as cleanup:
            file = self.chat.upload(Payload("application/jsonl", lines), cleanup, _file_name(name))
            uploads.append(str(file.name))
        return uploads[0]

    def find(self, name: str, began: datetime, count: int, known: Collection[str]) -> list[Found]:
        return self._ask(lambda: self._find(name))

    def _find(self, name: str) -> list[Found]:
        # To the end, as the listing's order is not documented; and by pages, as one may be empty.
        jobs = self.chat.client.batches.list(config={"page_size": 100})
        # The SDK takes any object for an empty listing, a gateway's error too.
        if not jobs.page and (error := self._get("batches").get("error")):
            raise TransientError(f"{self.chat.address} did not list its batches: {error}.")
        while True:
            for job in jobs.page:
                if job.display_name == name:
                    return [Found(str(job.name), True)]
            if not jobs.config.get("page_token"):
                return []
            jobs.next_page()

    def progress(self, batch_id: str) -> Progress:
        ending = _ENDINGS.get(self._job(batch_id).state)
        return Progress(ending, self._reason(batch_id) if ending == "failed" else None)

    def _job(self, batch_id: str) -> BatchJob:
        return self._look_up(batch_id, lambda: self.chat.client.batches.get(name=batch_id), "state")

    def _reason(self, batch_id: str) -> str | None:
        """Asked for again, as the SDK drops a job's error."""
        with suppress(Exception):  # Only a hint is lost.
            return self._redactor.message(self._get(batch_id)["error"]["message"])
        return None

    def _get(self, path: str) -> Any:
        url, headers = f"{self.chat.api_root}/{path}", {"x-goog-api-key": self.chat.key or ""}
        return self.chat.http.get(url, headers=headers, timeout=SIDE_CALL_SECONDS).raise_for_status().json()

    def _result_lines(self, batch_id: str) -> Iterator[bytes]:
        job = self._job(batch_id)
        is_complete = _ENDINGS.get(job.state) == "completed"
        if file_name := job.dest and job.dest.file_name:
            yield from self._download(lambda file: self._fetch(file_name, file), least=int(is_complete))
        elif is_complete:
            raise TransientError(f"batch {batch_id} is complete, but its results are not there yet.")

    def _fetch(self, file_name: str, file: IO[bytes]) -> None:
        destination: Any = file
        self.chat.client.files.download(file=file_name, destination=destination)

    def _reply(self, result: Result) -> Reply:
        error = object_at(result, "error") or object_at(result, "status")
        if object_at(result, "response") or not error:
            return read_response(GeminiResponse, json.dumps(result["response"]), self.chat.address)
        code = int(error.get("code") or 0)
        if code == _CANCELLED:
            raise CancelledError(str(error.get("message") or "the request was cancelled."))
        status = code if code >= 400 else _STATUSES.get(code, 500)
        raise ServiceError.of(status, error)

    def _cancel(self, batch_id: str) -> None:
        self.chat.client.batches.cancel(name=batch_id)

    def clean_up(self, name: str, batch_id: str | None, uploads: Collection[str]) -> None:
        self._warn_of([file for file in (_file_name(name), *uploads) if not self.chat.delete(file)])


def _file_name(name: str) -> str:
    return f"files/{name}"


def _wire(value: BaseModel) -> dict[str, Any]:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)
