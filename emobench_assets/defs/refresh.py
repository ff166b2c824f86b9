"""The walk along the assets' edges that finds what is stale, and the runs that make it again.

The command line executes these runs; the sensor requests them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any

import dagster as dg
import polars as pl

from emobench_assets.defs import previews
from emobench_assets.defs.checks import CHECKS_BY_KEY
from emobench_assets.defs.event_log import report_made
from emobench_assets.defs.inputs import Sources, table_input
from emobench_assets.defs.partitions import (
    by_dataset,
    key_of,
    model_by_dataset,
    model_by_questionnaire,
    parts_of,
    register_partitions,
    subject_dimension,
)
from emobench_assets.defs.published import report_is_stale
from emobench_assets.defs.stamps import Input, differing
from emobench_assets.defs.table_asset import TABLE_ASSETS, TableAsset, in_order, loader, making_tables
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Place
from emobench_assets.store.table import Part
from emobench_assets.store.warehouse import Warehouse, state_of

JOBS: dict[dg.PartitionsDefinition | None, tuple[str, str]] = {
    by_dataset: ("refresh_annotations", "The annotations table, from the added data."),
    model_by_dataset: ("refresh_datasets", "The datasets' tables, from the journal."),
    model_by_questionnaire: ("refresh_questionnaires", "The questionnaires' tables, from the journal."),
    None: ("refresh_overview", "The tables that span models, then the snapshot, the checks and the report."),
}
"""A job for the tables of each kind of partition."""
_MODELS_A_RUN = 20
"""Dagster's time for a run grows with the square of its partitions."""

Stale = Mapping[str, Collection[Part]]


@dataclass(frozen=True)
class Refresh:
    job: str
    assets: Sequence[str]
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def asset_keys(self) -> list[dg.AssetKey]:
        return [dg.AssetKey(name) for name in self.assets]

    @property
    def check_keys(self) -> list[dg.AssetCheckKey]:
        """The checks read the snapshot, so they run with it."""
        return list(CHECKS_BY_KEY) if "snapshot" in self.assets else []


def find_stale(sources: Sources, busy: Collection[str] = ()) -> dict[str, set[Part]]:
    """The stale parts of each table that has any, and "snapshot" if that is. `busy` models count as fresh."""
    warehouse, tables = Warehouse(sources.home), in_order()
    stored = warehouse.stamps(*(own.table for own in tables))
    made: dict[str, Input] = {}
    load = cache(lambda name: made.get(name) or loader(name)(sources))
    stale = {}
    for own, written in zip(tables, stored, strict=True):
        wanted = own.stamps({name: load(name) for name in own.stamped})
        wanted = {part: stamp for part, stamp in wanted.items() if part.model not in busy}
        wanted |= {part: stamp for part, stamp in written.items() if part.model in busy}
        made[own.table.name] = table_input(warehouse, own.table, wanted)
        if parts := differing(wanted, written):
            stale[own.table.name] = parts
    return stale | ({"snapshot": set()} if stale or warehouse.published_state() != state_of(stored) else {})


def wrongly_failed(home: Home, instance: dg.DagsterInstance) -> dict[str, set[Part]]:
    """Parts that have been made, in partitions that show as failed: another model's failure ended their run."""
    found = {}
    for name, own in TABLE_ASSETS.items():
        if own.partitions:
            keys = own.partitions.get_partition_keys(dynamic_partitions_store=instance)
            states = instance.get_status_by_partition(dg.AssetKey(name), keys, own.partitions) or {}
            if red := parts_of(
                own.partitions, [key for key in keys if getattr(states.get(key), "name", "") == "FAILED"]
            ):
                found[name] = {
                    part for part in Warehouse(home).stamps(own.table)[0] if own.partition_of(part) in red
                }
    return {name: parts for name, parts in found.items() if parts}


def plan_refreshes(
    sources: Sources,
    instance: dg.DagsterInstance,
    busy: Collection[str] = (),
    with_report: bool = False,
    also: Stale | None = None,
) -> list[list[Refresh]]:
    """Stages of runs, each to follow the one before. Needs `making_tables`."""
    register_partitions(instance, sources.home, sources.settings)
    stale = find_stale(sources, busy)
    for name, parts in (also or {}).items():
        stale[name] = stale.get(name, set()) | {part for part in parts if part.model not in busy}
    waiting, stages = [own for own in in_order() if own.table.name in stale], []
    while waiting:
        ready: list[TableAsset] = []
        for own in waiting:
            before = [other for other in waiting if other.table.name in own.upstream]
            if all(other in ready and other.partitions == own.partitions for other in before):
                ready.append(own)
        # Partitioned tables first, so that the rest need only one run after them.
        ready = [own for own in ready if own.partitions] or ready
        waiting = [own for own in waiting if own not in ready]
        groups = {own.partitions: [o for o in ready if o.partitions == own.partitions] for own in ready}
        stages.append([run for tables in groups.values() for run in _runs(sources, instance, tables, stale)])
    last = [
        *stale.keys() & {"snapshot"},
        *(["report"] if with_report and ("snapshot" in stale or report_is_stale(sources.home)) else []),
    ]
    if last:
        tables = stages.pop()[0].assets if stages and stages[-1] and not stages[-1][0].tags else []
        stages.append([Refresh(JOBS[None][0], [*tables, *last])])
    return [stage for stage in stages if stage]


def fresh_rows(context: Any, name: str, places: Sequence[Place]) -> pl.DataFrame:
    """A partitioned table's rows for a step that cannot wait for a run of its own to make them."""
    home, own = context.resources.home, TABLE_ASSETS[name]
    with making_tables(home):
        _update_within(context, Sources(home, context.resources.settings.load()), own, places)
        (written,) = Warehouse(home).stamps(own.table)
        return Warehouse(home).read(own.table, written.keys() & set(places))


def _update_within(context: Any, sources: Sources, own: TableAsset, places: Sequence[Place]) -> None:
    for name in own.upstream:
        if name in TABLE_ASSETS:
            _update_within(context, sources, TABLE_ASSETS[name], places)
    before = Warehouse(sources.home).stamps(own.table)
    partitions = {own.partition_of(Part(*place).only(own.table.keys)) for place in places}
    versions = own.code_version, own.update(sources, {}, partitions)
    if own.partitions and Warehouse(sources.home).stamps(own.table) != before:
        for part, metadata in previews.describe(sources.home, own.table, own.preview, partitions).items():
            report_made(
                context, own.table.name, key_of(own.partitions, part), metadata, versions, own.upstream
            )


def _runs(
    sources: Sources, instance: dg.DagsterInstance, tables: Sequence[TableAsset], stale: Stale
) -> Iterator[Refresh]:
    """One ranged run for each rectangle of stale partitions; a run for each partition costs far more."""
    partitions, names = tables[0].partitions, [own.table.name for own in tables]
    job = JOBS[partitions][0]
    if partitions is None:
        yield Refresh(job, names)
        return
    models: list[str | None] = (
        [*instance.get_dynamic_partitions("model")] if "model" in tables[0].table.keys else [None]
    )
    subjects = instance.get_dynamic_partitions(subject_dimension(partitions)[1])
    chosen = defaultdict(set)
    for own in tables:
        # A model or subject that was removed has no partition left to run, so its rows go here.
        if gone := [p for p in stale[own.table.name] if p.model not in models or p.subject not in subjects]:
            Warehouse(sources.home).write(own.table, own.table.frame(), dict.fromkeys(gone))
        for part in stale[own.table.name]:
            chosen[part.model].add(part.subject)
    for spans, group in groupby(models, lambda model: _spans(subjects, chosen[model])):
        alike = list(group)
        for start in range(0, len(alike), _MODELS_A_RUN):
            batch = alike[start : start + _MODELS_A_RUN]
            for first, last in spans:
                ends = {"start": Part(batch[0], None, first), "end": Part(batch[-1], None, last)}
                tags = {
                    f"dagster/asset_partition_range_{end}": str(key_of(partitions, p))
                    for end, p in ends.items()
                }
                yield Refresh(job, names, tags)


def _spans(keys: Sequence[str], chosen: Collection[str | None]) -> list[tuple[str, str]]:
    groups = [list(group) for is_chosen, group in groupby(keys, chosen.__contains__) if is_chosen]
    return [(group[0], group[-1]) for group in groups]
