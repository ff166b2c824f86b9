"""The requests still to be sent to a service, and whether it is worth asking."""

import random
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from emobench_assets.llm.base import Reply, Request

PROBES = 8
LONGEST_BELIEVED_STREAK = 8


@dataclass(frozen=True)
class Ticket:
    """A request that a worker has taken from the backlog. `number` counts the tickets taken so far."""

    request: Request
    is_probe: bool
    number: int


@dataclass(frozen=True)
class Doubt:
    """When a request's first suspect reply came: its ticket's number, and how many had been taken and answered."""

    number: int
    taken: int
    answered: int


@dataclass(frozen=True)
class SuspectReply:
    """The last reply of a request that came back empty or blocked at every try, as also happens in an outage."""

    request: Request
    reply: Reply
    since: Doubt


class Backlog:
    """The requests still to be sent, and whether the service is worth asking.

    Several failures in a row may mean a broken service, or only a stretch of samples that it rejects. To tell
    which, the requests after a failure are probes, drawn from anywhere in the backlog. Only failed probes stop a run.

    A suspect reply raises the same question, and a stored reply is never asked again. So each is held back until
    the service has answered a request that was begun after it.
    """

    def __init__(self, requests: Iterable[Request], workers: int, keeps_order: bool = False) -> None:
        """`keeps_order` is for requests that are already in random order: the next is as good a probe as any."""
        self._keeps_order = keeps_order
        self.taken = self.open = self._open_probes = 0
        self._latest_answered = 0
        self._answered: list[int] = []
        self._waiting = deque(requests)
        self._held: list[SuspectReply] = []
        self._workers = workers
        self._is_probing = False
        self._retrying: set[int] = set()
        self._failed_probes = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()

    @property
    def has_answered(self) -> bool:
        return self._latest_answered > 0

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def may_take(self) -> bool:
        """A probe's reply is awaited before the next is sent, unless there are several workers."""
        return not self._is_probing or self._open_probes < self._workers

    def take(self) -> Ticket | None:
        with self._lock:
            if not self._waiting:
                return None
            is_in_doubt = self._is_probing or self._retrying
            index = self._random.randrange(len(self._waiting)) if is_in_doubt and not self._keeps_order else 0
            request = self._waiting[index]
            del self._waiting[index]
            self.taken += 1
            self.open += 1
            self._open_probes += self._is_probing
            return Ticket(request, self._is_probing, self.taken)

    def ended(self, ticket: Ticket) -> None:
        with self._lock:
            self.open -= 1
            self._open_probes -= ticket.is_probe
            self._retrying.discard(ticket.number)

    def answered(self, ticket: Ticket) -> tuple[list[SuspectReply], list[SuspectReply]]:
        """Returns the held replies that are now known to be real, and those of an outage, which are asked again."""
        with self._lock:
            self._is_probing, self._failed_probes = False, 0
            self._latest_answered = max(self._latest_answered, ticket.number)
            self._answered.append(ticket.number)
            ended = [suspect for suspect in self._held if suspect.since.taken < ticket.number]
            was_outage = len(self._held) > LONGEST_BELIEVED_STREAK
            self._held = [suspect for suspect in self._held if suspect.since.taken >= ticket.number]
            if not was_outage:
                return ended, []
            self._waiting.extendleft(suspect.request for suspect in ended)
            return [], ended

    def stumbled(self, ticket: Ticket) -> None:
        """A call has failed, and may be tried again. Until its request ends, the next are drawn from anywhere.

        Samples that always fail are often neighbours: a run that resumes begins with all of them.
        """
        with self._lock:
            self._retrying.add(ticket.number)

    def failed(self, ticket: Ticket) -> None:
        with self._lock:
            self._is_probing = True
            self._failed_probes += ticket.is_probe

    def doubt(self, ticket: Ticket) -> Doubt:
        return Doubt(ticket.number, self.taken, len(self._answered))

    def hold(self, suspect: SuspectReply) -> bool:
        """False if there is no need: the service has answered a later request in the meantime."""
        with self._lock:
            if suspect.since.taken < self._latest_answered:
                return False
            self._held.append(suspect)
            return True

    def release(self) -> tuple[list[SuspectReply], bool]:
        """The suspect replies that are still held when the run ends, and whether they look like an outage.

        No request is begun after the last, so here one counts that was sent after a suspect and answered after it.
        """
        with self._lock:
            held, self._held = self._held, []
            doubts = (suspect.since for suspect in held)
            streak = sum(all(n < doubt.number for n in self._answered[doubt.answered :]) for doubt in doubts)
            return held, streak > LONGEST_BELIEVED_STREAK

    @property
    def hopeless(self) -> bool:
        # A service that has worked may be in a short outage, and is given two more waves.
        patience = max(PROBES, 2 * self._workers) if self.has_answered else PROBES
        return self._failed_probes >= patience and bool(self._waiting)
