"""What comes between a plan and its first call: checks, remarks and consent."""

import logging
from collections.abc import Iterator
from typing import Any

from emobench_assets.datasets.study import Samples
from emobench_assets.errors import Confirm, flag_of
from emobench_assets.llm.registry import check_ready
from emobench_assets.llm.spec import SETTINGS, ModelSpec, settings_in_key
from emobench_assets.results.hidden_replies import require_journal
from emobench_assets.runs.consent import notice_clips, objections
from emobench_assets.runs.notes import is_first_text
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.planning import Planner
from emobench_assets.runs.rounds import is_scheduled, working_round
from emobench_assets.runs.same_model import check_same_model
from emobench_assets.store.journal_entries import JUDGE, MODEL
from emobench_assets.study.prompts import text_hash
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace, add_starter_if_chosen

log = logging.getLogger(__name__)


def open_planner(workspace: Workspace, selection: Selection, **defaults: Any) -> Planner:
    """Where every run begins, whichever interface starts it. `defaults` are the planner's further fields."""
    require_journal(workspace.home)
    add_starter_if_chosen(workspace.catalog, selection)
    return Planner(workspace, selection, **defaults)


def make_plan(workspace: Workspace, selection: Selection) -> Plan:
    """Unlike a run from the UI, a command refuses the whole if one of its models cannot be asked."""
    plan = open_planner(workspace, selection).plan()
    for model_run in plan.with_reviewers:
        if model_run.refusal:
            raise model_run.refusal
        check_same_model(workspace, model_run)
    for remark in remarks(workspace, plan):
        log.warning("%s", remark)
    return plan


def with_consent(workspace: Workspace, plan: Plan, confirm: Confirm) -> Plan:
    """The plan, once all that needs a yes has had one."""
    notice_clips(workspace.catalog, plan.model_runs, confirm)
    confirm(found := objections(workspace, plan))
    return plan.agreed() if found else plan


def check_before_paying(workspace: Workspace, plan: Plan) -> None:
    # On a cluster, the workers hold the keys and the extras.
    for model_run in () if workspace.settings.cluster else plan.with_reviewers:
        check_ready(workspace.platform_of(model_run.spec), model_run.spec)


_FOR_SOME_SUBJECTS = {
    **{name: setting.only_for for name, setting in SETTINGS.items() if setting.only_for},
    **dict.fromkeys(("repeat", "controls", "shuffle"), "questionnaires"),
    "no_wait": "batches",
    "seed": "shuffled questionnaires and --sample",
    **dict.fromkeys(settings_in_key("with video"), "datasets asked with video"),
}


def remarks(workspace: Workspace, plan: Plan) -> Iterator[str]:
    """Where a run may not do what was meant, at no extra cost."""
    journal, settings, selection = workspace.journal, workspace.settings, plan.selection
    model_runs = [
        model_run for model_run in plan.model_runs if model_run.role == MODEL and not model_run.refusal
    ]
    for model, round_ in dict.fromkeys(
        (t.model, t.round) for t in model_runs if selection.named_round is None
    ):
        if round_ != working_round(workspace, model):
            continue  # A run that is executed again stays in its own round.
        if round_ != (latest := journal.latest_round(model)):
            why = "belongs to a schedule" if is_scheduled(settings, latest) else "holds only imports"
            yield f"{model}: asking in round {round_}, as the latest, {latest}, {why}. --round names another."
        elif is_scheduled(settings, round_):
            yield f"{model}: asking in round {round_}, which a schedule opened. --round names another."
    for spec in (model_run.spec for model_run in model_runs if not model_run.spec.temperature):
        idle = " and ".join(filter(spec.is_given, ("top_p", "top_k")))
        if idle and workspace.platform_of(spec).temperature_sent(spec) == 0:
            yield f"{spec.name}: at temperature 0 a model does not sample, so {idle} will not matter."
    datasets = [
        s for model_run in model_runs for s in model_run.subjects if isinstance(s, Samples) and s.lacks
    ]
    if names := ", ".join(dict.fromkeys(s.name for s in datasets if "video" in s.lacks)):
        yield f"The home has no clips of {names}, so only the text is sent."
    if names := ", ".join(dict.fromkeys(s.name for s in datasets if "video" not in s.lacks)):
        yield f"The clips of {names} have no sound track, so no sound is sent."
    yield from dict.fromkeys(plan.skipped.values() if selection.robustness else ())
    yield from dict.fromkeys(remark for model_run in model_runs for remark in model_run.remarks)
    for model_run in model_runs:
        if (prompt := model_run.subjects[0].prompt) and not is_first_text(journal, prompt):
            yield (
                f'{model_run.model}: the prompt "{prompt["name"]}" had another text when it was first asked, so this'
                f" one's variants have prompt={prompt['name']}@{text_hash(prompt)}."
            )
    heeded = {name for model_run in model_runs for setup in model_run.setups for name in setup}
    heeded |= {"sound_in_video"} if "video_url" in heeded else set()
    heeded |= {"repeat", "controls"} if "shuffle" in heeded else set()
    heeded |= {"seed"} if selection.draw else set()
    heeded |= {"no_wait" for model_run in plan.with_reviewers if model_run.spec.batch}
    for judge in (
        model_run.spec
        for model_run in plan.with_reviewers
        if model_run.role == JUDGE and not model_run.spec.batch
    ):
        if selection.batch or selection.overrides.get("batch"):
            yield f"The judge is asked by ordinary calls, as {judge.platform} has no batch API that emobench can use."
            break
    given = selection.model_dump(exclude_defaults=True) | selection.overrides
    for name, subjects in _FOR_SOME_SUBJECTS.items():
        is_usual = name in ModelSpec.model_fields and given.get(name) == ModelSpec.model_fields[name].default
        if plan.model_runs and name in given and name not in heeded and not is_usual:
            yield f"{flag_of(name)} has no effect on this run: it is for {subjects}."
