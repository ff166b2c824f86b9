"""Unpacking a zip, and following a path from a file, without leaving the benchmark's folder."""

import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.text import quoted
from emobench_assets.files.writing import reporting_write_errors

MAX_ENTRIES = 200_000
# Clips hardly shrink and annotations shrink about 20 times; a bomb shrinks a thousand times or more.
MAX_RATIO = 100
ANY_RATIO_UP_TO = 64 << 20

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
# zipfile expands bzip2 and LZMA without bound, so an entry that understates its size could fill the memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_UNPACK_YOURSELF = "Unpack it with another program and give the folder."


def resolve_inside(root: Path, relative: str) -> Path:
    """The absolute path of `relative` under `root`; it need not exist. Backslashes separate folders too."""
    path = _plain_path(relative)
    if path is None:
        raise InputError(
            f"{quoted(relative)} leads outside {root}, or is no file name. "
            'Give a path inside that folder, without "..".'
        )
    inside = Path(os.path.realpath(root))
    resolved = Path(os.path.realpath(inside / path))
    if not resolved.is_relative_to(inside):
        raise InputError(
            f"{quoted(relative)} leads outside {root} through a symbolic link. Put the file itself there."
        )
    return resolved


def unpack(zip_path: Path, into: Path, limit: int | None = None) -> None:
    """Unpack a zip's files under `into`. None arrives there unless all of them are safe and intact."""
    try:
        with _open(zip_path) as archive, reporting_write_errors(into):
            entries = _entries(archive, zip_path)
            targets = {path: resolve_inside(into, str(path)) for path in entries}
            size = sum(entry.file_size for entry in entries.values())
            if limit and size > limit:
                raise InputError(f"{zip_path}: would unpack to more than the limit of {limit >> 20:,} MB.")
            _check_size(size, zip_path, into)
            into.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=into) as staging:
                staged = {path: Path(staging, str(number)) for number, path in enumerate(entries)}
                for path, entry in entries.items():
                    with staged[path].open("wb") as copy:
                        copy.writelines(_chunks(archive, entry))
                for path, target in targets.items():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    staged[path].replace(target)
    except _DAMAGE as error:
        raise InputError(
            f"{zip_path}: not a zip, or damaged or cut off ({error}). Download or copy it again."
        ) from None


def unpacked_pieces(archive: zipfile.ZipFile, place: str) -> Iterator[bytes]:
    """A zip's content, with the checks of `unpack` on each entry. One that understates its size is damaged."""
    for entry in _entries(archive, Path(place)).values():
        yield from _chunks(archive, entry)


def is_zip(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the benchmark's folder or zip.")
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


@contextmanager
def unpacked(archive: Path, folder: Path, limit: int | None = None) -> Iterator[None]:
    """An error in the block names the archive, which the user knows, in place of the folder."""
    unpack(archive, folder, limit)
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(archive))) from None


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """The path itself or, for a zip, a folder with its content for as long as the block lasts."""
    if is_zip(path):
        with tempfile.TemporaryDirectory() as folder, unpacked(path, Path(folder)):
            yield Path(folder)
    else:
        yield path


def _plain_path(name: str) -> PurePosixPath | None:
    """None for a name that is absolute on any system, climbs, or cannot name a file."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or not path.parts or "\0" in name or re.match(r"[A-Za-z]:", path.parts[0]):
        return None
    too_long = any(len(part.encode(errors="replace")) > 255 for part in path.parts) or len(name) > 1024
    return None if ".." in path.parts or too_long else path


def _open(zip_path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(zip_path)
    except OSError as error:
        raise InputError(f"{zip_path}: cannot be read: {error.strerror}. Check the path.") from None


def _chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with archive.open(entry) as source:
            yield from iter(lambda: source.read(1 << 20), b"")
    except OSError as error:
        # A wrong offset, which must not pass for a failure to write.
        raise zipfile.BadZipFile(error) from error


def _name(entry: zipfile.ZipInfo) -> str:
    # macOS writes UTF-8 names without saying so, and zipfile then reads them as code page 437.
    if not entry.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _entries(archive: zipfile.ZipFile, zip_path: Path) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """The files to unpack, each checked."""
    if len(archive.infolist()) > MAX_ENTRIES:
        raise InputError(f"{zip_path}: more than the limit of {MAX_ENTRIES:,} entries. {_UNPACK_YOURSELF}")
    entries: dict[PurePosixPath, zipfile.ZipInfo] = {}
    for entry in archive.infolist():
        name = _name(entry)
        if name in ("/", "./"):
            continue
        place = f"{zip_path}, entry {quoted(name)}"
        path = _plain_path(name)
        if path is None:
            raise InputError(f"{place}: leads outside the folder, or is no file name. Do not use this zip.")
        if name.endswith(("/", "\\")) or "__MACOSX" in path.parts or path.name.startswith("._"):
            continue
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f"{place}: a symbolic link, which could lead outside. Zip the file itself.")
        if entry.flag_bits & _ENCRYPTED:
            raise InputError(f"{place}: encrypted. {_UNPACK_YOURSELF}")
        if entry.compress_type not in _METHODS:
            raise InputError(f"{place}: compressed by a method that is not supported. {_UNPACK_YOURSELF}")
        if entries.setdefault(path, entry) is not entry:
            raise InputError(f"{place}: appears twice. Make the zip again.")
    if both := entries.keys() & {parent for path in entries for parent in path.parents}:
        raise InputError(
            f"{zip_path}, entry {quoted(str(min(both)))}: both a file and a folder. Zip it again."
        )
    return entries


def _check_size(size: int, zip_path: Path, into: Path) -> None:
    """`size` is what the entries declare; zipfile never yields more than that."""
    if size > max(ANY_RATIO_UP_TO, MAX_RATIO * zip_path.stat().st_size):
        raise InputError(
            f"{zip_path}: would unpack to {size >> 20:,} MB, over {MAX_RATIO} times its size, as a zip bomb "
            "does. If you trust it, unpack it with another program and give the folder."
        )
    require_space(into, size)


def require_space(folder: Path, size: int) -> None:
    """Stop before writing `size` bytes to a disk that cannot hold them. The folder need not exist."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if size > free:
        raise EmobenchError(
            f"{folder}: {size >> 20:,} MB are needed and {free >> 20:,} MB are free. "
            "Free some space on the disk, then try again."
        )
