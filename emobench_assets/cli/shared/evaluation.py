"""What `run` and `demo` both do: ask, make the tables, and say how it went."""

import logging
from collections.abc import Sequence
from functools import partial

from emobench_assets.cli.shared.condition_files import ConditionFile
from emobench_assets.cli.shared.consent import can_be_answered, confirm
from emobench_assets.cli.shared.forecasts import forecast_if_dear
from emobench_assets.cli.shared.summary import print_summary
from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.runs.forecast import plan_worklists
from emobench_assets.runs.history import execute_command
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.preflight import check_before_paying, with_consent
from emobench_assets.runs.progress import bar_or_lines
from emobench_assets.runs.worklists import in_batches
from emobench_assets.views.webhook import announce_drift
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


def evaluate(workspace: Workspace, plan: Plan, verbose: bool, files: Sequence[ConditionFile] = ()) -> int:
    home, selection = workspace.home, plan.selection
    agree = partial(confirm, is_agreed=selection.yes, if_not="Nothing was asked.")
    check_before_paying(workspace, plan)
    plan = with_consent(workspace, plan, agree)
    if selection.max_cost is None and not selection.yes and can_be_answered():
        agree(forecast_if_dear(workspace, plan))
    if workspace.settings.cluster and _has_questions(workspace, plan):
        from emobench_assets.defs.cluster.command import execute_on_workers

        outcome = execute_on_workers(workspace, plan, verbose)
    else:
        outcome = execute_command(workspace, plan, bar_or_lines)
    errors = outcome.errors()
    try:
        refresh_tables(home)
        for file in files:
            file.write(workspace)
        print_summary(workspace, outcome.worklists, outcome.run, has_problems=bool(errors))
    finally:
        for line in errors:
            log.error("%s", line)
    if not errors and not in_batches(outcome.worklists):
        announce_drift(workspace, set(plan.rounds))
    return 1 if errors else 0


def _has_questions(workspace: Workspace, plan: Plan) -> bool:
    return any(worklist.pending or worklist.batches for worklist in plan_worklists(workspace, plan))
