"""Show how far each model has come with each dataset and questionnaire."""

import argparse
import logging
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.hints import hint
from emobench_assets.cli.shared.output import FOR_PROGRAMS, print_with_needed_columns
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.errors import require_name
from emobench_assets.store.table import STARTER, STARTER_NOTE

if TYPE_CHECKING:
    from emobench_assets.results.records import Evaluation

EXAMPLES = """
    # Every model, or all that one model has been asked
    emobench status
    emobench status --model gpt-5.4
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model", help="only this model, with all of its rounds (default: each model's latest round)"
    )
    add_format(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.results.choice import since_latest
    from emobench_assets.results.opening import open_tables
    from emobench_assets.results.reader import Results
    from emobench_assets.store.open_batches import all_open_batches
    from emobench_assets.study.variants import IMPORTED
    from emobench_assets.views.wording import subject_heading
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    home, journal, settings = workspace.home, workspace.journal, workspace.settings
    models = list(dict.fromkeys([*journal.models(), *settings.model_names]))
    if args.model is not None:
        require_name(args.model, models, f'The home has no model "{args.model}".')
    if home.is_writable:
        refresh_tables(home)
    with Results.open(open_tables(home)) as results:
        every, is_needed = list(results.evaluations.values()), results.distinctions.shows
    shown = [each for each in every if each.id.model == args.model] if args.model else since_latest(every)
    batches = all_open_batches(journal, args.model)
    in_batches = {
        (*batch.place[:2], batch.intent.variant, batch.intent.edition, batch.place.subject)
        for batch in batches
    }
    rows: list[tuple[object, ...]] = [
        (
            *e.id,
            "in batch" if e.id in in_batches else _state(e),
            e.answered,
            e.planned,
            e.unreadable,
            e.failed,
        )
        for e in sorted(shown, key=lambda each: each.id.model)
    ]
    started = {each.id.model for each in shown}
    waiting = [m for m in settings.model_names if m not in started and args.model in (None, m)]
    rows += [(m, journal.latest_round(m), "", "", "", "not started", 0, None, 0, 0) for m in waiting]
    heading = subject_heading((each.id.subject for each in shown), results.datasets)
    subject = "subject" if args.format in FOR_PROGRAMS else heading
    header = [
        "model",
        "round",
        "variant",
        "edition",
        subject,
        "state",
        "answered",
        "planned",
        "unreadable",
        "failed",
    ]
    print_with_needed_columns(header, rows, is_needed, args.format)
    if batches:
        from emobench_assets.cli.shared.batches import print_batches

        if args.format == "table":
            print_batches(batches, heading, is_needed)
        log.info(
            "Open batches: %d, of which some may have ended. `emobench run --collect-batches` collects those and asks"
            " nothing; `--cancel-batches` cancels them.",
            len(batches),
        )
    if any(each.id.edition == STARTER for each in shown):
        log.info(STARTER_NOTE)
    for model in models:
        if busy := [place.subject for place in journal.places(model) if journal.is_busy(place)]:
            log.info("%s is being asked now: %s.", model, ", ".join(busy))
    if not rows:
        log.info("No model has been asked yet. `emobench help run` shows how.")
    if args.model is None and len(shown) < len(every):
        hint(home, "rounds", "This is each model's latest round; --model NAME shows all of its rounds.")
    if any(_state(each) != "done" and each.id.variant != IMPORTED for each in shown):
        hint(home, "resume", "To finish a run, give its command again. It asks only for what is missing.")
    return 0


def _state(evaluation: "Evaluation") -> str:
    return (
        "failed" if evaluation.failed else "partial" if evaluation.answered < evaluation.planned else "done"
    )
