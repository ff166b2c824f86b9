"""Dagster's list of runs: the commands' runs in it, and what each run asked and cost."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import dagster as dg

from emobench_assets.defs import event_log
from emobench_assets.defs.instance import PROCESS_TAG, SETTLED_TAG, UNFINISHED
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.defs.paid_events import announce, answered, cost_tags, paid_event, paid_key
from emobench_assets.defs.partitions import PAID, keys_in_state, parts_of
from emobench_assets.defs.related_runs import BACKFILL_TAG, ROUNDS_TAG, plan_tags
from emobench_assets.defs.table_partitions import asset_partitions
from emobench_assets.errors import EmobenchError
from emobench_assets.results.graph import RECIPES
from emobench_assets.runs.forecast import stored_worklists
from emobench_assets.runs.history import CommandRun, Removed, Renamed, records
from emobench_assets.runs.planning import Planner
from emobench_assets.runs.processes import DIED, interrupt, is_dead
from emobench_assets.runs.summaries import PaidPartition, Summary, bill, finished
from emobench_assets.store.open_batches import all_open_batches
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace

_COPIED_TAG = ".dagster/emobench_events"
"""How many of a command's events are in its run."""
_INTERRUPTED_TAG = ".dagster/emobench_interrupted"
_FORMAT_3_PROCESS_TAG = "emobench/process"
_SECONDS_TO_COPY = 20
"""A sensor's tick has a minute, so many records take several."""


def copy_commands(context: dg.SensorEvaluationContext, workspace: Workspace) -> None:
    """Bring what commands have recorded into Dagster's history, in the order that it happened."""
    deadline = time.monotonic() + _SECONDS_TO_COPY
    for path, record in records(workspace):
        is_done = not isinstance(record, CommandRun) or record.status != "running"
        try:
            if isinstance(record, CommandRun):
                _copy_run(context, workspace, record)
            else:
                _copy_change(context.instance, workspace, record)
        except (dg.DagsterError, EmobenchError, LookupError) as error:
            # Unlike a database that is busy, this would fail at every tick and hold up all later records.
            context.log.warning(f"{path} cannot be shown: {error}")
        if is_done:
            path.unlink(missing_ok=True)
        if time.monotonic() > deadline:
            return


def _copy_run(context: dg.SensorEvaluationContext, workspace: Workspace, record: CommandRun) -> None:
    instance = context.instance
    if not (run := instance.get_run_by_id(record.run)):
        assert context.repository_def
        run = instance.create_run_for_job(
            context.repository_def.get_job("evaluate"),
            run_id=record.run,
            run_config={"resources": {"selection": {"config": record.selection}}},
            tags=plan_tags(record.rounds, record.subjects),
        )
        event_log.adopt_run(context, run, created=record.began)
    if _COPIED_TAG not in run.tags:
        event_log.report_status(instance, run, "running", "Started by a command or by Python.", record.began)
    for event in record.events[int(run.tags.get(_COPIED_TAG, 0)) :]:
        if isinstance(event, Summary):
            event_log.report_made(instance, run, answered(instance, workspace, event))
        else:
            announce(instance, run, event)
    paid = record.bill or bill(workspace, [record.run])
    instance.add_run_tags(run.run_id, cost_tags(paid) | {_COPIED_TAG: str(len(record.events))})
    if record.ended:
        event_log.report_status(instance, run, record.status, for_the_ui(record.error), record.ended)
        if record.error == DIED or record.run in _waiting_for_batches(workspace):
            instance.add_run_tags(run.run_id, {SETTLED_TAG: "false"})
    elif run.status.name in ("CANCELING", "CANCELED") and _INTERRUPTED_TAG not in run.tags:
        # Terminate was pressed. A second interrupt would drop the replies in flight.
        instance.add_run_tags(run.run_id, {_INTERRUPTED_TAG: "true"})
        interrupt(record.process)


def _copy_change(instance: dg.DagsterInstance, workspace: Workspace, change: Renamed | Removed) -> None:
    """A partition that the journal has nothing of goes back to missing, whatever its colour."""
    model = change.old if isinstance(change, Renamed) else change.model
    held = {place.subject for place in workspace.journal.places(model)}
    for name, asset in PAID.items():
        green = parts_of(asset.partitions, instance.get_materialized_partitions(dg.AssetKey(name)))
        for subject in (str(part.subject) for part in green if part.model == model):
            if isinstance(change, Renamed):
                partition, metadata = PaidPartition(name, change.new, subject), {"renamed from": model}
            elif subject in held and subject in change.subjects:
                partition, metadata = PaidPartition(name, model, subject), {"removed": change.what}
            else:
                continue
            instance.report_runless_asset_event(paid_event(instance, workspace, partition, metadata))
    for name in (*RECIPES, *PAID):
        partitions = asset_partitions(name)
        known = parts_of(partitions, event_log.known_partitions(instance, name)) if partitions else {}
        gone = [key for part, key in known.items() if part.model == model and part.subject not in held]
        event_log.forget(instance, name, gone)


def settle_runs(context: dg.SensorEvaluationContext, workspace: Workspace) -> None:
    """Keep the cost of each run that asks, and of its backfill, as the journal has it, until they have ended."""
    instance, backfills = context.instance, dict[str, bool]()
    unsettled = instance.get_runs(dg.RunsFilter(tags={SETTLED_TAG: "false"}))
    waiting = _waiting_for_batches(workspace) if unsettled else ()
    adopt_commands(context, unsettled)
    for run in unsettled:
        if (name := run.tags.get(BACKFILL_TAG)) and name not in backfills:
            runs = instance.get_run_ids(dg.RunsFilter(tags={BACKFILL_TAG: name}))
            backfills[name] = event_log.tag_backfill(instance, name, cost_tags(bill(workspace, runs)))
        is_settled = run.is_finished and run.run_id not in waiting and backfills.get(name or "", True)
        if is_settled and run.job_name == "evaluate":
            _report_finished(instance, workspace, run)
        tags = cost_tags(bill(workspace, [run.run_id])) | {SETTLED_TAG: str(is_settled).lower()}
        if not tags.items() <= run.tags.items():
            instance.add_run_tags(run.run_id, tags)


def _report_finished(instance: dg.DagsterInstance, workspace: Workspace, run: dg.DagsterRun) -> None:
    """The partitions that a run had finished when it was killed, or that its batches have finished since."""
    with suppress(EmobenchError, LookupError, ValueError):
        selection = Selection(**_selection_of(run))
        plan = Planner(workspace, selection, rounds=json.loads(run.tags[ROUNDS_TAG])).plan()
        for model_run in (model_run for model_run in plan.with_reviewers if not model_run.refusal):
            lists = stored_worklists(workspace, model_run)
            for summary in finished(workspace, lists, run.run_id):
                asset, key = summary.partition.asset, paid_key(summary.partition)
                is_green = keys_in_state(instance, asset, PAID[asset].partitions, [key], "MATERIALIZED")
                if summary.replies and not is_green:
                    event_log.report_made(instance, run, answered(instance, workspace, summary))


def adopt_commands(context: dg.SensorEvaluationContext, runs: Iterable[dg.DagsterRun]) -> None:
    """Let the UI execute again the runs that commands started in Dagster. Of their settings, the selection stays."""
    for run in runs:
        if run.job_name == "evaluate" and run.is_finished and not run.remote_job_origin:
            selection = {"selection": {"config": _selection_of(run)}}
            event_log.adopt_run(context, run._replace(run_config={"resources": selection}))


def _selection_of(run: dg.DagsterRun) -> dict[str, Any]:
    config: Any = run.run_config
    return dict(config.get("resources", {}).get("selection", {}).get("config", {}))


def _waiting_for_batches(workspace: Workspace) -> set[str]:
    """A batch's replies count for the run that submitted it, which may have ended long before."""
    return {batch.intent.run for batch in all_open_batches(workspace.journal)}


def fail_dead_runs(instance: dg.DagsterInstance, several_machines: bool) -> None:
    """Only the daemon's monitoring frees a killed run's slot in the gpu pool, and only for some launchers."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        process = run.tags.get(PROCESS_TAG, run.tags.get(_FORMAT_3_PROCESS_TAG))
        if process and is_dead(process, several_machines):
            instance.report_run_failed(run, DIED)
    slots = instance.event_log_storage
    for run_id in slots.get_concurrency_run_ids():
        holder = instance.get_run_by_id(run_id)
        if holder is None or holder.is_finished:
            slots.free_concurrency_slots_for_run(run_id)
