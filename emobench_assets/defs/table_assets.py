"""The tables, the snapshot and the report as assets: thin ops over `refresh`.

Commands make tables with no Dagster, and a backfill turns every partition in its range green. So the snapshot's
step also brings Dagster's record of each table in line with the warehouse.
"""

from collections.abc import Collection, Iterator
from typing import Any

import dagster as dg

from emobench_assets.defs import previews
from emobench_assets.defs.event_log import forget, materialization, provenance
from emobench_assets.defs.partitions import (
    ONE_RUN,
    SAME_MODEL,
    key_of,
    parts_of,
    register_partitions,
)
from emobench_assets.defs.table_partitions import (
    data_version,
    idle_parts,
    misreported,
    partition_of,
    partitions_of,
    stamps_by_partition,
)
from emobench_assets.results.graph import RECIPES, Recipe
from emobench_assets.results.refresh import Choice, refresh
from emobench_assets.results.tables import OVERVIEW
from emobench_assets.store.table import WHOLE, Table, TablePartition
from emobench_assets.store.warehouse import Warehouse, making_tables
from emobench_assets.views.report.home_report import report_version, update_report
from emobench_assets.workspace import Workspace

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
            refresh(workspace, table.name, lambda part: partition_of(table, part) in keys, scorer)
            for partition, metadata in _describe(workspace, table, keys).items():
                context.add_asset_metadata(metadata, partition_key=keys[partition])
            version = data_version(stamps_by_partition(workspace, table), keys)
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


def corrections(
    instance: dg.DagsterInstance, workspace: Workspace, only: Choice | None
) -> Iterator[dg.AssetMaterialization]:
    """What Dagster has to be told of the tables, each before the next is taken. Needs `making_tables`."""
    for recipe, versions, empty in misreported(instance, workspace, only):
        table, partitions = recipe.table, partitions_of(recipe.table)
        forget(instance, table.name, empty)
        for partition, metadata in _describe(workspace, table, versions).items():
            key = key_of(partitions, partition) if partitions else None
            made = recipe.code_version, versions[partition]
            yield materialization(instance, table.name, key, metadata, made, recipe.upstream)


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
        for made in corrections(instance, workspace, idle):
            context.log_event(made)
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
