"""Ollama, which cuts a prompt to its context without an error, and whose /v1 passes over most settings.

Its own API takes a context and can be told to cut nothing. Where only /v1 is reached, the context is measured.
"""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel

from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Message,
    Reply,
    Request,
    RunStoppedError,
    prompt_bytes,
)
from emobench_assets.llm.hosted.chat import SIDE_CALL_SECONDS, json_body, unstreamed
from emobench_assets.llm.hosted.openai_api import CompatibleChat
from emobench_assets.llm.hosted.responses import (
    TOP_LOGPROBS,
    Count,
    Lenient,
    Output,
    Response,
    ServiceError,
    Settings,
    Token,
    read_response,
)
from emobench_assets.media.parts import Frames, Sound, Video, payloads

FINGERPRINT = re.compile(rb'"system_fingerprint":\s*"fp_ollama"')

_LEAST_CONTEXT = 4096
_LARGEST_UNSTATED_CONTEXT = 131_072
_REPLY_TOKENS = 2048
_BYTES_PER_TOKEN = 3
_PICTURE_TOKENS = 768
"""What Ollama takes a picture to need, when it decides which turns fit."""
_OPTIONS_OF_V1 = ("seed", "stop", "frequency_penalty", "presence_penalty")
_OPTIONS = (
    *_OPTIONS_OF_V1,
    *(
        "min_p",
        "typical_p",
        "repeat_penalty",
        "repeat_last_n",
        "temperature",
        "top_p",
        "top_k",
        "num_predict",
    ),
    *("num_ctx", "num_keep", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap"),
)
_FIELDS = ("think", "format", "keep_alive")
_AS_OPTIONS = {"temperature": "temperature", "max_tokens": "num_predict"}
_HINTS = {"chat_template_kwargs": "To turn thinking off, use --reasoning-effort none."}


class _Message(BaseModel):
    content: Lenient[str] = None
    thinking: Lenient[str] = None


class _Chat(Response):
    model: Lenient[str] = None
    message: Lenient[_Message] = None
    done_reason: Lenient[str] = None
    prompt_eval_count: Count = None
    eval_count: Count = None
    logprobs: Lenient[list[Token]] = None

    @classmethod
    def from_events(cls, events: Sequence[Mapping[str, Any]]) -> Self:
        """Ollama sends no events, so these are no reply."""
        return cls()

    def output(self) -> Output | None:
        if (message := self.message) is None:
            return None
        return Output(message.content or "", message.thinking or "", self.done_reason, tokens=self.logprobs)

    def billed(self) -> Reply:
        return Reply("", "stop", self.prompt_eval_count, self.eval_count, self.model)


class _Model(BaseModel):
    capabilities: Lenient[list[str]] = None
    template: Lenient[str] = None
    parameters: Lenient[str] = None
    model_info: Lenient[dict[str, Any]] = None

    @property
    def family(self) -> str | None:
        return (self.model_info or {}).get("general.architecture")

    @property
    def largest_context(self) -> int:
        return int((self.model_info or {}).get(f"{self.family}.context_length") or _LARGEST_UNSTATED_CONTEXT)

    @property
    def own_context(self) -> int:
        """The one that its Modelfile sets, or 0."""
        found = re.search(r"^num_ctx\s+(\d+)", self.parameters or "", re.MULTILINE)
        return int(found[1]) if found else 0

    def lacks(self, capability: str) -> bool:
        return self.capabilities is not None and capability not in self.capabilities


class OllamaApi:
    """Ollama's own API. A change of context size reloads the model, so the context only grows, by doubling."""

    def __init__(self, chat: CompatibleChat) -> None:
        self._chat, self._spec, self._root = chat, chat.spec, chat.address.removesuffix("/v1")
        self._context = 0
        self._lock = threading.Lock()

    def is_there(self) -> bool:
        return self._root != self._chat.address and "version" in self._look("/api/version")

    def says_its_name(self) -> bool:
        """Other servers imitate parts of its API."""
        return self._text("/").startswith("Ollama is running")

    def send(self, request: Request, settings: Settings) -> Reply:
        self._check_media(request)
        body = self._body(request, settings)
        options = body["options"]
        largest = min(options.get("num_ctx") or self._model.largest_context, self._model.largest_context)
        # Without one, a reply would have whatever context an earlier request has left.
        limit = max(options.setdefault("num_predict", _REPLY_TOKENS), 0)
        needed = options.get("num_ctx") or _likely_tokens(request) + (limit or _REPLY_TOKENS)
        while True:
            context = min(self._context_for(needed), largest)
            needed, can_grow = 2 * context, context < largest
            if reply := self._ask(body | {"options": options | {"num_ctx": context}}):
                is_cut = (reply.input_tokens or 0) >= context
                lacked_room = reply.stop == "length" and (reply.output_tokens or limit) < limit
                if not (is_cut or (lacked_room and can_grow)):
                    return replace(reply, sent={"num_ctx": context, "num_predict": options["num_predict"]})
                request.keep_attempt(replace(reply, reason=f"the context of {context:,} tokens was full"))
            if not can_grow:
                way_out = (
                    "Raise num_ctx in extra_body" if "num_ctx" in options else "Use a model with more room"
                )
                raise CallError(
                    f"the prompt does not fit the model's context of {context:,} tokens. {way_out}, or send"
                    " fewer or smaller frames."
                )

    def _ask(self, body: Mapping[str, Any]) -> Reply | None:
        """None if the prompt does not fit."""
        chat = self._chat
        try:
            with chat.sdk_errors():
                answer = chat.http.post(
                    f"{self._root}/api/chat", content=json_body(body), headers=chat.headers()
                )
                answer.raise_for_status()
        except ServiceError as error:
            if error.kind == "too long":
                return None
            raise
        return read_response(_Chat, answer.content.decode(errors="replace"), chat.address)

    def _context_for(self, tokens: int) -> int:
        with self._lock:
            self._context = self._context or max(
                _LEAST_CONTEXT, self._model.own_context, self._loaded_context()
            )
            while self._context < tokens:
                self._context *= 2
            return self._context

    def _loaded_context(self) -> int:
        names = self._chat.model_name, f"{self._chat.model_name}:latest"
        loaded = self._look("/api/ps").get("models") or ()
        return max(
            (model.get("context_length") or 0 for model in loaded if model.get("name") in names), default=0
        )

    def _body(self, request: Request, settings: Settings) -> dict[str, Any]:
        options = {theirs: settings[ours] for ours, theirs in _AS_OPTIONS.items() if ours in settings}
        fields: dict[str, Any] = {"format": request.schema} if request.schema else {}
        fields |= TOP_LOGPROBS if request.wants_probabilities else {}
        for name, value in self._spec.parameters.items():
            if name == "reasoning_effort":
                fields["think"] = self._thinking(value)
            elif name in _OPTIONS:
                options[name] = value
            else:
                raise _no_effect(name, _HINTS.get(name, ""))
        for name, value in _flat(self._spec.extra_body).items():
            if name not in (*_OPTIONS, *_FIELDS):
                raise _no_effect(f"{name} in extra_body", f"It takes: {', '.join(_OPTIONS + _FIELDS)}.")
            if name in options or name in fields:
                raise RunStoppedError(
                    f"extra_body sets {name}, which emobench sets too. Leave it to its own setting."
                )
            (options if name in _OPTIONS else fields)[name] = value
        return fields | {
            "model": self._chat.model_name,
            "messages": [_message(message) for message in request.messages],
            # As through /v1, where top_p is 1 unless it is given.
            "options": {"top_p": 1.0} | options,
            "stream": False,
            "truncate": False,
            "shift": False,
        }

    def _thinking(self, effort: str) -> str | bool:
        model, setting = self._model, f"reasoning_effort {effort}"
        if model.lacks("thinking"):
            raise _no_effect(setting, "This model does not think.")
        has_levels = model.family in ("gptoss", "gpt-oss") or ".ThinkLevel" in (model.template or "")
        if has_levels and effort not in ("low", "medium", "high"):
            raise _no_effect(setting, "This model takes low, medium or high.")
        if model.family and not has_levels and effort != "none":
            raise _no_effect(setting, "This model has no levels: it thinks, unless the effort is none.")
        return effort != "none" and effort

    def _check_media(self, request: Request) -> None:
        """A model without the encoder would be given the rest of the prompt, with no error."""
        kinds = {type(part) for message in request.messages for part in message.media}
        if Video in kinds:
            raise RunStoppedError("Ollama takes frames, not clips. Leave out video_url and sound_in_video.")
        lost = {"video": self._model.lacks("vision"), "audio": self._model.lacks("audio")}
        if (Frames in kinds and lost["video"]) or (Sound in kinds and lost["audio"]):
            what = "pictures" if Frames in kinds and lost["video"] else "sound"
            rest = ",".join(name for name in self._spec.modalities or () if not lost.get(name))
            raise RunStoppedError(
                f"this model takes no {what}, and Ollama would drop what it cannot take. Use --modalities {rest}."
            )

    @cached_property
    def _model(self) -> _Model:
        return _Model.model_validate(self._look("/api/show", {"model": self._chat.model_name}))

    def _look(self, path: str, body: object = None) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(self._text(path, body)), dict):
                return found
        return {}

    def _text(self, path: str, body: object = None) -> str:
        """Empty after any fault. If that lasts, the request that follows meets it and reports it."""
        import httpx2

        with suppress(httpx2.HTTPError):
            answer = self._chat.http.request(
                "POST" if body else "GET",
                self._root + path,
                json=body,
                headers=self._chat.headers(),
                timeout=min(self._spec.timeout, SIDE_CALL_SECONDS),
            )
            return answer.raise_for_status().text
        return ""


class OllamaBehindProxy:
    """Ollama where only /v1 is reached. It counts a prompt after cutting it, so a long prompt measures its context."""

    def __init__(self, chat: CompatibleChat) -> None:
        self._chat = chat
        self._room, self._is_all = 0, False
        self._lock = threading.Lock()

    def check_settings(self) -> None:
        spec = self._chat.spec
        idle = [
            name for name in spec.parameters if name not in (*_OPTIONS_OF_V1, "top_p", "reasoning_effort")
        ]
        taken = (*_OPTIONS_OF_V1, "response_format", "reasoning")
        idle += [f"{name} in extra_body" for name in unstreamed(spec.extra_body) if name not in taken]
        if idle:
            raise _no_effect(idle[0], "Only its /v1 is reached here, and its /api takes more.")

    def check_context(self, request: Request, reply: Reply) -> None:
        """Raises unless the context has held the whole prompt, and the reply beside it."""
        *earlier, _ = request.messages
        # A turn or picture that does not fit is left out whole, so there must have been room for one more.
        turns = [len(turn.content.encode(errors="replace")) for turn in earlier if turn.role != "system"]
        pictures = _pictures(request)
        prompt = (reply.input_tokens or prompt_bytes(request)) + max(turns, default=0)
        if pictures:
            prompt = max(prompt, _likely_tokens(request)) + _PICTURE_TOKENS
        whole = max(prompt, (reply.input_tokens or 0) + (reply.output_tokens or 0))
        if whole < (room := self._measured(request, whole)):
            return
        remedy = (
            "Only its /v1 is reached here, which takes no context. Have the proxy pass on /api, or start Ollama"
            " with a larger OLLAMA_CONTEXT_LENGTH."
        )
        if prompt >= room:
            raise RunStoppedError(
                f"Ollama's context of {room:,} tokens is too short for the prompt. {remedy}"
            )
        raise CallError(
            f"the reply ran over Ollama's context of {room:,} tokens, which cuts the prompt. {remedy}"
        )

    def _measured(self, request: Request, needed: int) -> int:
        """How many tokens the context is known to hold."""
        with self._lock:
            if self._room <= needed and not self._is_all:
                words = 2 * needed
                filler = Request(request.key, (Message("user", "word " * words),))
                try:
                    counted = CompatibleChat.send(self._chat, filler, {"max_tokens": 1})
                except DoubtfulReplyError as error:
                    counted = error.reply
                request.keep_attempt(replace(counted, reason="a measurement of Ollama's context"))
                self._room = max(self._room, counted.input_tokens or 0)
                self._is_all = self._room < words
            return self._room


def _no_effect(setting: str, more: str) -> RunStoppedError:
    return RunStoppedError(f"{setting} would have no effect on Ollama. Leave it out. {more}".rstrip())


def _flat(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    """By Ollama's names. An option may stand by itself, as for /v1, or under `options`."""
    fields = unstreamed(extra_body)
    if isinstance(fields.get("options"), dict):
        fields |= fields.pop("options")
    if isinstance(fields.get("stop"), str):
        fields["stop"] = [fields["stop"]]
    match fields.get("response_format"):
        case {"type": "json_object"}:
            fields["format"] = "json"
        case {"json_schema": {"schema": schema}}:
            fields["format"] = schema
        case _:
            return fields
    del fields["response_format"]
    return fields


def _message(message: Message) -> dict[str, Any]:
    # Sound goes among the images too.
    media = [payload.base64 for part in message.media for payload in payloads(part)]
    return {"role": message.role, "content": message.content} | ({"images": media} if media else {})


def _pictures(request: Request) -> int:
    """A sound counts as one."""
    parts = (part for message in request.messages for part in message.media)
    return sum(len(part.times) if isinstance(part, Frames) else 1 for part in parts)


def _likely_tokens(request: Request) -> int:
    return prompt_bytes(request) // _BYTES_PER_TOKEN + _PICTURE_TOKENS * _pictures(request)
