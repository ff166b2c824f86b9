"""Threads that ask, and how they stop."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

GRACE_SECONDS = 3.0

logger = logging.getLogger(__name__)


class Stopping(threading.Event):
    """Once it is set, no further request is sent."""

    reply_seconds = 0.0
    """How long the replies that are in flight may still take."""


class Threads:
    """Any of them may start another."""

    def __init__(self) -> None:
        # Events, not Thread.join: in Python 3.11 an interrupted join marks a running thread as ended.
        self._ended: list[threading.Event] = []

    def start(self, job: Callable[[], None]) -> None:
        def run() -> None:
            try:
                job()
            finally:
                end.set()

        self._ended.append(end := threading.Event())
        try:
            threading.Thread(target=run, name="emobench-ask", daemon=True).start()
        except RuntimeError:
            end.set()
            raise

    def run(self, jobs: Sequence[Callable[[], None]], stopping: Sequence[Stopping]) -> None:
        """Start these, and wait for all. An interrupt sets `stopping`, and waits for the replies that are paid for."""
        try:
            for job in jobs:
                self.start(job)
            for end in self._ended:
                while not end.wait(0.1):  # Only a thread that wakes can notice a signal on every system.
                    pass
        except BaseException as interrupt:
            for event in stopping:
                event.set()
            grace = max(GRACE_SECONDS, *(event.reply_seconds for event in stopping))
            if grace > GRACE_SECONDS:
                way_out = " Press Ctrl-C again to give them up." * isinstance(interrupt, KeyboardInterrupt)
                logger.warning("Waiting up to %.0f s for the replies in flight.%s", grace, way_out)
            self._wait_until(time.monotonic() + grace)
            raise

    def _wait_until(self, deadline: float) -> None:
        """Only Ctrl-C ends this early. A Dagster run has its own kind of interrupt, and may be sent several."""
        for end in self._ended:
            while not end.is_set() and (left := deadline - time.monotonic()) > 0:
                try:
                    end.wait(left)
                except KeyboardInterrupt:
                    raise
                except BaseException:
                    logger.debug("Interrupted again, and still waiting.")
