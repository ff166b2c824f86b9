"""Measures the emotional intelligence of language and multimodal models. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from emobench_assets.errors import EmobenchError, InputError

__all__ = [
    "EmobenchError",
    "InputError",
    "Result",
    "add_dataset",
    "compare",
    "correct",
    "evaluate",
    "query",
    "slices",
]

if TYPE_CHECKING:
    from emobench_assets.api import Result, add_dataset, compare, correct, evaluate, query, slices
else:
    # Imported when first used, since every command imports this package and needs only a part of it.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
