"""Bytes to text, in the encodings that editors and spreadsheets save."""

from emobench_assets.errors import InputError
from emobench_assets.files.options import flag_hint

# Among all its code pages, the library often takes Windows-1252 for a relative.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)
_ADVICE = f"Save it as UTF-8, or name its encoding with {flag_hint('--encoding')}."


def decode(data: bytes, place: str, encoding: str | None = None) -> str:
    """The text that `data` holds, without a byte order mark. `place` names it in messages."""
    # Here, since the GPU check reads no text and runs without this library.
    from chardet import detect

    # All of the bytes, since the first that is not ASCII may be the last.
    name = (
        encoding or detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )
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
