"""What a person's own run does before it asks, from the command line or from Python."""

import logging

from emobench_assets.errors import Confirm
from emobench_assets.llm.registry import check_ready
from emobench_assets.runs.clips import notice_clips
from emobench_assets.runs.consent import objections
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.planning import Planner
from emobench_assets.runs.remarks import remarks
from emobench_assets.runs.same_model import check_id, check_weights
from emobench_assets.runs.stranded import require_journal
from emobench_assets.runs.studies import add_starter_if_chosen
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


def make_plan(workspace: Workspace, selection: Selection) -> Plan:
    """Unlike a run from the UI, a command refuses the whole if one of its models cannot be asked."""
    require_journal(workspace.home)
    add_starter_if_chosen(workspace.catalog, selection)
    plan = Planner(workspace, selection).plan()
    for task in plan.with_reviewers:
        if task.refusal:
            raise task.refusal
        check_id(workspace.journal, task)
        # On a cluster, the workers hold the weights.
        if not workspace.settings.cluster:
            check_weights(workspace.journal, task, workspace.platform_of(task.spec))
    for remark in remarks(workspace, plan):
        log.warning("%s", remark)
    return plan


def with_consent(workspace: Workspace, plan: Plan, confirm: Confirm) -> Plan:
    """The plan, once all that needs a yes has had one."""
    notice_clips(workspace.catalog, plan.tasks, confirm)
    confirm(found := objections(workspace, plan))
    return plan.agreed() if found else plan


def check_before_paying(workspace: Workspace, plan: Plan) -> None:
    # On a cluster, the workers hold the keys and the extras.
    for task in () if workspace.settings.cluster else plan.with_reviewers:
        check_ready(workspace.platform_of(task.spec), task.spec)
