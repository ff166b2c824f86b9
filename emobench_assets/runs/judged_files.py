"""Judging explanations that come from a file, with the journal's guarantee that none is paid for twice."""

import logging
from collections.abc import Sequence

from emobench_assets.datasets.emobench_m.judge import CRITERIA, JudgeSpec
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES, Explanations
from emobench_assets.errors import Confirm
from emobench_assets.llm.registry import check_ready
from emobench_assets.runs.execute import execute
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.preflight import with_consent
from emobench_assets.runs.progress import Progress, bar_or_lines
from emobench_assets.settings import check_spec
from emobench_assets.store.journal import FIRST_ROUND
from emobench_assets.store.journal_entries import StoredOutcome
from emobench_assets.store.table import CUSTOM
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


def judge_pairs(
    workspace: Workspace, judge: JudgeSpec, pairs: Sequence[tuple[str, str]], confirm: Confirm
) -> list[dict[str, StoredOutcome]]:
    """For each explanation and its reference, the judge's outcome by criterion."""
    judge, settings = check_spec(judge).model_copy(update={"modalities": ("text",)}), workspace.settings
    if settings.judge and settings.judge.prompts != judge.prompts:
        log.info("Judging with the judge's prompts in %s.", workspace.home.settings)
        judge = judge.model_copy(update={"prompts": settings.judge.prompts})
    check_ready(workspace.platform_of(judge), judge)
    # The first round, so that a judge which is also evaluated in later rounds still finds these replies.
    round_ = next(iter(workspace.journal.rounds(judge.name)), FIRST_ROUND)
    subject = Explanations(JUDGED_FILES, CUSTOM, None, tuple(pairs))
    plan = with_consent(workspace, Plan([ModelRun(judge.name, round_, judge, (subject,))]), confirm)
    outcome = execute(workspace, plan, Progress(bar_or_lines))
    for stop in outcome.stopped:
        raise stop.error
    (done,) = outcome.worklists
    known = {call.key: call for call in done.outcomes}
    keys = map(done.key, subject.questions(workspace.catalog, done.place, done.setup))
    return [{criterion: known[next(keys)] for criterion in CRITERIA} for _ in pairs]
