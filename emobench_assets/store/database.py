"""The private DuckDB file: opening it, copying it to the snapshot, and recovering it after a kill."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from emobench_assets.errors import EmobenchError, is_interruption
from emobench_assets.files.writing import atomic_path, sync_folder
from emobench_assets.store.damage import read_marker
from emobench_assets.store.home import Home

LOCK = "refresh"
_connections: dict[tuple[Path, int], duckdb.DuckDBPyConnection | None] = {}
"""For each file, by the thread that holds it; None until it is first used."""


@dataclass(frozen=True)
class Database:
    home: Home
    first_statements: str
    """What a new file is given."""

    @property
    def path(self) -> Path:
        return self.home.root / "warehouse" / "tables.duckdb"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps every other process out, and the file open. Its holder may take it again."""
        if self._key in _connections:
            yield
            return
        with self.home.lock(LOCK, waiting="Waiting for another command that is making the tables."):
            _connections[self._key] = None
            try:
                yield
            finally:
                try:
                    self._close()
                finally:
                    del _connections[self._key]

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self.held(), self._explained():
            db = _connections[self._key] = _connections[self._key] or self._open()
            yield db

    @contextmanager
    def changing(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """One transaction. A kill in mid-write can corrupt a DuckDB file, so a marked one is not trusted."""
        with self.reading() as db, db.cursor() as transaction:
            if not self._mark.exists():
                self._mark.touch()
                sync_folder(self._mark.parent)
            transaction.begin()
            yield transaction
            transaction.commit()

    def discard(self) -> None:
        """Start again from nothing. The snapshot stays until the next is published."""
        with self.held():
            self._close()
            shutil.rmtree(self.path.parent, ignore_errors=True)

    def publish(self) -> None:
        """Replace the snapshot with a copy. A reader that has the old one open goes on reading that."""
        with self.reading():
            self._close()
            for abandoned in self.home.root.glob(".writing-*.duckdb"):
                abandoned.unlink()
            with atomic_path(self.home.snapshot) as draft:
                shutil.copyfile(self.path, draft)
                draft.chmod(0o444)
                # DuckDB would replay a log left by someone who opened the old snapshot for writing.
                self.home.snapshot.with_suffix(".duckdb.wal").unlink(missing_ok=True)
            self.path.with_suffix(".copy").write_text(self.home.snapshot_identity())

    def is_published(self) -> bool:
        """Whether the snapshot is still the copy that was made here."""
        return read_marker(self.path.with_suffix(".copy")) == self.home.snapshot_identity()

    @property
    def _key(self) -> tuple[Path, int]:
        return self.home.root, threading.get_ident()

    @property
    def _mark(self) -> Path:
        return self.path.with_suffix(".changing")

    def _open(self) -> duckdb.DuckDBPyConnection:
        if self._mark.exists():
            self._go_back()
        if not self.path.exists():
            shutil.rmtree(self.path.parent, ignore_errors=True)
            with atomic_path(self.path) as draft, _connect(draft) as db:
                db.execute(f"{self.first_statements}; CHECKPOINT")
        return _connect(self.path)

    def _close(self) -> None:
        db, _connections[self._key] = _connections[self._key], None
        if db:
            with self._explained(), db:
                db.execute("CHECKPOINT")
            self._mark.unlink(missing_ok=True)

    def _go_back(self) -> None:
        """After a kill, restore the file from the snapshot if that is our own copy. Stale parts are then made again."""
        for suffix in (".duckdb.wal", ".duckdb"):
            self.path.with_suffix(suffix).unlink(missing_ok=True)
        if self.is_published():
            with atomic_path(self.path) as draft:
                shutil.copyfile(self.home.snapshot, draft)
        self._mark.unlink()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, RuntimeError) as error:
            if is_interruption(error):
                raise KeyboardInterrupt from None
            if isinstance(error, RuntimeError):
                raise
            if "No space left" in str(error):
                raise EmobenchError(
                    f"{self.home.root}: the disk is full. Every reply is in the journal; free some space,"
                    " then run the same command again."
                ) from error
            raise EmobenchError(
                f"{self.path}: {error}\n`emobench rebuild` makes it again from the journal."
            ) from error


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    # Without this setting DuckDB 1.x clients cannot open the snapshot.
    return duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"})
