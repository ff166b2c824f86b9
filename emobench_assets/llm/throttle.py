"""When a request may be sent, and how long a failed one waits."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from emobench_assets.llm.base import CallError, Reply, ThrottledError, TransientError
from emobench_assets.llm.pace import Call, Pace
from emobench_assets.llm.rate_limits import allowances
from emobench_assets.llm.threads import Stopping

FIRST_DELAY = 0.5
LONGEST_DELAY = 60.0
LONGEST_RETRY_AFTER = 300.0
SPENDING_WINDOW = 600.0
_FORGETTING = 0.999
_SHORTEST_OUTAGE = 6
"""Fewer failures in a row may be only samples on which the server always fails."""


class SpendingRateError(ThrottledError):
    """A limit on what is spent within ten minutes. It passes, however long the service says to wait."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message, retry_after and min(retry_after, LONGEST_RETRY_AFTER))


def delay(error: CallError, attempt: int) -> float:
    """Seconds to wait after failed attempt number `attempt`, counted from 0."""
    asked = error.retry_after if isinstance(error, TransientError) else None
    # Rate limits are mostly by the minute, which the default retries must outlast, however short the asked wait.
    is_limit = isinstance(error, ThrottledError) or asked is not None
    growth = 3.0 ** (attempt + (asked is None)) if is_limit else 2.0**attempt
    backoff = min(FIRST_DELAY * growth, LONGEST_DELAY)
    if isinstance(error, SpendingRateError):
        backoff = min(FIRST_DELAY * 4.0 ** (attempt + 1), SPENDING_WINDOW)
    return max(asked or 0.0, backoff / 2) + random.uniform(0, backoff / 2)


@dataclass
class Attempt:
    """What the throttle is told of a call."""

    headers: dict[str, str] = field(default_factory=dict)
    reply: Reply | None = None


class Throttle:
    """Holds threads back to a `Pace`, and to the rate limits that the service announces.

    A request has a place from `enter` to `leave`, except while it rests before a retry. Until a later call is
    answered it still holds new ones back, so that an outage does not use up the retries of the whole backlog.
    """

    def __init__(self, pace: Pace, stopping: Stopping) -> None:
        self._pace, self._stopping = pace, stopping
        self._placed = self._rested = self.in_flight = 0
        self._resting: list[int] = []
        """For each, the number of the last call that was sent before it began to rest."""
        self._tokens = 0, 0
        self._allowed: dict[str, tuple[int, int, float]] = {}
        """By header: the call that told of it, the number of the last call that it allows, and when it lapses."""
        self._changed = threading.Condition()

    def wait_for_room(self, is_ready: Callable[[], bool]) -> bool:
        """For a new request, which comes after those that have rested. False if the run has stopped."""

        def has_room() -> bool:
            in_doubt = sum(since >= self._pace.last_answered for since in self._resting)
            most = max(2 * self._pace.limit, _SHORTEST_OUTAGE)
            return not self._rested and self._placed + in_doubt < most and is_ready()

        with self._changed:
            return self._wait(has_room)

    def enter(self) -> bool:
        """Wait for a place. False if the run has stopped."""
        with self._changed:
            has_place = self._wait(lambda: True)
            self._placed += has_place
            return has_place

    def leave(self) -> None:
        with self._changed:
            self._placed -= 1
            self._changed.notify_all()

    def rest(self, seconds: float) -> bool:
        """Give the place up for so long, and wait for another. False if the run has stopped."""
        with self._changed:
            self._resting.append(since := self._pace.sent)
            self.leave()
        self._stopping.wait(seconds)
        with self._changed:
            self._rested += 1
            has_place = self.enter()
            self._rested -= 1
            self._resting.remove(since)
            self._placed += not has_place  # It leaves once more.
            self._changed.notify_all()
            return has_place

    @contextmanager
    def attempt(self, timeout: float, is_retry: bool) -> Iterator[Attempt]:
        with self._changed:
            self.in_flight += 1
            call, attempt, began = self._pace.send(self.in_flight, timeout), Attempt(), time.monotonic()
        try:
            yield attempt
        except TransientError as error:
            with self._changed:
                self._pace.failed(error, is_retry)
            raise
        finally:
            with self._changed:
                self.in_flight -= 1
                if reply := attempt.reply:
                    self._pace.answered(call, seconds := time.monotonic() - began)
                    self._tokens = reply.input_tokens or 0, reply.output_tokens or 0
                    slowest = max(self._stopping.reply_seconds * _FORGETTING, 2 * seconds)
                    self._stopping.reply_seconds = min(slowest, timeout)
                self._note_allowances(call, attempt.headers)

    def _note_allowances(self, call: Call, headers: Mapping[str, str]) -> None:
        """A limit that lasts too long to wait for is left to the service's refusal, which says what is used up."""
        for name, requests, seconds in allowances(headers, *self._tokens):
            if call.number > self._allowed.get(name, (0,))[0] and seconds <= LONGEST_RETRY_AFTER:
                self._allowed[name] = call.number, call.number + requests, time.monotonic() + seconds

    def _wait(self, is_ready: Callable[[], bool]) -> bool:
        while not self._stopping.is_set():
            if self._placed < self._pace.limit and self._is_allowed() and is_ready():
                return True
            self._changed.wait(0.05)
        return False

    def _is_allowed(self) -> bool:
        sent, now = self._pace.sent + self._placed - self.in_flight, time.monotonic()
        return all(sent < last or lapses < now for _, last, lapses in self._allowed.values())
