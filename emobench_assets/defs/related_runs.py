"""What a run takes over from the run that it executes again, and from the other runs of its backfill."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from emobench_assets.defs.partitions import PAID, parts_of
from emobench_assets.files.display import listed
from emobench_assets.runs.planning import Partition
from emobench_assets.workspace import Workspace

ROUNDS_TAG, MODELS_TAG, SUBJECTS_TAG = "emobench/rounds", "emobench/models", "emobench/subjects"
BACKFILL_TAG, _FIRST_BACKFILL_TAG = "dagster/backfill", "dagster/root_backfill_id"
_RANGE_TAGS = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"


def plan_tags(rounds: Mapping[str, str], subjects: Sequence[str]) -> dict[str, str]:
    return {
        MODELS_TAG: listed(rounds, 5),
        SUBJECTS_TAG: listed(subjects, 5),
        ROUNDS_TAG: json.dumps(rounds, ensure_ascii=False),
    }


def recorded_rounds(context: Any) -> dict[str, str]:
    """By model, the round of the work that this run is a part of. Without a tag, the journal shows it."""
    run, instance = context.run, context.instance
    related = [
        *(instance.get_run_by_id(run_id) for run_id in (run.root_run_id, run.parent_run_id) if run_id),
        *_runs_of_backfill(context, _FIRST_BACKFILL_TAG),
        *_runs_of_backfill(context, BACKFILL_TAG),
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
        *_backfill_keys(context, BACKFILL_TAG),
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
    return list(context.instance.get_runs(dg.RunsFilter(tags={BACKFILL_TAG: name}))) if name else []
