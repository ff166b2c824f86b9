"""Each service's requests, replies and errors, and what its documentation says that it rejects."""

import base64
import io
import json
import re
import time
import wave
from dataclasses import dataclass, field

from PIL import Image

INPUT_TOKENS = 100
OUTPUT_TOKENS = 10


@dataclass(frozen=True)
class Raw:
    """An answer sent as it stands; `body` is bytes or a JSON value."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Error:
    """An error in the format of the service that was called."""

    status: int
    message: str = "Something went wrong."
    headers: dict = field(default_factory=dict)


RESET = "reset"
STALL = "stall"
QUOTA = "quota"


@dataclass
class Call:
    """One request for a reply. `attempt` counts the calls with this text, from 1.

    A line of a batch has the `batch`, and its own `request_id`.
    """

    service: str
    model: str
    path: str
    body: dict
    headers: dict
    arrived: float = field(default_factory=time.time)
    attempt: int = 0
    batch: object = field(default=None, repr=False)
    request_id: str | None = None
    answered: float | None = None
    texts: list = field(default_factory=list)
    pictures: list = field(default_factory=list)
    sounds: list = field(default_factory=list)
    videos: list = field(default_factory=list)

    @property
    def text(self):
        return "\n".join(self.texts)


class RejectedError(Exception):
    def __init__(self, status, message, **fields):
        super().__init__(message)
        self.status, self.message, self.fields = status, message, fields


def require(condition, message, status=400, **fields):
    if not condition:
        raise RejectedError(status, message, **fields)


def only(body, names, message):
    for name in body:
        require(name in names.split(), message.format(name), param=name)


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def picture(data):
    try:
        return Image.open(io.BytesIO(data))
    except OSError:
        raise RejectedError(400, "Could not process image") from None


class OpenAI:
    name = "openai"

    @staticmethod
    def key(headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    @staticmethod
    def read(call, server):
        body = call.body
        known = "model messages temperature max_tokens max_completion_tokens top_p seed n stop stream user"
        known += " stream_options reasoning_effort response_format service_tier logprobs top_logprobs"
        known += " top_k chat_template_kwargs mm_processor_kwargs"  # vLLM's.
        only(body, known, "Unrecognized request argument supplied: {}")
        require(body.get("messages"), "Missing required parameter: 'messages'.")
        if server.reasoning:
            require(
                "max_tokens" not in body,
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
                param="max_tokens",
                code="unsupported_parameter",
            )
            require(
                body.get("temperature", 1) == 1,
                "Unsupported value: 'temperature' only supports the default (1) with this model.",
                param="temperature",
                code="unsupported_value",
            )
        for message in body["messages"]:
            require(
                message["role"] in ("system", "developer", "user", "assistant"), "Invalid value for 'role'."
            )
            for block in blocks(message["content"]):
                kind = block["type"]
                if kind == "text":
                    call.texts.append(block["text"])
                    continue
                require(kind in ("image_url", "video_url", "input_audio"), f"Invalid value: '{kind}'.")
                require(message["role"] == "user", "Media are only allowed for messages with role 'user'.")
                require(
                    not server.text_only, f"Invalid content type. {kind} is only supported by certain models."
                )
                if kind == "input_audio":
                    require(block[kind]["format"] in ("wav", "mp3"), "Invalid value for 'format'.")
                    call.sounds.append(base64.b64decode(block[kind]["data"], validate=True))
                    wave.open(io.BytesIO(call.sounds[-1])).close()
                    continue
                url = re.match(r"data:(image|video)/[\w.-]+;base64,", block[kind]["url"])
                require(url and kind.startswith(url[1]), "Invalid base64 URL.")
                data = base64.b64decode(block[kind]["url"][url.end() :], validate=True)
                call.pictures.append(picture(data)) if url[1] == "image" else call.videos.append(data)

    @staticmethod
    def reply(model, text):
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            ],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    @staticmethod
    def error(status, message, param=None, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": param, "code": code}}

    @staticmethod
    def listing(models):
        return {"object": "list", "data": [{"id": model, "object": "model"} for model in models]}

    @staticmethod
    def bad_key(key):
        return RejectedError(401, f"Incorrect API key provided: {key}.", code="invalid_api_key")

    @staticmethod
    def unknown_model(model):
        return RejectedError(404, f"The model `{model}` does not exist.", code="model_not_found")

    @staticmethod
    def spent_quota():
        return RejectedError(429, "You exceeded your current quota.", code="insufficient_quota")


class Anthropic:
    name = "anthropic"

    @staticmethod
    def key(headers):
        return headers.get("x-api-key") or OpenAI.key(headers)

    @staticmethod
    def read(call, server):
        body = call.body
        require(int(call.headers["content-length"]) <= 32 * 2**20, "Request exceeds the maximum size", 413)
        known = "model messages max_tokens system temperature top_p top_k stop_sequences stream metadata"
        known += " output_config thinking"
        only(body, known, "{}: Extra inputs are not permitted")
        require("max_tokens" in body, "max_tokens: Field required")
        require(0 <= body.get("temperature", 0) <= 1, "temperature: range: 0..1")
        require(
            not (server.reasoning and "temperature" in body), "`temperature` is deprecated for this model."
        )
        require(body.get("messages"), "messages: at least one message is required")
        call.texts += [block["text"] for block in blocks(body.get("system", []))]
        for message in body["messages"]:
            require(
                message["role"] in ("user", "assistant"), f'messages: Unexpected role "{message["role"]}".'
            )
            for block in blocks(message["content"]):
                require(block["type"] in ("text", "image"), f"Input tag '{block['type']}' is not expected")
                if block["type"] == "text":
                    require(block["text"].strip(), "messages: text content blocks must be non-empty")
                    call.texts.append(block["text"])
                    continue
                require(not server.text_only, f"'{call.model}' does not support image input.")
                source = block["source"]
                require(len(source["data"]) <= 5 * 2**20, "image exceeds 5 MB maximum")
                call.pictures.append(picture(base64.b64decode(source["data"], validate=True)))
                require(call.pictures[-1].get_format_mimetype() == source["media_type"], "Wrong media type")
        require(len(call.pictures) <= 100, "too much media: at most 100 images")
        largest = 2000 if len(call.pictures) > 20 else 8000
        require(
            all(max(p.size) <= largest for p in call.pictures), "image dimensions exceed max allowed size"
        )

    @staticmethod
    def reply(model, text):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}] if text else [],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    @staticmethod
    def error(status, message, **_):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 500: "api", 529: "overloaded"}
        kind = kinds.get(status, "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}

    @staticmethod
    def listing(models):
        return {"data": [{"id": model, "type": "model"} for model in models], "has_more": False}

    @staticmethod
    def bad_key(key):
        return RejectedError(401, f"invalid x-api-key: {key}")

    @staticmethod
    def unknown_model(model):
        return RejectedError(404, f"model: {model}")

    @staticmethod
    def spent_quota():
        return RejectedError(400, "Your credit balance is too low to access the Anthropic API.")


class Gemini:
    name = "gemini"

    @staticmethod
    def key(headers):
        return headers.get("x-goog-api-key", "")

    @staticmethod
    def read(call, server):
        body = call.body
        unknown = 'Invalid JSON payload received. Unknown name "{}": Cannot find field.'
        require(int(call.headers["content-length"]) <= 20 * 2**20, "Request payload size exceeds the limit.")
        only(body, "contents systemInstruction generationConfig safetySettings", unknown)
        config = body.get("generationConfig", {})
        known = "temperature maxOutputTokens topP topK seed candidateCount stopSequences"
        only(config, f"{known} thinkingConfig responseMimeType responseJsonSchema", unknown)
        require(
            not (server.reasoning and "temperature" in config), "temperature is not supported by this model."
        )
        require(body.get("contents"), "contents is not specified")
        call.texts += [part["text"] for part in body.get("systemInstruction", {}).get("parts", [])]
        for content in body["contents"]:
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            for part in content["parts"]:
                only(part, "text inlineData fileData videoMetadata", unknown)
                if "text" in part:
                    call.texts.append(part["text"])
                    continue
                require(not server.text_only, f"Video input modality is not enabled for models/{call.model}")
                require(0 < part.get("videoMetadata", {}).get("fps", 1) <= 24, "fps must be in (0, 24].")
                # Google's JSON takes a field's name in either spelling.
                media = {
                    k.replace("_", "").lower(): v
                    for k, v in (part.get("inlineData") or part["fileData"]).items()
                }
                if "data" in media:
                    data = base64.urlsafe_b64decode(media["data"])
                else:
                    upload = server.files.get(media["fileuri"].partition("/v1/")[2])
                    require(upload, "You do not have permission to access the File or it may not exist.", 403)
                    require(upload.state == "ACTIVE", "The File is not in an ACTIVE state.")
                    data = upload.data
                require(media["mimetype"].startswith(("audio/", "video/")), "Unsupported MIME type")
                (call.sounds if media["mimetype"].startswith("audio/") else call.videos).append(data)

    @staticmethod
    def reply(model, text):
        return {
            "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS},
            "modelVersion": model,
        }

    @staticmethod
    def error(status, message, details=(), **_):
        names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
        error = {"code": status, "message": message, "status": names.get(status, "INTERNAL")}
        return {"error": {**error, "details": list(details)}}

    @staticmethod
    def listing(models):
        return {"models": [{"name": f"models/{model}"} for model in models]}

    @staticmethod
    def bad_key(key):
        return RejectedError(400, f"API key not valid: {key}", details=[{"reason": "API_KEY_INVALID"}])

    @staticmethod
    def unknown_model(model):
        return RejectedError(404, f"models/{model} is not found for API version v1.")

    @staticmethod
    def spent_quota():
        violations = [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]
        details = [{"violations": violations}, {"retryDelay": "26s"}]
        return RejectedError(429, "You exceeded your current quota.", details=details)


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()
