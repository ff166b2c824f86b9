"""Notes of the commands that change the journal first and the tables after it.

Once the journal has changed, what such a command names is gone. The note tells its repetition from a mistyped name.
"""

from dataclasses import dataclass
from pathlib import Path

from emobench_assets.files.writing import write_json
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home


@dataclass(frozen=True)
class Unfinished:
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
