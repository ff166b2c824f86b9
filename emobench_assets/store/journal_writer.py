"""Appends to the journal: each entry is written at once, and only the sync is grouped."""

from __future__ import annotations

import os
import threading
from io import FileIO
from types import TracebackType

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path, sync_folder
from emobench_assets.store.journal import Journal, Place, now
from emobench_assets.store.journal_entries import MODEL, Entry, Line

SYNC_SECONDS = 0.2
RESERVE_BYTES = 8 * 2**20


class JournalWriter:
    """One run's writer, for any number of threads and of places whose locks the run holds.

    It keeps some disk in reserve. When the disk fills, the replies already paid for go into that
    space, and `append` raises only after it has written its entry.
    """

    def __init__(self, journal: Journal, run: str, role: str = MODEL) -> None:
        self._journal, self._run, self._role = journal, run, role
        self._reserve = journal.home.locks / "disk-reserve"
        self._files: dict[Place, FileIO] = {}
        self._unsynced: set[FileIO] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._syncer = threading.Thread(target=self._sync_until_closed, daemon=True)
        self._fault: OSError | EmobenchError | None = None

    def __enter__(self) -> JournalWriter:
        if not self._reserve.exists():
            with atomic_path(self._reserve) as draft:
                # Random bytes, since a compressing file system would store zeros in no space.
                draft.write_bytes(os.urandom(RESERVE_BYTES))
        self._syncer.start()
        return self

    def append(self, place: Place, entry: Entry) -> None:
        line = Line(entry, now()).encoded()
        with self._lock:
            if self._closed.is_set():
                raise ValueError("The journal's writer is closed.")
            try:
                self._write(place, line)
            except (OSError, EmobenchError) as error:
                self._fault = error
                self._reserve.unlink(missing_ok=True)
                self._write(place, line)
            if self._fault:
                raise self._fault

    def sync(self) -> None:
        """Return only once what has been appended is on the disk."""
        with self._lock:
            for file in self._files.values():
                os.fsync(file.fileno())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._lock:
            self._closed.set()
        self._syncer.join()
        self._sync()
        for file in self._files.values():
            file.close()
        if self._fault and not error:
            raise self._fault

    def _write(self, place: Place, line: bytes) -> None:
        if place not in self._files:
            path = self._journal.new_file(place, self._role, self._run)
            self._files[place] = FileIO(path, "ab")
            sync_folder(path.parent)
        file = self._files[place]
        start, rest = file.tell(), memoryview(line)
        try:
            while rest:
                rest = rest[os.write(file.fileno(), rest) :]
        except OSError:
            file.truncate(start)
            file.seek(start)
            raise
        self._unsynced.add(file)

    def _sync_until_closed(self) -> None:
        while not self._closed.wait(SYNC_SECONDS):
            self._sync()

    def _sync(self) -> None:
        with self._lock:
            files, self._unsynced = self._unsynced, set()
        try:
            for file in files:
                os.fsync(file.fileno())
        except OSError as error:
            self._fault = error
