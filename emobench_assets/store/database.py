"""The private DuckDB file: opening it, copying it to the snapshot, and recovering it after a kill."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path
from emobench_assets.store.home import Home
from emobench_assets.store.journal import sync_folder
from emobench_assets.store.snapshot import literal

_ENGINE_LOCK = threading.Lock()


@dataclass(frozen=True)
class Database:
    home: Home
    first_statements: str
    """What a new file is given."""

    @property
    def path(self) -> Path:
        return self.home.root / "warehouse" / "tables.duckdb"

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._locked(), _attached(self.path) as db:
            yield db

    @contextmanager
    def changing(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """One transaction. A kill in mid-write can corrupt a DuckDB file, so a marked one is not trusted."""
        with self._locked():
            self._mark.touch()
            sync_folder(self._mark.parent)
            with _attached(self.path, writable=True) as db:
                db.begin()
                yield db
                db.execute("COMMIT; CHECKPOINT")
            self._mark.unlink()

    def discard(self) -> None:
        """Start again from nothing. The snapshot stays until the next is published."""
        with self.home.lock("warehouse"):
            shutil.rmtree(self.path.parent, ignore_errors=True)

    def publish(self) -> None:
        """Put a copy in the snapshot's place. Who has the old one open goes on reading the old one."""
        with self._locked():
            for abandoned in self.home.root.glob(".writing-*.duckdb"):
                abandoned.unlink()
            with atomic_path(self.home.snapshot) as draft:
                shutil.copyfile(self.path, draft)
                draft.chmod(0o444)
                # DuckDB would replay a log left by someone who opened the old snapshot for writing.
                self.home.snapshot.with_suffix(".duckdb.wal").unlink(missing_ok=True)
            self.path.with_suffix(".copy").write_text(self.home.snapshot_identity())

    @property
    def _mark(self) -> Path:
        return self.path.with_suffix(".changing")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self.home.lock("warehouse"):
            try:
                if self._mark.exists():
                    self._go_back()
                if not self.path.exists():
                    shutil.rmtree(self.path.parent, ignore_errors=True)
                    with atomic_path(self.path) as draft, _attached(draft, writable=True) as db:
                        db.execute(f"{self.first_statements}; CHECKPOINT")
                yield
            except duckdb.Error as error:
                if "No space left" in str(error):
                    raise EmobenchError(
                        f"{self.home.root}: the disk is full. Every reply is in the journal; free some space,"
                        " then run the same command again."
                    ) from error
                raise EmobenchError(
                    f"{self.path}: {error}\n`emobench rebuild` makes it again from the journal."
                ) from error

    def _go_back(self) -> None:
        """To the snapshot, if it is still our own copy. Its stamps tell which parts to make again."""
        self.path.with_suffix(".duckdb.wal").unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        copy = self.path.with_suffix(".copy")
        if copy.exists() and copy.read_text() == self.home.snapshot_identity():
            with atomic_path(self.path) as draft:
                shutil.copyfile(self.home.snapshot, draft)
        self._mark.unlink()


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes three times as long as attaching a file, and a command opens this one often."""
    # Without this setting DuckDB 1.x clients cannot open the snapshot.
    return duckdb.connect(config={"storage_compatibility_version": "v1.0.0"})


@contextmanager
def _attached(path: Path, writable: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    with _ENGINE_LOCK:
        try:
            with _engine().cursor() as db:
                mode = "READ_WRITE" if writable else "READ_ONLY"
                db.execute(f"ATTACH {literal(str(path))} AS warehouse ({mode}); USE warehouse")
                yield db
                db.execute("USE memory; DETACH warehouse")
        except BaseException:
            # Whatever state the error has left, closing DuckDB rolls back and lets go of the file.
            _engine().close()
            _engine.cache_clear()
            raise
