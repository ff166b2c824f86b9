"""The steps that call models: the only ones that can cost money, and they write only the journal.

Dagster fixes a pool and a queue for each op, so the work fans out to one op for APIs and one for local
models. The assets run this graph for their partitions; the `evaluate` job runs it for any selection, which
a range of partitions cannot express.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from emobench_assets.defs.cluster import QUEUE_TAG
from emobench_assets.defs.cluster.outcomes import joined, recounted
from emobench_assets.defs.partitions import (
    ONE_RUN,
    model_by_dataset,
    model_by_questionnaire,
    partition_key,
    partitions_of,
    register_partitions,
)
from emobench_assets.defs.resources import ApiPlatforms, HomeResource, LocalPlatform, SelectionResource
from emobench_assets.errors import EmobenchError
from emobench_assets.evaluation.asking import Cap, Outcome
from emobench_assets.evaluation.partition_plans import plan_partitions
from emobench_assets.evaluation.planning import Planner, Task
from emobench_assets.evaluation.selection import Selection
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal

SETTLED_TAG = "emobench/settled"
"""On a run that went through all of its work, or spent its cap."""

_FAN_OUT = {"for_api": dg.DynamicOut(), "for_local": dg.DynamicOut()}


@dataclass(frozen=True)
class Step:
    """Tasks that one step works through, in order."""

    tasks: Sequence[Task]
    cap: Cap | None


def _planner(home: Home, selection: Selection, api: ApiPlatforms, local: LocalPlatform) -> Planner:
    chosen = Selection(**{name: getattr(selection, name) for name in Selection.model_fields})
    return Planner(home, load_settings(home), chosen, api.overrides(), local.overrides())


def _cap(tasks: Sequence[Task], run: str) -> Cap | None:
    if not tasks or tasks[0].selection.max_cost is None:
        return None
    rounds = tuple(dict.fromkeys((task.model, task.round) for task in tasks))
    return Cap(tasks[0].selection.max_cost, rounds, None if tasks[0].selection.cap_is_for_round else run)


def _fan_out(planner: Planner, tasks: Sequence[Task], cap: Cap | None) -> Iterator[dg.DynamicOutput[Step]]:
    if planner.settings.cluster:
        tasks = [part for task in tasks for part in task.by_subject()]
    hosted = [task for task in tasks if not task.is_local]
    # Steps that ran side by side could each spend the whole cap.
    groups = [hosted] if cap and hosted else [[task] for task in hosted]
    for number, group in enumerate([*groups, *([task] for task in tasks if task.is_local)]):
        label = "".join(c if c.isascii() and c.isalnum() else "_" for c in group[0].model)[:40]
        yield dg.DynamicOutput(
            Step(group, cap), f"{number}_{label}", "for_local" if group[0].is_local else "for_api"
        )


@dg.op(ins={"after": dg.In(dg.Nothing)}, out={**_FAN_OUT, "judging": dg.Out(is_required=False)})
def plan_calls(
    context: dg.OpExecutionContext,
    home: HomeResource,
    selection: SelectionResource,
    api: ApiPlatforms,
    local: LocalPlatform,
) -> Iterator[Any]:
    """Work out who is asked what, and refuse bad settings before anything is paid for."""
    try:
        planner = _planner(home.open(), selection, api, local)
        if context.has_assets_def:
            only_judge = context.assets_def.key == dg.AssetKey("judge_replies")
            tasks = plan_partitions(planner, partitions_of(context.partition_keys), only_judge)
            judging = []
        else:
            tasks = planner.tasks()
            judging = planner.judge_tasks(tasks)
        planner.check_callable([*tasks, *judging])
    except EmobenchError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    cap = _cap([*tasks, *judging], context.run_id)
    yield from _fan_out(planner, tasks, cap)
    if not context.has_assets_def:
        yield dg.Output(Step(judging, cap), "judging")


@dg.op(out={**_FAN_OUT, "earlier": dg.Out()})
def plan_judging(
    home: HomeResource,
    selection: SelectionResource,
    api: ApiPlatforms,
    local: LocalPlatform,
    judging: Step,
    from_api: list[Any],
    from_local: list[Any],
) -> Iterator[Any]:
    """The judge follows the models. It leaves out a model that stopped: the run that resumes it will judge."""
    outcomes = _flat(from_api, from_local)
    stopped = {outcome.task.model for outcome in outcomes if outcome.stopped}
    tasks = [task for task in judging.tasks if task.model not in stopped]
    yield from _fan_out(_planner(home.open(), selection, api, local), tasks, judging.cap)
    yield dg.Output(outcomes, "earlier")


@dg.op(tags={QUEUE_TAG: "api"})
def ask_api(context: dg.OpExecutionContext, home: HomeResource, api: ApiPlatforms, step: Step) -> Any:
    """Ask a model behind an API for what the journal lacks."""
    return [
        _reported(context, home, api.ask(home.open(), task, context.run_id, step.cap)) for task in step.tasks
    ]


@dg.op(pool="gpu", tags={QUEUE_TAG: "gpu"})
def ask_local(context: dg.OpExecutionContext, home: HomeResource, local: LocalPlatform, step: Step) -> Any:
    """Ask a model on this machine for what the journal lacks; it is loaded only if something is lacking."""
    return [
        _reported(context, home, local.ask(home.open(), task, context.run_id, None)) for task in step.tasks
    ]


def _reported(context: dg.OpExecutionContext, home: HomeResource, outcome: Outcome) -> Outcome:
    """Each finished partition is reported at once, so that a later failure does not mark it failed."""
    register_partitions(context.instance, home.open())
    if load_settings(home.open()).cluster:
        outcome = recounted(Journal(home.open()), outcome, context.run_id)
    task = outcome.task
    for subject, tally in zip(task.subjects, outcome.tallies, strict=False):
        if tally.is_complete and tally.total:
            counts = {"dagster/row_count": tally.total, "bought": tally.bought, "reused": tally.reused}
            context.log_event(
                dg.AssetMaterialization(
                    "judge_replies" if task.judging else "replies" if subject.is_dataset else "answers",
                    partition=partition_key(task.model, subject.name),
                    metadata={
                        **counts,
                        "round": task.round,
                        "variant": tally.variant,
                        "edition": tally.edition,
                    },
                )
            )
    return outcome


def _flat(*collected: list[Any]) -> list[Outcome]:
    return joined(outcome for steps in collected for outcomes in steps for outcome in outcomes)


def _raise_problems(outcomes: Sequence[Outcome]) -> None:
    if problems := [problem for outcome in outcomes for problem in outcome.problems]:
        raise dg.Failure("\n".join(problems), allow_retries=False)


@dg.op(out=dg.Out())
def conclude(
    context: dg.OpExecutionContext,
    home: HomeResource,
    judging: Step,
    earlier: Any,
    from_api: list[Any],
    from_local: list[Any],
) -> Iterator[Any]:
    """Hand the outcomes to the command line, then fail the run if anything is left to ask."""
    outcomes: list[Outcome] = [*earlier, *_flat(from_api, from_local)]
    capped = judging.cap and judging.cap.spent(Journal(home.open())) >= judging.cap.dollars
    if capped or not any(outcome.stopped for outcome in outcomes):
        context.instance.add_run_tags(context.run_id, {SETTLED_TAG: "true"})
    yield dg.Output(outcomes)
    _raise_problems(outcomes)


@dg.op(out=dg.Out(dg.Nothing))
def finish(from_api: list[Any], from_local: list[Any]) -> dg.Output[None]:
    """Fail the run if anything is left to ask."""
    outcomes = _flat(from_api, from_local)
    _raise_problems(outcomes)
    return dg.Output(
        None, metadata={"bought in this run": sum(t.bought for o in outcomes for t in o.tallies)}
    )


@dg.job(
    description="Ask models about datasets and questionnaires, then judge. The tables follow by themselves."
)
def evaluate() -> None:
    for_api, for_local, judging = plan_calls()
    judge_api, judge_local, earlier = plan_judging(
        judging, for_api.map(ask_api).collect(), for_local.map(ask_local).collect()
    )
    from_api = judge_api.map(ask_api.alias("judge_api")).collect()
    conclude(judging, earlier, from_api, judge_local.map(ask_local.alias("judge_local")).collect())


def _calling_asset(
    name: str, after: str, group: str, partitions: Any, description: str
) -> dg.AssetsDefinition:
    @dg.graph_asset(
        name=name,
        description=f"{description} Materializing it calls a model for whatever the journal lacks.",
        ins={"after": dg.AssetIn(after, dagster_type=dg.Nothing)},
        group_name=group,
        partitions_def=partitions,
        backfill_policy=ONE_RUN,
        kinds={"json"},
    )
    def asset(after: Any) -> Any:
        for_api, for_local, _ = plan_calls(after)
        return finish(for_api.map(ask_api).collect(), for_local.map(ask_local).collect())

    return asset


replies = _calling_asset(
    "replies",
    "annotations",
    "emobench_m",
    model_by_dataset,
    "A model's replies to a dataset, in the journal.",
)
judge_replies = _calling_asset(
    "judge_replies",
    "replies",
    "emobench_m",
    model_by_dataset,
    "The judge's replies on smile, in the journal.",
)
answers = _calling_asset(
    "answers",
    "situations",
    "emotionbench",
    model_by_questionnaire,
    "A model's replies to a questionnaire, in the journal.",
)
