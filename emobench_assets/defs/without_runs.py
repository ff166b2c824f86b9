"""The assets, made in this thread and with no Dagster run, for the Python interface.

A run takes seconds to start, and two in one process can deadlock in Dagster's logging. The same functions make
the same rows, and Dagster's log is told of each partition.
"""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg

from emobench_assets.defs import paid_metadata, previews
from emobench_assets.defs.code_versions import code_version
from emobench_assets.defs.event_log import materialization
from emobench_assets.defs.inputs import Sources
from emobench_assets.defs.partitions import key_of, register_partitions
from emobench_assets.defs.refresh import find_stale
from emobench_assets.defs.table_asset import TABLE_ASSETS, in_order, making_tables
from emobench_assets.runs.worklists import Worklist
from emobench_assets.samples.bertscore import BertScorer
from emobench_assets.samples.bertscore_cache import RememberedBertScore
from emobench_assets.settings import load_settings
from emobench_assets.store.fingerprint import fingerprint, mark_fresh
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse


def report_asked(home: Home, instance: dg.DagsterInstance, lists: Sequence[Worklist], run: str) -> None:
    register_partitions(instance, home, load_settings(home))
    for asset, key, metadata in paid_metadata.finished(home, lists, run):
        versions = "1", paid_metadata.data_version(home, asset, [key])
        made = materialization(instance, asset, key, metadata, versions, paid_metadata.UPSTREAM[asset])
        instance.report_runless_asset_event(made)


def refresh(home: Home, instance: dg.DagsterInstance) -> None:
    """Make whatever is stale again, and publish the snapshot."""
    with making_tables(home):
        taken, settings = fingerprint(home), load_settings(home)
        bert = settings.bertscore
        with closing(BertScorer(bert.model, bert.device, bert.precision)) as scorer:
            score = RememberedBertScore(home, scorer, bert.enabled, code_version(BertScorer)).score
            sources = Sources(home, settings, score)
            register_partitions(instance, home, settings)
            stale = find_stale(sources)
            for own in (own for own in in_order() if own.table.name in stale):
                partitions = set(map(own.partition_of, stale[own.table.name]))
                versions = own.code_version, own.update(sources, {}, partitions)
                for part, metadata in previews.describe(home, own.table, own.preview, partitions).items():
                    key = key_of(own.partitions, part) if own.partitions else None
                    made = materialization(instance, own.table.name, key, metadata, versions, own.upstream)
                    instance.report_runless_asset_event(made)
        if stale:
            state = Warehouse(home).publish([own.table for own in TABLE_ASSETS.values()])
            instance.report_runless_asset_event(
                materialization(instance, "snapshot", None, {}, ("1", state), TABLE_ASSETS)
            )
        mark_fresh(home, taken)
