"""A named prompt of emobench.yaml, and the messages that it makes of a sample or a situation."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from emobench_assets.errors import InputError, suggest
from emobench_assets.llm.base import Message
from emobench_assets.store.digests import digest

if TYPE_CHECKING:
    from jinja2 import Environment, Template

MAX_TEMPLATE_CHARACTERS = 100_000
MAX_ADDED_CHARACTERS = 1_000_000
_ADDRESS = re.compile(r"<[^<>]{1,200} at 0x[0-9a-fA-F]+>")


class PromptError(InputError):
    """A question cannot be put as its settings ask."""


class NotListedError(PromptError):
    """Another order of labels would change nothing in the prompt."""


class Listing(list[Any]):
    """A list for a template's loops and filters, which prints as a prompt would show it."""

    def __init__(self, values: Iterable[Any], shown: str) -> None:
        super().__init__(values)
        self._shown = shown

    def __str__(self) -> str:
        return self._shown


def check_template(source: str, known: Collection[str]) -> str:
    """Raises ValueError, as pydantic expects, for wrong syntax or a variable that is not known."""
    from jinja2 import TemplateSyntaxError

    if len(source) > MAX_TEMPLATE_CHARACTERS:
        raise ValueError(f"longer than the limit of {MAX_TEMPLATE_CHARACTERS:,} characters")
    try:
        _compiled(source)
    except TemplateSyntaxError as error:
        raise ValueError(f"{str(error.message).rstrip('.')}, in its line {error.lineno}") from None
    except (RecursionError, SyntaxError, MemoryError):
        raise ValueError("nested too deeply") from None
    for name in sorted(variables_in(source) - set(known)):
        raise ValueError(f'there is no variable "{name}". {suggest(name, known).rstrip(".")}')
    if not variables_in(source) and (single := re.search(rf"(?<!\{{)\{{ ?({'|'.join(known)}) ?\}}", source)):
        raise ValueError(f"{single[0]} would be sent as it stands. Write {{{{ {single[1]} }}}}")
    return source


@lru_cache(maxsize=256)
def variables_in(source: str) -> frozenset[str]:
    from jinja2.meta import find_undeclared_variables

    return frozenset(find_undeclared_variables(_environment().parse(source)))


def render(source: str, values: Mapping[str, Any]) -> str:
    """The values are put in as they are: nothing in them is run."""
    pieces, room = [], MAX_ADDED_CHARACTERS + 10 * sum(len(v) for v in values.values() if isinstance(v, str))
    try:
        for piece in _compiled(source).generate(values):
            pieces.append(piece)
            if (room := room - len(piece)) < 0:
                raise OverflowError(f"it adds more than the limit of {MAX_ADDED_CHARACTERS:,} characters")
    except Exception as error:  # A template's expressions raise whatever Python's do.
        cause = str(error).replace("'dict object' has no attribute", "the sample has no field")
        raise PromptError(f"{cause.rstrip('.') or type(error).__name__}.") from None
    text = "".join(pieces)
    if (found := _ADDRESS.search(text)) and found[0] not in repr(values) + source:
        raise PromptError(f"it prints {found[0]} and not text. Call it, join it, or write fields['NAME'].")
    return text


@lru_cache(maxsize=256)
def _compiled(source: str) -> Template:
    return _environment().from_string(source)


@cache
def _environment() -> Environment:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Bounded(ImmutableSandboxedEnvironment):
        intercepted_binops = frozenset(("*", "**", "-"))

        def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
            if operator == "-":
                # A set's order differs from one process to the next.
                return sorted(rest) if isinstance(rest := left - right, set) else rest
            sizes = [
                len(operand) if isinstance(operand, Collection) else abs(operand) for operand in (left, right)
            ]
            if sizes[0] * sizes[1] > MAX_ADDED_CHARACTERS or (operator == "**" and sizes[1] > 10):
                raise OverflowError(f"the result of {operator} is too large")
            return super().call_binop(context, operator, left, right)

    environment = Bounded(undefined=StrictUndefined, finalize=lambda value: "" if value is None else value)
    del environment.filters["random"], environment.globals["lipsum"]
    return environment


OF_DATASETS = ("prompt", "system", "text", "labels", "fields")
OF_QUESTIONNAIRES = ("prompt", "system", "situation", "instruction", "items", "scale")
OWN_SYSTEM = "{{ system }}"
MAX_EXAMPLES = 200
_ROLES = ("user", "assistant")
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")
_PIECE_END = re.compile(r"""[\n:："“”「」]|(?<!\w)['‘]|['’](?!\w)""")
_MARK = re.compile(r"(?<![\w.])([a-z]|\d+) ?[).:、）\]] *\Z")
_TELLING_WORDS = 4

StoredPrompt = Mapping[str, Any]
"""A prompt's fields and its `name`, as a setup and the journal hold them."""


class Example(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    user: str = Field(min_length=1, max_length=MAX_TEMPLATE_CHARACTERS)
    """The user's turn, sent as it is written."""
    assistant: str = Field(min_length=1, max_length=MAX_TEMPLATE_CHARACTERS)
    """The reply that the model should imitate."""


class Prompt(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    system: str = OWN_SYSTEM
    """The system message, as a Jinja template. An empty string sends none."""
    template: str = Field("{{ prompt }}", min_length=1)
    """The user's message, as a Jinja template of up to 100,000 characters. Any clip is sent with it."""
    examples: list[Example] = Field([], max_length=MAX_EXAMPLES)
    """Up to 200 worked examples, which are sent before the message."""

    @field_validator("system", "template")
    @classmethod
    def _is_template(cls, source: str) -> str:
        return check_template(source, dict.fromkeys((*OF_DATASETS, *OF_QUESTIONNAIRES)))

    @field_validator("examples", mode="before")
    @classmethod
    def _in_pairs(cls, listed: object) -> object:
        """An entry may be a pair of turns, one turn, or a message with `role` and `content`."""
        if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
            return listed
        turns = [
            turn
            for entry in listed
            for turn in (
                [(entry["role"], entry["content"])]
                if entry.keys() == {"role", "content"}
                else sorted(entry.items(), key=lambda turn: turn[0] != "user")
            )
        ]
        if [role for role, _ in turns] != [*_ROLES] * (len(turns) // 2):
            raise ValueError("give `user` and `assistant` by turns, beginning with `user`")
        return [dict(turns[start : start + 2]) for start in range(0, len(turns), 2)]

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give it a system, a template or examples")
        return self

    def stored(self, name: str) -> StoredPrompt:
        return {"name": name, **self.model_dump()}


_UNCHANGED = Prompt.model_construct().stored("")


def system_as_sent(text: str) -> str:
    """With the line ends that a template gives, so that the stored text is the one sent. A blank one sends none."""
    return re.sub(r"\r\n?", "\n", text).rstrip("\n") if text.strip() else ""


def prompt_in(setup: Mapping[str, Any]) -> StoredPrompt | None:
    """The prompt that a setup asks with: the named one, in which the setting `system` replaces the system message."""
    prompt: StoredPrompt | None = setup.get("prompt")
    if "system" not in setup:
        return prompt
    as_template = re.sub(r"\{(?=[{%#])", '{{ "{" }}', setup["system"])
    return {**(prompt or _UNCHANGED), "system": as_template}


def text_hash(prompt: StoredPrompt) -> str:
    return digest(prompt["system"], prompt["template"], prompt["examples"])[:8]


def variables_of(prompt: StoredPrompt) -> frozenset[str]:
    return variables_in(prompt["system"]) | variables_in(prompt["template"])


def conversation(
    system: str | None, user: str, examples: Iterable[Mapping[str, str]] = ()
) -> tuple[Message, ...]:
    turns = [Message(role, example[role]) for example in examples for role in _ROLES]
    return (*([Message("system", system)] if system else []), *turns, Message("user", user))


def prompted(prompt: StoredPrompt, values: Mapping[str, Any]) -> tuple[Message, ...]:
    for name in sorted(variables_of(prompt) - values.keys()):
        kind = "datasets" if name in OF_DATASETS else "questionnaires"
        raise PromptError(f'it uses "{name}", which only {kind} have.')
    system, user = (render(prompt[part], values) for part in ("system", "template"))
    if not user.strip():
        raise PromptError("its template gives no text.")
    return conversation(system if system.strip() else None, user, prompt["examples"])


def words_asked(messages: Sequence[Message]) -> str:
    """The last message, then the system's: all but the examples."""
    return "\n".join(
        [messages[-1].content, *(message.content for message in messages if message.role == "system")]
    )


def require_order(prompt: StoredPrompt, values: Mapping[str, Any], name: str, marks: Sequence[str]) -> None:
    """Refuse a template that sorts the list `name` or marks its entries otherwise, since replies are read by the
    `marks`.

    The template is run with a tag on each entry, which no other text has and which outlasts a change of case.
    """
    if name not in variables_of(prompt):
        return
    is_nested = isinstance(values[name][0], list)
    lists = values[name] if is_nested else [values[name]]
    tagged = [
        [f"{entry} qz{which}x{n}zq" for n, entry in enumerate(entries)] for which, entries in enumerate(lists)
    ]
    try:
        text = words_asked(prompted(prompt, {**values, name: tagged if is_nested else tagged[0]})).lower()
    except PromptError:
        # It looks the entries up, as for a translation.
        return
    for which, entries in enumerate(lists):
        places = "".join(f"<{n}>" for n in re.findall(rf"qz{which}x(\d+)zq", text))
        rest = re.findall(r"\d+", places.replace("".join(f"<{n}>" for n in range(len(entries))), ""))
        if rest != sorted(rest, key=int):
            raise PromptError(f"it lists `{name}` in another order than it is given them.")
        shown = {
            (found[1], mark.lower())
            for entry, mark in zip(tagged[which], marks, strict=False)
            if (found := _MARK.search(text.partition(entry.lower())[0][-9:])) and entry.lower() in text
        }
        if len(dict(shown)) > 1 and any(one != other for one, other in shown):
            wanted = ", ".join(marks[:3])
            raise PromptError(f"it has to mark `{name}` {wanted} and so on, as replies are read by those.")


def refuse_as_example(prompt: StoredPrompt, words: Iterable[str]) -> None:
    """Refuse a worked example that holds one of these texts. One of a few words counts only where it stands alone."""
    texts = [_spaced(text) for text in words if text and prompt["examples"]]
    for number, example in enumerate(prompt["examples"], 1):
        whole, pieces = _parts(example["user"])
        if any(text in pieces or (text.count(" ") > _TELLING_WORDS and text in whole) for text in texts):
            raise PromptError(
                f"its example {number} is the same, and would give the answer away. Write an example of your own."
            )


def _spaced(text: str) -> str:
    """Its words in lower case, each between spaces. A Chinese character is a word."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


@lru_cache(maxsize=2 * MAX_EXAMPLES)
def _parts(example: str) -> tuple[str, set[str]]:
    pieces = {_spaced(piece) for piece in (example, *_PIECE_END.split(example))}
    return _spaced(example), {piece for piece in pieces if piece.strip()}
