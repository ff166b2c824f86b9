"""One hash of all that the tables are made from, so that a command can tell quickly that nothing is stale."""

import logging
from pathlib import Path

from emobench_assets.errors import is_installed
from emobench_assets.files.writing import write_text
from emobench_assets.store.damage import read_marker
from emobench_assets.store.digests import digest, file_states
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal

log = logging.getLogger(__name__)


def source_on_disk() -> str:
    return digest(sorted(file_states(Path(__file__).parents[1])))


# Taken once: a process goes on with the code that it has loaded.
SOURCE = source_on_disk()


def fingerprint(home: Home) -> str:
    """Of the journal, the catalog, the settings and the source. Take it before reading any of them."""
    texts = [path.read_bytes().hex() for path in (home.catalog, home.settings) if path.exists()]
    return digest(Journal(home).state(), texts, SOURCE, is_installed("bert_score"))


def mark_fresh(home: Home, taken: str) -> None:
    """Note that the snapshot holds all that follows from the fingerprint `taken`."""
    write_text(_marker(home), taken + home.snapshot_identity())


def is_fresh(home: Home) -> bool:
    return read_marker(_marker(home)) == fingerprint(home) + home.snapshot_identity()


def warn_if_behind(home: Home) -> None:
    """For the commands that show figures and make no tables."""
    if home.snapshot.exists() and not is_fresh(home):
        where = "" if home.is_writable else ", for someone who may write to the home or in a copy of it"
        log.warning(
            "The tables may be behind: the replies, the data, the settings or emobench have changed since they were"
            " made. `emobench status` brings them up to date%s.",
            where,
        )


def _marker(home: Home) -> Path:
    return home.root / "warehouse" / "fingerprint"
