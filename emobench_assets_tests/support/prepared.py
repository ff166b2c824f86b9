"""What every new home starts with, made once in a process by the product's own code and then copied."""

import tempfile
from contextlib import contextmanager
from functools import cache
from unittest import mock

from emobench_assets.results.refresh import refresh
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Database, Warehouse
from emobench_assets.workspace import Workspace


@cache
def _warehouse():
    """Of a home with no data: every table is defined, and those that ship with emobench are filled."""
    with tempfile.TemporaryDirectory() as folder:
        home = Home.open(create=True, given=folder)
        refresh(Workspace(home))
        return Warehouse(home).database.path.read_bytes()


@contextmanager
def copied_into_new_homes():
    """A home that has had tables, as one that is rebuilt or damaged has, gets no copy."""
    original, open_database = _warehouse(), Database._open

    def open_copy(database):
        if not (database.path.parent.exists() or database.home.snapshot.exists()):
            database.path.parent.mkdir()
            database.path.write_bytes(original)
        return open_database(database)

    with mock.patch.object(Database, "_open", open_copy):
        yield
