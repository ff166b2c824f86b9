"""What the functions of the Python interface share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import UnionType

from emobench_assets.errors import EmobenchError, InputError, describe


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """One name, or several."""
    listed = (
        list(names)
        if isinstance(names, Iterable) and not isinstance(names, str)
        else []
        if names is None
        else [names]
    )
    for name in (name for name in listed if not isinstance(name, str)):
        raise InputError(f"A name must be text, not {type(name).__name__}.")
    return listed


def require_types(kind: type | UnionType, wanted: str, /, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {wanted}, not {type(value).__name__}.")


@contextmanager
def explained() -> Iterator[None]:
    """The disk's errors become ours."""
    try:
        yield
    except OSError as error:
        raise EmobenchError(describe(error)) from error
