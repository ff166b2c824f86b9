"""`table_asset`: a function of its inputs becomes an asset, whose edges are its parameters."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from graphlib import TopologicalSorter

import dagster as dg
import polars as pl

from emobench_assets.defs import previews
from emobench_assets.defs.code_versions import code_version
from emobench_assets.defs.inputs import Sources, table_input
from emobench_assets.defs.partitions import ONE_RUN, SAME_MODEL, parts_of
from emobench_assets.defs.stamps import Input, Recipe, differing
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.table import WHOLE, Part, Table
from emobench_assets.store.warehouse import Warehouse

PAID_ASSETS = ("replies", "judge_replies", "reader_replies", "answers")
Load = Callable[[Sources], Input]
"""What an IO manager gives for an input. It is called once the step holds the lock."""


@dataclass(frozen=True, kw_only=True)
class TableAsset(Recipe):
    partitions: dg.PartitionsDefinition | None
    preview: previews.Preview

    @property
    def upstream(self) -> list[str]:
        return [name for name in self.inputs if name in PAID_ASSETS or not hasattr(Sources, name)]

    def partition_of(self, part: Part) -> Part:
        return part._replace(round=None) if self.partitions else WHOLE

    def update(self, sources: Sources, loads: Mapping[str, Load], partitions: Collection[Part]) -> str:
        """Make the stale parts of these partitions. Returns their data version. Needs `making_tables`."""
        warehouse = Warehouse(sources.home)
        inputs = {name: loads.get(name, loader(name))(sources) for name in self.stamped}
        wanted, (stored,) = self.stamps(inputs), warehouse.stamps(self.table)
        stale = {part for part in differing(wanted, stored) if self.partition_of(part) in partitions}
        if gone := stale - wanted.keys():
            warehouse.write(self.table, self.table.frame(), dict.fromkeys(gone))
        for parts, frame in self.rows(inputs, stale - gone):
            warehouse.write(self.table, frame, {part: wanted[part] for part in parts})
        return digest(
            sorted(stamp for part, stamp in wanted.items() if self.partition_of(part) in partitions)
        )


TABLE_ASSETS: dict[str, TableAsset] = {}


def in_order() -> list[TableAsset]:
    """Every table, after those that it is made from."""
    graph = {
        name: [other for other in own.upstream if other in TABLE_ASSETS] for name, own in TABLE_ASSETS.items()
    }
    return [TABLE_ASSETS[name] for name in TopologicalSorter(graph).static_order()]


def loader(name: str) -> Load:
    """For a table, or for one of the inputs that Sources has."""
    if name not in TABLE_ASSETS:
        source: Load = getattr(Sources, name)
        return source

    def load(sources: Sources) -> Input:
        table, warehouse = TABLE_ASSETS[name].table, Warehouse(sources.home)
        return table_input(warehouse, table, warehouse.stamps(table)[0])

    return load


def making_tables(home: Home) -> AbstractContextManager[None]:
    """Held from reading the inputs to the write, so that an older write cannot land over a newer one."""
    return Warehouse(home).database.held()


def table_asset(
    table: Table,
    group: str,
    partitions: dg.PartitionsDefinition | None = None,
    preview: previews.Preview = previews.first_rows,
    looks_back: bool = False,
) -> Callable[[Callable[..., pl.DataFrame]], dg.AssetsDefinition]:
    def decorate(function: Callable[..., pl.DataFrame]) -> dg.AssetsDefinition:
        inputs = tuple(inspect.signature(function).parameters)
        readers = (Recipe, Journal) if set(PAID_ASSETS) & set(inputs) else (Recipe,)
        version = digest(*map(code_version, (function, *readers)), repr(table))[:12]
        own = TableAsset(table, function, inputs, version, looks_back, partitions=partitions, preview=preview)
        TABLE_ASSETS[table.name] = own

        def compute(context: dg.AssetExecutionContext, **loads: Load) -> dg.Output[None]:
            home = context.resources.home
            keys = parts_of(partitions, context.partition_keys) if partitions else {WHOLE: None}
            with making_tables(home):
                scorer = getattr(context.resources, "bertscore", None)
                data_version = own.update(
                    Sources(home, context.resources.settings.load(), scorer), loads, keys
                )
                for partition, metadata in previews.describe(home, table, preview, keys).items():
                    context.add_asset_metadata(metadata, partition_key=keys[partition])
            return dg.Output(None, data_version=dg.DataVersion(data_version))

        columns = [dg.TableColumn(column.name, column.type, column.comment) for column in table.columns]
        mappings = dict.fromkeys(("judge_replies", "reader_replies"), SAME_MODEL) if partitions else {}
        return dg.asset(
            name=table.name,
            description=table.comment,
            ins={name: dg.AssetIn(partition_mapping=mappings.get(name)) for name in own.upstream},
            group_name=group,
            kinds={"duckdb"},
            partitions_def=partitions,
            backfill_policy=ONE_RUN if partitions else None,
            code_version=version,
            io_manager_key="store",
            required_resource_keys={"home", "settings", *{"bertscore"} & set(inputs)},
            metadata={"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
        )(compute)

    return decorate
