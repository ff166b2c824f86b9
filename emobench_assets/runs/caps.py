"""A cost cap belongs to the work: it counts all that the evaluations which a run names have cost, in any run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from emobench_assets.llm.budget import Budget, CapSpentError
from emobench_assets.results.usage import prices_in, repriced
from emobench_assets.runs.forecast import Estimator, forecast, stored_worklists
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.store.journal_entries import (
    MODEL,
    ROLES,
    Entry,
    Purchase,
    StoredBatch,
    StoredPlan,
    StoredReply,
    of_kind,
    purchases,
)
from emobench_assets.store.open_batches import batches_at
from emobench_assets.study.variants import is_same_setup
from emobench_assets.workspace import Workspace

_FORECAST_MARGIN = 1.05


@contextmanager
def budget_of(workspace: Workspace, model_run: ModelRun) -> Iterator[Budget | None]:
    """The model run's cap, with what its work has cost. Meanwhile nobody else can spend on that work.

    A model's step leaves the reviewers' places free, as a local model may be asked there for hours.
    """
    if model_run.cap is None:
        yield None
        return
    capped = (
        other
        for other in model_run.work
        if other.cap is not None and (other.role == MODEL or model_run.role != MODEL)
    )
    with workspace.journal.lock(*{place for other in (model_run, *capped) for place in other.places}):
        known, guesses = _costs(workspace, model_run.work)
        yield Budget(model_run.cap, known + sum(guesses), takes_forecasts=bool(guesses))


def cost_so_far(workspace: Workspace, work: Sequence[ModelRun]) -> float:
    """Without merged replies and copies. An open batch, and a call with no known cost, count by their forecast."""
    known, guesses = _costs(workspace, work)
    return known + sum(guesses)


def _costs(workspace: Workspace, work: Sequence[ModelRun]) -> tuple[float, list[float]]:
    """The sum of those that are known, and the forecast of each that is not."""
    journal, prices = workspace.journal, prices_in(workspace.settings.all_entries)
    at_place = defaultdict(list)
    for model_run in work:
        for part in model_run.by_subject():
            at_place[part.places[0]].append(part)
    total, guesses = 0.0, list[float]()
    for place, model_runs in at_place.items():
        entries = [line.entry for line in journal.lines(place, ROLES) if not line.is_merged]
        account = _Account(model_runs, entries)
        unsettled = {
            intent.name: intent.estimate or 0.0
            for intent, state in batches_at(journal, place)
            if (state is None or state.cost is None) and account.holds(intent, intent.called_role)
        }
        calls = [
            call
            for call in purchases(repriced(place, entries, prices))
            if call.batch not in unsettled and account.holds(call, call.role)
        ]
        total += sum(unsettled.values()) + sum(call.cost or 0.0 for call in calls)
        guesses += _forecasts_of_unpriced(workspace, model_runs, calls)
    return total, guesses


def cap_spent(workspace: Workspace, model_run: ModelRun, budget: Budget) -> CapSpentError:
    rest = forecast(workspace, Plan([other for other in model_run.work if other.cap is not None]))
    advice = "Give a higher --max-cost to go on."
    if all(line.cost is not None for line in rest):
        needed = max(budget.spent + _FORECAST_MARGIN * sum(line.cost or 0.0 for line in rest), budget.limit)
        step = 10 ** (math.floor(math.log10(needed)) - 2)
        advice = f"By the forecast, --max-cost {(needed // step + 1) * step:g} would finish them."
    state = "is spent" if budget.spent >= budget.limit else "covers no further request"
    return CapSpentError(
        f"the budget of ${budget.limit:g} {state}: these evaluations have cost ${budget.spent:.6g} so far, in"
        f" this run and earlier ones. {advice}"
    )


class _Account:
    """Which of one place's calls are those of the model runs' evaluations."""

    def __init__(self, model_runs: Sequence[ModelRun], entries: Sequence[Entry]) -> None:
        plans = of_kind(entries, StoredPlan)
        named = [
            plan
            for plan in plans
            for model_run in model_runs
            for subject, setup in zip(model_run.subjects, model_run.setups, strict=True)
            if plan.role == model_run.role
            and is_same_setup(plan.setup, setup)
            and (plan.edition == subject.edition or model_run.role != MODEL)
        ]
        self._named = {(plan.role, plan.variant, plan.edition) for plan in named}
        self._has_model = any(model_run.role == MODEL for model_run in model_runs)
        # A reviewer's call names no variant of the model, but its run does.
        self._for_others = {plan.run for plan in plans if plan.role == MODEL} - {
            plan.run for plan in named if plan.role == MODEL
        }

    def holds(self, paid: Purchase | StoredBatch, role: str) -> bool:
        if role != MODEL and self._has_model:
            return paid.run not in self._for_others
        return (role, paid.variant, paid.edition) in self._named


def _forecasts_of_unpriced(
    workspace: Workspace, model_runs: Sequence[ModelRun], calls: Sequence[Purchase]
) -> Iterator[float]:
    billed = (call for call in calls if isinstance(call, StoredReply) or call.input_tokens)
    unpriced = Counter(call.key for call in billed if call.cost is None)
    for model_run in (model_run for model_run in model_runs if unpriced and model_run.cap is not None):
        estimator = Estimator(workspace, lists := stored_worklists(workspace, model_run.whole()))
        for worklist in lists:
            for key in unpriced.keys() & worklist.questions.keys():
                yield from [
                    estimator.estimate(worklist, [worklist.questions[key]]).cost or 0.0
                ] * unpriced.pop(key)
