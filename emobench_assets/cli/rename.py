"""Give a model another name in the results. It keeps its replies, and its provider still gets the old name."""

import argparse
import logging

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser

EXAMPLES = """
    # A shorter name for a paper's tables
    emobench rename Qwen/Qwen2.5-VL-7B-Instruct Qwen-7B
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("old", metavar="OLD", help="the name that the model has now")
    parser.add_argument("new", metavar="NEW", help="its new name")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.sharing.guards import Unfinished
    from emobench_assets.sharing.renaming import has_moved, rename_model, stored_name
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    home, journal = workspace.home, workspace.journal
    unfinished = Unfinished(home, ("rename", args.old, args.new))
    if (noted := unfinished.noted()) and has_moved(journal, noted[0], args.new):
        old, remarks = noted[0], []
    else:
        old = stored_name(journal, args.old)
        remarks = rename_model(workspace, old, args.new, lambda: unfinished.begin(old))
    print(f"Renamed {old} to {args.new}.", flush=True)
    for remark in remarks:
        log.info("%s", remark)

    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.runs.history import Renamed, add_record

    add_record(home, Renamed(old, args.new))
    refresh_tables(home, with_report=home.report.exists())
    unfinished.end()
    return 0
