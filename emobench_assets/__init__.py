"""Measures the emotional intelligence of language and multimodal models. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from emobench_assets.api.adding import add_dataset
    from emobench_assets.api.evaluating import Result, evaluate
    from emobench_assets.api.reading import compare, query
    from emobench_assets.errors import EmobenchError, InputError

__all__ = ["EmobenchError", "InputError", "Result", "add_dataset", "compare", "evaluate", "query"]

# Imported when first used, since every command imports this package and Dagster takes seconds.
_MODULES = {
    "add_dataset": "api.adding",
    **dict.fromkeys(("evaluate", "Result"), "api.evaluating"),
    **dict.fromkeys(("compare", "query"), "api.reading"),
    **dict.fromkeys(("EmobenchError", "InputError"), "errors"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
