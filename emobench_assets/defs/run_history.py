"""Dagster's list of runs: the commands' runs in it, what each run asked and cost, and how runs belong together."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from emobench_assets.defs import event_log
from emobench_assets.defs.instance import PROCESS_TAG, SETTLED_TAG, UNFINISHED
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.defs.paid_events import announce, answered, cost_tags, paid_event, paid_key
from emobench_assets.defs.partitions import PAID, parts_of
from emobench_assets.errors import first_few
from emobench_assets.runs.history import (
    DIED,
    CommandRun,
    PaidPartition,
    Removed,
    Renamed,
    Summary,
    bill,
    is_dead,
    records,
)
from emobench_assets.runs.planning import Partition
from emobench_assets.workspace import Workspace

ROUNDS_TAG, MODELS_TAG, SUBJECTS_TAG = "emobench/rounds", "emobench/models", "emobench/subjects"
_COPIED_TAG = ".dagster/emobench_events"
"""How many of a command's events are in its run."""
_FORMAT_3_PROCESS_TAG = "emobench/process"
_BACKFILL_TAG, _FIRST_BACKFILL_TAG = "dagster/backfill", "dagster/root_backfill_id"
_RANGE_TAGS = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
_SECONDS_TO_COPY = 20
"""A sensor's tick has a minute, so many records take several."""


def plan_tags(rounds: Mapping[str, str], subjects: Sequence[str]) -> dict[str, str]:
    return {
        MODELS_TAG: first_few(rounds),
        SUBJECTS_TAG: first_few(subjects),
        ROUNDS_TAG: json.dumps(rounds, ensure_ascii=False),
    }


def copy_commands(context: dg.SensorEvaluationContext, workspace: Workspace) -> None:
    """Bring what commands have recorded into Dagster's history, in the order that it happened."""
    deadline = time.monotonic() + _SECONDS_TO_COPY
    for path, record in records(workspace.home):
        if isinstance(record, CommandRun):
            _copy_run(context, workspace, record)
        else:
            _copy_change(context.instance, workspace, record)
        if not isinstance(record, CommandRun) or record.status != "running":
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


def _copy_change(instance: dg.DagsterInstance, workspace: Workspace, change: Renamed | Removed) -> None:
    """A partition that the journal has nothing of goes back to missing."""
    model = change.old if isinstance(change, Renamed) else change.model
    held = {place.subject for place in workspace.journal.places(model)}
    for name, asset in PAID.items():
        shown = parts_of(asset.partitions, instance.get_materialized_partitions(dg.AssetKey(name)))
        for subject in (str(part.subject) for part in shown if part.model == model):
            partition = PaidPartition(name, model, subject)
            if isinstance(change, Renamed):
                renamed, metadata = PaidPartition(name, change.new, subject), {"renamed from": model}
                instance.report_runless_asset_event(paid_event(instance, workspace, renamed, metadata))
            elif subject in held and subject in change.subjects:
                metadata = {"removed": change.what}
                instance.report_runless_asset_event(paid_event(instance, workspace, partition, metadata))
            if subject not in held:
                event_log.forget(instance, name, [paid_key(partition)])


def settle_runs(context: dg.SensorEvaluationContext, workspace: Workspace) -> None:
    """Keep the cost of each run that asks, and of its backfill, as the journal has it, until they have ended."""
    instance, backfills = context.instance, dict[str, bool]()
    for run in instance.get_runs(dg.RunsFilter(tags={SETTLED_TAG: "false"})):
        if (name := run.tags.get(_BACKFILL_TAG)) and name not in backfills:
            runs = instance.get_run_ids(dg.RunsFilter(tags={_BACKFILL_TAG: name}))
            backfills[name] = event_log.tag_backfill(instance, name, cost_tags(bill(workspace, runs)))
        if run.is_finished and not run.remote_job_origin:
            event_log.adopt_run(context, run)
        is_settled = run.is_finished and backfills.get(name or "", True)
        tags = cost_tags(bill(workspace, [run.run_id])) | {SETTLED_TAG: str(is_settled).lower()}
        if not tags.items() <= run.tags.items():
            instance.add_run_tags(run.run_id, tags)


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


def recorded_rounds(context: Any) -> dict[str, str]:
    """By model, the round of the work that this run is a part of. Without a tag, the journal shows it."""
    run, instance = context.run, context.instance
    related = [
        *(instance.get_run_by_id(run_id) for run_id in (run.root_run_id, run.parent_run_id) if run_id),
        *_runs_of_backfill(context, _FIRST_BACKFILL_TAG),
        *_runs_of_backfill(context, _BACKFILL_TAG),
    ]
    related = [other for other in related if other and other.run_id != run.run_id]
    untagged = [other.run_id for other in related if ROUNDS_TAG not in other.tags]
    rounds = Workspace(context.resources.home).journal.rounds_of(untagged) if untagged else {}
    for other in related:
        rounds |= json.loads(other.tags.get(ROUNDS_TAG, "{}"))
    return rounds


def backfill_partitions(context: Any) -> dict[str, list[Partition]]:
    """By role, all that the run's backfill asks, or the one that this executes again. Each may have several runs."""
    found: dict[str, dict[Partition, None]] = {}
    for asset, keys in (
        *_backfill_keys(context, _FIRST_BACKFILL_TAG),
        *_backfill_keys(context, _BACKFILL_TAG),
    ):
        if asset in PAID:
            parts = ((str(part.model), str(part.subject)) for part in parts_of(PAID[asset].partitions, keys))
            found.setdefault(PAID[asset].role, {}).update(dict.fromkeys(parts))
    return {role: list(partitions) for role, partitions in found.items()}


def _backfill_keys(context: Any, which: str) -> Iterator[tuple[str, Sequence[str]]]:
    name = _tag(context, which)
    backfill = name and context.instance.get_backfill(name)
    if backfill and backfill.asset_backfill_data:
        for key, subset in backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.items():
            yield key.to_user_string(), list(subset.get_partition_keys())
        return
    for run in _runs_of_backfill(context, which):
        for asset in PAID.keys() & {key.to_user_string() for key in run.asset_selection or ()}:
            ends = [run.tags.get(tag) or run.tags["dagster/partition"] for tag in _RANGE_TAGS]
            with dg.partition_loading_context(dynamic_partitions_store=context.instance):
                yield asset, PAID[asset].partitions.get_partition_keys_in_range(dg.PartitionKeyRange(*ends))


def _tag(context: Any, tag: str) -> str | None:
    """A run that is executed again loses its backfill's tags, and is still a part of that work."""
    root = context.run.root_run_id and context.instance.get_run_by_id(context.run.root_run_id)
    found: str | None = context.run.tags.get(tag) or (root.tags.get(tag) if root else None)
    return found


def _runs_of_backfill(context: Any, tag: str) -> list[dg.DagsterRun]:
    name = _tag(context, tag)
    return list(context.instance.get_runs(dg.RunsFilter(tags={_BACKFILL_TAG: name}))) if name else []
