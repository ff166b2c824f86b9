"""Make every table again from the stored replies and the data. No model is called."""

import argparse

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser

EXAMPLES = """
    # After upgrading a library, or if a table is damaged
    emobench rebuild
"""


def add_arguments(parser: Parser) -> None:
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.results.hidden_replies import require_journal
    from emobench_assets.results.refresh import refresh
    from emobench_assets.store.warehouse import Warehouse, making_tables
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    require_journal(workspace.home)
    workspace.journal.repair()
    with making_tables(workspace.home):
        Warehouse(workspace.home).database.discard()
        refresh(workspace)
    print(f"Rebuilt {workspace.home.snapshot}")
    return 0
