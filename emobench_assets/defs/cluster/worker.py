"""A Celery worker that executes the steps of one queue, each for as long as its run wants it."""

import _thread
import importlib
import logging
import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg
from celery import signals
from redis import RedisError

from emobench_assets.defs.cluster.broker import LEASE_SECONDS, TASK, Broker, Report, celery_app
from emobench_assets.defs.cluster.executor import execute_step, only_own_interrupts
from emobench_assets.errors import EmobenchError
from emobench_assets.media.decoded import free_decoded

_SECONDS_BETWEEN_CHECKS = 0.25
_CELERY_SETTINGS = {
    # A busy worker must leave the next step in the queue, for whichever worker is free first.
    "worker_disable_prefetch": True,
    "worker_prefetch_multiplier": 1,
    "worker_enable_remote_control": False,
    "worker_redirect_stdouts": False,
    "broker_connection_max_retries": None,
    "task_ignore_result": True,
}
_WARM = {
    "api": ("openai.resources.chat",),
    "gpu": ("emobench_assets.llm.local.engine",),
}
"""Slow imports that are made once, before the processes that take steps are forked."""

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, instance: dg.DagsterInstance, broker: Broker, queue: str, verbose: bool) -> None:
        self._instance, self._broker, self._queue, self._verbose = instance, broker, queue, verbose
        self._name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
        self._is_leaving = multiprocessing.RawValue("b", False)

    def serve(self, concurrency: int) -> int:
        """Returns the exit status, once Ctrl-C or SIGTERM has stopped the worker."""
        for module in ("emobench_assets.definitions", *_WARM[self._queue]):
            with suppress(ImportError):
                importlib.import_module(module)
        app = celery_app(self._broker.url)
        app.conf.update(_CELERY_SETTINGS)

        @app.task(name=TASK, bind=True)  # type: ignore[untyped-decorator]
        def step(task: Any, **message: Any) -> None:
            with only_own_interrupts(), self._holding(task.request.id):
                self._take(task.request.id, message)

        def announce(**_: Any) -> None:
            with suppress(RedisError):
                self._broker.renew("served", [self._queue])

        def hold(request: Any, **_: Any) -> None:
            # The step may have to wait while the last one's process frees a GPU.
            self._broker.renew("held", [request.id])

        def greet(sender: Any, **_: Any) -> None:
            # Celery's own timer would leave a GPU idle for up to 5 s before it replaced an ended process.
            sender.timer.call_repeatedly(_SECONDS_BETWEEN_CHECKS, sender.pool.maintain_pool)
            announce()
            log.info("%s is ready, for %d at a time. Ctrl-C stops it.", self._name, concurrency)

        def leave(**_: Any) -> None:
            self._is_leaving.value = True

        signals.worker_ready.connect(greet)
        signals.heartbeat_sent.connect(announce)
        signals.task_received.connect(hold)
        signals.worker_shutting_down.connect(leave)
        worker = app.Worker(
            hostname=self._name,
            queues=[self._queue],
            concurrency=concurrency,
            # After a CUDA fault, every later CUDA call of that process fails.
            max_tasks_per_child=1 if self._queue == "gpu" else None,
            loglevel="INFO" if self._verbose else "WARNING",
            quiet=True,
            without_gossip=True,
            without_mingle=True,
        )
        worker.start()
        return 0 if self._is_leaving.value else 1

    def _take(self, ticket: str, message: dict[str, Any]) -> None:
        if not self._broker.current("wanted", [ticket]):
            self._broker.report(ticket, Report())
            return
        label = f"run {message['run_id'][:8]}, {message['step_key']}"
        log.info("%s: started.", label)
        try:
            events = execute_step(self._instance, message, "DEBUG" if self._verbose else "CRITICAL")
            report, ending = Report(events=events), "ended"
        except dg.DagsterExecutionInterruptedError:
            report, ending = Report(), "stopped"
        except Exception as error:
            # Dagster wraps a resource's error in one that names only the resource.
            cause = getattr(error, "user_exception", None) or error
            ending = str(cause) if isinstance(cause, EmobenchError) else f"{type(cause).__name__}: {cause}"
            report = Report(error=f"Worker {self._name}: {ending}")
        free_decoded()
        with suppress(RedisError):
            self._broker.report(ticket, report)
        log.info("%s: %s.", label, ending.rstrip("."))

    @contextmanager
    def _holding(self, ticket: str) -> Iterator[None]:
        """Keeps the step's lease, and interrupts the step once, when it is no longer to be done here."""
        ended = threading.Event()

        def watch() -> None:
            wanted_until, is_stopping = time.monotonic() + LEASE_SECONDS, False
            while not ended.wait(_SECONDS_BETWEEN_CHECKS):
                with suppress(RedisError):
                    self._broker.renew("held", [ticket])
                    is_wanted = self._broker.current("wanted", [ticket])
                    wanted_until = time.monotonic() + LEASE_SECONDS if is_wanted else 0
                if not is_stopping and (self._is_leaving.value or time.monotonic() > wanted_until):
                    is_stopping = True
                    _thread.interrupt_main()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            with suppress(RedisError):
                self._broker.release("held", [ticket])
