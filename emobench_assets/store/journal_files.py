"""The journal's layout on disk. Only `Journal` uses this module.

journal/<model>/<round>/<subject>/<number>-<writer>.jsonl, with each folder's real name in its name.json.
Sync tools duplicate files and folders; both copies are read, and an entry that both hold counts once.
"""

import json
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import atomic_path, sync_folder, write_json
from emobench_assets.store.damage import report_damage
from emobench_assets.store.digests import file_states, slug
from emobench_assets.store.journal_entries import BATCH, JUDGE, MODEL, PERSON, READER, TICK, Entry, Line

_LABEL = "name.json"
_NEXT = ".next-"


class _Label(NamedTuple):
    """What name.json holds."""

    number: int
    """Its position among its siblings. The first release stored none, and its folders count as 0."""
    began: datetime
    name: str


def find_folders(root: Path, names: Sequence[str]) -> list[Path]:
    """The folder for this model, round or subject, then any copies of it. A copy's name contains the original's."""
    return reduce(subfolders, names, [root])


def subfolders(parents: Sequence[Path], name: str) -> list[Path]:
    """One step of `find_folders`."""
    safe_name = slug(name)
    found = (parent / each for parent in parents for each in _visible_names(parent) if safe_name in each)
    return sorted(filter(Path.is_dir, found), key=lambda folder: (len(str(folder)), folder))


def _visible_names(folder: Path) -> list[str]:
    """Without hidden names, except a finished draft whose original `replacing` has already set aside."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [
        name
        for name in names
        if not name.startswith(".") or (name.startswith(_NEXT) and name.removeprefix(_NEXT) not in names)
    ]


def children(parents: Sequence[Path]) -> dict[str, datetime]:
    """The real names of these folders' subfolders, oldest first, with start times made to rise in that order."""
    labels = _labels(parents)
    sound = [label for label in labels.values() if label]
    recovered = {folder: _recover(folder, sound) for folder, label in labels.items() if not label}
    for folder, label in recovered.items():
        if label:
            report_damage(
                f'{folder / _LABEL} is missing or damaged. The folder is read as "{label.name}", begun at its first'
                f" entry, {label.began:%Y-%m-%d %H:%M} UTC. `emobench rebuild` writes the file again."
            )
    found: dict[str, datetime] = {}
    earliest = datetime.min.replace(tzinfo=UTC)
    for label in sorted([*sound, *filter(None, recovered.values())]):
        if label.name not in found:
            found[label.name] = max(label.began, earliest)
            earliest = found[label.name] + TICK
    return found


def repair_folders(root: Path, names: Sequence[str]) -> None:
    """Along this path, finish a killed `replacing` and write any lost name.json again."""
    _finish_replacing(root.joinpath(*map(slug, names)))
    for depth in range(1, len(names) + 1):
        for folder in find_folders(root, names[:depth]):
            if _read_label(folder) is None:
                siblings = filter(None, _labels(find_folders(root, names[: depth - 1])).values())
                if label := _recover(folder, list(siblings)):
                    _write_label(folder, label)


def make_folder(root: Path, names: Sequence[str], began: datetime | None = None) -> None:
    """Create a folder together with its name.json. If two processes try at once, the first wins.

    It is ordered after its siblings or, if `began` is given, among them by that time.
    """
    folder = root.joinpath(*map(slug, names))
    if folder.is_dir():
        return
    parents = find_folders(root, names[:-1])
    siblings = list(filter(None, _labels(parents).values()))
    if began:
        times = children(parents)
        number = max((label.number for label in siblings if times[label.name] < began), default=0)
    else:
        number = max((label.number for label in siblings), default=0) + 1
    draft = folder.with_name(f".new-{uuid.uuid4().hex}")
    _write_label(draft, _Label(number, began or datetime.now(UTC), names[-1]))
    try:
        draft.rename(folder)
    except OSError:
        shutil.rmtree(draft)
        if not folder.is_dir():
            raise
    sync_folder(folder.parent)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty draft of this folder. If the block succeeds, the draft replaces the folder."""
    _discard_draft(folder)
    draft = _draft_of(folder)
    draft.mkdir()
    try:
        _write_label(draft, _require_label(folder))
        yield draft
    except BaseException:
        shutil.rmtree(draft)
        raise
    doomed = _set_aside(folder)
    _finish_replacing(folder)
    sync_folder(folder.parent)
    shutil.rmtree(doomed)


def finish_deleting(root: Path) -> None:
    """Delete what a killed deletion or `replacing` had set aside."""
    for pattern in (".removed-*", "*/.removed-*", "*/*/.removed-*"):
        for folder in list(root.glob(pattern)):
            shutil.rmtree(folder, ignore_errors=True)


def delete_folders(folders: Sequence[Path]) -> None:
    """Each is first renamed, so that a kill never leaves half a folder to be read."""
    for folder in folders:
        _discard_draft(folder)
    for doomed in [_set_aside(folder) for folder in folders]:
        shutil.rmtree(doomed)


@contextmanager
def renaming(root: Path, old: str, new: str) -> Iterator[None]:
    """Move a folder to its new name. Until the block has succeeded, its name.json holds both."""
    source, target = root / slug(old), root / slug(new)
    if (old, new) not in unfinished_renames(root):
        _write_label(source, _require_label(source), becomes=new)
    if not target.exists():
        source.rename(target)
        sync_folder(root)
    yield
    _write_label(target, _require_label(target))


def unfinished_renames(root: Path) -> list[tuple[str, str]]:
    found = []
    for name in _visible_names(root):
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads((root / name / _LABEL).read_bytes())
            found.append((stored["name"], stored["becomes"]))
    return found


def _draft_of(folder: Path) -> Path:
    return folder.with_name(f"{_NEXT}{folder.name}")


def _discard_draft(folder: Path) -> None:
    """A killed `replacing` may have left half a draft, which would be read once the folder was gone."""
    if _draft_of(folder).exists():
        shutil.rmtree(_draft_of(folder))


def _finish_replacing(folder: Path) -> None:
    if not folder.exists():
        with suppress(FileNotFoundError):
            _draft_of(folder).rename(folder)


def _set_aside(folder: Path) -> Path:
    return folder.rename(folder.with_name(f".removed-{uuid.uuid4().hex}"))


def _labels(parents: Sequence[Path]) -> dict[Path, _Label | None]:
    folders = (parent / name for parent in parents for name in _visible_names(parent))
    return {folder: _read_label(folder) for folder in folders if folder.is_dir()}


def _read_label(folder: Path) -> _Label | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads((folder / _LABEL).read_bytes())
        began = datetime.fromisoformat(stored["began"]).astimezone(UTC)
        for name in filter(None, (stored["name"], stored.get("becomes"))):
            if slug(name) in folder.name:
                return _Label(int(stored.get("number", 0)), began, name)
    return None


def _require_label(folder: Path) -> _Label:
    if label := _read_label(folder):
        return label
    raise EmobenchError(f"{folder / _LABEL} is missing or damaged. `emobench doctor` names the remedy.")


def _write_label(folder: Path, label: _Label, **more: str) -> None:
    stored = {"name": label.name, "began": label.began.isoformat(), "number": label.number}
    write_json(folder / _LABEL, stored | more)


def _recover(folder: Path, siblings: Sequence[_Label]) -> _Label | None:
    """Work out a lost label; None if the folder has no entries. The hash in its name confirms a guessed name."""
    files = list(folder.rglob("*.jsonl*"))
    if not files:
        return None
    name = next((name for name in _guesses(folder, siblings) if slug(name) in folder.name), None)
    if name is None:
        raise EmobenchError(
            f"{folder / _LABEL} is missing or damaged, or names another folder, so the replies beside it cannot be"
            ' shown. Restore it from your backup, or write {"name": "NAME"} in it with the exact name of this'
            " model, round or subject. If the folder was renamed, give it its name back."
        )
    began = min(filter(None, map(_first_time, files)), default=datetime.now(UTC))
    return _Label(max((other.number for other in siblings if other.began < began), default=0), began, name)


def _guesses(folder: Path, siblings: Sequence[_Label]) -> Iterator[str]:
    yield from (label.name for label in siblings)
    yield from re.findall(r"([A-Za-z0-9-]+)-[0-9a-f]{10}", folder.name)
    # What is left of the label, its copies and the model's notes; and another model's round of the same name.
    for path in (*folder.glob("*.json"), *folder.parent.parent.glob(f"*/{folder.name}/{_LABEL}")):
        for text in re.findall(rb'"name":\s*("(?:[^"\\]|\\.)*")', path.read_bytes()):
            with suppress(ValueError):
                yield json.loads(text)


def _first_time(path: Path) -> datetime | None:
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                return datetime.fromisoformat(json.loads(line)["at"]).astimezone(UTC)
    return None


_MARKED = (JUDGE, READER, BATCH, PERSON)
_ENDINGS = {MODEL: ".jsonl", **{role: f"-{role}.jsonl" for role in _MARKED}}
_NAME = re.compile(rf"(\d{{6,}})-([0-9a-f]{{8}})(?:-({'|'.join(_MARKED)}))?.*\.jsonl")
_LINE_START = b'{"kind":"'


@dataclass(frozen=True)
class JournalFile:
    number: int
    writer: str
    mark: str
    """The role that its name ends in. Format 1 also wrote a judge's entries to files with no mark."""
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
    return f"{number:06}-{writer}{_ENDINGS[role]}"


def write_lines(path: Path, lines: Iterable[Line]) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(b"".join(line.encoded() for line in lines))


def files_in(folders: Iterable[Path]) -> list[JournalFile]:
    """The files of a folder and of its copies, in the order of writing."""
    found = defaultdict(list)
    for folder in folders:
        for name in sorted(_visible_names(folder), key=lambda name: (len(name), name)):
            if parts := _NAME.search(name):
                found[int(parts[1]), parts[2], parts[3] or MODEL].append(folder / name)
    return [JournalFile(*key, paths) for key, paths in sorted(found.items())]


def lost_files(folder: Path, files: list[JournalFile]) -> list[str]:
    """A message for each file that is missing or empty. Files are numbered without gaps, and never made empty."""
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


def states(root: Path) -> list[tuple[str, int, int]]:
    """Of the files that hold entries and names, each by its path from the journal's folder."""
    try:
        found = [(path[len(str(root)) :], size, time) for path, size, time in file_states(root)]
    except FileNotFoundError:
        return []
    return sorted(state for state in found if ".jsonl" in state[0] or state[0].endswith(_LABEL))
