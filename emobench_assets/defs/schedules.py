"""A Dagster schedule for each entry of `schedules` in emobench.yaml."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from emobench_assets.defs.asking import Incomplete, evaluate
from emobench_assets.defs.instance import SCHEDULE_TAG, step_failures
from emobench_assets.errors import InputError
from emobench_assets.runs.rounds import TICK_FORMAT
from emobench_assets.settings import Schedule, load_settings
from emobench_assets.store.home import Home
from emobench_assets.study.selection import Selection

MODEL_TAG = "emobench/model"
ROUND_TAG = "emobench/round"
RESUMED_TAG = "emobench/resumed"
_DISABLED = (
    "It runs nothing, even when turned on here, until its entry in emobench.yaml has `enabled: true`,"
    " because it pays for model calls."
)


def build_schedule(home: Home, entry: Schedule) -> dg.ScheduleDefinition:
    def tick(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        # Read again at each tick, so that turning a schedule off in the file stops it without a restart.
        settings = load_settings(Home.open())
        current = next((schedule for schedule in settings.schedules if schedule.name == entry.name), None)
        if current is None or not current.enabled:
            yield dg.SkipReason(_DISABLED)
            return
        models = current.models or settings.model_names
        requests = [_request(context.instance, current, m, context.scheduled_execution_time) for m in models]
        yield from filter(None, requests)
        if not any(requests):
            yield dg.SkipReason("The last round is still running.")

    try:
        return dg.ScheduleDefinition(
            name=entry.name,
            job=evaluate,
            cron_schedule=entry.cron,
            execution_timezone=entry.timezone,
            execution_fn=tick,
            description="Opens a new round for each of its models, in a run of its own."
            + ("" if entry.enabled else f" {_DISABLED}"),
            default_status=dg.DefaultScheduleStatus.RUNNING
            if entry.enabled
            else dg.DefaultScheduleStatus.STOPPED,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise InputError(f'{home.settings}, schedule "{entry.name}": {error}') from None


def _went_through(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether it asked everything, or spent its cap."""
    if run.tags.get("dagster/failure_reason") != "STEP_FAILURE":
        return run.is_success
    return all(failure.kind == Incomplete.__name__ for failure in step_failures(instance, run.run_id))


def _request(
    instance: dg.DagsterInstance, schedule: Schedule, model: str, when: datetime
) -> dg.RunRequest | None:
    """A round that was cut short gets one more tick to be completed, so that what it bought is not wasted."""
    tags = {SCHEDULE_TAG: schedule.name, MODEL_TAG: model}
    tick_name = f"{schedule.name}-{when.astimezone(UTC):{TICK_FORMAT}}"
    tags[ROUND_TAG] = tick_name
    for last in instance.get_runs(
        dg.RunsFilter(tags={SCHEDULE_TAG: schedule.name, MODEL_TAG: model}), limit=1
    ):
        if not last.is_finished:
            return None
        if not _went_through(instance, last) and RESUMED_TAG not in last.tags:
            tags |= {ROUND_TAG: last.tags[ROUND_TAG], RESUMED_TAG: "true"}
    selection = Selection(
        models=[model],
        round=tags[ROUND_TAG],
        **schedule.model_dump(include=Selection.model_fields.keys() - {"models"}),
    )
    config = {"resources": {"selection": {"config": selection.model_dump(exclude_defaults=True)}}}
    return dg.RunRequest(run_key=f"{tick_name} {model}", run_config=config, tags=tags)
