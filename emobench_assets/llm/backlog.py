"""The requests still to be asked, and whether the service is worth asking.

A row of failures may be a broken service or a stretch of samples that it rejects. To tell which, the requests
that follow a failure are probes, drawn from anywhere in the backlog. Only failed probes stop a run.

Doubtful replies raise the same question, and a stored reply is never asked again. So each is held until the
service has answered a request that was begun after it.
"""

import random
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from emobench_assets.llm.base import Reply, Request

PROBES = 8
LONGEST_BELIEVED_STREAK = 8


@dataclass(frozen=True)
class Turn:
    request: Request
    is_probe: bool
    number: int


@dataclass(frozen=True)
class Doubt:
    """A request that got a doubtful reply at every try, and the last of these."""

    request: Request
    reply: Reply
    since: int
    """How many turns had been taken when the first of them came."""


class Backlog:
    def __init__(self, requests: Iterable[Request], workers: int, keeps_order: bool = False) -> None:
        """An order that is a draw's is kept: the next request is as good a probe as any."""
        self._keeps_order = keeps_order
        self.taken = 0
        self._latest_answered = 0
        self._waiting = deque(requests)
        self._held: list[Doubt] = []
        self._workers = workers
        self._doubting = False
        self._failed_probes = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()

    @property
    def has_answered(self) -> bool:
        return self._latest_answered > 0

    def take(self) -> Turn | None:
        with self._lock:
            if not self._waiting:
                return None
            index = (
                self._random.randrange(len(self._waiting)) if self._doubting and not self._keeps_order else 0
            )
            request = self._waiting[index]
            del self._waiting[index]
            self.taken += 1
            return Turn(request, self._doubting, self.taken)

    def answered(self, turn: Turn) -> tuple[list[Doubt], list[Doubt]]:
        """The doubts that this ends: those to be believed, and those of an outage, which are asked anew."""
        with self._lock:
            self._doubting, self._failed_probes = False, 0
            self._latest_answered = max(self._latest_answered, turn.number)
            ended = [doubt for doubt in self._held if doubt.since < turn.number]
            was_outage = len(self._held) > LONGEST_BELIEVED_STREAK
            self._held = [doubt for doubt in self._held if doubt.since >= turn.number]
            if not was_outage:
                return ended, []
            self._waiting.extendleft(doubt.request for doubt in ended)
            return [], ended

    def failed(self, turn: Turn) -> None:
        with self._lock:
            self._doubting = True
            self._failed_probes += turn.is_probe

    def hold(self, doubt: Doubt) -> bool:
        """False if there is no need: the service has answered a later request in the meantime."""
        with self._lock:
            if doubt.since < self._latest_answered:
                return False
            self._held.append(doubt)
            return True

    def release(self) -> list[Doubt]:
        """What is still held when the asking ends."""
        with self._lock:
            held, self._held = self._held, []
            return held

    @property
    def hopeless(self) -> bool:
        # A service that has worked may be in a short outage, and is given two more waves.
        patience = max(PROBES, 2 * self._workers) if self.has_answered else PROBES
        return self._failed_probes >= patience and bool(self._waiting)
