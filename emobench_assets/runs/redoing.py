"""--redo: which replies a plan asks again. They are fixed here, so that a run never redoes its own."""

from collections.abc import Sequence
from dataclasses import replace

from emobench_assets.errors import InputError
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.worklists import Worklist, worklists
from emobench_assets.store.journal_entries import (
    READER,
    StoredCopy,
    StoredFailure,
    StoredOutcome,
    tries,
)
from emobench_assets.study.variants import reviewer_setup
from emobench_assets.workspace import Workspace


def with_second_tries(
    model_runs: Sequence[ModelRun], statuses: Sequence[str], workspace: Workspace
) -> list[ModelRun]:
    """Only the replies with the fewest tries, so that the same command finishes a redo that was stopped."""
    model_runs = [replace(model_run, redo={}) for model_run in model_runs]
    lists = [[] if model_run.refusal else worklists(workspace, model_run) for model_run in model_runs]
    failed = [
        [o for worklist in of_model_run for o in _with_status(worklist, statuses, workspace)]
        for of_model_run in lists
    ]
    fewest = min(
        (_tries_here(outcome) for outcomes in failed for outcome in outcomes if tries(outcome)), default=0
    )
    return [
        model_run if model_run.refusal else _redoing(model_run, of_model_run, outcomes, fewest, statuses)
        for model_run, of_model_run, outcomes in zip(model_runs, lists, failed, strict=True)
    ]


def _with_status(worklist: Worklist, statuses: Sequence[str], workspace: Workspace) -> list[StoredOutcome]:
    catalog, settings = workspace.catalog, workspace.settings
    reader = reviewer_setup(READER, settings.reader) if settings.reader else None
    status_of = worklist.subject.status_reader(catalog, worklist.place, worklist.setup, reader)
    return [
        outcome
        for outcome in worklist.outcomes
        if (outcome.status if isinstance(outcome, StoredFailure) else status_of(outcome)) in statuses
    ]


def _tries_here(outcome: StoredOutcome) -> int:
    """A copy has not been asked again under this variant, whatever came before."""
    return 1 if isinstance(outcome, StoredCopy) else tries(outcome)


def _redoing(
    model_run: ModelRun,
    lists: Sequence[Worklist],
    failed: Sequence[StoredOutcome],
    fewest: int,
    statuses: Sequence[str],
) -> ModelRun:
    if not any(worklist.outcomes for worklist in lists):
        held = " and ".join(
            dict.fromkeys(f'"{name}"' for worklist in lists for name in worklist.variants_held)
        )
        refusal = InputError(
            f'{model_run.model} has nothing to redo as "{lists[0].variant}": round {model_run.round} holds '
            + (f"this only as {held}. " if held else "no replies to this. ")
            + "Give the settings of the run to be mended. Only --max-tokens may differ, and must be higher than"
            " that run's, or than its longest reply. Without --redo, all is asked again."
        )
        return replace(model_run, refusal=refusal)
    again = {outcome.key: tries(outcome) + 1 for outcome in failed if _tries_here(outcome) <= fewest}
    named, remarks = " or ".join(statuses), []
    if not failed:
        remarks.append(f"{model_run.model}: no reply is {named}, so nothing is asked again.")
    if left := len({outcome.key for outcome in failed} - again.keys()):
        remarks.append(
            f"{model_run.model}: {left:,} replies that are {named} have had more tries than the others, and are left"
            " until the others have had as many."
        )
    gets_room = "truncated" in statuses and not model_run.spec.max_tokens
    repeated = (o for o in failed if o.key in again and tries(o) and not isinstance(o, StoredCopy))
    if not model_run.spec.temperature and any(repeated) and not gets_room:
        hint = " Give a higher --max-tokens." if "truncated" in statuses else ""
        remarks.append(
            f"{model_run.model}: at temperature 0 and the same settings, a second try may end alike.{hint}"
        )
    return replace(model_run, redo=again, remarks=(*model_run.remarks, *remarks))
