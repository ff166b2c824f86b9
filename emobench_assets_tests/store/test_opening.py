"""Tables of an earlier release are made again when they are opened."""

import logging

import pytest

from emobench_assets.results.opening import open_tables
from emobench_assets.results.refresh import refresh
from emobench_assets.store.home import Home
from emobench_assets.store.snapshot import query
from emobench_assets_tests.frozen.homes import figures_of, thaw

NEW = "SELECT count(*), count(reply_ids), (SELECT count(kind) FROM caveats) FROM predictions"
"""The first release had no column `reply_ids` and no table `caveats`."""


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_writable", [True, False])
def test_they_get_this_releases_columns_and_a_read_only_home_stays_as_it_is(
    user, server, monkeypatch, caplog, is_writable
):
    thaw("format_1", user, server, with_tables=True)
    home, before = Home.open(), files_in(user.home)
    monkeypatch.setattr(Home, "is_writable", property(lambda self: is_writable or self.root != home.root))
    (frozen,) = (table for table in figures_of("format_1") if table["table"] == "predictions")
    with caplog.at_level(logging.INFO):
        for _ in range(2):
            assert query(open_tables(home), NEW)[0, 0] == len(frozen["rows"])
    assert caplog.text.count("another release made") == 1
    assert (files_in(user.home) != before) == is_writable
    if is_writable:
        assert query(home, "FROM duckdb_tables() WHERE table_name LIKE 'whole%'").is_empty()
    assert server.calls == []


def test_tables_that_are_only_behind_are_left_as_they_are(user, lab, caplog):
    user.add_dataset()
    refresh(lab.workspace)
    lab.ask()
    assert query(open_tables(lab.home), "FROM predictions").is_empty()
    assert "may be behind" in caplog.text
