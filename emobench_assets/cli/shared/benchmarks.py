"""`data add` for a benchmark."""

from __future__ import annotations

import argparse
import logging
from typing import Any

from emobench_assets.cli.shared.data_changes import confirmation, print_samples, refresh
from emobench_assets.errors import InputError

NAMES = ("emobench-m", "emotionbench", "emobench-acl")

log = logging.getLogger(__name__)


def add_arguments(group: Any) -> None:
    group.add_argument(
        "--edition", choices=("official", "custom"), help="default: custom for a path, else official"
    )
    group.add_argument(
        "--all-situations", action="store_true", help="all 428, and not only the 175 that the paper tested"
    )
    group.add_argument(
        "--no-clips",
        action="store_true",
        help="download only EmoBench-M's annotations, for runs with text alone",
    )


def add(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.emobench_m.adding import add_emobench_m
    from emobench_assets.emotionbench.adding import add_emotionbench
    from emobench_assets.files.downloads import TERMS, fetch_benchmark
    from emobench_assets.own_data.emobench_acl import add_emobench_acl
    from emobench_assets.runs.data_changes import asking_catalog
    from emobench_assets.runs.studies import taken_names
    from emobench_assets.samples.datasets import EMOBENCH_ACL, EMOBENCH_M
    from emobench_assets.settings import load_settings
    from emobench_assets.store.catalog import Origin
    from emobench_assets.store.home import Home
    from emobench_assets.store.table import CUSTOM, OFFICIAL

    if args.no_clips and args.path:
        raise InputError(
            "--no-clips is for the download. Leave the path out, or give the folder benchmark_json/ alone."
        )
    home = Home.open(create=True)
    load_settings(home)
    log.info("%s\n", TERMS[args.benchmark])
    if args.path:
        path, origin = args.path, Origin(str(args.path.resolve()))
    else:
        download = fetch_benchmark(args.benchmark, home.root / "cache" / "downloads", not args.no_clips)
        path, origin = download.path, Origin(download.url, download.revision, download.sha256)
    edition = args.edition or (CUSTOM if args.path else OFFICIAL)
    catalog = asking_catalog(home, args.append, confirmation(args))
    if adder := {EMOBENCH_M: add_emobench_m, EMOBENCH_ACL: add_emobench_acl}.get(args.benchmark):
        sources = adder(catalog, path, edition, origin, args.append)
        print_samples(catalog, sources)
    else:
        sources = add_emotionbench(
            catalog, path, edition, origin, taken_names(home), args.all_situations, args.append
        )
        print_table(["added", "size"], [[source.subject, source.size] for source in sources])
    if not args.path:
        # Unpacked by now, and 12 GB is too much to keep twice.
        path.unlink()
    named = [source.subject for source in sources] if args.benchmark == EMOBENCH_ACL else []
    flags = ["--dataset", *named] if named else []
    refresh(home, args.verbose, f"Added to the {edition} edition in {home.root}.", flags)
    return 0
