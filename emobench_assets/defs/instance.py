"""The home's Dagster instance, and the tags that runs have on it."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
import yaml

from emobench_assets.defs.cluster.addresses import prepare_database
from emobench_assets.defs.event_log import storage_defaults
from emobench_assets.defs.instance_files import (
    DATABASES,
    damage_message,
    damaged_databases,
    require_usable_path,
)
from emobench_assets.files.writing import write_text
from emobench_assets.runs.processes import this_process
from emobench_assets.settings import Cluster, load_settings
from emobench_assets.store.damage import report_damage
from emobench_assets.store.home import Home

COST_TAG, TOKENS_TAG = "emobench/cost", "emobench/tokens"
REFRESH_TAG, SCHEDULE_TAG = "emobench/refresh", "emobench/schedule"
# The UI hides the tags that begin like these.
PROCESS_TAG = ".dagster/emobench_process"
SETTLED_TAG = ".dagster/emobench_settled"
"""It is "false" while the run's cost may still change."""
COMMAND_TAG, AGREED = ".dagster/emobench_command", "agreed"
"""On the run that a command has started for a cluster; AGREED if its user has said yes."""
UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]

_CONFIG: dict[str, Any] = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {
        "pools": {"default_limit": 1, "granularity": "op"},
        # With a limit on all runs, those waiting for the gpu pool could keep an API run in the queue.
        "runs": {"max_concurrent_runs": -1, "tag_concurrency_limits": [{"key": REFRESH_TAG, "limit": 2}]},
    },
    "run_coordinator": {"module": __name__, "class": "RunQueue"},
    # Fails a run whose process died before it could name itself.
    "run_monitoring": {"enabled": True, "start_timeout_seconds": 600},
    "python_logs": {"managed_python_loggers": ["emobench_assets"], "python_log_level": "INFO"},
    # Capturing a step's output would take the terminal from the progress bar.
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    "retention": {"sensor": {"purge_after_days": 7}},
}


def prepare_instance(home: Home) -> str:
    """Bring the instance's folder in line with emobench.yaml, and return it for DAGSTER_HOME."""
    folder, cluster = home.root / "dagster", load_settings(home).cluster
    if cluster:
        prepare_database(cluster)
    else:
        require_usable_path(folder)
    path, text = folder / "dagster.yaml", _config_text(folder, cluster)
    with home.lock("dagster"):
        if not cluster:
            discard_damaged(home)
            _make_databases(folder)
        if not path.exists() or path.read_bytes() != text.encode():
            write_text(path, text)
            if cluster:
                _create_tables(folder)
    return str(folder)


def discard_damaged(home: Home, every_page: bool = False) -> list[Path]:
    """Delete Dagster's damaged databases, which the next `prepare_instance` makes again."""
    with home.lock("dagster"):
        damaged = damaged_databases(home.root / "dagster", every_page)
        for path in damaged:
            report_damage(damage_message(path))
            shutil.rmtree(path.parent, ignore_errors=True)
    return damaged


def _make_databases(folder: Path) -> None:
    if absent := {(folder / name).parent for name in DATABASES if not (folder / name).exists()}:
        # Made aside and renamed: Dagster cannot mend databases whose creation a kill has cut short.
        draft = folder.with_name(".dagster-new")
        shutil.rmtree(draft, ignore_errors=True)
        write_text(draft / "dagster.yaml", _config_text(draft, None))
        _create_tables(draft)
        folder.mkdir(exist_ok=True)
        for path in absent:
            (draft / path.name).rename(path)
        shutil.rmtree(draft)


def _config_text(folder: Path, cluster: Cluster | None) -> str:
    config = dict(_CONFIG)
    if cluster:
        # Each gpu worker has a device of its own, and takes one step at a time.
        config["concurrency"] = {"runs": _CONFIG["concurrency"]["runs"]}
        config["storage"] = {"postgres": {"postgres_url": {"env": cluster.postgres_env}}}
    else:
        log = {"module": "emobench_assets.defs.event_log", "class": "EventLog"}
        config["event_log_storage"] = {**log, "config": {"base_dir": str(folder / "history")}}
    return "# Written by emobench from emobench.yaml; edits here are overwritten.\n" + yaml.safe_dump(config)


def _create_tables(folder: Path) -> None:
    with dg.DagsterInstance.from_config(str(folder)) as instance:
        instance.get_runs(limit=1)
        instance.get_dynamic_partitions("model")
        instance.all_instigator_state()


def open_instance(home: Home) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(prepare_instance(home))


class HomeInstance(dg.DagsterInstance):
    """Named in the project's dagster.yaml, so that a plain `dagster dev` works on the home's instance."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if "dagster_webserver" in sys.modules:
            from emobench_assets.defs.dagster_services import read_yes_as_a_name

            read_yes_as_a_name()
        return open_instance(Home.open(create=True))

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Any:
        # Dagster opens these before it calls the class, and would leave their folders in the project.
        return storage_defaults(prepare_instance(Home.open(create=True)))


class RunQueue(dg.QueuedRunCoordinator):
    """A run that is executed again starts with its parent's tags, and a backfill's run with the backfill's."""

    def submit_run(self, context: dg.SubmitRunContext) -> dg.DagsterRun:
        run, at_start = context.dagster_run, {COST_TAG: "$0.0000", TOKENS_TAG: "0 in, 0 out", PROCESS_TAG: ""}
        if inherited := {tag: value for tag, value in at_start.items() if tag in run.tags}:
            self._instance.add_run_tags(run.run_id, inherited)
        return super().submit_run(context)


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun, home: Home) -> None:
    """Name this process on the run, so that the run can be failed if it dies."""
    # On a cluster, a tag is the coordinator's, and this may be a worker, whose death does not end the run.
    tag = run.tags.get(PROCESS_TAG)
    if tag != this_process() and (not tag or load_settings(home).cluster is None):
        instance.add_run_tags(run.run_id, {PROCESS_TAG: this_process()})


class StepFailure(NamedTuple):
    kind: str | None
    """The name of the error's class."""
    message: str


def step_failures(instance: dg.DagsterInstance, run_id: str) -> Iterator[StepFailure]:
    for record in instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.STEP_FAILURE).records:
        event = record.event_log_entry.get_dagster_event()
        error, worded = event.step_failure_data.error, event.step_failure_data.user_failure_data
        cause = error and (error.cause or error).message.strip()
        message = worded.description if worded and worded.description else f"{event.step_key} failed: {cause}"
        yield StepFailure(error.cls_name if error else None, message)
