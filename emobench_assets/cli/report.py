"""Write the report: one HTML file with the findings, charts and tables, which opens with no network."""

import argparse
from pathlib import Path

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="also write the report here")
    parser.add_argument(
        "--tables", type=Path, metavar="DIR", help="write its tables here as Markdown and LaTeX"
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help="only this model, in --output and --tables; may be repeated",
    )
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.engine import refresh_tables
    from emobench_assets.files.writing import write_text
    from emobench_assets.report.page import write_report, write_tables
    from emobench_assets.store.fingerprint import warn_if_behind
    from emobench_assets.store.home import Home

    if args.model and not (args.output or args.tables):
        raise InputError(
            "The home's own report covers every model. With --model, give --output FILE or --tables DIR."
        )
    if args.output and args.output.is_dir():
        raise InputError(f"{args.output} is a folder. Give --output a file name, such as report.html.")
    if args.tables and args.tables.exists() and not args.tables.is_dir():
        raise InputError(f"{args.tables} is a file. Give --tables a folder.")
    home = Home.open()
    if home.is_writable:
        refresh_tables(home, args.verbose, with_report=not args.model)
    elif args.output or args.tables:
        warn_if_behind(home)
    else:
        raise InputError(f"{home.root} is read-only. Give --output FILE to write the report elsewhere.")
    is_homes_own = home.is_writable and not args.model
    if args.output and not is_homes_own:
        write_report(home, args.output, args.model)
    elif args.output:
        write_text(args.output, home.report.read_bytes().decode())
    if args.output or is_homes_own:
        print(args.output or home.report)
    if args.tables:
        tables = write_tables(home, args.tables, args.model)
        print(f"Wrote {len(tables)} tables as Markdown and LaTeX to {args.tables}")
    return 0
