"""Add a benchmark's data or your own to the home, or remove yours. Everything is checked before anything changes."""

import argparse
from pathlib import Path

from emobench_assets.cli.shared import benchmarks, own_datasets
from emobench_assets.cli.shared.consent import add_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import InputError, flag_of

_OWN = "dataset"
_ONLY_FOR = {
    "all_situations": ("emotionbench",),
    "no_clips": ("emobench-m",),
    "edition": benchmarks.NAMES,
    **dict.fromkeys(own_datasets.FLAGS, (_OWN,)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    add = actions.add_parser(
        "add",
        help="take a benchmark from a folder or zip, download it, or take a file of your own",
        description=__doc__,
        allow_abbrev=False,
    )
    add.add_argument("benchmark", type=str.lower, choices=(*benchmarks.NAMES, _OWN))
    add.add_argument(
        "path",
        nargs="?",
        type=Path,
        help="a benchmark's folder or zip, which is downloaded without it; for a dataset, a CSV, JSON, JSON lines,"
        " Parquet or Excel file",
    )
    add.add_argument(
        "--append",
        action="store_true",
        help="add to the samples or situations that are there (default: replace them)",
    )
    add_yes(add, "taking paid replies out of the tables")
    add_verbose(add)
    benchmarks.add_arguments(add.add_argument_group("for a benchmark"))
    own_datasets.add_arguments(add.add_argument_group("for a dataset of your own"))

    remove = actions.add_parser(
        "remove",
        help="take a dataset of your own out of the home",
        description=own_datasets.remove.__doc__,
        allow_abbrev=False,
    )
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(remove)


def main(args: argparse.Namespace) -> int:
    if args.action == "remove":
        return own_datasets.remove(args)
    for flag, takers in _ONLY_FOR.items():
        if getattr(args, flag) and args.benchmark not in takers:
            raise InputError(f"{flag_of(flag)} is for {' or '.join(takers)}.")
    return (own_datasets.add if args.benchmark == _OWN else benchmarks.add)(args)
