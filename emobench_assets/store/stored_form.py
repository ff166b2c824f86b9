"""Dataclasses as JSON objects. Each field names its own key, so renaming a field changes no stored file."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def stored_as(key: str, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"key": key, "optional": False})


def stored_if_set(key: str) -> Any:
    """A field whose key is left out while it is None."""
    return field(default=None, metadata={"key": key, "optional": True})


def to_stored(value: Any) -> dict[str, Any]:
    return {
        key: getattr(value, name)
        for name, key, is_optional in _keys(value.__class__)
        if not is_optional or getattr(value, name) is not None
    }


def from_stored(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Raises TypeError where a key is missing. Keys that it does not know are passed over."""
    return kind(**{name: stored[key] for name, key, _ in _keys(kind) if key in stored})  # type: ignore[arg-type]


@cache
def _keys(kind: Any) -> list[tuple[str, str, bool]]:
    return [
        (attribute.name, attribute.metadata["key"], attribute.metadata["optional"])
        for attribute in fields(kind)
    ]
