"""The tables, the snapshot and the report as assets: thin ops over `refresh`.

Commands make tables with no Dagster, and a backfill turns every partition in its range green. So the snapshot's
step also brings Dagster's record of each table in line with the warehouse.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import dagster as dg

from emobench_assets.defs import previews
from emobench_assets.defs.event_log import forget, has_open_backfill, materialization, provenance
from emobench_assets.defs.partitions import (
    ONE_RUN,
    PAID,
    SAME_MODEL,
    by_dataset,
    key_of,
    model_by_dataset,
    model_by_questionnaire,
    parts_of,
    register_partitions,
)
from emobench_assets.results.graph import RECIPES, Recipe, in_order
from emobench_assets.results.refresh import Choice, making_tables, refresh
from emobench_assets.results.tables import OVERVIEW
from emobench_assets.store.digests import digest
from emobench_assets.store.table import WHOLE, Table, TablePartition
from emobench_assets.store.warehouse import Warehouse
from emobench_assets.views.report.home_report import report_version, update_report
from emobench_assets.workspace import Workspace

_PARTITIONS: dict[tuple[str, ...], dg.PartitionsDefinition] = {
    ("dataset",): by_dataset,
    ("model", "round", "dataset"): model_by_dataset,
    ("model", "round", "questionnaire"): model_by_questionnaire,
}
_PREVIEWS = {
    preview.__name__: preview
    for preview in (
        previews.predictions,
        previews.metrics,
        previews.leaderboard,
        previews.comparisons,
        previews.usage,
        previews.drift,
    )
}
_DATA_VERSION_TAG = "dagster/data_version"


def partitions_of(table: Table) -> dg.PartitionsDefinition | None:
    return _PARTITIONS.get(tuple(table.parted_by))


def _partition_of(table: Table, part: TablePartition) -> TablePartition:
    return part._replace(round=None) if partitions_of(table) else WHOLE


def _stamps_by_partition(workspace: Workspace, table: Table) -> dict[TablePartition, list[str]]:
    found = defaultdict[TablePartition, list[str]](list, {} if partitions_of(table) else {WHOLE: []})
    for part, stamp in Warehouse(workspace.home).stamps(table)[0].items():
        found[_partition_of(table, part)].append(stamp)
    return dict(found)


def _data_version(stamps: Mapping[TablePartition, list[str]], partitions: Collection[TablePartition]) -> str:
    return digest(sorted(stamp for partition in partitions for stamp in stamps.get(partition, ())))


def _describe(
    workspace: Workspace, table: Table, partitions: Collection[TablePartition]
) -> dict[TablePartition, dict[str, Any]]:
    return previews.describe(
        workspace.home, table, _PREVIEWS.get(table.name, previews.first_rows), partitions
    )


def _table_asset(recipe: Recipe) -> dg.AssetsDefinition:
    table, partitions = recipe.table, partitions_of(recipe.table)

    def compute(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        workspace, scorer = Workspace(context.resources.home), getattr(context.resources, "bertscore", None)
        keys = parts_of(partitions, context.partition_keys) if partitions else {WHOLE: None}
        with making_tables(workspace.home):
            refresh(workspace, table.name, lambda part: _partition_of(table, part) in keys, scorer)
            for partition, metadata in _describe(workspace, table, keys).items():
                context.add_asset_metadata(metadata, partition_key=keys[partition])
            version = _data_version(_stamps_by_partition(workspace, table), keys)
        return dg.MaterializeResult(data_version=dg.DataVersion(version))

    columns = [dg.TableColumn(column.name, column.type, column.comment) for column in table.columns]
    mappings = dict.fromkeys(("judge_replies", "reader_replies"), SAME_MODEL) if partitions else {}
    return dg.asset(
        name=table.name,
        description=table.comment,
        deps=[dg.AssetDep(name, partition_mapping=mappings.get(name)) for name in recipe.upstream],
        group_name=recipe.group,
        kinds={"duckdb"},
        partitions_def=partitions,
        backfill_policy=ONE_RUN if partitions else None,
        code_version=recipe.code_version,
        required_resource_keys={"home", *{"bertscore"} & set(recipe.inputs)},
        metadata={"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
    )(compute)


@dg.asset(
    deps=list(RECIPES),
    kinds={"duckdb"},
    code_version="1",
    group_name=OVERVIEW,
    required_resource_keys={"home", "bertscore"},
)
def snapshot(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """emobench.duckdb: a read-only copy of every table, which anyone may hold open while runs go on.

    Whatever is stale is made first, unless its model is being asked.
    """
    workspace, instance = Workspace(context.resources.home), context.instance
    home = workspace.home
    with making_tables(home):
        idle = idle_parts(workspace)
        refresh(workspace, only=idle, bertscore=context.resources.bertscore)
        register_partitions(instance, workspace)
        for recipe, versions, empty in misreported(instance, workspace, idle):
            table, partitions = recipe.table, partitions_of(recipe.table)
            forget(instance, table.name, empty)
            for partition, metadata in _describe(workspace, table, versions).items():
                key, made = key_of(partitions, partition) if partitions else None, versions[partition]
                context.log_event(
                    materialization(
                        instance, table.name, key, metadata, (recipe.code_version, made), recipe.upstream
                    )
                )
        state = Warehouse(home).published_state()
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(home.snapshot), "bytes": home.snapshot.stat().st_size},
        data_version=dg.DataVersion(str(state)),
        # Dagster took these before the step had reported its tables.
        tags=provenance(instance, RECIPES),
    )


@dg.asset(
    deps=[snapshot], code_version=report_version(), group_name=OVERVIEW, required_resource_keys={"home"}
)
def report(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """report.html: the findings, charts and tables in one file that opens with no network."""
    home = context.resources.home
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(home.report)},
        data_version=dg.DataVersion(update_report(home)),
    )


TABLE_ASSETS = [_table_asset(recipe) for recipe in RECIPES.values()]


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
    for recipe in in_order():
        partitions, asset = partitions_of(recipe.table), dg.AssetKey(recipe.table.name)
        stamps, shown = _stamps_by_partition(workspace, recipe.table), _shown(instance, recipe.table.name)
        keys = partitions.get_partition_keys(dynamic_partitions_store=instance) if partitions else []
        states = (instance.get_status_by_partition(asset, keys, partitions) if partitions else None) or {}
        failed = [key for key, state in states.items() if state and state.name == "FAILED"]
        red = parts_of(partitions, failed) if partitions else {}
        inputs = _latest_inputs(instance, recipe, stamps)
        versions = {
            partition: _data_version(stamps, [partition])
            for partition in filter(only, stamps)
            if partition in red
            or partition not in shown
            or shown[partition].version != _data_version(stamps, [partition])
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
    partitions = PAID[name].partitions if name in PAID else partitions_of(RECIPES[name].table)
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
    instance: dg.DagsterInstance, recipe: Recipe, partitions: Collection[TablePartition]
) -> dict[TablePartition, int]:
    """For each partition, the last event of what it is made from. Dagster calls an older one unsynced."""
    latest = dict.fromkeys(partitions, 0)
    fields = [name for name in recipe.table.keys if name != "round"] if partitions_of(recipe.table) else []
    for name in recipe.upstream:
        newest: dict[TablePartition, int] = defaultdict(int)
        for part, shown in _shown(instance, name).items():
            newest[part.only(fields)] = max(newest[part.only(fields)], shown.event)
        for partition in partitions:
            agreeing = (partition, partition.only(["subject"]), WHOLE)
            latest[partition] = max(latest[partition], *(newest[part] for part in agreeing))
    return latest
