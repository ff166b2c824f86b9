"""Sensors. None of them starts paid work."""

import time
from collections.abc import Iterator

import dagster as dg

from emobench_assets.defs.instance import REFRESH_TAG, UNFINISHED, fail_dead_runs
from emobench_assets.defs.jobs import REFRESH_JOBS, import_inbox
from emobench_assets.defs.partitions import register_partitions
from emobench_assets.defs.refresh import (
    Refresh,
    forget_removed_models,
    overview_refresh,
    partition_refreshes,
)
from emobench_assets.defs.schedules import MODEL_TAG, ROUND_TAG, SCHEDULE_TAG
from emobench_assets.evaluation.alerts import announce_drift, is_posted, post_once, webhook
from emobench_assets.evaluation.freshness import Inputs
from emobench_assets.evaluation.inbox import finished_files
from emobench_assets.settings import load_settings
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import state_of

_INTERVAL = 10
_SECONDS_BEFORE_RETRY = 900
_ON = dg.DefaultSensorStatus.RUNNING
_RECENT_FAILURES = 50


@dg.sensor(minimum_interval_seconds=_INTERVAL, default_status=_ON)
def home_partitions(context: dg.SensorEvaluationContext) -> None:
    """Gives new models and questionnaires their partitions, and ends runs whose process has died."""
    home = Home.open()
    fail_dead_runs(context.instance, load_settings(home).cluster is not None)
    register_partitions(context.instance, home)


@dg.sensor(jobs=list(REFRESH_JOBS.values()), minimum_interval_seconds=_INTERVAL, default_status=_ON)
def stale_tables(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Makes the tables, the snapshot and the report again when the journal, the data or the code has changed."""
    home, instance = Home.open(), context.instance
    if home.is_locked("refresh") or instance.get_runs(
        dg.RunsFilter(statuses=UNFINISHED, tags={REFRESH_TAG: "true"}), limit=1
    ):
        return dg.SkipReason("The tables are being made.")
    register_partitions(instance, home)
    inputs = Inputs(home)
    if forget_removed_models(inputs):
        inputs = Inputs(home)
    busy = _being_asked(inputs)
    models = [model for model in inputs.journal.models() if model not in busy]
    wanted = [
        inputs.subject_stamp(model, place.subject) for model in models for place in inputs.places(model)
    ]
    state = digest(
        state_of(inputs.stored),
        inputs.data_stamp(),
        [*wanted, *map(inputs.model_stamp, models)],
        time.time() // _SECONDS_BEFORE_RETRY,
    )
    refreshes = partition_refreshes(inputs, instance, busy)
    # The same state twice means that those runs failed; the tables that can follow still do.
    if not refreshes or context.cursor == state:
        refreshes = list(filter(None, [overview_refresh(inputs, busy, with_report=True)]))
    context.update_cursor(state)
    return [_request(instance, refresh, state) for refresh in refreshes] or dg.SkipReason(
        "Every table is fresh."
    )


@dg.sensor(job=import_inbox, minimum_interval_seconds=_INTERVAL, default_status=_ON)
def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Imports result files from the home's inbox/ once they are completely written."""
    if not finished_files(Home.open()):
        return dg.SkipReason("The inbox holds no finished file.")
    if context.instance.get_runs(dg.RunsFilter(job_name=import_inbox.name, statuses=UNFINISHED), limit=1):
        return dg.SkipReason("An import is under way.")
    return dg.RunRequest()


@dg.sensor(minimum_interval_seconds=_INTERVAL, default_status=_ON)
def alerts(context: dg.SensorEvaluationContext) -> None:
    """Posts to the webhook, once each: a round in which a model changed, and a scheduled run that failed."""
    home, instance = Home.open(), context.instance
    if not webhook(home):
        return
    running = instance.get_runs(dg.RunsFilter(job_name="evaluate", statuses=UNFINISHED))
    inputs = Inputs(home)
    if not inputs.snapshot_is_stale():
        behind = {model for (model,) in inputs.stale_models(["drift"])}
        unfinished = {*behind, *_being_asked(inputs), *(run.tags.get(MODEL_TAG) for run in running)}
        announce_drift(home, set(inputs.journal.models()) - unfinished)
    failed = dg.RunsFilter(job_name="evaluate", statuses=[dg.DagsterRunStatus.FAILURE])
    for run in instance.get_runs(failed, limit=_RECENT_FAILURES):
        if SCHEDULE_TAG in run.tags and not is_posted(home, "failure", run.run_id):
            model, round_ = run.tags[MODEL_TAG], run.tags[ROUND_TAG]
            reasons = " ".join(_reasons(instance, run))
            text = f"emobench: the scheduled run of {model}, round {round_}, failed. {reasons}"
            post_once(
                home,
                ("failure", run.run_id),
                {"text": text, "model": model, "round": round_, "run": run.run_id},
            )


def _being_asked(inputs: Inputs) -> set[str]:
    """Models whose journal is still growing; their tables follow when the run has ended."""
    behind = (model for (model,) in inputs.stale_models())
    return {model for model in behind if any(map(inputs.journal.is_busy, inputs.places(model)))}


def _request(instance: dg.DagsterInstance, refresh: Refresh, state: str) -> dg.RunRequest:
    # The key keeps a run that fails from being requested at every tick.
    done = instance.get_runs(
        dg.RunsFilter(job_name=refresh.job, statuses=[dg.DagsterRunStatus.SUCCESS]), limit=1
    )
    return dg.RunRequest(
        run_key=digest(state, refresh.assets, refresh.tags, [run.run_id for run in done]),
        job_name=refresh.job,
        asset_selection=refresh.asset_keys,
        asset_check_keys=refresh.check_keys,
        tags={**refresh.tags, REFRESH_TAG: "true"},
    )


def _reasons(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[str]:
    for record in instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE).records:
        event = record.event_log_entry.dagster_event
        if event and event.step_failure_data.user_failure_data:
            yield event.step_failure_data.user_failure_data.description or ""
