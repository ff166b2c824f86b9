"""Delete a model's replies and results. They cannot be brought back.

To remove a dataset, see `emobench data remove`.
"""

import argparse
import logging
from collections.abc import Sequence

from emobench_assets.cli.shared.consent import says_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import EmobenchError
from emobench_assets.store.journal_entries import StoredImport, StoredReply

EXAMPLES = """
    # All of a model, or one of its rounds
    emobench remove --model gpt-5.4-mini
    emobench remove --model gpt-5.4 --round june
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--model", required=True, help="the model whose results to delete")
    parser.add_argument("--round", help="only this round (default: all of the model's)")
    parser.add_argument(
        "--variant",
        help="only this variant, by its name or by a part that only it has, such as prompt=cot (default: all)",
    )
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.sharing.removing import Target, find_target, remove
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    target = find_target(workspace, Target(args.model, args.round, args.variant))
    home, settings, what = workspace.home, workspace.settings, str(target)
    unfinished = remove(workspace, target, lambda entries: _ask(what, entries, args.yes))

    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.runs.history import Removed, add_record

    add_record(home, Removed(args.model, list(unfinished.noted() or ()), what))
    refresh_tables(home, with_report=home.report.exists())
    unfinished.end()
    print(f"Deleted {what}.")
    if args.variant is not None and settings.entries(args.model):
        log.info("If its entry in %s still has these settings, the next run will ask again.", home.settings)
    elif args.round is None and settings.entries(args.model):
        log.info("It is still listed in %s, so a run of all models will ask it again.", home.settings)
    return 0


def _ask(what: str, entries: Sequence[object], is_agreed: bool) -> None:
    replies, imports = (sum(isinstance(e, kind) for e in entries) for kind in (StoredReply, StoredImport))
    held = f"{replies} replies and {imports} imports"
    if is_agreed:
        log.info("Deleting %s, with %s.", what, held)
    elif not says_yes(f"Delete {what} for good, with {held}?"):
        raise EmobenchError("Nothing was deleted. Answer y, or give --yes.")
