"""A user's templates: sandboxed Jinja that gives the same text every time, since that text is in a reply's key."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from emobench_assets.errors import InputError, suggest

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
