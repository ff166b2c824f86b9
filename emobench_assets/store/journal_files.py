"""A place's files: which there are, and their entries, each once however often a sync tool has copied it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from emobench_assets.files.writing import atomic_path
from emobench_assets.store.damage import report_damage
from emobench_assets.store.journal_entries import BATCH, JUDGE, MODEL, PERSON, READER, Entry, decode, encode
from emobench_assets.store.journal_folders import visible_names

_MARKED = (JUDGE, READER, BATCH, PERSON)
ENDINGS = {MODEL: ".jsonl", **{role: f"-{role}.jsonl" for role in _MARKED}}
_NAME = re.compile(rf"(\d{{6,}})-([0-9a-f]{{8}})(?:-({'|'.join(_MARKED)}))?.*\.jsonl")
_LINE_START = b'{"kind":"'


class Line(NamedTuple):
    entry: Entry
    at: str
    is_merged: bool = False
    """Whether it came from a pack or another home."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Line":
        return cls(decode(stored), stored.get("at", ""), "merged" in stored)

    def encoded(self) -> bytes:
        stored = encode(self.entry) | {"at": self.at} | ({"merged": True} if self.is_merged else {})
        return json.dumps(stored, separators=(",", ":")).encode() + b"\n"


@dataclass(frozen=True)
class JournalFile:
    number: int
    writer: str
    mark: str
    """The role in its name. A judge's file need not have one."""
    paths: list[Path]
    """The file, then its copies. A copy may be the longer, or the only one."""

    def may_hold(self, role: str) -> bool:
        return self.mark == role or (self.mark, role) == (MODEL, JUDGE)

    def begins_with_plan(self) -> bool:
        with self.paths[0].open("rb") as file:
            return file.read(len(_LINE_START) + 4) == _LINE_START + b"plan"

    def entries(self) -> Iterator[Entry]:
        return (line.entry for line in self.lines())

    def lines(self) -> Iterator[Line]:
        for copy in self.paths[1:]:
            report_damage(
                f"{copy} is a copy of {self.paths[0]}. What both hold counts once. Keep the longer of the two,"
                " in the place of the second."
            )
        # A line holds its key and its time, so two that are the same are one entry.
        seen: set[bytes] = set()
        for path in self.paths:
            for raw, line in _lines(path):
                if len(self.paths) == 1:
                    yield line
                elif (text := raw.strip()) not in seen:
                    seen.add(text)
                    yield line


def file_name(number: int, writer: str, role: str) -> str:
    return f"{number:06}-{writer}{ENDINGS[role]}"


def write_lines(path: Path, lines: Iterable[Line]) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(b"".join(line.encoded() for line in lines))


def files_in(folders: Iterable[Path]) -> list[JournalFile]:
    """Those of a place's folder and of its copies, in the order of writing."""
    found = defaultdict(list)
    for folder in folders:
        for name in sorted(visible_names(folder), key=lambda name: (len(name), name)):
            if parts := _NAME.search(name):
                found[int(parts[1]), parts[2], parts[3] or MODEL].append(folder / name)
    return [JournalFile(*key, paths) for key, paths in sorted(found.items())]


def lost_files(folder: Path, files: list[JournalFile]) -> list[str]:
    """Files are numbered without a gap, and each is made for an entry. A sentence on each that is lost."""
    if not files:
        return [
            f"{folder} has lost its files. Restore them from your backup; to do without, delete the folder."
        ]
    advice = "Restore it from your backup; to do without its replies, {}number the later files without a gap."
    numbers = {file.number for file in files}
    gaps = (number - 1 for number in sorted(numbers) if number > 1 and number - 1 not in numbers)
    empty = (file.paths[0] for file in files if not any(path.stat().st_size for path in file.paths))
    return [
        *(f"{folder / f'{number:06}-*.jsonl'} is missing. {advice.format('')}" for number in gaps),
        *(f"{path} is empty. {advice.format('delete it and ')}" for path in empty),
    ]


def _lines(path: Path) -> Iterator[tuple[bytes, Line]]:
    damaged = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield line, Line.of(json.loads(line))
            except (ValueError, KeyError, TypeError):
                # With no newline it is a write under way, or one cut short by a kill.
                is_cut = not line.endswith(b"\n") and _LINE_START.startswith(line[: len(_LINE_START)])
                if line.strip() and not is_cut:
                    damaged.append(number)
    if damaged:
        more = f", as are {len(damaged) - 1} more" if len(damaged) > 1 else ""
        report_damage(
            f"{path}, line {damaged[0]} is damaged and is left out{more}. Restore the file from your backup and run"
            " `emobench rebuild`. Or delete what is damaged and repeat the run or import, which buys a lost reply"
            " again."
        )
