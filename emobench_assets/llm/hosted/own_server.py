"""The `openkey` platform: any OpenAI-compatible server, with what Ollama, llama-server and vLLM need beyond that."""

import json
from contextlib import suppress
from functools import cached_property

from emobench_assets.llm.base import CallError, DoubtfulReplyError, Reply, Request, RunStoppedError, VideoForm
from emobench_assets.llm.hosted.ollama import FINGERPRINT, OllamaApi, OllamaBehindProxy
from emobench_assets.llm.hosted.openai_api import CompatibleChat
from emobench_assets.llm.hosted.responses import ServiceError, Settings
from emobench_assets.llm.spec import Modality, ModelSpec

_TRUST_FLAG = "--trust-request-mm-kwargs"


class OwnServerChat(CompatibleChat):
    """Any OpenAI-compatible server."""

    takes = ("text", "video", "audio")
    takes_settings = (*CompatibleChat.takes_settings, "sound_in_video")

    @classmethod
    def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
        return cls.takes if spec.sound_in_video else super().modalities(spec)

    @classmethod
    def video_form(cls, spec: ModelSpec) -> VideoForm:
        if spec.sound_in_video:
            return "clip with sound"
        return "clip without sound" if spec.video_url else "frames"

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        super().__init__(model_name, spec=spec)
        self._ollama, self._proxied = OllamaApi(self), OllamaBehindProxy(self)
        self._has_ollama_api = self._ollama.is_there() and self._ollama.says_its_name()
        self._has_fingerprint = self._is_proxied = False

    def send(self, request: Request, settings: Settings) -> Reply:
        if self._has_ollama_api:
            return self._ollama.send(request, settings)
        try:
            reply = super().send(request, settings)
        except DoubtfulReplyError as error:
            if whole := self._in_place_of(error.reply, request, settings):
                return whole
            raise
        return self._in_place_of(reply, request, settings) or reply

    def _post(self, path: str, body: bytes) -> bytes:
        answer = super()._post(path, body)
        if FINGERPRINT.search(answer):
            self._has_fingerprint = True
        return answer

    def _in_place_of(self, reply: Reply, request: Request, settings: Settings) -> Reply | None:
        """Ask again through Ollama's own API if the reply may be to a cut prompt. None if the reply stands."""
        try:
            if not self._has_fingerprint:
                self._check_room(reply, request.max_tokens or self.spec.max_tokens)
                return None
            if self._is_proxied or not self._ollama.is_there():
                self._is_proxied = True
                self._proxied.check_settings()
                self._proxied.check_context(request, reply)
                return None
        except Exception:
            request.keep_attempt(reply)
            raise
        request.keep_attempt(reply)
        self._has_ollama_api = True
        return self._ollama.send(request, settings)

    def _check_room(self, reply: Reply, limit: int | None) -> None:
        """llama-server ends a reply when its context is full, whatever max_tokens says."""
        if reply.stop != "length" or reply.output_tokens == limit:
            return
        context, trained = self._contexts
        if context < trained and (reply.input_tokens or 0) + (reply.output_tokens or 0) >= context:
            raise CallError(
                f"the server ended the reply because its context of {context:,} tokens was full. Start it with a"
                " larger --ctx-size, or choose a limit that fits with --max-tokens."
            )

    @cached_property
    def _contexts(self) -> tuple[int, int]:
        """The server's and the model's own, as llama-server lists them; or zeros."""
        with suppress(Exception):  # Other servers list other things, or nothing.
            models = json.loads(self._get("/models"))["data"]
            meta = next((model for model in models if model["id"] == self.model_name), models[0])["meta"]
            return int(meta["n_ctx"]), int(meta["n_ctx_train"])
        return 0, 0

    def translate_error(self, error: ServiceError, has_media: bool) -> CallError | RunStoppedError:
        if _TRUST_FLAG in error.message:
            return RunStoppedError(
                f"vLLM takes sound_in_video and mm_processor_kwargs only if it is started with {_TRUST_FLAG}. {error}"
            )
        return super().translate_error(error, has_media)
