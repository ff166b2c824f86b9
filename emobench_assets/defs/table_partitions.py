"""A table's partitions as the warehouse has them, and where Dagster shows them otherwise."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import dagster as dg

from emobench_assets.defs.event_log import has_open_backfill
from emobench_assets.defs.partitions import (
    PAID,
    by_dataset,
    key_of,
    keys_in_state,
    model_by_dataset,
    model_by_questionnaire,
    parts_of,
)
from emobench_assets.results.graph import RECIPES, Recipe, in_order
from emobench_assets.results.refresh import Choice
from emobench_assets.store.digests import digest
from emobench_assets.store.table import WHOLE, Table, TablePartition
from emobench_assets.store.warehouse import Warehouse
from emobench_assets.workspace import Workspace

_PARTITIONS: dict[tuple[str, ...], dg.PartitionsDefinition] = {
    ("dataset",): by_dataset,
    ("model", "round", "dataset"): model_by_dataset,
    ("model", "round", "questionnaire"): model_by_questionnaire,
}
_DATA_VERSION_TAG = "dagster/data_version"


def partitions_of(table: Table) -> dg.PartitionsDefinition | None:
    return _PARTITIONS.get(tuple(table.parted_by))


def asset_partitions(name: str) -> dg.PartitionsDefinition | None:
    """Of a table, or of an asset that calls models."""
    return PAID[name].partitions if name in PAID else partitions_of(RECIPES[name].table)


def partition_of(table: Table, part: TablePartition) -> TablePartition:
    return part._replace(round=None) if partitions_of(table) else WHOLE


def stamps_by_partition(workspace: Workspace, table: Table) -> dict[TablePartition, list[str]]:
    found = defaultdict[TablePartition, list[str]](list, {} if partitions_of(table) else {WHOLE: []})
    for part, stamp in Warehouse(workspace.home).stamps(table)[0].items():
        found[partition_of(table, part)].append(stamp)
    return dict(found)


def data_version(stamps: Mapping[TablePartition, list[str]], partitions: Collection[TablePartition]) -> str:
    return digest(sorted(stamp for partition in partitions for stamp in stamps.get(partition, ())))


def idle_parts(workspace: Workspace) -> Choice | None:
    """Leaves out the models whose journal is still growing. None if there are none."""
    busy = {place.model for place in workspace.journal.places() if workspace.journal.is_busy(place)}
    return (lambda part: part.model not in busy) if busy else None


class Misreported(NamedTuple):
    """The partitions of a table that Dagster shows otherwise than they are."""

    recipe: Recipe
    versions: dict[TablePartition, str]
    """Those to report as made, with their data versions."""
    empty: list[str]
    """The keys of those that are green, though they have no part."""


def misreported(
    instance: dg.DagsterInstance, workspace: Workspace, only: Choice | None
) -> Iterator[Misreported]:
    """Upstream first. A table is looked at when its turn comes, so what was reported meanwhile counts."""
    # A backfill waits for each of its partitions to be green.
    may_forget = not has_open_backfill(instance)
    # An input's turn is over, so what Dagster shows of it no longer changes.
    shown_input = cache(partial(_shown, instance))
    for recipe in in_order():
        partitions, name = partitions_of(recipe.table), recipe.table.name
        stamps, shown = stamps_by_partition(workspace, recipe.table), _shown(instance, name)
        red: Collection[TablePartition] = ()
        if partitions:
            keys = partitions.get_partition_keys(dynamic_partitions_store=instance)
            red = parts_of(partitions, keys_in_state(instance, name, partitions, keys, "FAILED"))
        stored = {partition: data_version(stamps, [partition]) for partition in filter(only, stamps)}
        inputs = _latest_inputs(map(shown_input, recipe.upstream), recipe, stamps)
        versions = {
            partition: version
            for partition, version in stored.items()
            if partition in red
            or partition not in shown
            or shown[partition].version != version
            or shown[partition].event < inputs[partition]
        }
        unmade = shown.keys() - stamps.keys() if may_forget else ()
        empty = [key_of(partitions, partition) for partition in unmade] if partitions else []
        if versions or empty:
            yield Misreported(recipe, versions, empty)


class _Shown(NamedTuple):
    event: int
    version: str | None


def _shown(instance: dg.DagsterInstance, name: str) -> dict[TablePartition, _Shown]:
    """The latest materialization of each of an asset's partitions."""
    asset, made = dg.AssetKey(name), dg.DagsterEventType.ASSET_MATERIALIZATION
    partitions = asset_partitions(name)
    if partitions is None:
        latest = instance.fetch_materializations(asset, limit=1).records
        tags = (
            latest[0].asset_materialization.tags if latest and latest[0].asset_materialization else {}
        ) or {}
        return {WHOLE: _Shown(latest[0].storage_id, tags.get(_DATA_VERSION_TAG))} if latest else {}
    events = instance.get_latest_storage_id_by_partition(asset, made)
    versions = instance.event_log_storage.get_latest_tags_by_partition(asset, made, [_DATA_VERSION_TAG])
    return {
        part: _Shown(events[key], versions.get(key, {}).get(_DATA_VERSION_TAG))
        for part, key in parts_of(partitions, events).items()
    }


def _latest_inputs(
    inputs: Iterable[Mapping[TablePartition, _Shown]], recipe: Recipe, partitions: Collection[TablePartition]
) -> dict[TablePartition, int]:
    """For each partition, the last event of what it is made from. Dagster calls an older one unsynced."""
    latest = dict.fromkeys(partitions, 0)
    fields = [name for name in recipe.table.keys if name != "round"] if partitions_of(recipe.table) else []
    for of_input in inputs:
        newest: dict[TablePartition, int] = defaultdict(int)
        for part, shown in of_input.items():
            newest[part.only(fields)] = max(newest[part.only(fields)], shown.event)
        for partition in partitions:
            agreeing = (partition, partition.only(["subject"]), WHOLE)
            latest[partition] = max(latest[partition], *(newest[part] for part in agreeing))
    return latest
