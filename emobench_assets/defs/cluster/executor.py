"""Executes a run's steps: those with a queue on workers, and the others in the run's own process.

This is the cluster's one module with private imports. `dagster.Executor` is public, but what an executor must
call to follow a plan or execute a step is not. dagster-celery's executor cannot stand in: it sends every step
away, sleeps a second between steps, waits for ever for a lost worker, and opens the instance by the
coordinator's path.
"""

import logging
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import Any

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.execution.api import (
    ExecuteRunWithPlanIterable,
    create_execution_plan,
    execute_plan_iterator,
)
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.execute_plan import dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.objects import StepFailureData, UserFailureData
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.retries import RetryMode
from dagster._utils.interrupts import capture_interrupts
from dagster_shared.error import SerializableErrorInfo

from emobench_assets.defs.cluster import QUEUE_TAG
from emobench_assets.defs.cluster.broker import Broker, Report
from emobench_assets.defs.cluster.dispatch import TICK_SECONDS, Dispatcher, RemoteStep
from emobench_assets.defs.instance import PROCESS_TAG
from emobench_assets.errors import EmobenchError
from emobench_assets.runs.processes import this_process
from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


@dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
def cluster_executor(_context: dg.InitExecutorContext) -> dg.Executor:
    """It has no settings: they would be stored with the run, and the broker's address holds a password."""
    return _Executor()


class _Executor(dg.Executor):
    @property
    def retries(self) -> RetryMode:
        return RetryMode.DISABLED

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        instance, run = plan_context.instance, plan_context.dagster_run
        instance.add_run_tags(run.run_id, {PROCESS_TAG: this_process()})
        # As in Dagster's in-process executor, the steps that stay here share one set of resources.
        resources = PlanExecutionContextManager(
            plan_context.job, execution_plan, plan_context.run_config, run, instance, self.retries
        )
        return iter(ExecuteRunWithPlanIterable(execution_plan, _follow_plan, resources))


def _follow_plan(job_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
    def warn(message: str) -> None:
        log.warning("%s", message)
        job_context.log.warning(message)

    local: deque[Any] = deque()
    with (
        InstanceConcurrencyContext(job_context.instance, job_context.dagster_run) as pools,
        closing(Dispatcher(Broker.of(Home.open()), warn)) as dispatcher,
        execution_plan.start(RetryMode.DISABLED, instance_concurrency_context=pools) as active,
    ):
        while not active.is_complete:
            for step in active.get_steps_to_execute():
                if QUEUE_TAG in step.tags:
                    message = _message(job_context, step.key, active.get_known_state())
                    dispatcher.unsent.put(RemoteStep(step.key, step.tags[QUEUE_TAG], message))
                else:
                    local.append(step)
            if not dispatcher.ended.empty():
                key, report = dispatcher.ended.get()
                context = job_context.for_step(active.get_step_by_key(key))
                yield from _record(active, context, _reported_events(context, report))
            elif local:
                context = job_context.for_step(local.popleft(), active.get_known_state())
                yield from _record(active, context, dagster_event_sequence_for_step(context))
            else:
                time.sleep(TICK_SECONDS)
            yield from active.plan_events_iterator(job_context)
            if active.check_for_interrupts():
                # Or Dagster would take Ctrl-C for a failure.
                job_context.instance.report_run_canceling(job_context.dagster_run)
                raise dg.DagsterExecutionInterruptedError


def _record(active: Any, step_context: Any, events: Iterator[dg.DagsterEvent]) -> Iterator[dg.DagsterEvent]:
    for event in events:
        yield event
        active.handle_event(event)
    active.verify_complete(step_context, step_context.step.key)


def _reported_events(step_context: Any, report: Report) -> Iterator[dg.DagsterEvent]:
    """A worker has logged its events itself. For an error, the step's failure is logged here."""
    for text in report.get("events", []):
        yield dg.deserialize_value(text, dg.DagsterEvent)
    if error := report.get("error"):
        cause = SerializableErrorInfo(f"EmobenchError: {error}", [], "EmobenchError")
        failure = StepFailureData(cause, UserFailureData("cluster", error))  # type: ignore[no-untyped-call]
        yield dg.DagsterEvent.step_failure_event(step_context, failure)


def _message(job_context: Any, step_key: str, state: KnownExecutionState) -> dict[str, object]:
    return {
        "release": version("emobench"),
        "job": job_context.job.to_dict(),
        "run_id": job_context.run_id,
        "step_key": step_key,
        "state": dg.serialize_value(state),
    }


def execute_step(instance: dg.DagsterInstance, message: dict[str, Any], log_level: str) -> list[str]:
    """A worker's half: execute the step of a `_message`, and return its events."""
    ours, theirs = version("emobench"), message["release"]
    if ours != theirs:
        raise EmobenchError(f"it has emobench {ours} and the run {theirs}. Install the same.")
    run = instance.get_run_by_id(message["run_id"])
    if run is None:
        raise EmobenchError("its database lacks the run. Give each home a Redis database of its own.")
    job = ReconstructableJob.from_dict(message["job"])
    state = dg.deserialize_value(message["state"], KnownExecutionState)
    config = {**run.run_config, "loggers": {"console": {"config": {"log_level": log_level}}}}
    plan = create_execution_plan(job, config, [message["step_key"]], known_state=state)
    events = execute_plan_iterator(plan, job, run, instance, run_config=config)
    return [dg.serialize_value(event) for event in events]


@contextmanager
def only_own_interrupts() -> Iterator[None]:
    """Block signals from outside, and keep `_thread.interrupt_main()` until a step can take it.

    Ctrl-C reaches a worker's whole process group, and a second interrupt would drop the replies in flight.
    """
    on_terminate = signal.getsignal(signal.SIGTERM)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        with capture_interrupts():
            yield
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
