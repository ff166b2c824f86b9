"""Reading a file as text or as JSON, in the encodings that editors and spreadsheets save."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError, flag_of
from emobench_assets.files.limits import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_JSON_VALUES,
    MAX_RECORDS,
    LimitError,
    require_within,
)


@dataclass(frozen=True)
class FileOptions:
    """Each is named after its flag."""

    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False

    def require_only(self, *usable: str, place: str, kind: str) -> None:
        """Refuse an option that would do nothing for this kind of file."""
        for name, value in vars(self).items():
            if value and name not in usable:
                raise InputError(f"{place}: {flag_of(name)} does not apply to {kind}. Leave it out.")


def flag_hint(flag: str) -> str:
    """For a message that commands without the flag show too."""
    return f'{flag} (in "data add dataset" and "import")'


# Among all its code pages, the library often takes Windows-1252 for a relative.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5", "cp932", "euc_jp", "cp949"),
)
_ADVICE = f"Save it as UTF-8, or name its encoding with {flag_hint('--encoding')}."
# A command may read a file several times, to find out what it holds.
_say_once = cache(logging.getLogger(__name__).warning)


def decode(data: bytes, place: str, encoding: str | None = None) -> str:
    """The text that `data` holds, without a byte order mark. `place` names it in messages."""
    # Here, since the GPU check reads no text and runs without this library.
    from chardet import detect

    # All of the bytes, since the first that is not ASCII may be the last.
    name = (
        encoding or detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )
    if not (encoding or name.lower().startswith(("ascii", "utf"))):
        _say_once(f"{place}: read as {name}. If it comes out garbled, give {flag_hint('--encoding')}.")
    try:
        return data.decode(name).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InputError(
            f"{place}, line {line}: binary data, or text that is not {name}. {_ADVICE}"
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"{place}: {name!r} is not a text encoding. Give --encoding one such as utf-8, gbk or cp1252."
        ) from None


_SAVE_AS_XLSX = "Save it as .xlsx, with no password."
_GIVE_A_TABLE = "Give a CSV, JSON, JSON lines, Parquet or .xlsx file."
_NOT_READ = (
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "an OpenDocument spreadsheet", _SAVE_AS_XLSX),
    (rb"\xd0\xcf\x11\xe0", "an old Excel workbook or Office file, or one with a password", _SAVE_AS_XLSX),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it and give the file inside."),
    (rb"PAR1\x15", "a Parquet file in a pipe", "Give its path."),
    (rb"%PDF-", "a PDF document", _GIVE_A_TABLE),
    (rb"\{\\rtf", "a rich text document", "Save it as plain text."),
    (rb"\x00...ftyp", "a video clip", _GIVE_A_TABLE),
    (rb"version https://git-lfs", "a Git LFS pointer", 'Fetch its content with "git lfs pull".'),
)
_PIECE = 1 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")
# Files joined with `cat` keep each one's byte order mark.
_GAP = re.compile(r"[\s\ufeff]*")


def read_text(path: Path | str) -> str:
    """The file's text in whichever encoding it was saved, with its line ends as they are."""
    return decode(read_bytes(path), str(path))


def read_bytes(path: Path | str) -> bytes:
    """Refuses the formats that people mistake for one that is read, by their names."""
    try:
        with Path(path).open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Give a file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    # A pipe has no size until it is read.
    if too_large or len(data) > MAX_BYTES:
        raise LimitError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB. Split the file.")
    for signature, kind, advice in _NOT_READ:
        if re.match(signature, data[: 1 << 16], re.DOTALL):
            raise InputError(f"{path}: this is {kind}. {advice}")
    return data


def read_json(path: Path | str) -> Any:
    """The one JSON value in a file. NaN and Infinity, which Python writes, are read as None."""
    return parse_json(read_text(path), str(path))


def parse_json(text: str, place: str) -> Any:
    """The one JSON value in `text`. `place` names it in errors."""
    values = json_values(text, place)
    first = next(values, None)
    if first is None:
        raise InputError(f"{place}: empty, where JSON was expected.")
    if second := next(values, None):
        raise InputError(f"{place}, line {second[0]}: a second JSON value follows the first. Keep one.")
    return first[1]


def json_values(text: str, place: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in `text` with the line on which it starts: one for JSON, many for JSON lines."""
    _require_readable_size(text, place)
    decoder = json.JSONDecoder(object_pairs_hook=_as_object, parse_constant=lambda _: None)
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        here = f"{place}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _syntax_error(error, place, line) from None
        except RecursionError:
            raise too_deep(here) from None
        except ValueError:
            raise InputError(f"{here}: a number has thousands of digits. Put it in quotes.") from None
        if isinstance(value, list):
            require_within(len(value), MAX_RECORDS, "records", place)
            yield line, [_checked(item, f"{place}, record {n}", 2) for n, item in enumerate(value, 1)]
        else:
            yield line, _checked(value, here, 1)


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each half of a broken emoji, which no UTF-8 file or table can hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def quoted(text: str) -> str:
    """Text from a file as a message shows it: in quotes, short, and with no control character."""
    short = text if len(text) <= 60 else text[:57] + "..."
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short) + '"'


def _require_readable_size(text: str, place: str) -> None:
    """Counted in the text, since building the values is what takes the time and the memory."""
    # No string holds a line break, so these can only stand between two records.
    require_within(text.count("}\n{") + text.count("}\r\n{") + 1, MAX_RECORDS, "records", place)
    if _count_values(text) <= MAX_JSON_VALUES:
        return
    text = text.replace("\\\\", "").replace('\\"', "")
    values = quotes = 0
    for start in range(0, len(text), _PIECE):
        parts = text[start : start + _PIECE].split('"')
        values += _count_values("".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
        require_within(values, MAX_JSON_VALUES, "values", place)


def _count_values(text: str) -> int:
    """One of these stands before each value in a list or an object."""
    return sum(map(text.count, ",[{"))


@dataclass(frozen=True)
class _RepeatedKey:
    """Stands for an object with a repeated key until `_checked` knows which record holds it."""

    key: str


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _RepeatedKey:
    value = {well_formed(key): item for key, item in pairs}
    if len(value) == len(pairs):
        return value
    return _RepeatedKey(Counter(well_formed(key) for key, _ in pairs).most_common(1)[0][0])


def _checked(value: Any, place: str, depth: int) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, _RepeatedKey):
        raise InputError(f"{place}: the key {quoted(value.key)} appears twice in one object. Keep one.")
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_DEPTH:
        raise too_deep(place)
    # In place: a copy would double the memory.
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        value[key] = _checked(item, place, depth + 1)
    return value


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


def _syntax_error(error: json.JSONDecodeError, place: str, first_line: int) -> InputError:
    if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        advice = "It ends too soon: check that it was written or copied in full."
    else:
        begins = f" The value begins on line {first_line}." if 1 < first_line < error.lineno else ""
        advice = f"Correct it near {quoted(error.doc[error.pos : error.pos + 20])}.{begins}"
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return InputError(
        f"{place}, line {error.lineno}, column {error.colno}: not valid JSON ({cause}). {advice}"
    )
