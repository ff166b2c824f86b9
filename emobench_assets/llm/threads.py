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
        except BaseException:
            for event in stopping:
                event.set()
            grace = max(GRACE_SECONDS, *(event.reply_seconds for event in stopping))
            if grace > GRACE_SECONDS:
                logger.warning(
                    "Waiting up to %.0f s for the replies in flight. Press Ctrl-C again to give them up.",
                    grace,
                )
            deadline = time.monotonic() + grace
            for end in self._ended:
                end.wait(max(0.0, deadline - time.monotonic()))
            raise
