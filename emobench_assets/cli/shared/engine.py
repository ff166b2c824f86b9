"""Runs the Dagster jobs for a command, on the home's instance, so that they show in the UI."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dagster as dg

from emobench_assets.defs.build import ASSETS, evaluate_job
from emobench_assets.defs.calls import command_plan, evaluate
from emobench_assets.defs.inputs import Sources
from emobench_assets.defs.instance import (
    COMMAND_TAG,
    PROCESS_TAG,
    discard_damaged,
    fail_dead_runs,
    open_instance,
    this_process,
)
from emobench_assets.defs.refresh import Refresh, plan_refreshes
from emobench_assets.defs.resources import resources
from emobench_assets.defs.table_asset import making_tables
from emobench_assets.errors import EmobenchError, is_interruption, tells_of_interruption
from emobench_assets.runs.progress import repeating
from emobench_assets.runs.stranded import require_journal
from emobench_assets.runs.tasks import Plan
from emobench_assets.settings import load_settings
from emobench_assets.store.fingerprint import fingerprint, mark_fresh
from emobench_assets.store.home import Home
from emobench_assets.store.warehouse import Warehouse
from emobench_assets.study.selection import Selection

_SECONDS_BETWEEN_SWEEPS = 3
_OUR_ERRORS = ("EmobenchError", "InputError")


@dataclass(frozen=True)
class Engine:
    home: Home
    instance: dg.DagsterInstance
    verbose: bool

    def evaluate(self, selection: Selection, plan: Plan) -> tuple[str, list[str]]:
        """Call the models. Returns the run's id, and what went wrong with any of them."""
        config: dict[str, Any] = {"selection": {"config": selection.model_dump(exclude_defaults=True)}}
        handed_over = command_plan.set(plan)
        try:
            if load_settings(self.home).cluster:
                result = self._evaluate_on_workers(plan, self._run_config(config))
            else:
                config |= {name: {"config": {"show_bar": True}} for name in ("api", "local")}
                result = self._execute(
                    dg.Definitions(jobs=[evaluate], resources=resources()), evaluate.name, config, {}
                )
        finally:
            command_plan.reset(handed_over)
        return result.run_id, _problems(result)

    def refresh(self, with_report: bool = False, from_nothing: bool = False) -> None:
        """Make whatever is stale again, and publish the snapshot."""
        with making_tables(self.home):
            if from_nothing:
                Warehouse(self.home).database.discard()
            taken, sources = fingerprint(self.home), Sources(self.home, load_settings(self.home))
            for stage in plan_refreshes(sources, self.instance, with_report=with_report):
                for refresh in stage:
                    self._materialize(refresh)
            mark_fresh(self.home, taken)

    def _evaluate_on_workers(self, plan: Plan, config: dict[str, Any]) -> Any:
        from emobench_assets.cli.shared.watching import watch
        from emobench_assets.defs.cluster.broker import Broker

        Broker.of(self.home)  # A wrong address is bad input, and is refused before a run exists.
        tags = _tags()
        with watch(self.home, self.instance, plan, tags):
            return dg.execute_job(dg.reconstructable(evaluate_job), self.instance, config, tags)

    def _materialize(self, refresh: Refresh) -> None:
        selection = dg.AssetSelection.assets(*refresh.asset_keys).without_checks()
        if refresh.check_keys:
            selection |= dg.AssetSelection.checks(*refresh.check_keys)
        definitions = dg.Definitions(
            ASSETS, jobs=[dg.define_asset_job(refresh.job, selection)], resources=resources()
        )
        if problems := _problems(self._execute(definitions, refresh.job, {}, refresh.tags)):
            raise EmobenchError(problems[0])

    def _execute(
        self, definitions: dg.Definitions, job: str, config: dict[str, Any], tags: dict[str, str]
    ) -> Any:
        try:
            return definitions.resolve_job_def(job).execute_in_process(
                self._run_config(config), self.instance, raise_on_error=False, tags=tags | _tags()
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None

    def _run_config(self, resources: dict[str, Any]) -> dict[str, Any]:
        level = "DEBUG" if self.verbose else "CRITICAL"
        return {"resources": resources, "loggers": {"console": {"config": {"log_level": level}}}}


def _tags() -> dict[str, str]:
    return {PROCESS_TAG: this_process(), COMMAND_TAG: uuid.uuid4().hex}


def _problems(result: Any) -> list[str]:
    """The failures that steps have put into words of ours, each once. Any other failure is raised."""
    problems: list[str] = []
    for event in (event for event in result.all_events if event.is_failure):
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name not in _OUR_ERRORS:
            error = error.cause
        if error and tells_of_interruption(error.message):
            raise KeyboardInterrupt
        if error and error.cls_name in (*_OUR_ERRORS, "Failure"):
            problems.append(error.message.strip().partition(": ")[2])
        elif event.step_key or error or not problems:
            message = error.message.strip() if error else event.message or "The run failed."
            raise EmobenchError(
                f"{event.step_key or result.job_def.name} failed: {message}\n--verbose shows Dagster's log."
            )
    if not result.success and not problems:
        raise KeyboardInterrupt
    return list(dict.fromkeys(problems))


@contextmanager
def open_engine(home: Home, verbose: bool = False) -> Iterator[Engine]:
    require_journal(home)
    with _discarding_damage(home), open_instance(home) as instance:
        sweep = partial(fail_dead_runs, instance, load_settings(home).cluster is not None)
        sweep()
        # The run that holds the gpu pool may be killed while this one waits for it.
        with repeating(sweep, _SECONDS_BETWEEN_SWEEPS):
            yield Engine(home, instance, verbose)


@contextmanager
def _discarding_damage(home: Home) -> Iterator[None]:
    """Damage deep in a database shows only when Dagster comes to it, and as any kind of error."""
    try:
        yield
    except Exception as error:
        if (
            not is_interruption(error)
            and home.is_writable
            and (damaged := discard_damaged(home, every_page=True))
        ):
            raise EmobenchError(
                f"The damage to {damaged[0]} stopped this. Run the same command again."
            ) from error
        raise


def refresh_tables(home: Home, verbose: bool = False, with_report: bool = False) -> None:
    with open_engine(home, verbose) as engine:
        engine.refresh(with_report)
