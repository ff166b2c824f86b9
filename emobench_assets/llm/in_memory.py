"""Platforms made from what a Python program holds: a function, or a loaded transformers model."""

import traceback
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm.base import CallError, LLMChat, Message, RunStoppedError
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.local.checkpoint import modalities_of
from emobench_assets.llm.spec import MODALITIES, Modality, ModelSpec, refuse_settings

FUNCTION, LOADED = IN_MEMORY = ("python-function", "python-model")
"""Their names in a variant. No later run can reach them by these."""


class Turn(dict[str, str]):
    """A message as chat templates and SDKs take it. `role` and `content` are attributes too, as is `media`."""

    def __init__(self, message: Message) -> None:
        super().__init__(role=message.role, content=message.content)
        self.role, self.content, self.media = message.role, message.content, message.media


def function_platform(ask: Callable[[list[Turn]], str]) -> type[LLMChat]:
    if not callable(ask):
        raise InputError(f"ask must be a function of the messages, not {type(ask).__name__}.")

    class Function(LLMChat):
        takes = MODALITIES

        @classmethod
        def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
            return ("text",)

        @classmethod
        def check(cls, spec: ModelSpec) -> None:
            refuse_settings(spec, "temperature", "max_tokens", "precision")

        def chat(self, messages: list[Message]) -> list[str]:
            try:
                reply: object = ask(list(map(Turn, messages)))
            except (CallError, RunStoppedError):
                raise
            except Exception as error:
                # The first frame is this one, and the second the function's own.
                place = traceback.extract_tb(error.__traceback__)[:2][-1]
                raise CallError(
                    f"ask raised {type(error).__name__} at {place.filename}, line {place.lineno}: {error}"
                ) from error
            if not isinstance(reply, str):
                raise CallError(f"ask returned {type(reply).__name__}. It must return the reply as a string.")
            return [reply]

    return Function


def loaded_platform(model: Any, processor: Any) -> type[LLMChat]:
    if not (hasattr(model, "generate") and hasattr(model, "config")):
        raise InputError(
            f"model must be a transformers model that can generate, not {type(model).__name__}. Take it out of"
            " any wrapper, such as DistributedDataParallel; for a model's name, give platform='local'."
        )
    if not getattr(processor, "chat_template", None):
        raise InputError("processor must be the model's tokenizer or processor, with a chat template.")

    from emobench_assets.llm.local.loading import weights_version

    version = cache(partial(weights_version, model))

    class Loaded(LocalChat):
        @classmethod
        def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
            return modalities_of(model.config.to_dict()) if hasattr(processor, "tokenizer") else ("text",)

        @classmethod
        def version(cls, spec: ModelSpec) -> str | None:
            return version()

        @classmethod
        def head(cls, spec: ModelSpec) -> None:
            return None

        @classmethod
        def check(cls, spec: ModelSpec) -> None:
            super().check(spec)
            refuse_settings(spec, "device", "precision")

        @classmethod
        def held(cls, spec: ModelSpec) -> Any:
            from emobench_assets.llm.local.loading import borrowed

            return borrowed(model, processor, version())

    return Loaded
