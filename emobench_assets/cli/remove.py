"""Delete a model, or one of its rounds, from the journal and the tables. The replies cannot be brought back."""

import argparse
import logging

from emobench_assets.cli.shared.consent import says_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import EmobenchError, require_name

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True)
    parser.add_argument("--round", help="only this round (default: all of the model's)")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.settings import load_settings
    from emobench_assets.store.home import Home
    from emobench_assets.store.journal import Journal
    from emobench_assets.store.journal_entries import ROLES, StoredImport, StoredReply

    home = Home.open()
    journal, settings = Journal(home), load_settings(home)
    require_name(args.model, journal.models(), f'The home has no results of "{args.model}".')
    if args.round is not None:
        require_name(args.round, journal.rounds(args.model), f'{args.model} has no round "{args.round}".')
    places = [place for place in journal.places(args.model) if args.round in (None, place.round)]
    if any(map(journal.is_busy, places)):
        raise EmobenchError(f"A run is asking {args.model} now. Stop it, or wait until it ends.")
    kinds = [type(entry) for place in places for role in ROLES for entry in journal.read(place, role)]
    what = args.model if args.round is None else f"round {args.round} of {args.model}"
    held = f"{kinds.count(StoredReply)} replies and {kinds.count(StoredImport)} imports"
    if args.yes:
        log.info("Deleting %s, with %s.", what, held)
    elif not says_yes(f"Delete {what} for good, with {held}?"):
        raise EmobenchError("Nothing was deleted. Answer y, or give --yes.")

    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.defs.paid_metadata import report_removed

    journal.remove(args.model, args.round)
    with open_engine(home, args.verbose) as engine:
        engine.refresh(with_report=home.report.exists())
        report_removed(engine.instance, args.model, {place.subject for place in places}, what)
    print(f"Deleted {what}.")
    if args.round is None and settings.entries(args.model):
        log.info("It is still listed in %s, so a run of all models will ask it again.", home.settings)
    return 0
