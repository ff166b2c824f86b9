"""Open batches at the command line: the list in `status`, `run --collect-batches` and `run --cancel-batches`."""

import argparse
import logging
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime

from emobench_assets.cli.shared.consent import can_be_answered, says_yes
from emobench_assets.cli.shared.output import print_with_needed_columns
from emobench_assets.errors import EmobenchError, require_name
from emobench_assets.llm.base import TransientError
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.store.open_batches import OpenBatch, all_open_batches, still_open
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace, studies

_POLL_SECONDS = (0, 0.5, 1, 2, 4, 8, 15)

log = logging.getLogger(__name__)


def print_batches(batches: Sequence[OpenBatch], heading: str, is_needed: Callable[[str], bool]) -> None:
    print("\nOpen batches:")
    print_with_needed_columns(
        ["model", "round", heading, "for", "platform", "batch", "requests", "submitted (UTC)"],
        [
            [
                *batch.place,
                batch.intent.called_role,
                batch.intent.spec["platform"],
                batch.id or "not confirmed",
                len(batch.intent.requests),
                f"{datetime.fromisoformat(batch.intent.began):%Y-%m-%d %H:%M}",
            ]
            for batch in batches
        ],
        is_needed,
    )


def collect_batches(workspace: Workspace, selection: Selection, args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.summary import print_results
    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.results.records import EvaluationId
    from emobench_assets.runs.batches import collect_ended

    journal = workspace.journal
    if not (batches := _chosen(workspace, selection)):
        print("No batch is open.")
        return 0
    problems = collect_ended(journal, batches)
    if closed := [batch for batch in batches if not still_open(journal, batch)]:
        refresh_tables(workspace.home)
        asked = (batch for batch in closed if batch.intent.called_role == MODEL)
        print_results(
            workspace,
            [EvaluationId(*b.place[:2], b.intent.variant, b.intent.edition, b.place.subject) for b in asked],
        )
    print(f"{len(closed)} of {len(batches)} batches are collected. Nothing was asked.")
    for problem in dict.fromkeys(problems):
        log.error("%s", problem)
    return 1 if problems else 0


def cancel_batches(workspace: Workspace, selection: Selection, args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.tables import refresh_tables

    journal, run = workspace.journal, str(uuid.uuid4())
    if not (batches := _chosen(workspace, selection)):
        print("No batch is open.")
        return 0
    left = [batch for batch in batches if not _cancel(journal, batch, run, args.yes)]
    _collect_for_a_while(
        journal, [batch for batch in batches if batch not in left], run, not selection.no_wait
    )
    refresh_tables(workspace.home)
    unended = sum(still_open(journal, batch) is not None for batch in batches)
    print(f"{len(batches) - unended} of {len(batches)} batches are closed.")
    if unended > len(left):
        log.info("The provider is still cancelling the others. This command, or the next run, collects them.")
    return 1 if left else 0


def _chosen(workspace: Workspace, selection: Selection) -> list[OpenBatch]:
    journal = workspace.journal
    for model in selection.models:
        require_name(model, journal.models(), f'The home has no model "{model}".')
    is_narrowed = selection.datasets or selection.questionnaires
    subjects = {name for study in studies(workspace.catalog) for name in study.chosen(selection)}
    return [
        batch
        for batch in all_open_batches(journal)
        if batch.place.model in (selection.models or [batch.place.model])
        and selection.named_round in (None, batch.place.round)
        and (not is_narrowed or batch.place.subject in subjects)
    ]


def _cancel(journal: Journal, batch: OpenBatch, run: str, is_agreed: bool) -> bool:
    from emobench_assets.runs.batches import InDoubtError, cancel, give_up

    try:
        cancel(journal, batch, run)
    except InDoubtError as error:
        log.warning("%s", error)
        if not (
            is_agreed or (can_be_answered() and says_yes("Give it up? Its replies may be paid for twice."))
        ):
            log.error("It stays open. With --yes it is given up, and its requests may be paid for twice.")
            return False
        give_up(journal, batch, run)
        log.warning("Gave up %s. It may still run, and be billed.", batch)
    except EmobenchError as error:
        log.error("%s", error)
        return False
    return True


def _collect_for_a_while(journal: Journal, batches: Sequence[OpenBatch], run: str, waits: bool) -> None:
    from emobench_assets.runs.batches import collect

    for seconds in _POLL_SECONDS if waits else ():
        if batches:
            time.sleep(seconds)
        try:
            batches = [batch for batch in batches if not collect(journal, batch, run)]
        except TransientError as error:
            log.warning("%s", error)
            return
