"""Telling a file's format from its content."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from emobench_assets.errors import InputError
from emobench_assets.files.decoding import decode
from emobench_assets.files.options import FileOptions
from emobench_assets.files.parquet import is_parquet
from emobench_assets.files.text import read_bytes

_ZIP_START = (b"PK\x03\x04", b"PK\x05\x06")
# A CSV's title may begin with a bracket too: "[draft] Results".
_JSON_START = re.compile(r"\s*(?:\{|\[(?![\w -]+\][^\S\n]*\w))")
# With no header, anyone's text comes first: "[NAME], you made my day".
_SURE_JSON_START = re.compile(r'\s*(?:\[\s*[\[{]|\{)\s*["\d]')
_NOT_DATA_START = re.compile(r"\s*(```|(?:(?://|#|/\*)[^\n]*\n\s*)++(?=[\[{]))")


@dataclass(frozen=True)
class Content:
    format: Literal["csv", "json", "parquet", "workbook"]
    text: str = ""
    zipped: bytes = b""


def read_content(path: Path | str, options: FileOptions) -> Content:
    """A file's format, and its text or a workbook's bytes. Parquet is left on the disk."""
    place = str(path)
    if is_parquet(Path(path)):
        options.require_only(place=place, kind="a Parquet file")
        return Content("parquet")
    data = read_bytes(path)
    if data.startswith(_ZIP_START):
        options.require_only("sheet", "no_header", place=place, kind="a workbook")
        return Content("workbook", zipped=data)
    text = decode(data, place, options.encoding)
    if (_SURE_JSON_START if options.no_header else _JSON_START).match(text):
        options.require_only("encoding", place=place, kind="JSON")
        return Content("json", text)
    if not options.no_header and _NOT_DATA_START.match(text):
        raise InputError(f"{place}: a code fence or a comment stands before the data. Remove it.")
    options.require_only("encoding", "no_header", place=place, kind="a CSV or TSV file")
    return Content("csv", text)
