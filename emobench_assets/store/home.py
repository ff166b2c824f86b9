"""The one folder that holds everything: its paths and locks, and what the things in it may be called."""

from __future__ import annotations

import json
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from emobench_assets.errors import InputError
from emobench_assets.files.writing import reporting_write_errors, write_json, write_text
from emobench_assets.store.digests import slug
from emobench_assets.store.environment import load_env, read_env

log = logging.getLogger(__name__)


MAX_NAME_LENGTH = 200


def check_name(name: str, what: str = "model") -> str:
    """Names become partition keys, and Dagster loses or splits a key that holds one of these characters."""
    if not name or name != name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"{name!r} cannot name a {what}: use 1 to {MAX_NAME_LENGTH} printable characters,"
            " with no space at either end."
        )
    for reserved in ("|", "..."):
        if reserved in name:
            raise InputError(
                f'"{name}" cannot name a {what}: Dagster reserves "{reserved}" in partition keys.'
            )
    return name


FORMAT = 4
"""The version of what this release stores. It reads every earlier one."""

_SETTINGS_TEMPLATE = """\
# emobench's settings; see docs/reference/settings.md. Keys go in the environment or in .env, never here.
#
# models:
#   - name: Qwen/Qwen2.5-VL-7B-Instruct
#     platform: openkey
#     base_url: http://localhost:8000/v1
#
# judge:
#   name: gpt-5.4
#   platform: openai
"""


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls, given: Path | str | None = None) -> Home:
        """The given home or else EMOBENCH_HOME's, whether or not it exists. Loads `.env` from here and there."""
        here = read_env(Path(".env"))
        named = given or os.environ.get("EMOBENCH_HOME", here.get("EMOBENCH_HOME"))
        home = cls(Path(named or "emobench_home").expanduser().resolve())
        load_env(home.root)
        return home

    @classmethod
    def open(cls, create: bool = False, given: Path | str | None = None) -> Home:
        home = cls.locate(given)
        if not create and not home.root.is_dir():
            for above in (folder / home.root.name for folder in home.root.parent.parents):
                if os.access(cls(above)._format_file, os.R_OK):
                    raise InputError(
                        f"There is no home at {home.root}, but there is one at {above}. Run the command from"
                        f" {above.parent}, or set EMOBENCH_HOME to that home."
                    )
            raise InputError(
                f"There is no home at {home.root}. Start one with `emobench demo`, `emobench data add` or"
                " `emobench import`, or set EMOBENCH_HOME to yours."
            )
        home.prepare()
        return home

    def prepare(self) -> None:
        """Make the home if it is new, and refuse one that a later release has written."""
        if not self._format_file.exists():
            if self.root.exists() and not self.root.is_dir():
                raise InputError(f"{self.root} is a file. Set EMOBENCH_HOME to a folder.")
            if not self.is_writable:
                return
            if not self.root.exists():
                _make_private_folder(self.root)
            if not self.settings.exists():
                write_text(self.settings, _SETTINGS_TEMPLATE)
            self.inbox.mkdir(exist_ok=True)
            write_json(self._format_file, {"format": FORMAT})
        self.stored_format()

    def stored_format(self) -> int | None:
        """None if the home states none. Raises InputError if this release cannot read it."""
        try:
            content = json.loads(self._format_file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            content = None
        found = content.get("format") if isinstance(content, dict) else None
        if not isinstance(found, int):
            raise InputError(
                f"{self._format_file} names no format version. Restore it from your backup, or delete it if no"
                " later release than this one has written to the home."
            )
        if found > FORMAT:
            raise InputError(
                f"{self.root} has format {found}, and this emobench reads up to {FORMAT}. Upgrade emobench."
            )
        return found

    @property
    def _format_file(self) -> Path:
        return self.root / "format.json"

    def relative(self, path: Path) -> str:
        """A path as it is stored: from the home where it lies inside, so that the home can move."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    @property
    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK) or not self.root.exists()

    @property
    def settings(self) -> Path:
        return self.root / "emobench.yaml"

    @property
    def snapshot(self) -> Path:
        return self.root / "emobench.duckdb"

    def snapshot_identity(self) -> str:
        """Changes whenever the snapshot is replaced, written to or deleted."""
        found = self.snapshot.stat() if self.snapshot.exists() else None
        return f"{found.st_size} {found.st_mtime_ns}" if found else "none"

    @property
    def catalog(self) -> Path:
        return self.root / "data" / "catalog.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @contextmanager
    def lock(self, *name: str, waiting: str | None = None) -> Iterator[None]:
        """Hold a reentrant lock that dies with its process. `waiting` is logged if another process has it.

        Every writer takes a lock first, so this is where an older home gets the current format.
        """
        if not self.is_writable:
            raise InputError(
                f"{self.root} is read-only, and this command has to write there. Mend its permissions, or copy it"
                " and set EMOBENCH_HOME to the copy."
            )
        if self.stored_format() != FORMAT:
            self.prepare()
            write_json(self._format_file, {"format": FORMAT})
        self.locks.mkdir(exist_ok=True)
        lock = FileLock(self._lock_file(name), is_singleton=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            if waiting:
                log.info(waiting)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, *name: str) -> bool:
        """False in a read-only home, where a lock cannot be tried."""
        if not (self.is_writable and self._lock_file(name).exists()):
            return False
        try:
            with FileLock(self._lock_file(name)).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _lock_file(self, name: tuple[str, ...]) -> Path:
        return self.locks / f"{slug('|'.join(name))}.lock"


def _make_private_folder(path: Path) -> None:
    """Closed to other users, since it will hold keys. If the umask lets the group write, the group shares it."""
    with reporting_write_errors(path):
        path.mkdir(0o770, parents=True, exist_ok=True)
    # Some file systems have no permissions.
    with suppress(OSError):
        if not path.stat().st_mode & stat.S_IWGRP:
            path.chmod(0o700)
