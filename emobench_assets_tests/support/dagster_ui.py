"""What the UI's buttons do and what its pages show: in this process, or with the real server and a browser."""

import json
import os
import re
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import dagster as dg

from emobench_assets.defs import sensors
from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.instance import open_instance, prepare_instance
from emobench_assets.defs.partitions import register_partitions
from emobench_assets.store.home import Home
from emobench_assets.views.report import home_report
from emobench_assets.workspace import Workspace
from emobench_assets_tests.support.services import free_port
from emobench_assets_tests.support.user import wait_for

# Dagster has no setting for the 30 s that its daemon waits before each stage of a backfill.
_QUICK_BACKFILLS = """
import sys
if any("dagster._daemon" in word for word in sys.orig_argv):
    import dagster._daemon.controller
    dagster._daemon.controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 2
"""
# Nor for the 5 s between its looks at the sensors, or for a sensor's own interval.
_QUICK_SENSORS = """
    import dagster._daemon.sensor
    from dagster._core.remote_representation.external import RemoteSensor
    dagster._daemon.sensor.MIN_INTERVAL_LOOP_TIME = 1
    RemoteSensor.min_interval_seconds = property(lambda sensor: sensor._sensor_snap.min_interval // 5)
"""


def entry(server, name, **settings):
    """A model's entry whose every reply costs a cent. It is asked one request at a time, so calls can be counted."""
    served = {"platform": "openkey", "base_url": server.url, "modalities": ["text"], "max_workers": 1}
    return {"name": name, **served, "price": {"input": 100, "output": 0}, **settings}


@cache
def _new_databases():
    with tempfile.TemporaryDirectory() as folder:
        made = Path(prepare_instance(Home.open(create=True, given=folder)))
        return {path.relative_to(made): path.read_bytes() for path in made.glob("*/*") if path.is_file()}


@contextmanager
def instance():
    home = Home.open()
    if not (folder := home.root / "dagster").exists():
        for name, content in _new_databases().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    with open_instance(home) as opened:
        register_partitions(opened, Workspace(home))
        yield opened


def partition_keys(asset):
    partitions = build_definitions(Home.open()).resolve_assets_def(asset).partitions_def
    with instance() as opened:
        return list(partitions.get_partition_keys(dynamic_partitions_store=opened))


def materialize(names, keys=None, tags=None, **selection):
    """As a run of a backfill does: one partition, or by default all."""
    keys = keys or partition_keys(names[0])
    ends = {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
    job = build_definitions(Home.open()).resolve_implicit_global_asset_job_def()
    with instance() as opened:
        return job.execute_in_process(
            {"resources": {"selection": {"config": selection}}} if selection else {},
            opened,
            asset_selection=[dg.AssetKey(name) for name in names],
            tags=ends | (tags or {}),
            raise_on_error=False,
        )


def evaluate_job():
    return build_definitions(Home.open()).resolve_job_def("evaluate")


def launch(again=None, **selection):
    """The `evaluate` job from its launchpad, or the run `again` from its failure."""
    with instance() as opened:
        return dg.execute_job(
            dg.reconstructable(evaluate_job),
            opened,
            None if again else {"resources": {"selection": {"config": selection}}},
            reexecution_options=again and dg.ReexecutionOptions.from_failure(again.run_id, opened),
        )


def sense(sensor):
    """One tick. Returns the runs that it requests."""
    with instance() as opened:
        context = dg.build_sensor_context(opened, definitions=build_definitions(Home.open()))
        return sensor.evaluate_tick(context).run_requests


def execute(requests, job):
    """Whether each requested run succeeds."""
    definition = build_definitions(Home.open()).resolve_job_def(job)
    with instance() as opened:
        return [
            definition.get_subset(
                asset_selection=request.asset_selection and set(request.asset_selection),
                asset_check_selection=request.asset_check_keys and set(request.asset_check_keys),
            )
            .execute_in_process(request.run_config, opened, raise_on_error=False, tags=request.tags)
            .success
            for request in requests
        ]


def catch_up():
    """What the sensors do within seconds while the UI runs. The report's charts take most of that, and are left out."""
    sense(sensors.home_partitions)
    with mock.patch.object(home_report, "_write", lambda home: home.report.write_text("")):
        assert all(execute(sense(sensors.stale_tables), "refresh_overview"))


def failed_steps(result):
    failures = (event for event in result.all_events if event.is_step_failure)
    return {event.step_key: event.step_failure_data.user_failure_data.description for event in failures}


def shown(asset):
    """The latest metadata of each partition; an asset with none has it under None."""
    with open_instance(Home.open()) as opened:
        records = opened.fetch_materializations(dg.AssetKey(asset), limit=1000, ascending=True).records
    return {
        r.partition_key: {k: v.value for k, v in r.asset_materialization.metadata.items()} for r in records
    }


def colours(asset):
    """MATERIALIZED, FAILED or None for each partition, as the UI works them out."""
    partitions = build_definitions(Home.open()).resolve_assets_def(asset).partitions_def
    keys = partition_keys(asset)
    with instance() as opened:
        found = opened.get_status_by_partition(dg.AssetKey(asset), keys, partitions)
    return {key: status and status.value for key, status in (found or dict.fromkeys(keys)).items()}


class RunningUi:
    """`emobench ui`, with its web server and daemon."""

    def __init__(self, user, *flags, quick_sensors=False):
        (user.folder / "site").mkdir()
        (user.folder / "site/sitecustomize.py").write_text(_QUICK_BACKFILLS + _QUICK_SENSORS * quick_sensors)
        path = os.pathsep.join(filter(None, [str(user.folder / "site"), os.environ.get("PYTHONPATH")]))
        port, self.log = free_port(), user.folder / "ui.log"
        self.address = f"http://127.0.0.1:{port}"
        self.process = user.start(
            "ui", "--port", port, *flags, stdout=self.log.open("w"), env={**os.environ, "PYTHONPATH": path}
        )
        self.token = wait_for(lambda: re.search(r"token=(\w+) ", self.log.read_text()), what="the link")[1]
        wait_for(lambda: (self.ask("{assetNodes{id}}") or {}).get("assetNodes"), 300, "the UI")

    def log_in(self, page):
        page.goto(f"{self.address}/?token={self.token}")

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        with (
            suppress(OSError),
            urllib.request.urlopen(urllib.request.Request(f"{self.address}/graphql", body, headers)) as page,
        ):
            return json.load(page)["data"]

    def backfills(self):
        """Oldest first."""
        found = self.ask(
            "{partitionBackfillsOrError{...on PartitionBackfills{results{status tags{key value}}}}}"
        )
        return _with_our_tags(found["partitionBackfillsOrError"]["results"])

    def backfill_ends(self, number):
        """The status in which the nth backfill ends."""

        def ended():
            statuses = [backfill["status"] for backfill in self.backfills()]
            return len(statuses) == number and statuses[-1] != "REQUESTED" and statuses[-1]

        return wait_for(ended, 600, "the backfill")

    def backfill(self, assets):
        """Materialize all of their partitions, and wait."""
        number = len(self.backfills()) + 1
        params = {"assetSelection": [{"path": [name]} for name in assets], "allPartitions": True}
        query = "mutation($p: LaunchBackfillParams!){launchPartitionBackfill(backfillParams: $p){__typename}}"
        assert self.ask(query, p=params)["launchPartitionBackfill"]["__typename"] == "LaunchBackfillSuccess"
        self.backfill_ends(number)
        return self.backfills()[-1]

    def evaluations(self):
        """The runs of `evaluate`, oldest first."""
        fields = "id status creationTime startTime tags{key value}"
        found = self.ask(
            '{runsOrError(filter:{pipelineName:"evaluate"}){...on Runs{results{' + fields + "}}}}"
        )
        return _with_our_tags(found["runsOrError"]["results"])

    def evaluation_ends(self, number):
        """The nth run of `evaluate`."""

        def ended():
            runs = self.evaluations()
            return len(runs) == number and runs[-1]["status"] in ("SUCCESS", "FAILURE") and runs[-1]

        return wait_for(ended, 300, "the run")

    def execute_again(self, run, strategy):
        """Returns the new run, as it is when it has just been queued."""
        query = """mutation($p: ReexecutionParams!){launchRunReexecution(reexecutionParams: $p){
            ...on LaunchRunSuccess{run{tags{key value}}} ...on Error{message}}}"""
        launched = self.ask(query, p={"parentRunId": run, "strategy": strategy})["launchRunReexecution"]
        assert "run" in launched, launched
        return launched["run"]

    def failures(self, run):
        query = """query($id: ID!){logsForRun(runId: $id){...on EventConnection{events{
            ...on ExecutionStepFailureEvent{failureMetadata{description metadataEntries{label}}}}}}}"""
        return [
            event["failureMetadata"] for event in self.ask(query, id=run)["logsForRun"]["events"] if event
        ]

    def colours(self, asset):
        """Of the partitions by model and dataset that are not missing."""
        found = self._asset(
            asset,
            """assetPartitionStatuses{...on MultiPartitionStatuses{primaryDimensionName ranges{
            primaryDimStartKey primaryDimEndKey secondaryDim{...on DefaultPartitionStatuses{
            green: materializedPartitions red: failedPartitions}}}}} partitionKeysByDimension{name partitionKeys}""",
        )
        primary, colours = found["assetPartitionStatuses"]["primaryDimensionName"], {}
        keys = next(by["partitionKeys"] for by in found["partitionKeysByDimension"] if by["name"] == primary)
        for span in found["assetPartitionStatuses"]["ranges"]:
            for first in keys[
                keys.index(span["primaryDimStartKey"]) : keys.index(span["primaryDimEndKey"]) + 1
            ]:
                for colour, others in span["secondaryDim"].items():
                    pairs = ((first, other) if primary == "dataset" else (other, first) for other in others)
                    colours |= dict.fromkeys(map("|".join, pairs), colour)
        return colours

    def metadata(self, asset):
        """The texts of its latest materialization."""
        fields = "assetMaterializations(limit: 1){metadataEntries{label ...on TextMetadataEntry{text}}}"
        made = self._asset(asset, fields)["assetMaterializations"]
        return {entry["label"]: entry.get("text") for latest in made for entry in latest["metadataEntries"]}

    def unsynced(self):
        """The assets, or their partitions, that the UI marks so."""
        nodes = self.ask("{assetNodes{assetKey{path} staleStatus isPartitioned partitionKeys}}")
        return [
            node["assetKey"]["path"][0]
            for node in nodes["assetNodes"]
            if "STALE" in (self._stale_partitions(node) if node["isPartitioned"] else [node["staleStatus"]])
        ]

    def _stale_partitions(self, node):
        field = f"stale: staleStatusByPartition(partitions: {json.dumps(node['partitionKeys'])})"
        return self._asset(node["assetKey"]["path"][0], field)["stale"] if node["partitionKeys"] else []

    def _asset(self, name, fields):
        query = (
            "query($key: AssetKeyInput!){assetNodeOrError(assetKey: $key){...on AssetNode{" + fields + "}}}"
        )
        return self.ask(query, key={"path": [name]})["assetNodeOrError"]


def _with_our_tags(newest_first):
    """With the tags that Dagster has not set itself, as a dict."""
    return [
        item
        | {
            "tags": {
                tag["key"]: tag["value"] for tag in item["tags"] if not tag["key"].startswith("dagster/")
            }
        }
        for item in reversed(newest_first)
    ]
