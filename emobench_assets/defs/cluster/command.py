"""A command in a home with workers: it starts a Dagster run, and shows in the terminal what the workers do."""

import logging
from collections.abc import Callable
from contextlib import suppress

import dagster as dg

from emobench_assets.defs.asking import evaluate
from emobench_assets.defs.cluster.broker import Broker
from emobench_assets.defs.cluster.executor import cluster_executor
from emobench_assets.defs.instance import (
    AGREED,
    COMMAND_TAG,
    PROCESS_TAG,
    SETTLED_TAG,
    open_instance,
    step_failures,
)
from emobench_assets.defs.resources import resources
from emobench_assets.defs.run_history import fail_dead_runs
from emobench_assets.errors import EmobenchError
from emobench_assets.runs.execute import Outcome, Stopped
from emobench_assets.runs.forecast import forecast, plan_worklists
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.processes import this_process
from emobench_assets.runs.progress import bar_or_lines, repeating
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredReply, of_kind
from emobench_assets.workspace import Workspace

_SECONDS_BETWEEN_LOOKS = 1

log = logging.getLogger(__name__)


def evaluate_job() -> dg.JobDefinition:
    """Workers import it by this name."""
    definitions = dg.Definitions(jobs=[evaluate], resources=resources(), executor=cluster_executor)
    return definitions.resolve_job_def(evaluate.name)


def execute_on_workers(workspace: Workspace, plan: Plan, verbose: bool) -> Outcome:
    """The run makes the plan again from its selection, and each of its steps calls `execute`."""
    Broker.of(workspace.home)  # A wrong address is bad input, and is refused before a run exists.
    config = {
        "resources": {"selection": {"config": plan.selection.model_dump(exclude_defaults=True)}},
        "loggers": {"console": {"config": {"log_level": "DEBUG" if verbose else "CRITICAL"}}},
    }
    consent = AGREED if any(model_run.is_agreed for model_run in plan.model_runs) else "not needed"
    tags = {PROCESS_TAG: this_process(), COMMAND_TAG: consent, SETTLED_TAG: "false"}
    total = sum(line.calls for line in forecast(workspace, plan))
    with open_instance(workspace.home) as instance, bar_or_lines("workers", total) as advance:
        fail_dead_runs(instance, several_machines=True)
        watcher = _Watcher(workspace.journal, instance, advance)
        with repeating(watcher.look, _SECONDS_BETWEEN_LOOKS):
            result = dg.execute_job(dg.reconstructable(evaluate_job), instance, config, tags)
        watcher.look()
        errors = [failure.message for failure in step_failures(instance, result.run_id)]
    if result.dagster_run.status == dg.DagsterRunStatus.CANCELED:
        raise KeyboardInterrupt
    if not (result.success or errors):
        errors = ["The run failed. --verbose shows Dagster's log."]
    lists = list(plan_worklists(workspace.with_current_data(), plan))
    return Outcome(result.run_id, lists, [Stopped(None, EmobenchError(error)) for error in errors])


class _Watcher:
    """Counts the replies of this process's run in the journal, and passes on its workers' warnings."""

    def __init__(self, journal: Journal, instance: dg.DagsterInstance, advance: Callable[[], None]) -> None:
        self._journal, self._instance, self._advance = journal, instance, advance
        self._ours = dg.RunsFilter(tags={PROCESS_TAG: this_process()})
        self._earlier = instance.get_run_ids(self._ours)
        self._counted, self._said = 0, set[str]()
        self._cursor: str | None = None

    def look(self) -> None:
        # The run itself reports a database or a folder that has gone.
        with suppress(Exception):
            for run in set(self._instance.get_run_ids(self._ours)).difference(self._earlier):
                for _ in of_kind(self._journal.bought_by([run]), StoredReply)[self._counted :]:
                    self._counted += 1
                    self._advance()
                self._relay(run)

    def _relay(self, run: str) -> None:
        page = self._instance.get_records_for_run(run, self._cursor)
        self._cursor = page.cursor
        for entry in (record.event_log_entry for record in page.records):
            # The command has given the plan's own warnings.
            is_new = entry.step_key not in (None, "plan_calls") and entry.user_message not in self._said
            if entry.level == logging.WARNING and is_new:
                self._said.add(entry.user_message)
                log.warning("%s", entry.user_message)
