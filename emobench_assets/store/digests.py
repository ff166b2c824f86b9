"""Stable hashes, and a cache for slow ones. Journal keys are made of them, so their form may never change."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


def digest(*values: object) -> str:
    """128 bits of SHA-256 over JSON values."""
    encoded = json.dumps(values, sort_keys=True, separators=(",", ":")).encode()
    return hashlib.sha256(encoded).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def slug(name: str) -> str:
    """A file name for any text. The hash keeps names apart that differ only in case or punctuation."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:48] or 'x'}-{digest(name)[:10]}"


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


def file_states(folder: Path | str) -> Iterator[tuple[str, int, int]]:
    """The path, size and time of each file below the folder."""
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from file_states(entry.path)
