"""Hashes that are slow to make, kept in the user's cache where that can be written. It may be deleted."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from emobench_assets.store.digests import digest

_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "emobench")  # noqa: PTH111


def remembered(kind: str, name: str, state: object, make: Callable[[], str]) -> str:
    """What `make` gave for this name, as long as `state` is what it was then."""
    path = _FOLDER / kind / digest(name)
    with suppress(OSError, ValueError):
        value, check = path.read_text().split()
        if check == digest(state, value):
            return value
    value = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value} {digest(state, value)}")
    return value
