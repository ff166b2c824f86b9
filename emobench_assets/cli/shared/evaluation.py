"""What `run` and `demo` both do: plan, ask, make the tables, and say how it went."""

import logging
from collections.abc import Iterator, Sequence

from emobench_assets.cli.shared.condition_files import ConditionFile
from emobench_assets.cli.shared.consent import confirm
from emobench_assets.cli.shared.output import print_table
from emobench_assets.cli.shared.summary import print_summary
from emobench_assets.cli.shared.terminal import escaped
from emobench_assets.errors import EmobenchError
from emobench_assets.report.webhook import announce_drift
from emobench_assets.report.wording import dollars
from emobench_assets.runs.commands import check_before_paying
from emobench_assets.runs.forecast import Forecast, forecast
from emobench_assets.runs.last_settings import remember
from emobench_assets.runs.surprises import second_purchases
from emobench_assets.runs.tasks import Plan
from emobench_assets.runs.worklists import Worklist, worklists
from emobench_assets.settings import load_settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER
from emobench_assets.store.snapshot import query
from emobench_assets.study.selection import Selection

_EXPLANATIONS = """SELECT model, round, edition, dataset, status, predicted, expected FROM predictions
                   WHERE model = ? AND round = ? AND list_contains(?, dataset)"""

log = logging.getLogger(__name__)


def evaluate(
    home: Home,
    selection: Selection,
    plan: Plan,
    verbose: bool,
    files: Sequence[ConditionFile] = (),
    is_agreed: bool = False,
) -> int:
    check_before_paying(home, load_settings(home), plan)
    run, problems = None, list[str]()
    try:
        if is_fresh(home) and not any(own.pending or own.lacks_plan for own in _worklists(home, plan)):
            for own in _worklists(home, plan):
                own.warn_of_other_addresses()
            for task in (task for task in plan.tasks if task.role == MODEL):
                remember(Journal(home), task)
        else:
            confirm(
                second_purchases(Catalog(home), load_settings(home), plan), is_agreed, "Nothing was asked."
            )

            from emobench_assets.cli.shared.engine import open_engine

            with open_engine(home, verbose) as engine:
                run, problems = engine.evaluate(selection, plan)
                engine.refresh()
        for file in files:
            file.write(home)
        print_summary(home, list(_worklists(home, plan)), run, has_problems=bool(problems))
    finally:
        for line in "\n".join(problems).splitlines():
            log.error(line)
    if not problems:
        announce_drift(home, {task.model for task in plan.tasks})
    return 1 if problems else 0


def print_forecast(catalog: Catalog, plan: Plan, verbose: bool = False) -> int:
    lines, settings = forecast(catalog, plan), load_settings(catalog.home)
    try:
        check_before_paying(catalog.home, settings, plan)
    except EmobenchError as error:
        log.warning("Without --dry-run this would be refused. %s", error)
    for warning in second_purchases(catalog, settings, plan):
        log.warning("%s", warning)
    if verbose:
        _print_first_requests(lines)
    print_table(
        ["model", "round", "subject", "stored", "calls to make", "tokens in", "tokens out", "cost"],
        [
            [
                *f.place[:2],
                f.label,
                f.stored,
                f.calls,
                f.estimate.input_tokens,
                f.estimate.output_tokens,
                dollars(f.estimate.cost),
            ]
            for f in lines
        ],
    )
    costs = [line.estimate.cost for line in lines if line.calls]
    total = "the cost is unknown" if None in costs else f"about {dollars(sum(filter(None, costs)))}"
    print(f"\n{sum(line.calls for line in lines)} calls to make; {total}. Nothing was called.")
    log.info(
        "Tokens are estimated from the prompts' length and the frame settings; reasoning is not counted."
    )
    if any(task.role == READER for task in plan.with_reviewers):
        log.info("The second reader also gets one call for each new reply that the rules cannot read.")
    return 0


def _print_first_requests(lines: Sequence[Forecast]) -> None:
    """One for each variant of each model."""
    shown = set()
    for line in lines:
        if not line.first or (line.task.label, line.variant) in shown:
            continue
        shown.add((line.task.label, line.variant))
        parts = [f"First request to {line.task.label}, variant {line.variant}, on {line.place.subject}:"]
        parts += [f"[{message.role}]\n{message.content}" for message in line.first.messages]
        if line.first.clip:
            media = " and ".join(own for own in line.task.spec.modalities or () if own != "text")
            parts.append(f"[with the {media} of {line.first.clip}]")
        print(escaped("\n\n".join(parts), kept="\n\t") + "\n")


def _worklists(home: Home, plan: Plan) -> Iterator[Worklist]:
    """A judge's come from the snapshot, so that has to be fresh."""
    catalog = Catalog(home)
    for task in plan.with_reviewers:
        if task.role == JUDGE:
            task = task.judging(
                query(home, _EXPLANATIONS, [task.model, task.round, [s.name for s in task.subjects]])
            )
        yield from worklists(catalog, task)
