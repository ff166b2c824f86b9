"""Sensors. None of them starts paid work."""

import time

import dagster as dg

from emobench_assets.defs.checks import CHECKS_BY_KEY
from emobench_assets.defs.event_log import has_open_backfill
from emobench_assets.defs.instance import REFRESH_TAG, SCHEDULE_TAG, UNFINISHED, step_failures
from emobench_assets.defs.jobs import collect_batches, import_inbox, refresh_overview
from emobench_assets.defs.partitions import register_partitions
from emobench_assets.defs.run_history import (
    adopt_commands,
    copy_commands,
    fail_dead_runs,
    settle_runs,
)
from emobench_assets.defs.schedules import MODEL_TAG, ROUND_TAG
from emobench_assets.defs.table_partitions import idle_parts, misreported
from emobench_assets.errors import EmobenchError
from emobench_assets.llm.base import CallError
from emobench_assets.results.refresh import find_stale
from emobench_assets.runs.batches import has_ended
from emobench_assets.runs.importing import finished_files
from emobench_assets.store import warehouse
from emobench_assets.store.digests import digest
from emobench_assets.store.fingerprint import SOURCE, fingerprint, is_fresh, mark_fresh, source_on_disk
from emobench_assets.store.home import Home
from emobench_assets.store.open_batches import all_open_batches
from emobench_assets.store.warehouse import making_tables
from emobench_assets.views.report.home_report import report_is_stale
from emobench_assets.views.webhook import announce_drift, is_posted, post_once, webhook
from emobench_assets.workspace import Workspace

_INTERVAL = 10
_BATCH_INTERVAL = 60
_SECONDS_TO_LOOK = 30
_SECONDS_BEFORE_RETRY = 900
_ON = dg.DefaultSensorStatus.RUNNING
_RECENT_RUNS = 50


@dg.sensor(minimum_interval_seconds=_INTERVAL, default_status=_ON)
def home_partitions(context: dg.SensorEvaluationContext) -> None:
    """Gives new models and data their partitions, and keeps the list of runs true.

    It adds the runs of commands, ends those whose process has died, and updates what each has cost.
    """
    workspace = Workspace.open()
    fail_dead_runs(context.instance, workspace.settings.cluster is not None)
    register_partitions(context.instance, workspace)
    if not context.cursor:
        # In formats 1 to 3, every command started a Dagster run.
        adopt_commands(context, context.instance.get_runs(dg.RunsFilter(job_name="evaluate")))
        context.update_cursor("adopted")
    settle_runs(context, workspace)
    copy_commands(context, workspace)


@dg.sensor(job=refresh_overview, minimum_interval_seconds=_INTERVAL, default_status=_ON)
def stale_tables(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Makes the tables, the snapshot and the report again when the journal, the data or the code has changed."""
    workspace, instance = Workspace.open(), context.instance
    home = workspace.home
    if home.is_locked(warehouse.LOCK) or instance.get_runs(
        dg.RunsFilter(statuses=UNFINISHED, tags={REFRESH_TAG: "true"}), limit=1
    ):
        return dg.SkipReason("The tables are being made.")
    if source_on_disk() != SOURCE:
        # Its runs would load the new code, and what they made would look stale from here for ever.
        return dg.SkipReason('emobench has changed on disk. Press "Reload definitions".')
    idle, taken = idle_parts(workspace), fingerprint(home)
    state = digest(
        [taken, home.snapshot_identity(), report_is_stale(home), idle is None],
        [_last_other_run(instance), has_open_backfill(instance), time.time() // _SECONDS_BEFORE_RETRY],
    )
    if state == context.cursor:
        return dg.SkipReason("Nothing has changed. A run that has failed is tried again within 15 minutes.")
    with making_tables(home):
        stale = find_stale(workspace, idle)
        if not stale and idle is None:
            mark_fresh(home, taken)
        is_due = stale or report_is_stale(home) or any(misreported(instance, workspace, idle))
    context.update_cursor(state)
    if is_due:
        return dg.RunRequest(
            asset_selection=[dg.AssetKey("snapshot"), dg.AssetKey("report")],
            asset_check_keys=list(CHECKS_BY_KEY),
            tags={REFRESH_TAG: "true"},
        )
    return dg.SkipReason(
        "A model's tables wait while it is being asked." if idle else "Every table is fresh."
    )


def _last_other_run(instance: dg.DagsterInstance) -> str | None:
    """The one that ended last, of those that `stale_tables` did not start. It may have coloured partitions."""
    ended = dg.RunsFilter(statuses=[status for status in dg.DagsterRunStatus if status not in UNFINISHED])
    records = instance.get_run_records(ended, _RECENT_RUNS, order_by="update_timestamp")
    return next((r.dagster_run.run_id for r in records if REFRESH_TAG not in r.dagster_run.tags), None)


@dg.sensor(job=import_inbox, minimum_interval_seconds=_INTERVAL, default_status=_ON)
def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Imports result files from the home's inbox/ once they are completely written."""
    if not finished_files(Home.open()):
        return dg.SkipReason("The inbox holds no finished file.")
    if context.instance.get_runs(dg.RunsFilter(job_name=import_inbox.name, statuses=UNFINISHED), limit=1):
        return dg.SkipReason("An import is under way.")
    return dg.RunRequest()


@dg.sensor(job=collect_batches, minimum_interval_seconds=_BATCH_INTERVAL, default_status=_ON)
def open_batches(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    """Collects the batches that have ended. It submits nothing."""
    journal, instance = Workspace.open().journal, context.instance
    if not (batches := all_open_batches(journal)):
        return dg.SkipReason("No batch is open.")
    for last in instance.get_run_records(dg.RunsFilter(job_name=collect_batches.name), limit=1):
        if not last.dagster_run.is_finished:
            return dg.SkipReason("Batches are being collected.")
        if (
            last.dagster_run.is_failure
            and time.time() - last.create_timestamp.timestamp() < _SECONDS_BEFORE_RETRY
        ):
            return dg.SkipReason("Collecting has failed. It is tried again within 15 minutes.")
    problems, deadline = [], time.monotonic() + _SECONDS_TO_LOOK
    for batch in batches:
        try:
            # A tick has a minute, so with many batches the run looks at the rest.
            if time.monotonic() > deadline or has_ended(journal, batch):
                return dg.RunRequest()
        except (EmobenchError, CallError) as error:
            problems.append(f"{batch}: {error}")
    return dg.SkipReason(" ".join([f"{len(batches)} batches are open.", *problems[:1]]))


@dg.sensor(minimum_interval_seconds=_INTERVAL, default_status=_ON)
def alerts(context: dg.SensorEvaluationContext) -> None:
    """Posts to the webhook, once each: a round in which a model changed, and a scheduled run that failed."""
    workspace, instance = Workspace.open(), context.instance
    home, journal = workspace.home, workspace.journal
    if not webhook(workspace) or home.is_locked(warehouse.LOCK):
        return
    running = instance.get_runs(dg.RunsFilter(job_name="evaluate", statuses=UNFINISHED))
    stale = {} if is_fresh(home) else find_stale(workspace)
    if stale.keys() != {"snapshot"}:
        unfinished = {
            *(part.model for part in stale.get("drift", ())),
            *(run.tags.get(MODEL_TAG) for run in running),
            *(batch.place.model for batch in all_open_batches(journal)),
        }
        announce_drift(workspace, set(journal.models()) - unfinished)
    failed = dg.RunsFilter(job_name="evaluate", statuses=[dg.DagsterRunStatus.FAILURE])
    for run in instance.get_runs(failed, limit=_RECENT_RUNS):
        if SCHEDULE_TAG in run.tags and not is_posted(home, "failure", run.run_id):
            model, round_ = run.tags[MODEL_TAG], run.tags[ROUND_TAG]
            reasons = " ".join(failure.message for failure in step_failures(instance, run.run_id))
            text = f"emobench: the scheduled run of {model}, round {round_}, failed."
            post_once(
                workspace,
                ("failure", run.run_id),
                {"text": text, "model": model, "round": round_, "run": run.run_id},
                reasons,
            )
