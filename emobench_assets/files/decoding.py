"""Bytes to text, in the encodings that editors and spreadsheets save."""

import logging
from functools import cache

from emobench_assets.errors import InputError
from emobench_assets.files.options import flag_hint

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
