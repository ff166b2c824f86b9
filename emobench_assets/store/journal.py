"""The journal: every reply, import and correction, as JSON lines that are only ever appended to.

Reading writes nothing. Damage that can be worked around is reported, and mended by whoever next takes the lock.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from io import FileIO
from itertools import groupby
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path, sync_folder, write_json
from emobench_assets.store.damage import read_replaceable, report_damage
from emobench_assets.store.digests import digest, slug
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import (
    MODEL,
    OF_RESULTS,
    Entry,
    Line,
    Purchase,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
    purchases,
)
from emobench_assets.store.journal_files import (
    JournalFile,
    children,
    delete_folders,
    file_name,
    files_in,
    find_folders,
    finish_deleting,
    lost_files,
    make_folder,
    renaming,
    repair_folders,
    replacing,
    states,
    subfolders,
    unfinished_renames,
    write_lines,
)
from emobench_assets.store.withdrawals import withdraw

FIRST_ROUND = "initial"


class JournalFolder(NamedTuple):
    """One journal folder: a model's entries on one subject in one round. Each has its own lock."""

    model: str
    round: str
    subject: str


Entries = Mapping[JournalFolder, Sequence[Entry]]
Signature = list[tuple[str, int]]


def keyed_place(place: JournalFolder, entries: Iterable[Entry]) -> JournalFolder:
    """The place with the model's name as the entries' keys have it: a renamed model's keys keep its old name."""
    names = (plan.keyed_as for plan in of_kind(entries, StoredPlan) if plan.keyed_as)
    return place._replace(model=next(names, place.model))


def now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass(frozen=True)
class Journal:
    home: Home

    @property
    def path(self) -> Path:
        """For messages, and to tell whether the journal exists at all."""
        return self.home.root / "journal"

    def state(self) -> list[tuple[str, int, int]]:
        """Changes whenever any entry or name does, and not when the home is moved."""
        return states(self.path)

    def models(self) -> list[str]:
        return list(self._children())

    def rounds(self, model: str) -> dict[str, datetime]:
        """Each of the model's rounds with its start time, in the order that they were opened."""
        return self._children(model)

    def latest_round(self, model: str) -> str:
        return next(reversed(self.rounds(model)), FIRST_ROUND)

    def places(self, model: str | None = None) -> list[JournalFolder]:
        """The folders of this model, or of all models, oldest round first."""
        return [place for place, _ in self._walk(model)]

    def signature(self, place: JournalFolder, role: str = MODEL) -> Signature:
        """Changes whenever the role's entries do, since files only grow."""
        return _signature(files_in(self._folders(*place)), role)

    def signatures(self) -> dict[JournalFolder, dict[str, Signature]]:
        """Of every place and role, in one pass."""
        return {
            place: {role: _signature(files, role) for role in OF_RESULTS}
            for place, files in self._all_files()
        }

    def read(self, place: JournalFolder, role: str = MODEL) -> list[Entry]:
        """The role's entries in the order that they were written."""
        return list(self.entries(place, role))

    def entries(self, place: JournalFolder, role: str = MODEL) -> Iterator[Entry]:
        """The same, read only as they are taken."""
        return (line.entry for line in self._lines(place, [role]))

    def lines(self, place: JournalFolder, roles: Collection[str] = OF_RESULTS) -> list[Line]:
        return list(self._lines(place, roles))

    def _lines(self, place: JournalFolder, roles: Collection[str]) -> Iterator[Line]:
        folders = self._folders(*place)
        files = files_in(folders)
        # A run makes a folder and a file just before it writes to them.
        if folders and (lost := lost_files(folders[0], files)) and not self.is_busy(place):
            for message in lost:
                report_damage(message)
        for file in files:
            if held := list(filter(file.may_hold, roles)):
                yield from (line for line in file.lines() if line.entry.role in held)

    def first_plans(self, model: str) -> Iterator[StoredPlan]:
        """The first plan in each of the model's files, oldest round first. It reads one line of each."""
        files = (file for place in self.places(model) for file in self._files(place, MODEL))
        firsts = (next(file.entries(), None) for file in files if file.begins_with_plan())
        return (plan for plan in firsts if isinstance(plan, StoredPlan) and plan.role == MODEL)

    def path_of(self, place: JournalFolder, run: str) -> Path:
        """The file in which a run has its replies."""
        files = files_in(self._folders(*place))
        return next(f.paths[0] for f in files if any(r.run == run for r in of_kind(f.entries(), StoredReply)))

    def was_asked(self, model: str, round_: str) -> bool:
        """Whether the model was called in this round, and not only imported."""
        places = (JournalFolder(model, round_, subject) for subject in self._children(model, round_))
        entries = (
            entry for place in places for file in self._files(place, MODEL) for entry in file.entries()
        )
        return any(entry.role == MODEL and not isinstance(entry, StoredImport) for entry in entries)

    def rounds_of(self, runs: Collection[str]) -> dict[str, str]:
        """By model, the round in which these runs have written."""
        writers = set(map(_writer, runs))
        return {
            place.model: place.round
            for place, files in self._all_files()
            if any(f.writer in writers for f in files)
        }

    def bought_by(self, runs: Collection[str]) -> list[Purchase]:
        """The replies and failed attempts that these runs paid for, wherever they are."""
        writers = set(map(_writer, runs))
        files = (file for _, of_place in self._all_files() for file in of_place if file.writer in writers)
        return [call for file in files for call in purchases(file.entries()) if call.run in runs]

    @contextmanager
    def lock(self, *places: JournalFolder) -> Iterator[None]:
        """Take this before writing to the places, and read them only afterwards. It also repairs their folders."""
        with ExitStack() as locks:
            # Always in one order, or two runs could each wait for a lock that the other has.
            for place in sorted(places):
                waiting = f"Waiting for another run that is asking {place.model} about {place.subject}."
                locks.enter_context(self.home.lock(*place, waiting=waiting))
                repair_folders(self.path, place)
            yield

    def is_busy(self, place: JournalFolder) -> bool:
        return self.home.is_locked(*place)

    def repair(self, only: Collection[JournalFolder] | None = None) -> None:
        """Mend the folders that reading has to work around, except those of a run under way."""
        for place in self.places() if only is None else only:
            if not self.is_busy(place):
                with self.lock(place):
                    pass

    def add(
        self, lines: Mapping[JournalFolder, Sequence[Line]], prepare: Callable[[], None] = lambda: None
    ) -> None:
        """Add finished lines, as one file for each run. Needs the places' locks.

        All files are written aside first, then `prepare` is called, and then they are moved in one by one.
        """
        files = [
            (place, role, run, list(group))
            for place, of_place in lines.items()
            for (role, run), group in groupby(
                of_place, lambda line: (line.entry.role, str(getattr(line.entry, "run", line.at)))
            )
        ]
        if not files:
            return
        self.path.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=self.path) as staging:
            for number, (*_, of_run) in enumerate(files):
                write_lines(Path(staging, str(number)), of_run)
            prepare()
            for number, (place, role, run, _) in enumerate(files):
                target = self.new_file(place, role, run)
                Path(staging, str(number)).rename(target)
                sync_folder(target.parent)

    def new_file(self, place: JournalFolder, role: str, run: str) -> Path:
        """For JournalWriter: the path of the place's next file. Needs the place's lock."""
        for depth in (1, 2, 3):
            make_folder(self.path, place[:depth])
        number = max((file.number for file in files_in(self._folders(*place))), default=0) + 1
        return self._folder(*place) / file_name(number, _writer(run), role)

    def open_round(self, model: str, round_: str, began: datetime) -> None:
        """Add a round that began in another home, ordered among the model's rounds by its time."""
        make_folder(self.path, [model])
        make_folder(self.path, [model, round_], began)

    def rewrite(self, place: JournalFolder, change: Callable[[Entry], Entry | None]) -> None:
        """Change or drop the place's entries, all of them or none. Needs the place's lock."""
        withdraw(self.home, [place], "a variant was removed")
        repair_folders(self.path, place)
        with replacing(self._folder(*place)) as draft:
            number = 0
            for file in files_in(self._folders(*place)):
                if lines := [old._replace(entry=new) for old in file.lines() if (new := change(old.entry))]:
                    write_lines(draft / file_name(number := number + 1, file.writer, file.mark), lines)

    def renaming(self, old: str, new: str) -> AbstractContextManager[None]:
        withdraw(self.home, self.places(old), "the model was renamed")
        return renaming(self.path, old, new)

    def unfinished_renames(self) -> list[tuple[str, str]]:
        return unfinished_renames(self.path)

    def copies_of(self, model: str) -> list[Path]:
        """The folders that a sync tool has made of the model's."""
        found = (self._folders(*place[:depth]) for place in self.places(model) for depth in (1, 2, 3))
        return sorted({folder for folders in found for folder in folders[1:]})

    def report_copies(self) -> None:
        """Report each copy of the whole journal that holds more than it. None is read: it may be a mere backup."""
        for copy in self.home.root.glob("*journal*/"):
            for path in copy.glob("[!.]*/[!.]*/*/*.jsonl") if copy != self.path else ():
                original = self.path / path.relative_to(copy)
                if not original.exists() or original.stat().st_size < path.stat().st_size:
                    report_damage(
                        f"{copy} holds entries that {self.path} lacks, such as in {path}. Copy its longer and"
                        " further files over, or move it out of the home."
                    )
                    break

    def note(self, model: str | None, name: str, is_sound: Callable[[Any], object]) -> Any:
        """A small JSON value kept with a model or, for None, with the journal. None if it is absent or damaged."""
        run = f"run of {model} with its settings" if model else "run that needs it"
        advice = f"It is passed over, and the next {run} writes it again."
        return read_replaceable(self.note_path(model, name), is_sound, advice)

    def set_note(self, model: str | None, name: str, value: object) -> None:
        if model:
            make_folder(self.path, [model])
        write_json(self.note_path(model, name), value)

    def delete_note(self, model: str | None, name: str) -> None:
        self.note_path(model, name).unlink(missing_ok=True)

    def note_path(self, model: str | None, name: str) -> Path:
        """For messages."""
        return (self._folder(model) if model else self.path) / f"{name}.json"

    def remove(self, model: str, *within: str | None) -> None:
        """Delete a model, one of its rounds or a subject in that, and the folders that this leaves empty."""
        names = (model, *filter(None, within))
        while len(names) > 1 and list(self._children(*names[:-1])) == [names[-1]]:
            names = names[:-1]
        places = [place for place in self.places(model) if place[: len(names)] == names]
        with self.lock(*places):
            withdraw(self.home, places, "its replies were removed")
            delete_folders(self._folders(*names))

    def finish_removing(self) -> None:
        finish_deleting(self.path)

    def _folder(self, *names: str) -> Path:
        """Where new entries go."""
        return self.path.joinpath(*map(slug, names))

    def _folders(self, *names: str) -> list[Path]:
        return find_folders(self.path, names)

    def _files(self, place: JournalFolder, role: str) -> list[JournalFile]:
        return [file for file in files_in(self._folders(*place)) if file.may_hold(role)]

    def _children(self, *names: str) -> dict[str, datetime]:
        return children(self._folders(*names))

    def _walk(self, model: str | None = None) -> Iterator[tuple[JournalFolder, list[Path]]]:
        """Each place with the folders of its round."""
        for name in self.models() if model is None else [model]:
            of_model = self._folders(name)
            for round_ in children(of_model):
                of_round = subfolders(of_model, round_)
                yield from (
                    (JournalFolder(name, round_, subject), of_round) for subject in children(of_round)
                )

    def _all_files(self) -> Iterator[tuple[JournalFolder, list[JournalFile]]]:
        return ((place, files_in(subfolders(of_round, place.subject))) for place, of_round in self._walk())


def _signature(files: Iterable[JournalFile], role: str) -> Signature:
    return [(path.name, path.stat().st_size) for file in files if file.may_hold(role) for path in file.paths]


def _writer(run: str) -> str:
    return digest(run)[:8]


SYNC_SECONDS = 0.2
RESERVE_BYTES = 8 * 2**20


class JournalWriter:
    """One run's writer, for any number of threads and of places whose locks the run holds.

    It keeps some disk in reserve. When the disk fills, the replies already paid for go into that
    space, and `append` raises only after it has written its entry.
    """

    def __init__(self, journal: Journal, run: str, role: str = MODEL) -> None:
        self._journal, self._run, self._role = journal, run, role
        self._reserve = journal.home.locks / "disk-reserve"
        self._files: dict[JournalFolder, FileIO] = {}
        self._unsynced: set[FileIO] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._syncer = threading.Thread(target=self._sync_until_closed, daemon=True)
        self._fault: OSError | EmobenchError | None = None

    def __enter__(self) -> JournalWriter:
        if not self._reserve.exists():
            with atomic_path(self._reserve) as draft:
                # Random bytes, since a compressing file system would store zeros in no space.
                draft.write_bytes(os.urandom(RESERVE_BYTES))
        self._syncer.start()
        return self

    def append(self, place: JournalFolder, entry: Entry) -> None:
        line = Line(entry, now()).encoded()
        with self._lock:
            if self._closed.is_set():
                raise ValueError("The journal's writer is closed.")
            try:
                self._write(place, line)
            except (OSError, EmobenchError) as error:
                self._fault = error
                self._reserve.unlink(missing_ok=True)
                self._write(place, line)
            if self._fault:
                raise self._fault

    def sync(self) -> None:
        """Return only once what has been appended is on the disk."""
        with self._lock:
            for file in self._files.values():
                os.fsync(file.fileno())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._lock:
            self._closed.set()
        self._syncer.join()
        self._sync()
        for file in self._files.values():
            file.close()
        if self._fault and not error:
            raise self._fault

    def _write(self, place: JournalFolder, line: bytes) -> None:
        if place not in self._files:
            path = self._journal.new_file(place, self._role, self._run)
            self._files[place] = FileIO(path, "ab")
            sync_folder(path.parent)
        file = self._files[place]
        start, rest = file.tell(), memoryview(line)
        try:
            while rest:
                rest = rest[os.write(file.fileno(), rest) :]
        except OSError:
            file.truncate(start)
            file.seek(start)
            raise
        self._unsynced.add(file)

    def _sync_until_closed(self) -> None:
        while not self._closed.wait(SYNC_SECONDS):
            self._sync()

    def _sync(self) -> None:
        with self._lock:
            files, self._unsynced = self._unsynced, set()
        try:
            for file in files:
                os.fsync(file.fileno())
        except OSError as error:
            self._fault = error
