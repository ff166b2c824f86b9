import subprocess
import sys

import duckdb
import polars as pl
import pytest
from emobench_assets.store.schema import TABLES

from emobench_assets.samples.schema import CONFUSION
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import connect, query
from emobench_assets.store.warehouse import Rows, Warehouse


@pytest.fixture
def warehouse():
    return Warehouse(Home.open(create=True))


def rows(model, dataset, *counts):
    frame = CONFUSION.frame(
        {"model": model, "dataset": dataset, "expected": "a", "predicted": "b", "n": n} for n in counts
    )
    return Rows(frame, {(model, dataset): f"stamp {counts}"})


def content(warehouse):
    return sorted(warehouse.read(CONFUSION).frame.select("model", "dataset", "n").rows())


def test_a_write_replaces_only_its_partition(warehouse):
    for written in (
        rows("o'1", "MELD", 1, 2),
        rows("o'1", "MOSI", 3),
        rows("b", "MELD", 4),
        rows("o'1", "MELD", 5),
    ):
        warehouse.write(CONFUSION, written)
    assert content(warehouse) == [("b", "MELD", 4), ("o'1", "MELD", 5), ("o'1", "MOSI", 3)]
    warehouse.write(CONFUSION, rows("b", "MELD"))
    warehouse.forget("nobody")
    assert len(content(warehouse)) == 2
    warehouse.forget("o'1")
    assert (content(warehouse), list(warehouse.stamps()["confusion"])) == ([], [("b", "MELD")])


def test_columns_go_by_name(warehouse):
    written = rows("m", "MELD", 1)
    warehouse.write(CONFUSION, Rows(written.frame[::, ::-1], written.stamps))
    assert warehouse.read(CONFUSION).frame.select("expected", "predicted").rows() == [("a", "b")]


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
    warehouse.write(CONFUSION, rows("m", "MELD", 1))
    bad = rows("m", "MELD", 2)
    with pytest.raises((ValueError, pl.exceptions.InvalidOperationError)):
        warehouse.write(CONFUSION, Rows(spoil(bad.frame), bad.stamps))
    assert content(warehouse) == [("m", "MELD", 1)]


@pytest.mark.parametrize(("published", "left"), [(True, [("m", "MELD", 1)]), (False, [])])
def test_after_a_write_that_was_cut_short_the_file_is_not_trusted(warehouse, published, left):
    warehouse.write(CONFUSION, rows("m", "MELD", 1))
    if published:
        warehouse.publish()
    warehouse.write(CONFUSION, rows("m", "MOSI", 2))
    warehouse.path.with_suffix(".changing").touch()
    warehouse.path.write_bytes(b"half written" * 1000)
    assert content(warehouse) == left
    assert list(warehouse.stamps()["confusion"]) == [row[:2] for row in left]


def test_every_table_and_column_has_a_comment(warehouse):
    warehouse.publish()
    mine = "WHERE database_name = 'emobench' AND schema_name = 'main'"
    tables = query(warehouse.home, f"SELECT table_name, comment FROM duckdb_tables() {mine}")
    columns = query(warehouse.home, f"SELECT comment FROM duckdb_columns() {mine}")
    assert set(tables["table_name"]) == set(TABLES)
    assert all(tables["comment"]) and all(columns["comment"])


def test_the_snapshot_is_read_only_in_the_old_storage_format_and_has_no_stray_log(warehouse):
    stray = warehouse.home.root / "emobench.duckdb.wal"
    stray.write_bytes(b"left by a client")
    warehouse.publish()
    assert not stray.exists()
    assert warehouse.home.snapshot.stat().st_mode & 0o222 == 0
    # DuckDB 1.0 reads storage version 64, which the header holds after its checksum and magic bytes.
    assert int.from_bytes(warehouse.home.snapshot.read_bytes()[12:20], "little") == 64


def test_an_open_connection_keeps_its_snapshot_and_a_new_one_sees_the_next(warehouse):
    warehouse.write(CONFUSION, rows("m", "MELD", 1))
    warehouse.publish()
    with connect(warehouse.home) as before:
        warehouse.write(CONFUSION, rows("m", "MELD", 2))
        warehouse.publish()
        assert query(warehouse.home, "SELECT n FROM confusion").rows() == [(2,)]
        assert before.execute("SELECT n FROM confusion").fetchall() == [(1,)]


WRITER = """
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse
from emobench_assets_tests.store.test_warehouse import CONFUSION, rows
warehouse = Warehouse(Home.open())
for version in range(1, 13):
    warehouse.write(CONFUSION, rows("m", "MELD", *[version] * 3000))
    warehouse.publish()
"""


def test_a_reader_never_sees_half_a_partition(warehouse):
    warehouse.write(CONFUSION, rows("m", "MELD", *[0] * 3000))
    warehouse.publish()
    writer, seen = subprocess.Popen([sys.executable, "-c", WRITER]), set()
    while writer.poll() is None:
        with duckdb.connect(warehouse.home.snapshot, read_only=True) as db:
            seen |= set(db.execute("SELECT count(*), min(n), max(n) FROM confusion").fetchall())
    assert writer.returncode == 0 and len(seen) > 1
    assert all(count == 3000 and low == high for count, low, high in seen)
