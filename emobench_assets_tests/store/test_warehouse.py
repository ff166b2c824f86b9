import subprocess
import sys
from dataclasses import replace

import duckdb
import polars as pl
import pytest

from emobench_assets.datasets.schema import CONFUSION
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect, query
from emobench_assets.store.table import TablePartition, text
from emobench_assets.store.warehouse import Warehouse

pytestmark = pytest.mark.from_nothing


@pytest.fixture
def warehouse():
    return Warehouse(Home.open(create=True))


def rows(model, dataset, *counts, round_="initial", table=CONFUSION):
    """A part's frame and stamp."""
    keys = {"model": model, "round": round_, "dataset": dataset}
    frame = table.frame(keys | {"expected": "a", "predicted": "b", "n": n} for n in counts)
    return frame, {TablePartition(model, round_, dataset): f"stamp {counts}"}


def written(warehouse, table=CONFUSION):
    (parts,) = warehouse.stamps(table)
    return warehouse.read(table, parts)


def content(warehouse):
    return sorted(written(warehouse).select("model", "dataset", "n").rows())


def test_a_write_replaces_only_its_part(warehouse):
    for part in (
        rows("o'1", "MELD", 1, 2),
        rows("o'1", "MOSI", 3),
        rows("o'1", "MELD", 6, round_="second"),
        rows("b", "MELD", 4),
        rows("o'1", "MELD", 5),
    ):
        warehouse.write(CONFUSION, *part)
    assert content(warehouse) == [
        ("b", "MELD", 4),
        ("o'1", "MELD", 5),
        ("o'1", "MELD", 6),
        ("o'1", "MOSI", 3),
    ]
    assert warehouse.read(CONFUSION, [TablePartition("o'1", "second", "MELD")])["n"].to_list() == [6]
    warehouse.write(CONFUSION, *rows("b", "MELD"))
    warehouse.write(CONFUSION, CONFUSION.frame(), {TablePartition("nobody", "initial", "MELD"): None})
    assert warehouse.count(CONFUSION).total() == len(content(warehouse)) == 3
    (parts,) = warehouse.stamps(CONFUSION)
    warehouse.write(CONFUSION, CONFUSION.frame(), {part: None for part in parts if part.model == "o'1"})
    assert warehouse.count(CONFUSION).total() == 0
    assert warehouse.stamps(CONFUSION) == [{TablePartition("b", "initial", "MELD"): "stamp ()"}]


def test_columns_go_by_name(warehouse):
    frame, stamps = rows("m", "MELD", 1)
    warehouse.write(CONFUSION, frame[::, ::-1], stamps)
    assert written(warehouse).select("expected", "predicted").rows() == [("a", "b")]


def test_a_table_with_changed_columns_counts_as_empty_and_is_made_anew(warehouse):
    warehouse.write(CONFUSION, *rows("m", "MELD", 1))
    warehouse.write(CONFUSION, *rows("m", "MOSI", 2))
    changed = replace(CONFUSION, columns=(*CONFUSION.columns, text("added", "A new column.")))
    assert warehouse.stamps(changed) == [{}]
    frame, stamps = rows("m", "MELD", 3, table=changed)
    warehouse.write(changed, frame.with_columns(added=pl.lit("new")), stamps)
    assert written(warehouse, changed).select("dataset", "n", "added").rows() == [("MELD", 3, "new")]
    assert warehouse.stamps(changed, CONFUSION) == [stamps, {}]
    warehouse.publish([changed])
    assert query(warehouse.database.home, "SELECT n FROM confusion").rows() == [(3,)]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.drop("n"),
        lambda frame: frame.with_columns(extra=1),
        lambda frame: frame.with_columns(n=pl.lit("many")),
        lambda frame: frame.with_columns(model=pl.lit("another")),
    ],
)
def test_a_bad_write_leaves_the_partition_as_it_was(warehouse, spoil):
    warehouse.write(CONFUSION, *rows("m", "MELD", 1))
    frame, stamps = rows("m", "MELD", 2)
    with pytest.raises((ValueError, pl.exceptions.InvalidOperationError)):
        warehouse.write(CONFUSION, spoil(frame), stamps)
    assert content(warehouse) == [("m", "MELD", 1)]


@pytest.mark.parametrize(("published", "left"), [(True, [("m", "MELD", 1)]), (False, [])])
def test_after_a_write_that_was_cut_short_the_file_is_not_trusted(warehouse, published, left):
    warehouse.write(CONFUSION, *rows("m", "MELD", 1))
    if published:
        warehouse.publish([CONFUSION])
    warehouse.write(CONFUSION, *rows("m", "MOSI", 2))
    warehouse.database.path.with_suffix(".changing").touch()
    warehouse.database.path.write_bytes(b"half written" * 1000)
    assert content(warehouse) == left
    assert [(part.model, part.subject) for part in warehouse.stamps(CONFUSION)[0]] == [
        row[:2] for row in left
    ]


def test_every_table_and_column_has_a_comment(warehouse):
    # Here, so that the writer's process below can import this module without Dagster.
    from emobench_assets_tests.support.tables import TABLES

    warehouse.publish(list(TABLES.values()))
    mine = "WHERE database_name = 'emobench' AND schema_name = 'main'"
    tables = query(warehouse.database.home, f"SELECT table_name, comment FROM duckdb_tables() {mine}")
    columns = query(warehouse.database.home, f"SELECT comment FROM duckdb_columns() {mine}")
    assert set(tables["table_name"]) == set(TABLES)
    assert all(tables["comment"]) and all(columns["comment"])


def test_the_snapshot_is_read_only_in_the_old_storage_format_and_has_no_stray_log(warehouse):
    stray = warehouse.database.home.root / "emobench.duckdb.wal"
    stray.write_bytes(b"left by a client")
    warehouse.publish([CONFUSION])
    assert not stray.exists()
    assert warehouse.database.home.snapshot.stat().st_mode & 0o222 == 0
    # DuckDB 1.0 reads storage version 64, which the header holds after its checksum and magic bytes.
    assert int.from_bytes(warehouse.database.home.snapshot.read_bytes()[12:20], "little") == 64


def test_an_open_connection_keeps_its_snapshot_and_a_new_one_sees_the_next(warehouse):
    warehouse.write(CONFUSION, *rows("m", "MELD", 1))
    warehouse.publish([CONFUSION])
    with connect(warehouse.database.home) as before:
        warehouse.write(CONFUSION, *rows("m", "MELD", 2))
        warehouse.publish([CONFUSION])
        assert query(warehouse.database.home, "SELECT n FROM confusion").rows() == [(2,)]
        assert before.execute("SELECT n FROM confusion").fetchall() == [(1,)]


WRITER = """
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse
from emobench_assets_tests.store.test_warehouse import CONFUSION, rows
warehouse = Warehouse(Home.open())
for version in range(1, 13):
    warehouse.write(CONFUSION, *rows("m", "MELD", *[version] * 3000))
    warehouse.publish([CONFUSION])
"""


def test_a_reader_never_sees_half_a_partition(warehouse):
    warehouse.write(CONFUSION, *rows("m", "MELD", *[0] * 3000))
    warehouse.publish([CONFUSION])
    writer, seen = subprocess.Popen([sys.executable, "-c", WRITER]), set()
    while writer.poll() is None:
        with duckdb.connect(warehouse.database.home.snapshot, read_only=True) as db:
            seen |= set(db.execute("SELECT count(*), min(n), max(n) FROM confusion").fetchall())
    assert writer.returncode == 0 and len(seen) > 1
    assert all(count == 3000 and low == high for count, low, high in seen)
