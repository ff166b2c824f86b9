"""The steps that call models: thin ops over `execute`, and the only ones that can cost money.

Dagster fixes a pool and a queue for each op, so there is one for APIs and one for local models. Each model has a
step of its own, which fails by itself and can be run again from the UI. Models that are asked side by side share one.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dagster as dg

from emobench_assets.defs.cluster import QUEUE_TAG
from emobench_assets.defs.instance import AGREED, COMMAND_TAG, SCHEDULE_TAG
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.defs.paid_events import StepProgress
from emobench_assets.defs.related_runs import backfill_partitions, plan_tags, recorded_rounds
from emobench_assets.errors import ConsentError, EmobenchError, InputError, describe, refuse_unless
from emobench_assets.llm.budget import CapSpentError
from emobench_assets.llm.in_memory import IN_MEMORY
from emobench_assets.runs.consent import notice_clips
from emobench_assets.runs.execute import Outcome, execute
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.planning import Partition, Planner
from emobench_assets.runs.preflight import open_planner, remarks
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.study.selection import as_selection
from emobench_assets.workspace import Workspace

PLANNING_RESOURCES = {"home", "selection", "api", "local"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "api": {"tags": {QUEUE_TAG: "api"}},
    "local": {"tags": {QUEUE_TAG: "gpu"}, "pool": "gpu"},
}


class Incomplete(dg.Failure):
    """Everything was asked and some samples failed, or the cap is spent. Asking again would only repeat it."""


def make_plan(context: Any, partitions: Sequence[Partition] | None = None, role: str = MODEL) -> Plan:
    try:
        planner = _planner(context, **({} if partitions is None else {"judge_only": False}))
        beside = list[ModelRun]()
        for their_role, theirs in backfill_partitions(context).items():
            with suppress(InputError):
                beside += planner.plan(theirs, their_role).model_runs
        plan = planner.plan(partitions, role, beside)
        notice_clips(planner.catalog, plan.model_runs, partial(refuse_unless, planner.selection.yes))
        for remark in remarks(planner.workspace, plan):
            context.log.warning(for_the_ui(remark))
    except EmobenchError as error:
        raise _failure(context, [_worded(context, error)]) from None
    context.instance.add_run_tags(context.run_id, plan_tags(plan.rounds, plan.subject_names))
    return plan


def _planner(context: Any, **fixed: Any) -> Planner:
    """Only a schedule's or a command's own run may go without a cap."""
    given, run, workspace = context.resources, context.run, Workspace(context.resources.home)
    if _is_a_command(context) and run.tags[COMMAND_TAG] == AGREED:
        fixed["yes"] = True
    selection = given.selection.selection().model_copy(update=fixed)
    if selection.overrides.get("platform") in IN_MEMORY:
        raise InputError(
            "A Python program held this model, so only its call of `evaluate` can go on with it."
        )
    is_uncapped = _is_a_command(context) or (SCHEDULE_TAG in run.tags and not run.parent_run_id)
    return open_planner(
        workspace,
        selection,
        api_overrides=given.api.overrides(),
        local_overrides=given.local.overrides(),
        default_cap=None if is_uncapped else workspace.settings.max_cost,
        rounds=recorded_rounds(context),
    )


def fan_out(context: Any, plan: Plan) -> Iterator[dg.DynamicOutput[Plan]]:
    """Each step's part of the plan, on the route for its kinds of model."""
    together, steps = list[ModelRun](), list[list[ModelRun]]()
    is_cluster = Workspace(context.resources.home).settings.cluster is not None
    for model_run in plan.model_runs:
        if not model_run.is_local and any(part.is_side_by_side for part in (model_run, *model_run.reviewers)):
            together.append(model_run)
        else:
            # Under one cap, a model's subjects could only wait for each other.
            steps += [
                [part]
                for part in (model_run.by_subject() if is_cluster and model_run.cap is None else [model_run])
            ]
    for number, model_runs in enumerate([together, *steps] if together else steps):
        part = replace(plan, model_runs=model_runs)
        label = "".join(c if c.isascii() and c.isalnum() else "_" for c in "_and_".join(part.rounds))[:40]
        route = "_then_".join(dict.fromkeys(map(_kind, part.with_reviewers)))
        yield dg.DynamicOutput(part, f"{number}_{label}", route)


def _kind(model_run: ModelRun) -> str:
    return "local" if model_run.is_local else "api"


def _ask_op(kind: str) -> dg.OpDefinition:
    @dg.op(name=f"ask_{kind}", required_resource_keys=PLANNING_RESOURCES, **_OPTIONS[kind])
    def ask(context: dg.OpExecutionContext, plan: Plan) -> Plan:
        """Ask models, then their reviewers, for what the journal lacks."""
        _require_success(context, _execute(context, _current(context, plan)))
        return plan

    return ask


ASK = {kind: _ask_op(kind) for kind in _OPTIONS}


@dataclass(frozen=True)
class _Handover:
    """From a model's step to those that follow it, where a reviewer is of the other kind."""

    plan: Plan
    reviewers: Sequence[ModelRun]
    """Those of the other kind that are to be asked now."""
    run: str
    errors: Sequence[str]
    is_incomplete: bool


def _two_kinds(kind: str, other: str) -> dg.GraphDefinition:
    """A failed sample must not hold up the reviewer, so the model's step leaves it to a later one to fail.

    No step may be skipped: where one mapped step was, Dagster's "From failure" passes over all of its kind.
    """
    op = partial(dg.op, required_resource_keys=PLANNING_RESOURCES)

    def ask(context: dg.OpExecutionContext, plan: Plan) -> _Handover:
        plan = _current(context, plan)
        here = [
            replace(t, reviewers=tuple(r for r in t.reviewers if _kind(r) == kind)) for t in plan.model_runs
        ]
        outcome = _execute(context, replace(plan, model_runs=here))
        going_on = [
            model_run
            for model_run, asked in zip(plan.model_runs, here, strict=True)
            if not outcome.has_stopped(asked)
        ]
        if not going_on:
            _require_success(context, outcome)
        reviewers = [reviewer for reviewer in Plan(going_on).reviewers if _kind(reviewer) == other]
        errors = outcome.errors(partial(_worded, context))
        return _Handover(plan, reviewers, context.run_id, errors, _is_incomplete(outcome))

    @op(name=f"start_{kind}", **_OPTIONS[kind])
    def start(context: dg.OpExecutionContext, plan: Plan) -> _Handover:
        """Ask models for what the journal lacks."""
        return ask(context, plan)

    @op(name=f"finish_{kind}", **_OPTIONS[kind])
    def finish(context: dg.OpExecutionContext, asked: _Handover) -> _Handover:
        """Fail for the samples that are left. Run again, it asks for them."""
        asked = replace(asked, reviewers=()) if asked.run == context.run_id else ask(context, asked.plan)
        if asked.errors:
            raise _failure(context, asked.errors, asked.is_incomplete)
        return asked

    @op(name=f"review_{other}", **_OPTIONS[other])
    def review(context: dg.OpExecutionContext, asked: _Handover) -> None:
        """Ask the judge and the second reader."""
        plan = _current(context, replace(asked.plan, model_runs=asked.reviewers))
        _require_success(context, _execute(context, plan))

    @dg.graph(name=f"{kind}_then_{other}")
    def route(plan: Plan) -> None:
        asked = start(plan)
        review(asked)
        review.alias(f"review_the_rest_{other}")(finish(asked))

    return route


_ROUTES: dict[str, Any] = ASK | {
    route.name: route for route in (_two_kinds("api", "local"), _two_kinds("local", "api"))
}


@dg.op(out={route: dg.DynamicOut() for route in _ROUTES}, required_resource_keys=PLANNING_RESOURCES)
def plan_calls(context: dg.OpExecutionContext) -> Iterator[Any]:
    """Work out who is asked what."""
    yield from fan_out(context, make_plan(context))


@dg.job(
    description="Ask models about datasets and questionnaires, then judge. The tables follow by themselves."
)
def evaluate() -> None:
    for plans, route in zip(plan_calls(), _ROUTES.values(), strict=True):
        plans.map(route)


def _current(context: Any, plan: Plan) -> Plan:
    """For this run. One that is executed again has its parent's plan, with what has been mended since."""
    plan = replace(plan, run=context.run_id)
    try:
        mend = _planner(context).mended if context.run.parent_run_id else None
        return replace(plan, model_runs=list(map(mend, plan.model_runs))) if mend else plan
    except EmobenchError as error:
        raise _failure(context, [_worded(context, error)]) from None


def _execute(context: Any, plan: Plan) -> Outcome:
    workspace = Workspace(context.resources.home)
    return execute(workspace, plan, StepProgress(context, workspace))


def _require_success(context: Any, outcome: Outcome) -> None:
    if errors := outcome.errors(partial(_worded, context)):
        raise _failure(context, errors, _is_incomplete(outcome))


def _is_incomplete(outcome: Outcome) -> bool:
    return all(isinstance(stop.error, CapSpentError) for stop in outcome.stopped)


def _worded(context: Any, error: EmobenchError | OSError) -> str:
    if not isinstance(error, ConsentError) or _is_a_command(context):
        return describe(error)
    return error.worded(
        lambda settings: f"launch it with `{json.dumps(as_selection(settings))}` in `selection`"
    )


def _is_a_command(context: Any) -> bool:
    return COMMAND_TAG in context.run.tags and not context.run.parent_run_id


def _failure(context: Any, lines: Sequence[str], is_incomplete: bool = False) -> dg.Failure:
    message = "\n".join(lines)
    kind = Incomplete if is_incomplete else dg.Failure
    return kind(message if _is_a_command(context) else for_the_ui(message), allow_retries=False)
