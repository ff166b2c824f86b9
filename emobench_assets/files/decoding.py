"""Bytes to text, in the encodings that editors and spreadsheets save."""

import logging
import re
from functools import cache

from emobench_assets.errors import InputError

log = logging.getLogger(__name__)

# Among all its code pages, the library often takes Windows-1252 for a relative.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAY_HOLD_KEYS = (".env", ".yaml")
_SAVE_AS_CSV = 'Save the sheet as "CSV UTF-8".'
_SAVE_AS_TEXT = "Give a JSON, JSON lines or CSV file."
_NOT_TEXT = (
    (rb"PK\x03\x04.*xl/(workbook|worksheets|_rels)", "an Excel workbook", _SAVE_AS_CSV),
    (rb"PK\x03\x04.*opendocument\.spreadsheet", "an OpenDocument spreadsheet", _SAVE_AS_CSV),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", _SAVE_AS_CSV),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", "Unpack it and give the file inside."),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it and give the file inside."),
    (rb"PAR1\x15", "a Parquet file", _SAVE_AS_TEXT),
    (rb"%PDF-", "a PDF document", _SAVE_AS_TEXT),
    (rb"\{\\rtf", "a rich text document", "Save it as plain text."),
    (rb"\x00...ftyp", "a video clip", _SAVE_AS_TEXT),
    (rb"version https://git-lfs", "a Git LFS pointer", 'Fetch its content with "git lfs pull".'),
)


def decode(data: bytes, place: str) -> str:
    """The text that `data` holds, without a byte order mark. `place` names it in messages."""
    # Here, since the GPU check reads no text and runs without this library.
    from charset_normalizer import from_bytes

    for signature, kind, advice in _NOT_TEXT:
        if re.match(signature, data[: 1 << 16], re.DOTALL):
            raise InputError(f"{place}: this is {kind}, not text. {advice}")
    # An encoding must fit all the bytes, but is judged by the first few, which hold names. Judged by a model's
    # noise, or by a reply that says "charset=", sound UTF-8 would lose to Windows-1252.
    match = from_bytes(
        data, steps=1, chunk_size=32, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{place}: binary data, or text that is damaged or not Unicode. Save it as UTF-8.")
    text = str(match).lstrip("\ufeff")
    if match.encoding == "cp1252" and (found := re.search(r"[^\0-\x7f][^\r\n]{0,40}", text)):
        *earlier, line = re.split(r"\r\n?|\n", text[: found.end()])
        shown = "" if place.endswith(_MAY_HOLD_KEYS) else f" ({line[-80:]!r})"
        _warn_once(
            f"{place}: not Unicode, so it was read as Windows-1252. "
            f"If line {len(earlier) + 1}{shown} comes out wrong, save the file as UTF-8."
        )
    return text


@cache
def _warn_once(message: str) -> None:
    """A command may read a file several times, to find out what it holds."""
    log.warning("%s", message)
