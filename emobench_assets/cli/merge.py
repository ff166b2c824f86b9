"""Add the results of another home, or of a zip from `emobench pack`. If they conflict with yours, nothing is added."""

import argparse
import logging
from pathlib import Path

from emobench_assets.cli.shared.consent import add_yes, confirm
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser

EXAMPLES = """
    # A colleague's zip, or a home from another machine
    emobench merge results.zip
    emobench merge /mnt/server/emobench_home
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "origin",
        type=Path,
        metavar="FILE.zip|HOME",
        help="the zip, or the other home's folder, which is only read",
    )
    add_yes(parser, "mix the replies of two servers, or replace results of this home")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.sharing.bundle import count_replies
    from emobench_assets.sharing.merging import merge
    from emobench_assets.store.fingerprint import is_fresh
    from emobench_assets.store.home import Home
    from emobench_assets.workspace import Workspace

    home = Home.locate()
    merged = merge(
        Workspace(home), args.origin, lambda objections: confirm(objections, args.yes, "Nothing was merged.")
    )
    if merged.added:
        models = ", ".join(dict.fromkeys(place.model for place in merged.added))
        print(f"Merged {count_replies(merged.added)} of {models}.", flush=True)
    else:
        print(f"Nothing to merge: this home has all of {args.origin} already.", flush=True)
    for remark in merged.remarks:
        log.info("%s", remark)
    if not is_fresh(home):
        from emobench_assets.cli.shared.tables import refresh_tables

        refresh_tables(home, with_report=home.report.exists())
    return 0
