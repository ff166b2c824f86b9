"""Executes a run's steps: those with a queue on workers, and the others in the run's own process.

This is the cluster's one module with private imports. `dagster.Executor` is public, but what an executor must
call to follow a plan or execute a step is not. dagster-celery's executor cannot stand in: it sends every step
away, sleeps a second between steps, waits for ever for a lost worker, and opens the instance by the
coordinator's path.
"""

import logging
import signal
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from queue import SimpleQueue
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
from kombu.exceptions import OperationalError
from redis import RedisError

from emobench_assets.defs.cluster import QUEUE_TAG
from emobench_assets.defs.cluster.broker import LEASE_SECONDS, TASK, Broker, Report, celery_app
from emobench_assets.defs.instance import PROCESS_TAG
from emobench_assets.errors import EmobenchError
from emobench_assets.llm.threads import GRACE_SECONDS
from emobench_assets.runs.processes import this_process
from emobench_assets.store.home import Home

log = logging.getLogger(__name__)

TICK_SECONDS = 0.05
PATIENCE_SECONDS = 60
"""How long a run waits for a broker that does not answer, or for a queue that no worker serves."""
MOST_DEATHS = 3
_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_IN_TRANSIT = 5
"""A step that has just left its queue is not held yet."""


@dataclass
class RemoteStep:
    key: str
    queue: str
    message: dict[str, object]
    last_seen: float = 0.0
    deaths: int = 0


class Dispatcher:
    """It has a thread of its own, so that steps stay wanted while the run's process is busy with another."""

    def __init__(self, broker: Broker, warn: Callable[[str], None]) -> None:
        self.unsent: SimpleQueue[RemoteStep] = SimpleQueue()
        self.ended: SimpleQueue[tuple[str, Report]] = SimpleQueue()
        self._broker, self._celery, self._warn = broker, celery_app(broker.url), warn
        self._sent: dict[str, RemoteStep] = {}
        self._unserved_since: dict[str, float] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Call off what is unfinished, and give the workers time to store the replies in flight."""
        self._closed.set()
        self._thread.join()
        deadline = time.monotonic() + 2 * GRACE_SECONDS
        with suppress(RedisError):
            self._broker.release("wanted", self._sent)
            while self._broker.current("held", self._sent) and time.monotonic() < deadline:
                time.sleep(TICK_SECONDS)
        self._celery.close()

    def _work(self) -> None:
        checked = time.monotonic()
        while not self._closed.wait(TICK_SECONDS):
            try:
                while not self.unsent.empty():
                    self._send(self.unsent.get())
                for ticket, report in self._broker.reports(self._sent).items():
                    self._settle(ticket, report)
                if time.monotonic() - checked > _SECONDS_BETWEEN_CHECKS:
                    self._broker.renew("wanted", self._sent)
                    queues = {step.queue for step in self._sent.values()}
                    self._replace_lost(queues)
                    self._check_served(queues)
                    checked = time.monotonic()
            except (RedisError, OperationalError) as error:
                if time.monotonic() - checked > PATIENCE_SECONDS:
                    self._fail(
                        f"Redis has not answered for {PATIENCE_SECONDS} s ({error}). Start it, and run again."
                    )
            except Exception as error:
                # Were this thread to end, the run would wait for ever.
                self._fail(f"The workers could not be followed: {error!r}")

    def _send(self, step: RemoteStep) -> None:
        ticket, step.last_seen = str(uuid.uuid4()), time.monotonic()
        self._sent[ticket] = step
        self._broker.renew("wanted", [ticket])
        self._celery.send_task(TASK, kwargs=step.message, task_id=ticket, queue=step.queue, retry=False)

    def _settle(self, ticket: str, report: Report) -> None:
        step = self._sent.pop(ticket)
        if any(report.values()):
            self.ended.put((step.key, report))
        else:
            self.unsent.put(step)
        with suppress(RedisError):
            self._broker.release("wanted", [ticket])

    def _replace_lost(self, queues: set[str]) -> None:
        waiting = [self._broker.waiting(queue) for queue in queues]
        alive = self._broker.current("held", self._sent).union(*waiting)
        for ticket, step in list(self._sent.items()):
            if ticket in alive:
                step.last_seen = time.monotonic()
            elif time.monotonic() - step.last_seen > _SECONDS_IN_TRANSIT:
                step.deaths += 1
                self._warn(f"{step.key}: no sign of its worker for over {LEASE_SECONDS} s.")
                error = f"{step.key} lost its worker {MOST_DEATHS} times. See the workers' logs and memory."
                self._settle(ticket, Report(error=error) if step.deaths >= MOST_DEATHS else Report())

    def _check_served(self, queues: set[str]) -> None:
        unserved, now = queues - self._broker.current("served", queues), time.monotonic()
        self._unserved_since = {queue: self._unserved_since.get(queue, now) for queue in unserved}
        for queue, since in self._unserved_since.items():
            message = f"No worker serves the {queue} queue. Start one with `emobench worker --queue {queue}`."
            if since == now:
                self._warn(f"{message} Waiting for up to {PATIENCE_SECONDS} s.")
            if now - since >= PATIENCE_SECONDS:
                self._fail(message, queue)

    def _fail(self, message: str, queue: str | None = None) -> None:
        for ticket, step in list(self._sent.items()):
            if queue in (None, step.queue):
                self._settle(ticket, Report(error=message))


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
