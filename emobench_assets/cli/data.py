"""Add a benchmark's data to the home. Everything is checked before anything changes."""

from __future__ import annotations

import argparse
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.consent import add_yes, confirm
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import InputError

if TYPE_CHECKING:
    from emobench_assets.store.catalog import Catalog

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_subparsers(required=True, metavar="ACTION").add_parser(
        "add",
        help="take a benchmark from a folder or zip, or download it",
        description=__doc__,
        allow_abbrev=False,
    )
    add.add_argument("benchmark", type=str.lower, choices=("emobench-m", "emotionbench"))
    add.add_argument(
        "path", nargs="?", type=Path, help="a folder or zip; without it the benchmark is downloaded"
    )
    add.add_argument(
        "--edition", choices=("official", "custom"), help="default: custom for a path, else official"
    )
    add.add_argument(
        "--all-situations", action="store_true", help="all 428, and not only the 175 that the paper tested"
    )
    add.add_argument(
        "--append",
        action="store_true",
        help="add to the samples or situations that are there (default: replace them)",
    )
    add_yes(add, "taking replies out of the tables")
    add_verbose(add)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.emobench_m.adding import add_emobench_m
    from emobench_assets.emotionbench.adding import add_emotionbench
    from emobench_assets.files.downloads import TERMS, fetch_benchmark
    from emobench_assets.runs.studies import taken_names
    from emobench_assets.samples.annotations import BENCHMARK as EMOBENCH_M
    from emobench_assets.samples.annotations import samples_of
    from emobench_assets.settings import load_settings
    from emobench_assets.store.catalog import Catalog, Origin
    from emobench_assets.store.home import Home
    from emobench_assets.store.table import CUSTOM, OFFICIAL

    if args.all_situations and args.benchmark == EMOBENCH_M:
        raise InputError("--all-situations is for emotionbench.")
    home = Home.open(create=True)
    load_settings(home)
    log.info("%s\n", TERMS[args.benchmark])
    if args.path:
        path, origin = args.path, Origin(str(args.path.resolve()))
    else:
        download = fetch_benchmark(args.benchmark, home.root / "cache" / "downloads")
        path, origin = download.path, Origin(download.url, download.revision, download.sha256)
    edition = args.edition or (CUSTOM if args.path else OFFICIAL)
    catalog = Catalog(home, partial(_announce, args))
    if args.benchmark == EMOBENCH_M:
        sources = add_emobench_m(catalog, path, edition, origin, args.append)
        clips = [
            sum(s.clip_hash is not None for s in samples_of(catalog, edition, source.subject))
            for source in sources
        ]
        print_table(
            ["dataset", "samples", "clips found"],
            [[s.subject, s.size, n] for s, n in zip(sources, clips, strict=True)],
        )
        if sum(clips) < sum(source.size for source in sources):
            log.warning("Samples without a clip can be asked only with --modalities text.")
    else:
        sources = add_emotionbench(
            catalog, path, edition, origin, taken_names(home), args.all_situations, args.append
        )
        print_table(["added", "size"], [[source.subject, source.size] for source in sources])
    if not args.path:
        # Unpacked by now, and 12 GB is too much to keep twice.
        path.unlink()

    from emobench_assets.cli.shared.engine import refresh_tables

    refresh_tables(home, args.verbose)
    log.info(
        "\nAdded to the %s edition in %s.\nNext: emobench run --model NAME --platform PLATFORM --dry-run",
        edition,
        home.root,
    )
    return 0


def _announce(args: argparse.Namespace, before: Catalog, after: Catalog) -> None:
    from emobench_assets.runs.replacing import replacements

    warnings = []
    for old, new, hidden in replacements(before, after):
        change = (
            f"{new.subject} ({old.size:,} in the {new.edition} edition) with {new.size:,}"
            if old
            else new.subject
        )
        if hidden:
            warnings.append(
                f"This replaces {change}, and takes {hidden:,} paid replies out of the tables. They stay in the"
                " journal, and come back with the earlier data."
                + ("" if args.append else " To keep what is there and add to it, give --append.")
            )
        elif old and not args.append:
            log.info("This replaces %s. No reply leaves the tables.", change)
    confirm(warnings, args.yes, "Nothing was added.")
