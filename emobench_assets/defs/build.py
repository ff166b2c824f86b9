"""Puts the definitions together for one home."""

import dagster as dg

from emobench_assets.defs import calls, checks, emobench_m, emotionbench, jobs, overview, sensors
from emobench_assets.defs.cluster.addresses import require_cluster_extra
from emobench_assets.defs.resources import resources
from emobench_assets.defs.schedules import build_schedule
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home

ASSETS = [
    *(
        value
        for module in (calls, emobench_m, emotionbench, overview)
        for value in vars(module).values()
        if isinstance(value, dg.AssetsDefinition)
    ),
    checks.health,
]


def _executor(home: Home) -> dg.ExecutorDefinition:
    if load_settings(home).cluster is None:
        return dg.in_process_executor
    require_cluster_extra()
    from emobench_assets.defs.cluster.executor import cluster_executor

    return cluster_executor


def build_definitions(home: Home) -> dg.Definitions:
    return dg.Definitions(
        assets=ASSETS,
        jobs=[calls.evaluate, jobs.import_inbox, *jobs.REFRESH_JOBS.values()],
        schedules=[build_schedule(home, entry) for entry in load_settings(home).schedules],
        sensors=[sensors.home_partitions, sensors.stale_tables, sensors.inbox, sensors.alerts],
        resources=resources(),
        # Set here and not on the jobs, because backfills bypass named jobs.
        executor=_executor(home),
    )
