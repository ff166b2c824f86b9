"""A folder that is exported to again and again, and that may also hold the user's own files."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from emobench_assets.errors import InputError
from emobench_assets.files.writing import atomic_path, reporting_write_errors, write_json
from emobench_assets.report.wording import listed
from emobench_assets.store.damage import read_replaceable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    """A hidden list in the folder has the hash of each exported file. No other file is replaced or deleted."""

    folder: Path
    kind: str
    """Tables and figures have a list each, so that they can share a folder."""
    files: Mapping[str, bytes]

    def check(self) -> None:
        taken = [
            name
            for name, content in self.files.items()
            if (path := self.folder / name).exists()
            and not self._is_exported(path)
            and _hash_of(path) != _hash(content)
        ]
        if taken:
            raise InputError(
                f"{self.folder}: the export would overwrite {listed(taken)}, which emobench did not write or which"
                " someone has changed since. Rename or delete what is in the way, or choose another folder."
            )

    def write(self) -> None:
        self.check()
        hashes = {name: [_hash(content)] for name, content in self.files.items()}
        # Listed first, so that an export which is interrupted leaves no file that the next would take for the user's.
        write_json(
            self._list,
            self._listed | {name: [*own, *self._listed.get(name, ())] for name, own in hashes.items()},
        )
        for name, content in self.files.items():
            with atomic_path(self.folder / name) as temporary:
                temporary.write_bytes(content)
        removed = []
        for path in sorted(self.folder.iterdir()):
            if path.name in self.files or path.name not in self._listed:
                continue
            if self._is_exported(path):
                with reporting_write_errors(path):
                    path.unlink()
                removed.append(path.name)
            else:
                log.warning(
                    "%s is from an earlier export. It was changed since, so it is kept as it is.", path
                )
        write_json(self._list, hashes)
        if removed:
            log.info("Removed from %s what only the earlier export had: %s.", self.folder, listed(removed))

    @property
    def _list(self) -> Path:
        return self.folder / f".emobench-{self.kind}.json"

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        found = read_replaceable(self._list, _is_list, "The files of the earlier export count as yours.")
        return found or {}

    def _is_exported(self, path: Path) -> bool:
        return path.is_file() and _hash_of(path) in self._listed.get(path.name, ())


def _is_list(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(own, list) for own in value.values())


def _hash(content: bytes) -> str:
    # Git may change the line ends of a paper's files.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _hash_of(path: Path) -> str:
    return _hash(path.read_bytes()) if path.is_file() else ""
