"""A model's chat template: the variables that it is given, and what it was found to do."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Message
from emobench_assets.llm.spec import ModelSpec

_MARK = "emobench-probe"
_OURS = {"messages", "add_generation_prompt"}


def template_variables(processor: Any, spec: ModelSpec) -> dict[str, Any]:
    """Those that the entry sets. A template passes over any that it does not read, so these are refused."""
    variables = dict(spec.chat_template_kwargs)
    if spec.reasoning_effort and variables.setdefault("reasoning_effort", spec.reasoning_effort) != (
        spec.reasoning_effort
    ):
        raise InputError(f"{spec.name}: reasoning_effort is also in chat_template_kwargs. Give only one.")
    words = set(re.findall(r"\w+", template_text(processor))) - _OURS if variables else set()
    for name in sorted(variables.keys() - words):
        near = difflib.get_close_matches(name, words, 1, cutoff=0.75)
        raise InputError(
            f'{spec.name}: its chat template has no variable "{name}", so that would have no effect. '
            + (f'Did you mean "{near[0]}"?' if near else "Leave it out.")
        )
    return variables


def template_text(processor: Any) -> str:
    template = processor.chat_template
    return str(template["default"] if isinstance(template, dict) else template)


class Template:
    def __init__(self, processor: Any, variables: Mapping[str, Any], model: str) -> None:
        self._processor, self.variables = processor, variables
        question = Message("user", "?")
        self._has_system = _MARK in self._probe(Message("system", _MARK), question, prompt=True)
        self.ending = self._probe(question, prompt=True)
        """A short prompt, which ends as every prompt does."""
        if not self.ending:
            given = f" with {dict(variables)}" if variables else ""
            raise InputError(f'Model "{model}": its chat template fails on a plain question{given}.')
        self.opening = _opening(self.ending, self._probe(question, Message("assistant", _MARK), prompt=False))
        """What stands between a prompt and an answer given without reasoning, such as a space."""

    def fitted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """For a template that refuses or drops the system turn, its text opens the turn after it."""
        if self._has_system or len(messages) < 2 or messages[0].role != "system":
            return messages
        system, first, *rest = messages
        return [replace(first, content=f"{system.content}\n\n{first.content}"), *rest]

    def turn(self, message: Message, blocks: Sequence[Mapping[str, Any]] = ()) -> dict[str, Any]:
        """A tokenizer's template takes a text, and a processor's a list of blocks."""
        if not hasattr(self._processor, "tokenizer"):
            return {"role": message.role, "content": message.content}
        return {"role": message.role, "content": [*blocks, {"type": "text", "text": message.content}]}

    def _probe(self, *messages: Message, prompt: bool) -> str:
        try:
            return str(
                self._processor.apply_chat_template(
                    list(map(self.turn, messages)),
                    add_generation_prompt=prompt,
                    tokenize=False,
                    **self.variables,
                )
            )
        except (jinja2.TemplateError, TypeError):
            return ""


def _opening(prompt: str, answered: str) -> str:
    if answered.startswith(prompt) and _MARK in answered:
        return answered[len(prompt) : answered.index(_MARK)]
    return "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else ""
