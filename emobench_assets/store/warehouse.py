"""The private DuckDB file that the assets write, and from which the snapshot is copied."""

from __future__ import annotations

import json
import shutil
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import sync_folder
from emobench_assets.store.schema import TABLES
from emobench_assets.store.table import Table, text

Partition = tuple[str, ...]
"""Values of a table's `partition_by` columns."""
Stamps = Mapping[Partition, str]
"""For each partition, a hash of everything that its rows were made from."""

_STAMPS = Table(
    "stamps",
    "Bookkeeping: what each partition was made from, so that stale ones can be found.",
    (
        text("table_name", "The table."),
        text("partition", "The partition, as JSON."),
        text("stamp", "A hash of the partition's inputs and of the code."),
    ),
)
_LAYOUT = digest([astuple(table) for table in (*TABLES.values(), _STAMPS)])
_ENGINE_LOCK = threading.Lock()


@dataclass(frozen=True)
class Rows:
    """The whole content of some partitions of a table."""

    frame: pl.DataFrame
    stamps: Stamps

    def derived(self, frame: pl.DataFrame, *also: Rows) -> Rows:
        """Rows made from these. Where the inputs' stamps disagree they are stale from the start."""
        agreed = {
            partition: stamp if all(other.stamps.get(partition) == stamp for other in also) else ""
            for partition, stamp in self.stamps.items()
        }
        return Rows(frame, agreed)


@dataclass(frozen=True)
class Warehouse:
    home: Home

    @property
    def path(self) -> Path:
        """Named after the schema: a release with other columns builds its own from the journal."""
        return self.home.root / "warehouse" / f"warehouse_{_LAYOUT[:12]}.duckdb"

    def write(self, table: Table, rows: Rows) -> None:
        """Replace the partitions that `rows` has stamps for, in one transaction, by column name."""
        if set(rows.frame.columns) != set(table.names):
            raise ValueError(f"{table.name}: wrong columns {set(rows.frame.columns) ^ set(table.names)}")
        frame = rows.frame.select(table.names).cast(table.polars_schema)
        if table.partition_by and set(frame.select(table.partition_by).unique().rows()) - set(rows.stamps):
            raise ValueError(f"{table.name}: rows outside the partitions being replaced")
        if not rows.stamps:
            return
        stamps = _STAMPS.frame(
            {"table_name": table.name, "partition": json.dumps(partition), "stamp": stamp}
            for partition, stamp in rows.stamps.items()
        )
        with self._change() as db:
            db.register("new_rows", frame)
            db.register("new_stamps", stamps)
            db.begin()
            db.execute(f"DELETE FROM {_name(table.name)} {_where(db, table, rows.stamps)}")
            db.execute(f"INSERT INTO {_name(table.name)} BY NAME FROM new_rows")
            db.execute(
                "DELETE FROM internal.stamps WHERE table_name = ?"
                " AND partition IN (SELECT partition FROM new_stamps)",
                [table.name],
            )
            db.execute("INSERT INTO internal.stamps BY NAME FROM new_stamps")
            db.commit()

    def read(self, table: Table, partitions: Collection[Partition] | None = None) -> Rows:
        """The rows of some partitions, or of all. One that was never written is empty and stale."""
        with self._connect() as db:
            where = "" if partitions is None else _where(db, table, partitions)
            frame = pl.DataFrame(db.sql(f"FROM {_name(table.name)} {where}"))
            found = db.execute(
                "SELECT partition, stamp FROM internal.stamps WHERE table_name = ?", [table.name]
            ).fetchall()
        stamps = {tuple(json.loads(partition)): stamp for partition, stamp in found}
        return Rows(frame, stamps if partitions is None else {p: stamps.get(p, "") for p in partitions})

    def read_models(self, tables: Sequence[str], models: Sequence[str]) -> list[pl.DataFrame]:
        """These models' rows of each table, all from one state of the tables."""
        with self._connect() as db:
            db.register("wanted", pl.DataFrame({"model": models}, schema={"model": pl.String}))
            return [
                pl.DataFrame(db.sql(f"FROM {_name(name)} WHERE model IN (FROM wanted)")) for name in tables
            ]

    def fetch(self, queries: Sequence[str], values: Mapping[str, object]) -> list[list[tuple[Any, ...]]]:
        """Each query's rows, all from one state of the tables. A query may name any of `values` as $name."""
        with self._connect() as db:
            return [
                db.execute(sql, {n: v for n, v in values.items() if f"${n}" in sql}).fetchall()
                for sql in queries
            ]

    def stamps(self) -> dict[str, dict[Partition, str]]:
        """Every written partition's stamp, by table."""
        with self._connect() as db:
            return _stamps(db)

    def forget(self, model: str) -> None:
        """Delete a model's rows from every table that is partitioned by model."""
        with self._change() as db:
            db.begin()
            for table in TABLES.values():
                if "model" in table.partition_by:
                    db.execute(f"DELETE FROM {_name(table.name)} WHERE model = ?", [model])
            for name, stamps in _stamps(db).items():
                if "model" in TABLES[name].partition_by:
                    db.execute(
                        "DELETE FROM internal.stamps WHERE table_name = ? AND list_contains(?, partition)",
                        [name, [json.dumps(partition) for partition in stamps if partition[0] == model]],
                    )
            db.commit()

    def discard(self) -> None:
        """Start again from nothing. The snapshot stays until the next is published."""
        with self.home.lock("warehouse"):
            shutil.rmtree(self.path.parent, ignore_errors=True)

    def publish(self) -> None:
        """Put a copy in the snapshot's place. Who has the old one open goes on reading the old one."""
        with self._locked():
            with _attached(self.path) as db:
                state = state_of(_stamps(db))
            for abandoned in self.home.root.glob(".writing-*.duckdb"):
                abandoned.unlink()
            with atomic_path(self.home.snapshot) as draft:
                shutil.copyfile(self.path, draft)
                draft.chmod(0o444)
                # DuckDB would replay a log left by someone who opened the old snapshot for writing.
                self.home.snapshot.with_suffix(".duckdb.wal").unlink(missing_ok=True)
            self.path.with_suffix(".published").write_text(state)
            self.path.with_suffix(".copy").write_text(self._snapshot_identity())

    def published_state(self) -> str | None:
        """`state_of` the stamps that the snapshot was copied with."""
        marker = self.path.with_suffix(".published")
        return marker.read_text() if marker.exists() and self.home.snapshot.exists() else None

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._locked(), _attached(self.path) as db:
            yield db

    @contextmanager
    def _change(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A kill in mid-write can leave a DuckDB file corrupt, so one that is still marked is not trusted."""
        with self._locked():
            self._mark.touch()
            sync_folder(self._mark.parent)
            with _attached(self.path, writable=True) as db:
                yield db
                db.execute("CHECKPOINT")
            self._mark.unlink()

    @property
    def _mark(self) -> Path:
        return self.path.with_suffix(".changing")

    def _go_back(self) -> None:
        """To the snapshot, if it is still our own copy. Its stamps tell which partitions to make again."""
        self.path.with_suffix(".duckdb.wal").unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        copy = self.path.with_suffix(".copy")
        if copy.exists() and self.home.snapshot.exists() and copy.read_text() == self._snapshot_identity():
            with atomic_path(self.path) as draft:
                shutil.copyfile(self.home.snapshot, draft)
        self._mark.unlink()

    def _snapshot_identity(self) -> str:
        found = self.home.snapshot.stat()
        return f"{found.st_size} {found.st_mtime_ns}"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self.home.lock("warehouse"):
            try:
                if self._mark.exists():
                    self._go_back()
                if not self.path.exists():
                    self._create()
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

    def _create(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)
        statements = [s for table in TABLES.values() for s in _definition(_name(table.name), table)]
        statements += ["CREATE SCHEMA internal", *_definition("internal.stamps", _STAMPS)]
        with atomic_path(self.path) as draft, _attached(draft, writable=True) as db:
            db.execute(";".join(["BEGIN", *statements, "COMMIT", "CHECKPOINT"]))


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
                db.execute(f"ATTACH {_literal(str(path))} AS warehouse ({mode}); USE warehouse")
                yield db
                db.execute("USE memory; DETACH warehouse")
        except BaseException:
            # Whatever state the error has left, closing DuckDB rolls back and lets go of the file.
            _engine().close()
            _engine.cache_clear()
            raise


def state_of(stamps: Mapping[str, Stamps]) -> str:
    """One hash for the content of several tables."""
    return digest(sorted((name, sorted(found.items())) for name, found in stamps.items() if found))


def _stamps(db: duckdb.DuckDBPyConnection) -> dict[str, dict[Partition, str]]:
    stamps: dict[str, dict[Partition, str]] = defaultdict(dict)
    for name, partition, stamp in db.execute("FROM internal.stamps").fetchall():
        stamps[name][tuple(json.loads(partition))] = stamp
    return stamps


# Only the file's path and the schema's names and comments are written into SQL; values go as parameters or frames.
def _name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _definition(name: str, table: Table) -> list[str]:
    return [
        f"CREATE TABLE {name} ({', '.join(f'{_name(c.name)} {c.type}' for c in table.columns)})",
        f"COMMENT ON TABLE {name} IS {_literal(table.comment)}",
        *(f"COMMENT ON COLUMN {name}.{_name(c.name)} IS {_literal(c.comment)}" for c in table.columns),
    ]


def _where(db: duckdb.DuckDBPyConnection, table: Table, partitions: Collection[Partition]) -> str:
    if not table.partition_by:
        return ""
    schema = dict.fromkeys(table.partition_by, pl.String)
    db.register("wanted", pl.DataFrame(list(partitions), schema=schema, orient="row"))
    same = " AND ".join(f"wanted.{_name(c)} = {_name(table.name)}.{_name(c)}" for c in table.partition_by)
    return f"WHERE EXISTS (FROM wanted WHERE {same})"
