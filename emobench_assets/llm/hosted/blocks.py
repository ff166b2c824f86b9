"""A message's content, in any of the shapes that services give it, as its text and its reasoning."""

from collections.abc import Iterator
from typing import Any

Content = str | dict[str, Any] | list[str | dict[str, Any] | None]

_TEXT_FIELDS = (
    "text",
    "thinking",
    "reasoning",
    "reasoning_content",
    "content",
    "summary",
    "refusal",
    "value",
)


def split_content(content: object) -> tuple[str, str]:
    """The text that is the reply, and the text that is reasoning."""
    pieces = list(_pieces(content, is_reasoning=False))
    return (
        "".join(text for text, is_reasoning in pieces if not is_reasoning),
        "".join(text for text, is_reasoning in pieces if is_reasoning),
    )


def all_text(content: object) -> str:
    return "".join(text for text, _ in _pieces(content, is_reasoning=False))


def _pieces(content: object, is_reasoning: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(content, str):
        yield content, is_reasoning
    elif isinstance(content, list):
        for block in content:
            yield from _pieces(block, is_reasoning)
    elif isinstance(content, dict):
        field = next((field for field in _TEXT_FIELDS if content.get(field)), "")
        kind = f"{content.get('type')} {field}"
        thinks = content.get("thought") is True or any(
            word in kind for word in ("think", "thought", "reason")
        )
        if "tool" not in kind:
            yield from _pieces(content.get(field), is_reasoning or thinks)
