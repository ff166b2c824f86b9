"""Flags that several commands share."""

import argparse
from typing import Any

from emobench_assets.cli.shared.output import FORMATS
from emobench_assets.files.text import FileOptions


def add_verbose(parser: argparse.ArgumentParser, help: str = "show each step") -> None:
    parser.add_argument("--verbose", "-v", action="store_true", help=help)


def add_file_options(group: Any, with_no_header: bool = True) -> None:
    group.add_argument(
        "--encoding", metavar="NAME", help="a text file's encoding, such as gbk (default: detected)"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of an Excel file (default: its only one)")
    if with_no_header:
        group.add_argument(
            "--no-header",
            action="store_true",
            help="the first row is data, and the columns are called 1, 2, ...",
        )


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=FORMATS,
        default="table",
        help="table, csv, json, markdown or latex (default: table)",
    )


def file_options(args: argparse.Namespace) -> FileOptions:
    return FileOptions(args.encoding, args.sheet, getattr(args, "no_header", False))


def words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.replace("+", ",").split(",") if word.strip()]
