"""Writing files whole or not at all, as UTF-8 with LF line ends."""

import errno
import json
import math
import numbers
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.text import well_formed

# Text that already has apostrophes before such a start gets one more, so that `unguard` is exact.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\0]*[=+\-@＝＋－＠])")


def guard(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


# Python's csv writer leaves a lone CR and the other separators bare, which readers then split on.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')
# Valid inside a JSON string, but `str.splitlines` and some editors end a line there.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


@contextmanager
def reporting_write_errors(path: Path | str) -> Iterator[None]:
    """Turn a failure to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        cause = f"{path}: cannot be written: {error.strerror or error}."
        if error.errno in _DISK_FAULTS:
            raise EmobenchError(f"{cause} Free some space on the disk, then try again.") from error
        raise InputError(f"{cause} Choose a path that you can write to.") from error


@contextmanager
def atomic_path(path: Path | str) -> Iterator[Path]:
    """A path that does not exist yet, to write to. If the block succeeds, that file replaces `path`."""
    with reporting_write_errors(path):
        target = Path(path)
        if target.is_dir():
            raise InputError(f"{path}: this is a folder. Give a file name.")
        if target.exists() and not target.is_file():
            # A rename would put a plain file in the place of /dev/stdout or a pipe.
            yield target
            return
        target = Path(os.path.realpath(target))
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".writing-{secrets.token_hex(8)}{target.suffix[:16]}")
        try:
            yield temporary
            _sync(temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        # Some file systems cannot sync a folder.
        with suppress(OSError):
            _sync(target.parent)


def sync_folder(folder: Path) -> None:
    """Make a new name in the folder survive a power cut."""
    if os.name == "posix":
        _sync(folder)


def write_text(path: Path | str, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(well_formed(text).encode())


def write_json(path: Path | str, value: Any) -> None:
    write_text(path, json_text(value, indent=2) + "\n")


def write_jsonl(path: Path | str, rows: Iterable[Any]) -> None:
    write_text(path, "".join(json_text(row) + "\n" for row in rows))


def write_csv(path: Path | str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    write_text(path, csv_text(header, rows))


def write_records(path: Path | str, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write in the format that the suffix names. A CSV has a column for each key of any row."""
    records = list(rows)
    match Path(path).suffix.lower():
        case ".json":
            write_json(path, records)
        case ".jsonl":
            write_jsonl(path, records)
        case ".csv":
            header = list(dict.fromkeys(key for record in records for key in record))
            write_csv(path, header, (map(record.get, header) for record in records))
        case _:
            raise InputError(f"{path}: the name shows no format. End it with one of: .json, .jsonl, .csv.")


def json_text(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON: NaN and infinity become null."""
    text = json.dumps(_json_value(value), ensure_ascii=False, indent=indent, default=str)
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", well_formed(text))


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """CSV in which no text opens as a formula. None and NaN are empty cells; lists and dicts are JSON."""
    # A row of one empty cell is written as "", since readers skip an empty line.
    return well_formed("".join((",".join(map(_cell, row)) or '""') + "\n" for row in (header, *rows)))


def _json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value) if math.isfinite(value) else None
    # NumPy's booleans and arrays.
    return _json_value(value.tolist()) if hasattr(value, "tolist") else value


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Real | Decimal):
        return str(value)
    text = guard(json_text(value) if isinstance(value, list | tuple | Mapping) else str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
