"""Loads `.env` files into the environment, which all threads of a program share."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dotenv import dotenv_values

from emobench_assets.errors import InputError
from emobench_assets.files.text import read_text

_EXPORTED = "EMOBENCH_FROM_DOTENV"
_exported_here: set[str] = set()
_in_use: list[dict[str, str]] = []
_lock = threading.Lock()


def load_env(home: Path) -> None:
    """Does nothing while an evaluation is using another home's values, since its server must not get these keys."""
    with _lock:
        if not _in_use:
            _export(_values(home))


@contextmanager
def using_env(home: Path) -> Iterator[None]:
    with _lock:
        values = _values(home)
        if _in_use and values != _in_use[0]:
            raise InputError(
                f"Another evaluation in this program is using other values than those of {home / '.env'}, and"
                " threads share the environment. Wait until it has ended, or use a process for each home."
            )
        _export(values)
        _in_use.append(values)
    try:
        yield
    finally:
        with _lock:
            _in_use.pop()


def _values(home: Path) -> dict[str, str]:
    return read_env(home / ".env") | read_env(Path(".env"))


def read_env(path: Path) -> dict[str, str]:
    found = (
        dotenv_values(stream=io.StringIO(read_text(path))) if path.is_file() and path.stat().st_size else {}
    )
    return {name: value for name, value in found.items() if value is not None}


def _export(values: dict[str, str]) -> None:
    """Real variables win over .env. Those that came from .env are updated, so that UI runs see a corrected key."""
    earlier = os.environ.get(_EXPORTED, "").split()
    exported = {
        name: value
        for name, value in values.items()
        if name in earlier or os.environ.get(name, value) == value
    }
    # A program may go from one home to another, which must not be sent the first one's keys.
    for name in _exported_here.intersection(earlier) - exported.keys():
        os.environ.pop(name, None)
    _exported_here.update(exported.keys() - os.environ.keys())
    if exported:
        os.environ.update({**exported, _EXPORTED: " ".join(exported)})
    elif _exported_here.issuperset(earlier):
        os.environ.pop(_EXPORTED, None)
