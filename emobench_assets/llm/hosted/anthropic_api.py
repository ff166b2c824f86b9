"""Anthropic's messages."""

from typing import Any

from pydantic import BaseModel

from emobench_assets.errors import InputError
from emobench_assets.llm.base import CallError, Message, Reply, Request, StopReason
from emobench_assets.llm.hosted.chat import SIDE_CALL_SECONDS, Count, Detail, HostedChat, Settings
from emobench_assets.llm.hosted.payloads import payloads
from emobench_assets.llm.spec import ModelSpec

MOST_PICTURES = 100
MANY_PICTURES = 20
LARGEST_OF_MANY = 2000
PICTURE_BYTES = 5 * 2**20
REQUEST_BYTES = 32_000_000
STOPS: dict[str | None, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


class _Block(BaseModel):
    type: str
    text: str = ""


class _Usage(BaseModel):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None

    @property
    def prompt_tokens(self) -> int | None:
        """`input_tokens` leaves out what went into or came from a cache, which a gateway may turn on."""
        cached = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return None if self.input_tokens is None else self.input_tokens + cached


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    model: Detail[str] = None
    usage: Detail[_Usage] = None


class AnthropicChat(HostedChat):
    default_max_tokens = 8192  # The service requires a limit, and thinking counts against it.

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        from anthropic import Anthropic

        super().__init__(model_name, spec=spec)
        self._client = Anthropic(
            api_key=self.key,
            base_url=self.address.removesuffix("/v1"),
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
        )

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

    def send(self, request: Request, settings: Settings) -> Reply:
        messages = [_message(message) for message in request.messages if message.role != "system"]
        body: dict[str, Any] = {"model": self.model_name, "messages": messages, **settings}
        if system := "\n\n".join(message.content for message in request.messages if message.role == "system"):
            body["system"] = system
        # The SDK's plain post: messages.create takes no temperature, and does not check the reply.
        answer = self._client.post("/v1/messages", cast_to=bytes, body=body)
        message = self.parse(_Message, answer.decode(errors="replace"))
        if not (message.content or message.stop_reason):
            raise CallError("the service broke off its reply (stop_reason: None).")
        usage = message.usage or _Usage()
        return Reply(
            "".join(block.text for block in message.content if block.type == "text"),
            STOPS.get(message.stop_reason, "stop"),
            usage.prompt_tokens,
            usage.output_tokens,
            message.model,
            cached_tokens=usage.cache_read_input_tokens or 0,
        )

    def list_models(self) -> list[str]:
        return [model.id for model in self._client.models.list(limit=1000, timeout=SIDE_CALL_SECONDS).data]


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
