"""OpenAI's chat completions, and the services that speak them."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from emobench_assets.llm.base import CallError, Message, Reply, Request, StopReason, VideoForm
from emobench_assets.llm.hosted.chat import SIDE_CALL_SECONDS, Count, Detail, HostedChat, Settings
from emobench_assets.llm.hosted.payloads import Payload, payloads
from emobench_assets.llm.spec import Modality, ModelSpec

STOPS: dict[str | None, StopReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "blocked",
}
BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class _Block(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Block] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: Count = None
    audio_tokens: Count = None


class _Usage(BaseModel):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: Detail[_Details] = None

    @property
    def output_tokens(self) -> int | None:
        if self.prompt_tokens is None or self.total_tokens is None:
            return self.completion_tokens
        # Some services count reasoning in the total alone, and bill it as output.
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: Detail[str] = None
    usage: Detail[_Usage] = None


class CompatibleChat(HostedChat):
    """Another company's service, which is told nothing of the user's OpenAI account."""

    fallbacks: ClassVar[Mapping[str, str | None]] = {
        "temperature": None,
        "max_tokens": "max_completion_tokens",
        "max_completion_tokens": None,
    }

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        from openai import OpenAI, omit

        super().__init__(model_name, spec=spec)
        # A key left unset would be filled in from OpenAI's variables.
        self._client = OpenAI(
            api_key=self.key or "none",
            admin_api_key="",
            base_url=self.address,
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
        )
        self._headers: dict[str, Any] = dict.fromkeys(self._withheld_headers(), omit)
        self._headers["Authorization"] = f"Bearer {self.key}" if self.key else omit

    def _withheld_headers(self) -> list[str]:
        custom = [
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        return ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]

    @classmethod
    def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
        # Few models take sound, so it is sent only when it is named.
        return ("text", "video")

    def send(self, request: Request, settings: Settings) -> Reply:
        body = {"model": self.model_name, "messages": [_message(m) for m in request.messages], **settings}
        # The SDK's plain post: chat.completions.create would check each frame's type and not the reply's.
        answer = self._client.post(
            "/chat/completions", cast_to=bytes, body=body, options={"headers": self._headers}
        )
        return _reply(self.parse(_Completion, answer.decode(errors="replace")))

    def list_models(self) -> list[str]:
        listing: Any = self._client.get(
            "/models", cast_to=object, options={"headers": self._headers, "timeout": SIDE_CALL_SECONDS}
        )
        # Together sends the bare list.
        return [str(model["id"]) for model in (listing if isinstance(listing, list) else listing["data"])]


class OpenAIChat(CompatibleChat):
    takes = ("text", "video", "audio")

    def _withheld_headers(self) -> list[str]:
        return []


class OpenKeyChat(CompatibleChat):
    """Any OpenAI-compatible server."""

    takes = ("text", "video", "audio")

    @classmethod
    def video_form(cls, spec: ModelSpec) -> VideoForm:
        return "clip without sound" if spec.video_url else "frames"


def _message(message: Message) -> dict[str, Any]:
    media = [_block(payload) for part in message.media for payload in payloads(part)]
    content = [*media, {"type": "text", "text": message.content}] if media else message.content
    return {"role": message.role, "content": content}


def _block(payload: Payload) -> dict[str, Any]:
    kind, _, encoding = payload.mime_type.partition("/")
    if kind == "audio":
        return {"type": "input_audio", "input_audio": {"data": payload.base64, "format": encoding}}
    return {"type": f"{kind}_url", f"{kind}_url": {"url": payload.url}}


def _reply(completion: _Completion) -> Reply:
    choice = completion.choices[0]
    content, refusal = choice.message.content, choice.message.refusal
    if choice.finish_reason in BROKEN_OFF or content is refusal is choice.finish_reason is None:
        raise CallError(f"the service broke off its reply (finish_reason: {choice.finish_reason}).")
    text = "".join(block.text for block in content) if isinstance(content, list) else content
    usage = completion.usage or _Usage()
    details = usage.prompt_tokens_details or _Details()
    return Reply(
        text or refusal or "",
        "refused" if refusal else STOPS.get(choice.finish_reason, "stop"),
        usage.prompt_tokens,
        usage.output_tokens,
        completion.model,
        cached_tokens=details.cached_tokens or 0,
        audio_tokens=details.audio_tokens or 0,
    )
