"""The tables that the assets write, each part with its stamp. The snapshot is a copy of them."""

import json
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from emobench_assets.errors import EmobenchError, is_interruption
from emobench_assets.files.writing import atomic_path, sync_folder
from emobench_assets.store.damage import read_marker
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect, literal
from emobench_assets.store.table import Stamps, Table, TablePartition

LOCK = "refresh"
_connections: dict[tuple[Path, int], duckdb.DuckDBPyConnection | None] = {}
"""For each file, by the thread that holds it; None until it is first used."""


@dataclass(frozen=True)
class Database:
    """The file, its lock, and its recovery after a kill."""

    home: Home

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
                db.execute(f"{_BOOKKEEPING}; CHECKPOINT")
        return _connect(self.path)

    def _close(self) -> None:
        db, _connections[self._key] = _connections[self._key], None
        if db:
            with self._explained(), db:
                # DuckDB merges small groups of rows by rewriting them all, with every earlier round's replies.
                # So it may only when most of the file is the room that those groups leave.
                if self._mark.exists() and self.path.stat().st_size > 3 * _data_bytes(db):
                    db.execute("SET GLOBAL max_vacuum_tasks = 100")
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
    # Without the first setting DuckDB 1.x clients cannot open the snapshot.
    return duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0", "max_vacuum_tasks": 0})


def _data_bytes(db: duckdb.DuckDBPyConnection) -> int:
    return int(db.execute("SELECT coalesce(sum(bytes), 0) FROM internal.stamps").fetchall()[0][0])


_BOOKKEEPING = """
    CREATE SCHEMA internal;
    CREATE TABLE internal.stamps (table_name VARCHAR, layout VARCHAR, part VARCHAR, stamp VARCHAR, bytes BIGINT);
    CREATE TABLE internal.layouts (table_name VARCHAR, layout VARCHAR)"""


class Warehouse:
    """A table whose columns have changed counts as empty, and its next write makes it anew."""

    def __init__(self, home: Home) -> None:
        self.database = Database(home)

    def write(self, table: Table, frame: pl.DataFrame, stamps: Mapping[TablePartition, str | None]) -> None:
        """Replace these parts in one transaction, by column name. A part whose stamp is None is deleted."""
        if set(frame.columns) != set(table.names):
            raise ValueError(f"{table.name}: wrong columns {set(frame.columns) ^ set(table.names)}")
        if frame.schema != table.polars_schema:
            frame = frame.select(table.names).cast(table.polars_schema)
        if set(zip(*(frame[name].to_list() for name in table.parted_by), strict=True)) - _values(stamps):
            raise ValueError(f"{table.name}: rows outside the parts being replaced")
        name, size = literal(table.name), frame.estimated_size() // len(stamps)
        parts, (where, values) = [json.dumps(part) for part in stamps], _where(table, stamps)
        with self.database.changing() as db:
            _define(db, [table])
            db.execute(f"DELETE FROM {_name(table.name)} {where}", values)
            if frame.height:
                db.register("new_rows", frame)
                db.execute(f"INSERT INTO {_name(table.name)} FROM new_rows")
            db.execute(f"DELETE FROM internal.stamps WHERE table_name = {name} AND part IN ?", [parts])
            db.execute(
                f"""INSERT INTO internal.stamps SELECT {name}, '{_layout(table)}', *, {size}
                FROM (SELECT unnest(?), unnest(?::VARCHAR[]) AS stamp) WHERE stamp NOTNULL""",
                [parts, list(stamps.values())],
            )

    def read(self, table: Table, parts: Collection[TablePartition]) -> pl.DataFrame:
        """The rows of parts that have been written."""
        if not parts:
            return table.frame()
        where, values = _where(table, parts)
        with self.database.reading() as db:
            return pl.DataFrame(db.sql(f"FROM {_name(table.name)} {where}", params=values or None))

    def count(self, table: Table, where: str = "true") -> Counter[TablePartition]:
        """The number of rows that meet a condition in SQL, in each part of a table that has been written."""
        columns = "".join(f"{_name(column)}, " for column in table.parted_by)
        with self.database.reading() as db:
            found = db.sql(
                f"SELECT {columns}count(*) FROM {_name(table.name)} WHERE {where} GROUP BY ALL"
            ).fetchall()
        return Counter({TablePartition(**dict(zip(table.keys, row, strict=False))): row[-1] for row in found})

    def stamps(self, *tables: Table) -> list[dict[TablePartition, str]]:
        """For each table, the stamps of the parts that have been written."""
        found: dict[str, dict[TablePartition, str]] = {_layout(table): {} for table in tables}
        listed = ", ".join(map(literal, found))
        with self.database.reading() as db:
            rows = db.execute(
                f"SELECT layout, part, stamp FROM internal.stamps WHERE layout IN ({listed})"
            ).fetchall()
        for layout, part, stamp in rows:
            found[layout][TablePartition(*json.loads(part))] = stamp
        return list(found.values())

    def publish(self, tables: Sequence[Table]) -> str:
        """Make the snapshot, with every table even if it is empty. Returns the state that it was copied in."""
        with self.database.held():
            with self.database.reading() as db:
                is_whole = not _undefined(db, tables)
            if not is_whole:
                with self.database.changing() as db:
                    _define(db, tables)
            state = state_of(self.stamps(*tables))
            self.database.publish()
            self.database.path.with_suffix(".published").write_text(state)
        return state

    def published_state(self) -> str | None:
        """None if the snapshot is not the one that was published last."""
        state = read_marker(self.database.path.with_suffix(".published"))
        return state if state and self.database.is_published() else None


def making_tables(home: Home) -> AbstractContextManager[None]:
    """The lock that is held from reading the inputs to the write, so that an older write cannot land last."""
    return Warehouse(home).database.held()


def snapshot_has(home: Home, tables: Iterable[Table]) -> bool:
    """Whether the home's snapshot has each of these tables, as it is declared now."""
    with connect(home) as db:
        try:
            return not _undefined(db, tables)
        except duckdb.CatalogException:
            return False


def state_of(tables: Iterable[Stamps]) -> str:
    """One hash for the content of several tables."""
    return digest(sorted(digest(sorted(stamps.items())) for stamps in tables))


@cache
def _layout(table: Table) -> str:
    return digest(astuple(table))


def _undefined(db: duckdb.DuckDBPyConnection, tables: Iterable[Table]) -> list[Table]:
    layouts = dict(db.execute("FROM internal.layouts").fetchall())
    return [table for table in tables if layouts.get(table.name) != _layout(table)]


# Only the schema's names and comments are written into SQL; values go as frames or parameters.
def _define(db: duckdb.DuckDBPyConnection, tables: Iterable[Table]) -> None:
    for table in _undefined(db, tables):
        name, identifier = literal(table.name), _name(table.name)
        columns = ", ".join(f"{_name(column.name)} {column.type}" for column in table.columns)
        statements = [
            f"CREATE OR REPLACE TABLE {identifier} ({columns})",
            # Earlier releases kept a second copy, which would hold on to the replies of a removed model.
            f"DROP TABLE IF EXISTS internal.{_name(f'whole_{table.name}')}",
            f"COMMENT ON TABLE {identifier} IS {literal(table.comment)}",
            *(
                f"COMMENT ON COLUMN {identifier}.{_name(c.name)} IS {literal(c.comment)}"
                for c in table.columns
            ),
            *(f"DELETE FROM internal.{book} WHERE table_name = {name}" for book in ("stamps", "layouts")),
            f"INSERT INTO internal.layouts VALUES ({name}, '{_layout(table)}')",
        ]
        db.execute(";".join(statements))


def _name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _values(parts: Iterable[TablePartition]) -> set[tuple[str, ...]]:
    return {tuple(value for value in part if value is not None) for part in parts}


def _where(table: Table, parts: Iterable[TablePartition]) -> tuple[str, Sequence[object]]:
    """The clause that chooses these parts, and its parameters."""
    if not table.parted_by:
        return "", []
    groups = defaultdict(list)
    for *shared, last in _values(parts):
        groups[tuple(shared)].append(last)
    one = " = ? AND ".join(map(_name, table.parted_by)) + " IN ?"
    values = [value for shared, lasts in groups.items() for value in (*shared, lasts)]
    return f"WHERE {' OR '.join([one] * len(groups))}", values
