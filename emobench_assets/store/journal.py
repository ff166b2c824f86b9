"""The journal: every reply and every import, as JSON lines that are only ever appended to.

journal/<model>/<round>/<subject>/<number>-<writer>.jsonl, with each folder's real name in its name.json.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import write_json
from emobench_assets.store.digests import digest, slug
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    READER,
    Entry,
    Purchase,
    StoredImport,
    decode,
    purchases,
)

FIRST_ROUND = "initial"
_ENDINGS = {MODEL: ".jsonl", JUDGE: "-judge.jsonl", READER: "-reader.jsonl"}

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """What one lock covers and one folder holds."""

    model: str
    round: str
    subject: str


Entries = Mapping[Place, Sequence[Entry]]


def now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass(frozen=True)
class Journal:
    home: Home

    def models(self) -> list[str]:
        return list(self._children())

    def rounds(self, model: str) -> dict[str, datetime]:
        """When each of the model's rounds began, oldest first."""
        return self._children(model)

    def latest_round(self, model: str) -> str:
        return next(reversed(self.rounds(model)), FIRST_ROUND)

    def places(self, model: str | None = None) -> list[Place]:
        """Where the model, or any, has entries; its oldest round first."""
        return [
            Place(name, round_, subject)
            for name in (self.models() if model is None else [model])
            for round_ in self.rounds(name)
            for subject in self._children(name, round_)
        ]

    def signature(self, place: Place, role: str = MODEL) -> list[tuple[str, int]]:
        """Changes whenever the role's entries do, since files only grow."""
        return [(path.name, path.stat().st_size) for path in self._files(place, role)]

    def read(self, place: Place, role: str = MODEL) -> list[Entry]:
        """The role's entries in the order that they were written."""
        return [entry for path in self._files(place, role) for entry in _entries(path) if entry.role == role]

    def was_asked(self, model: str, round_: str) -> bool:
        """Whether the round holds more of the model than imports."""
        places = (Place(model, round_, subject) for subject in self._children(model, round_))
        entries = (
            entry for place in places for path in self._files(place, MODEL) for entry in _entries(path)
        )
        return any(entry.role == MODEL and not isinstance(entry, StoredImport) for entry in entries)

    def bought_by(self, runs: Collection[str]) -> list[Purchase]:
        """The replies and failed attempts that these runs paid for, wherever they are."""
        writers = set(map(_writer, runs))
        paths = [
            path for path in self._folder().glob("[!.]*/[!.]*/*/*-*.jsonl") if path.name[7:15] in writers
        ]
        return [call for path in paths for call in purchases(_entries(path)) if call.run in runs]

    @contextmanager
    def lock(self, *places: Place) -> Iterator[None]:
        """Whoever writes to a place holds this, and reads the place only after taking it."""
        with ExitStack() as locks:
            # Always in one order, or two runs could each wait for a lock that the other has.
            for place in sorted(places):
                waiting = f"Waiting for another run that is asking {place.model} about {place.subject}."
                locks.enter_context(self.home.lock(*place, waiting=waiting))
            yield

    def is_busy(self, place: Place) -> bool:
        return self.home.is_locked(*place)

    def new_file(self, place: Place, role: str, run: str) -> Path:
        """A name for a run's own file, numbered after the place's others. Needs the place's lock."""
        for depth in (1, 2, 3):
            self._make_folder(*place[:depth])
        number = max((int(path.name.split("-")[0]) for path in self._all_files(place)), default=0) + 1
        return self._folder(*place) / f"{number:06}-{_writer(run)}{_ENDINGS[role]}"

    def note(self, model: str, name: str) -> Any:
        """A small fact kept with the model, or None."""
        path = self._folder(model) / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def set_note(self, model: str, name: str, value: object) -> None:
        self._make_folder(model)
        write_json(self._folder(model) / f"{name}.json", value)

    def remove(self, model: str, round_: str | None = None) -> None:
        """Delete a model or a round. The rename makes it vanish whole, whenever the deletion is cut off."""
        whole = round_ is None or list(self.rounds(model)) == [round_]
        folder = self._folder(model) if round_ is None or whole else self._folder(model, round_)
        with self.lock(*(place for place in self.places(model) if whole or place.round == round_)):
            doomed = folder.rename(folder.with_name(f".removed-{uuid.uuid4().hex}"))
        shutil.rmtree(doomed)

    def _folder(self, *names: str) -> Path:
        return self.home.root.joinpath("journal", *map(slug, names))

    def _all_files(self, place: Place) -> list[Path]:
        return sorted(self._folder(*place).glob("[0-9]*-*.jsonl"))

    def _files(self, place: Place, role: str) -> list[Path]:
        """Other roles' files are marked, so that they leave the model's as they were. A judge's need not be."""
        others = tuple(_ENDINGS[other] for other in (JUDGE, READER) if other != role)
        ending = _ENDINGS[role if role == READER else MODEL]
        return [p for p in self._all_files(place) if p.name.endswith(ending) and not p.name.endswith(others)]

    def _children(self, *names: str) -> dict[str, datetime]:
        found = []
        for path in self._folder(*names).glob("[!.]*/name.json"):
            try:
                label = json.loads(path.read_bytes())
                found.append((datetime.fromisoformat(label["began"]), label["name"]))
            except (ValueError, KeyError, TypeError):
                raise EmobenchError(f"{path} is damaged. Restore it from your backup.") from None
        return {name: began for began, name in sorted(found)}

    def _make_folder(self, *names: str) -> None:
        """The folder appears with its name.json or not at all, and the first of two makers wins."""
        folder = self._folder(*names)
        if folder.is_dir():
            return
        draft = folder.with_name(f".new-{uuid.uuid4().hex}")
        write_json(draft / "name.json", {"name": names[-1], "began": now()})
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
            if not folder.is_dir():
                raise
        sync_folder(folder.parent)


def _writer(run: str) -> str:
    return digest(run)[:8]


def _entries(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield decode(json.loads(line))
            except (ValueError, KeyError, TypeError):
                # With no newline it is a write under way, or one cut short by a kill.
                if line.endswith(b"\n"):
                    log.warning("%s, line %d is damaged and is left out.", path, number)


def sync_folder(folder: Path) -> None:
    """Make a new name in the folder survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
