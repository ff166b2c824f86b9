"""Delete a model, or one of its rounds or variants, from the journal and the tables. It cannot be brought back."""

import argparse
import logging
from collections.abc import Sequence

from emobench_assets.cli.shared.consent import says_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import EmobenchError, require_name
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredImport, StoredReply, of_kind
from emobench_assets.store.unfinished import Unfinished

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True)
    parser.add_argument("--round", help="only this round (default: all of the model's)")
    parser.add_argument("--variant", help="only this variant, as the tables name it (default: all)")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.runs.same_model import require_no_rename
    from emobench_assets.settings import load_settings
    from emobench_assets.sharing.removing import finish_removal, holds

    home = Home.open()
    journal, settings = Journal(home), load_settings(home)
    require_no_rename(journal, args.model)
    where = args.model if args.round is None else f"round {args.round} of {args.model}"
    what = where if args.variant is None else f'variant "{args.variant}" of {where}'
    unfinished = Unfinished(home, ("remove", args.model, args.round, args.variant))
    if unfinished.noted() is None or holds(journal, args.model, args.round, args.variant):
        _remove(journal, args, where, what, unfinished)
    finish_removal(journal, args.model)

    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.defs.paid_metadata import report_removed

    with open_engine(home, args.verbose) as engine:
        engine.refresh(with_report=home.report.exists())
        report_removed(engine.instance, args.model, unfinished.noted() or (), what)
    unfinished.end()
    print(f"Deleted {what}.")
    if args.variant is not None and settings.entries(args.model):
        log.info("If its entry in %s still has these settings, the next run will ask again.", home.settings)
    elif args.round is None and settings.entries(args.model):
        log.info("It is still listed in %s, so a run of all models will ask it again.", home.settings)
    return 0


def _remove(
    journal: Journal, args: argparse.Namespace, where: str, what: str, unfinished: Unfinished
) -> None:
    from emobench_assets.runs.usual_platform import keep_usual_platform
    from emobench_assets.sharing.guards import require_idle, require_no_batch
    from emobench_assets.sharing.removing import plan_removal, remove_variant

    require_name(args.model, journal.models(), f'The home has no results of "{args.model}".')
    if args.round is not None:
        require_name(args.round, journal.rounds(args.model), f'{args.model} has no round "{args.round}".')
    places = [place for place in journal.places(args.model) if args.round in (None, place.round)]
    require_idle(journal, places)
    if args.variant is None:
        deleted = [line.entry for place in places for line in journal.lines(place)]
    else:
        removals = plan_removal(Catalog(journal.home), places, args.variant, where)
        places, deleted = [own.place for own in removals], [e for own in removals for e in own.deleted]
        if probes := sorted({name for own in removals for name in own.variants} - {args.variant}):
            log.info("The setups that --robustness added to it go with it: %s.", "; ".join(probes))
        if kept := sum(len(of_kind(own.inherited, StoredReply)) for own in removals):
            log.info(
                "%d of its replies stay, with their cost, under another variant that has them too.", kept
            )
    _ask(what, deleted, args.yes)
    with journal.lock(*places):
        require_no_batch(journal, places)
        # The plans that go may be all that a lost note could be made from.
        keep_usual_platform(journal, args.model)
        unfinished.begin(*{*(unfinished.noted() or ()), *(place.subject for place in places)})
        if args.variant is None:
            journal.remove(args.model, args.round)
        else:
            remove_variant(Catalog(journal.home), places, args.variant, where)


def _ask(what: str, entries: Sequence[object], is_agreed: bool) -> None:
    replies, imports = (sum(isinstance(e, kind) for e in entries) for kind in (StoredReply, StoredImport))
    held = f"{replies} replies and {imports} imports"
    if is_agreed:
        log.info("Deleting %s, with %s.", what, held)
    elif not says_yes(f"Delete {what} for good, with {held}?"):
        raise EmobenchError("Nothing was deleted. Answer y, or give --yes.")
