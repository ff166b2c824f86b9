"""Adding lines that were written elsewhere to the journal, each once."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from emobench_assets.sharing.keys import Call
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import StoredPlan, format_of
from emobench_assets.store.journal_files import Line, write_lines
from emobench_assets.store.journal_folders import sync_folder


def new_lines(lines: Iterable[Line], held: Iterable[Line]) -> list[Line]:
    found = {_identity(line): line for line in lines}
    for line in held:
        found.pop(_identity(line), None)
    return list(found.values())


def _identity(line: Line) -> tuple[object, ...]:
    """What neither a pack nor the removal of a variant changes. The time is to the microsecond."""
    entry = line.entry
    if isinstance(entry, Call):
        return type(entry), line.at, entry.run, entry.key
    return type(entry), line.at, entry.edition, isinstance(entry, StoredPlan) and entry.variant


def add_lines(
    journal: Journal, added: Mapping[Place, Sequence[Line]], prepare: Callable[[], None] = lambda: None
) -> None:
    """A file for each run. All are written aside, then `prepare` is called, then they are moved in.

    Needs the places' locks.
    """
    files = [
        (place, *writer, list(own))
        for place, lines in added.items()
        for writer, own in groupby(
            lines, lambda line: (line.entry.role, str(getattr(line.entry, "run", line.at)))
        )
    ]
    if not files:
        return
    (folder := journal.home.root / "journal").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".adding-", dir=folder) as staging:
        for number, (*_, lines) in enumerate(files):
            write_lines(Path(staging, str(number)), lines)
        journal.home.raise_format(max(format_of(line.entry) for *_, lines in files for line in lines))
        prepare()
        for number, (place, role, run, _) in enumerate(files):
            target = journal.new_file(place, role, run)
            Path(staging, str(number)).rename(target)
            sync_folder(target.parent)
