"""Runs the Dagster jobs for a command, on the home's instance, so that they show in the UI."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from emobench_assets.defs.build import ASSETS
from emobench_assets.defs.calls import evaluate
from emobench_assets.defs.instance import PROCESS_TAG, fail_dead_runs, open_instance, this_process
from emobench_assets.defs.partitions import register_partitions
from emobench_assets.defs.refresh import (
    Refresh,
    forget_removed_models,
    overview_refresh,
    partition_refreshes,
)
from emobench_assets.defs.resources import resources
from emobench_assets.errors import EmobenchError
from emobench_assets.evaluation.asking import Outcome
from emobench_assets.evaluation.freshness import Inputs
from emobench_assets.evaluation.selection import Selection
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse

_SECONDS_BETWEEN_SWEEPS = 3
_COMMAND_TAG = "emobench/command"


@dataclass(frozen=True)
class Engine:
    home: Home
    instance: dg.DagsterInstance
    verbose: bool

    def evaluate(self, selection: Selection) -> list[Outcome]:
        """Call the models. What went wrong with one is in its outcome."""
        config = {"selection": {"config": selection.model_dump(exclude_defaults=True)}}
        if load_settings(self.home).cluster:
            return self._evaluate_on_workers(selection, {"resources": config})
        config |= {name: {"config": {"show_bar": True}} for name in ("api", "local")}
        job = dg.Definitions(jobs=[evaluate], resources=resources()).resolve_job_def(evaluate.name)
        result = self._execute(job, {"resources": config}, {}, may_fail="conclude")
        outcomes: list[Outcome] = result.output_for_node("conclude")
        return outcomes

    def _evaluate_on_workers(self, selection: Selection, config: dict[str, Any]) -> list[Outcome]:
        from emobench_assets.defs.cluster.broker import Broker
        from emobench_assets.defs.cluster.evaluate_job import evaluate_job
        from emobench_assets.defs.cluster.watching import watch

        Broker.of(self.home)  # A wrong address is bad input, and is refused before a run exists.
        tags = {PROCESS_TAG: this_process(), _COMMAND_TAG: uuid.uuid4().hex}
        with watch(self.home, self.instance, selection, tags):
            result = dg.execute_job(
                dg.reconstructable(evaluate_job), self.instance, {**config, **self._loggers()}, tags
            )
        _raise_for_failure(result, may_fail="conclude")
        with result:
            outcomes: list[Outcome] = result.output_for_node("conclude")
        return outcomes

    def refresh(self, with_report: bool = False, from_nothing: bool = False) -> None:
        """Make whatever is stale again, and publish the snapshot."""
        with self.home.lock("refresh", waiting="Waiting for another command that is making the tables."):
            if from_nothing:
                Warehouse(self.home).discard()
            register_partitions(self.instance, self.home)
            forget_removed_models(Inputs(self.home))
            for refresh in partition_refreshes(Inputs(self.home), self.instance):
                self._materialize(refresh)
            if last := overview_refresh(Inputs(self.home), with_report=with_report):
                self._materialize(last)

    def _materialize(self, refresh: Refresh) -> None:
        selection = dg.AssetSelection.assets(*refresh.asset_keys).without_checks()
        if refresh.check_keys:
            selection |= dg.AssetSelection.checks(*refresh.check_keys)
        definitions = dg.Definitions(
            ASSETS, jobs=[dg.define_asset_job(refresh.job, selection)], resources=resources()
        )
        self._execute(definitions.resolve_job_def(refresh.job), {}, refresh.tags)

    def _execute(
        self, job: dg.JobDefinition, config: dict[str, Any], tags: dict[str, str], may_fail: str | None = None
    ) -> dg.ExecuteInProcessResult:
        try:
            result = job.execute_in_process(
                {**config, **self._loggers()},
                self.instance,
                raise_on_error=False,
                tags={**tags, PROCESS_TAG: this_process()},
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        _raise_for_failure(result, may_fail)
        return result

    def _loggers(self) -> dict[str, Any]:
        return {"loggers": {"console": {"config": {"log_level": "DEBUG" if self.verbose else "CRITICAL"}}}}


def _raise_for_failure(
    result: dg.ExecuteInProcessResult | dg.JobExecutionResult, may_fail: str | None
) -> None:
    failures = [event for event in result.all_events if event.is_failure]
    for event in failures:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name not in ("EmobenchError", "InputError"):
            error = error.cause
        if error and error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
            raise KeyboardInterrupt
        if error and error.cls_name == "Failure" and event.step_key == may_fail:
            return
        message = error.message.strip() if error else event.message or "The run failed."
        if error and error.cls_name in ("EmobenchError", "InputError", "Failure"):
            raise EmobenchError(message.partition(": ")[2])
        raise EmobenchError(
            f"{event.step_key or result.job_def.name} failed: {message}\n--verbose shows Dagster's log."
        )
    if not result.success:
        raise KeyboardInterrupt


@contextmanager
def open_engine(home: Home, verbose: bool = False) -> Iterator[Engine]:
    several_machines = load_settings(home).cluster is not None
    ended = threading.Event()

    def sweep() -> None:
        # The run that holds the gpu pool may be killed while this one waits for it.
        while not ended.wait(_SECONDS_BETWEEN_SWEEPS):
            fail_dead_runs(instance, several_machines)

    with open_instance(home) as instance:
        fail_dead_runs(instance, several_machines)
        register_partitions(instance, home)
        sweeper = threading.Thread(target=sweep, daemon=True)
        sweeper.start()
        try:
            yield Engine(home, instance, verbose)
        finally:
            ended.set()
            sweeper.join()


def refresh_tables(home: Home, verbose: bool = False, with_report: bool = False) -> None:
    with open_engine(home, verbose) as engine:
        engine.refresh(with_report)
