"""Sees a run's steps through the workers, and sends a step again when its worker is gone."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from kombu.exceptions import OperationalError
from redis import RedisError

from emobench_assets.defs.cluster.broker import LEASE_SECONDS, TASK, Broker, Report, celery_app
from emobench_assets.llm.workers import GRACE_SECONDS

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
