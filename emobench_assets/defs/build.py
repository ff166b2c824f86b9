"""Puts the definitions together for one home."""

import dagster as dg

from emobench_assets.defs import checks, jobs, sensors
from emobench_assets.defs.asking import evaluate
from emobench_assets.defs.cluster.addresses import require_cluster_extra
from emobench_assets.defs.paid_assets import PAID_ASSETS
from emobench_assets.defs.previews import links
from emobench_assets.defs.resources import resources
from emobench_assets.defs.schedules import build_schedule
from emobench_assets.defs.table_assets import TABLE_ASSETS, report, snapshot
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home

ASSETS = [*PAID_ASSETS, *TABLE_ASSETS, snapshot, report, checks.health]


def build_definitions(home: Home) -> dg.Definitions:
    settings, to_viewer = load_settings(home), links(home)
    executor = dg.in_process_executor
    if settings.cluster:
        require_cluster_extra()
        from emobench_assets.defs.cluster.executor import cluster_executor as executor
    return dg.Definitions(
        assets=dg.map_asset_specs(lambda spec: spec.merge_attributes(metadata=to_viewer), ASSETS),
        jobs=[evaluate, jobs.import_inbox, jobs.collect_batches, *jobs.REFRESH_JOBS],
        schedules=[build_schedule(home, entry) for entry in settings.schedules],
        sensors=[
            sensors.home_partitions,
            sensors.stale_tables,
            sensors.inbox,
            sensors.alerts,
            sensors.open_batches,
        ],
        resources=resources(),
        # Set here and not on the jobs, because backfills bypass named jobs.
        executor=executor,
    )
