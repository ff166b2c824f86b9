"""Opening a home's tables for a command that shows figures. Those of another release are made again first."""

import atexit
import logging
import shutil
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from emobench_assets.store.fingerprint import is_fresh, warn_if_behind
from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ReadOnlyHome(Home):
    """A home whose tables had to be made somewhere else."""

    tables: Path

    @property
    def snapshot(self) -> Path:
        return self.tables


def open_tables(home: Home, warn: bool = True) -> Home:
    """The home to read from, whose snapshot has this release's tables and columns.

    Tables that are only behind the journal stay as they are, with a warning if `warn` is set.
    """
    if not home.snapshot.exists() or is_fresh(home):
        return home
    # These load polars and every table's code, which a command on fresh tables does without.
    from emobench_assets.results.graph import RECIPES
    from emobench_assets.results.refresh import refresh
    from emobench_assets.store.warehouse import snapshot_has
    from emobench_assets.workspace import Workspace

    if snapshot_has(home, [recipe.table for recipe in RECIPES.values()]):
        if warn:
            warn_if_behind(home)
        return home
    if not home.is_writable:
        return _ReadOnlyHome(home.root, _temporary_tables(home, home.snapshot_identity()))
    log.info("Making the tables again, as another release made them.")
    refresh(Workspace(home))
    return home


@lru_cache(maxsize=8)
def _temporary_tables(home: Home, snapshot_identity: str) -> Path:
    """A snapshot that lasts as long as this process, from a stand-in home that links to this one's files."""
    from emobench_assets.results.refresh import refresh
    from emobench_assets.workspace import Workspace

    log.info(
        "Making the tables in a temporary folder, as the home is read-only and another release made its own."
    )
    stand_in, journal = Home(Path(tempfile.mkdtemp(prefix="emobench-"))), Workspace(home).journal
    atexit.register(shutil.rmtree, stand_in.root, ignore_errors=True)
    for path in filter(Path.exists, (journal.path, home.catalog.parent, home.settings)):
        (stand_in.root / path.name).symlink_to(path)
    refresh(Workspace(stand_in))
    return stand_in.snapshot
