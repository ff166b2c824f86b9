"""What must hold before stored results are copied, moved or deleted, and how a stopped command is resumed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import write_json
from emobench_assets.results.hidden_replies import read_for_tables
from emobench_assets.store.damage import collecting_damage, read_replaceable
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import ROLES
from emobench_assets.store.open_batches import open_batches


def require_idle(journal: Journal, places: Sequence[JournalFolder]) -> None:
    for place in places:
        if journal.is_busy(place):
            raise EmobenchError(f"A run is asking {place.model} now. Stop it, or wait until it ends.")
    require_no_batch(journal, places)


@contextmanager
def locked_and_idle(journal: Journal, places: Sequence[JournalFolder]) -> Iterator[None]:
    """Lock the places, unless a run is asking there or has a batch open."""
    require_idle(journal, places)
    with journal.lock(*places):
        require_no_batch(journal, places)
        yield


def require_no_batch(journal: Journal, places: Sequence[JournalFolder]) -> None:
    for place in places:
        if open_batches(journal, place):
            raise EmobenchError(
                f"{place.model} has an open batch for {place.subject} in round {place.round}, and its replies would"
                " be lost. Collect it by repeating its run, or give it up with `emobench run --cancel-batches`."
            )


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn warnings of damage into an error: what a read skips, a rewrite would lose for good."""
    with collecting_damage() as found:
        yield
    if found:
        raise EmobenchError(f"Nothing was done, as this has to be mended first. {found[0]}")


def require_sound(home: Home, places: Sequence[JournalFolder]) -> None:
    """Refuse damaged files, and replies whose plan or data is lost."""
    with refusing_damage():
        for place in places:
            for role in ROLES:
                read_for_tables(home, place, role)


def require_no_copies(journal: Journal, model: str) -> None:
    if copies := journal.copies_of(model):
        raise EmobenchError(
            f"{copies[0]} is a copy of another folder of {model}. Move its files to the original, and delete it."
        )


@dataclass(frozen=True)
class Unfinished:
    """A note that a command has changed the journal and has yet to update the tables.

    By then the model or variant that it names is gone, so the note tells a repeated command from a mistyped name.
    """

    home: Home
    command: tuple[str | None, ...]

    def noted(self) -> list[str] | None:
        """What `begin` was given, if this command was stopped after that."""
        found = read_replaceable(self._path, lambda value: isinstance(value, list), "It is passed over.")
        return found and list(map(str, found))

    def begin(self, *facts: str) -> None:
        write_json(self._path, facts)

    def end(self) -> None:
        self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        return self.home.locks / f"{digest(*self.command)}.unfinished"
