"""The platform's class. torch is imported only when a model is loaded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, ClassVar

from emobench_assets.errors import InputError, require_extra
from emobench_assets.llm.base import BatchChat, CallError, Failure, Form, Message, Reply, Request
from emobench_assets.llm.local.checkpoint import Checkpoint, find_checkpoint
from emobench_assets.llm.local.heads import Head
from emobench_assets.llm.spec import MODALITIES, Modality, ModelSpec


class LocalChat(BatchChat):
    """A transformers chat model or classifier, loaded when this is made and freed by `close`."""

    takes: ClassVar[tuple[Modality, ...]] = MODALITIES
    takes_more_room = True
    takes_settings = (
        *("constrained", "probabilities", "label_map"),
        *("top_p", "top_k", "reasoning_effort", "chat_template_kwargs"),
    )

    def __init__(self, model_name: str, *, spec: ModelSpec) -> None:
        super().__init__(model_name)
        named = spec.model_copy(update={"model_id": model_name})
        held, head = self.held(named), self.head(named)

        from emobench_assets.llm.local.classifier import Classifier
        from emobench_assets.llm.local.engine import Engine
        from emobench_assets.llm.local.hardware import release_memory
        from emobench_assets.llm.local.loading import quiet_transformers

        with ExitStack() as stack:
            stack.enter_context(quiet_transformers())
            stack.callback(release_memory)
            model = stack.enter_context(held)
            self._engine = Classifier(model, spec, head) if head else Engine(model, spec)
            stack.callback(self._engine.close)
            self._stack = stack.pop_all()

    @classmethod
    def held(cls, spec: ModelSpec) -> AbstractContextManager[Any]:
        """The model and its processor, for as long as the block lasts."""
        checkpoint = _checkpoint(spec.id)

        from emobench_assets.llm.local.loading import loaded

        return loaded(checkpoint, spec)

    @classmethod
    def head(cls, spec: ModelSpec) -> Head | None:
        """None for a chat model."""
        return _checkpoint(spec.id).head

    @classmethod
    def check(cls, spec: ModelSpec) -> None:
        if head := cls.head(spec):
            head.check(spec)
        elif spec.label_map:
            raise InputError(f"{spec.name}: label_map would have no effect on a chat model. Leave it out.")

    @classmethod
    def check_subject(cls, spec: ModelSpec, subject: str, labels: Form | None) -> None:
        if head := cls.head(spec):
            head.targets(spec, subject, labels)

    @classmethod
    def modalities(cls, spec: ModelSpec) -> tuple[Modality, ...]:
        return _checkpoint(spec.id).modalities

    @classmethod
    def version(cls, spec: ModelSpec) -> str | None:
        return _checkpoint(spec.id).version

    def complete_all(
        self, requests: Sequence[Request], with_media: Callable[[Request], Request]
    ) -> Iterator[tuple[Request, Reply | Failure]]:
        outcomes = self._engine.answer(requests, with_media)
        # A run that stops early leaves the generator suspended, holding the model and a thread.
        self._stack.callback(outcomes.close)
        return outcomes

    def chat(self, messages: list[Message]) -> list[str]:
        [(_, outcome)] = self.complete_all([Request("chat", tuple(messages))], lambda request: request)
        if isinstance(outcome, Failure):
            raise CallError(outcome.message)
        return [outcome.text]

    def close(self) -> None:
        self._stack.close()


def _checkpoint(name: str) -> Checkpoint:
    require_extra("local", "A local model", "torch", "transformers")
    checkpoint = find_checkpoint(name)
    if checkpoint.adapter:
        require_extra("local", "An adapter", "peft")
    return checkpoint
