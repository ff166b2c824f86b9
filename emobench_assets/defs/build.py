"""Puts the definitions together for one home."""

import dagster as dg

from emobench_assets.defs import calls, checks, jobs, paid_assets, published, sensors, tables
from emobench_assets.defs.cluster.addresses import require_cluster_extra
from emobench_assets.defs.previews import links
from emobench_assets.defs.resources import resources
from emobench_assets.defs.schedules import build_schedule
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home

_LOADED = dg.load_assets_from_modules([paid_assets, tables, published])
ASSETS = [*(own for own in _LOADED if isinstance(own, dg.AssetsDefinition)), checks.health]


def build_definitions(home: Home) -> dg.Definitions:
    settings, to_viewer = load_settings(home), links(home)
    executor = dg.in_process_executor
    if settings.cluster:
        require_cluster_extra()
        from emobench_assets.defs.cluster.executor import cluster_executor as executor
    return dg.Definitions(
        assets=dg.map_asset_specs(lambda spec: spec.merge_attributes(metadata=to_viewer), ASSETS),
        jobs=[calls.evaluate, jobs.import_inbox, jobs.collect_batches, *jobs.REFRESH_JOBS],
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


def evaluate_job() -> dg.JobDefinition:
    """What the command line runs on a cluster; workers import it by this name."""
    from emobench_assets.defs.cluster.executor import cluster_executor

    return dg.Definitions(
        jobs=[calls.evaluate], resources=resources(), executor=cluster_executor
    ).resolve_job_def("evaluate")
