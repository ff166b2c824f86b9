"""Decoded clips, kept on the disk for the other models of a run."""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, TypeVar, cast

T = TypeVar("T")

# The journal may be on the same disk.
_SHARE_OF_FREE_ROOM = 0.25


class Decoded:
    """The file has no name, so it goes with this object, also after a kill. What finds no room is decoded again."""

    def __init__(self, as_jpegs: bool, name: str | None = None) -> None:
        self.as_jpegs = as_jpegs
        """Whether every model takes JPEGs, which need a tenth of the room."""
        self._name = name or uuid.uuid4().hex
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._decoding: dict[Hashable, threading.Lock] = {}
        self._using = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Dagster hands each step a copy of the plan. The steps of one process get one object."""
        return _latest, (self.as_jpegs, self._name)

    def get(self, read: Callable[..., T], clip: Path, *settings: Hashable) -> T:
        """`read(clip, *settings)`, which is called again only if the clip has changed."""
        try:
            state = clip.stat()
        except OSError:
            return read(clip, *settings)
        key = read, clip, state.st_size, state.st_mtime_ns, settings
        with self._decoding.setdefault(key, threading.Lock()):
            if key in self._places:
                return cast(T, pickle.loads(self._read(*self._places[key])))
            part = read(clip, *settings)
            with suppress(OSError):
                self._keep(key, pickle.dumps(part))
            return part

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _read(self, start: int, size: int) -> bytes:
        with self._using:
            self._file.seek(start)
            return self._file.read(size)

    def _keep(self, key: Hashable, data: bytes) -> None:
        with self._using:
            start = self._file.seek(0, os.SEEK_END)
            room = _SHARE_OF_FREE_ROOM * (start + shutil.disk_usage(tempfile.gettempdir()).free)
            if start + len(data) <= room and self._file.write(data) == len(data):
                self._places[key] = start, len(data)


@lru_cache(maxsize=1)
def _latest(as_jpegs: bool, name: str) -> Decoded:
    return Decoded(as_jpegs, name)


def free_decoded() -> None:
    """For a process that outlives its runs."""
    _latest.cache_clear()
