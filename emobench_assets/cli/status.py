"""Show how far each model has come with each dataset and questionnaire."""

import argparse
import logging

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.output import print_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.errors import require_name
from emobench_assets.store.table import STARTER, STARTER_NOTE

EXAMPLES = """
    # Every model, or all that one model has been asked
    emobench status
    emobench status --model gpt-5.4
"""

_QUERY = """
    SELECT model, round, variant, edition, subject,
           CASE WHEN failed > 0 THEN 'failed' WHEN answered < planned THEN 'partial' ELSE 'done' END AS state,
           answered, planned, unreadable, failed
    FROM evaluations ORDER BY model, round_started_at, variant, edition, subject"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model", help="only this model, with all of its rounds (default: each model's latest round)"
    )
    add_format(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.store.fingerprint import warn_if_behind
    from emobench_assets.store.open_batches import all_open_batches
    from emobench_assets.store.snapshot import query
    from emobench_assets.study.variants import IMPORTED
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    home, journal, settings = workspace.home, workspace.journal, workspace.settings
    models = list(dict.fromkeys([*journal.models(), *settings.model_names]))
    if args.model is not None:
        require_name(args.model, models, f'The home has no model "{args.model}".')
    (refresh_tables if home.is_writable else warn_if_behind)(home)
    frame = query(home, _QUERY)
    latest = {model: journal.latest_round(model) for model in models}
    if not home.is_writable:
        # The tables may lack the journal's latest round.
        latest |= dict(frame.select("model", "round").rows())
    rows = [
        row for row in frame.rows() if (row[0] == args.model if args.model else row[1] == latest.get(row[0]))
    ]
    started = {row[0] for row in rows}
    waiting = [m for m in settings.model_names if m not in started and args.model in (None, m)]
    rows += [(model, latest[model], "", "", "", "not started", 0, None, 0, 0) for model in waiting]
    batches = all_open_batches(journal, args.model)
    in_batches = {
        (*batch.place[:2], batch.intent.variant, batch.intent.edition, batch.place.subject)
        for batch in batches
    }
    rows = [(*row[:5], "in batch", *row[6:]) if row[:5] in in_batches else row for row in rows]
    print_table(frame.columns, rows, args.format)
    if batches:
        from emobench_assets.cli.shared.batches import print_batches

        if args.format == "table":
            print_batches(batches)
        log.info(
            "Open batches: %d, of which some may have ended. `emobench run --collect-batches` collects those and asks"
            " nothing; `--cancel-batches` cancels them.",
            len(batches),
        )
    if any(row[3] == STARTER for row in rows):
        log.info(STARTER_NOTE)
    if args.model is None and any(len(journal.rounds(model)) > 1 for model in models):
        log.info("This is each model's latest round; --model NAME shows all of its rounds.")
    for model in models:
        if busy := [place.subject for place in journal.places(model) if journal.is_busy(place)]:
            log.info("%s is being asked now: %s.", model, ", ".join(busy))
    if any(row[5] != "done" and row[2] != IMPORTED for row in rows):
        log.info("\nThe command that began an evaluation completes it, and asks only for what is missing.")
    return 0
