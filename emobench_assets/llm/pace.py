"""Finding how many requests a service takes at once, from how it answers them.

The limit triples with each wave of replies until the service objects. A refusal takes one place away, and the limit
then rises slowly at first, so that about one request in fifty tests it again.
"""

from dataclasses import dataclass
from math import inf
from statistics import fmean, median

from emobench_assets.llm.base import ThrottledError, TimedOutError, TransientError

FIRST_LIMIT = 3
# Places that one reply adds: at most, after a server's error, and after a refusal.
_FASTEST, _AFTER_ERROR, _SLOWEST = 2.0, 0.1, 0.002
_ACCELERATION = 2 ** (1 / 8)
_MOST_GROWTH = 3
_GROUP = 16
# As multiples of the time that a reply takes when it does not have to queue.
_QUEUED, _LONGEST_WAIT = 2, 3
_LAST_SECONDS = 3.0


@dataclass(frozen=True)
class Call:
    """One attempt, as it was when it was sent."""

    number: int
    load: int
    """The attempts in flight, with this one."""
    timeout: float


class Pace:
    """Not thread-safe, and reads no clock."""

    def __init__(self, ceiling: int, is_given: bool, requests: int) -> None:
        """A ceiling that the user has given is used at once, and also where requests have to queue."""
        self._ceiling, self._is_given, self._left = ceiling, is_given, requests
        self._limit = float(ceiling if is_given else min(ceiling, FIRST_LIMIT))
        self._growth = _FASTEST
        self._was_refused = False
        self.sent = self._last_cut = self.last_answered = self._peak_load = 0
        self._unqueued = inf
        """The lowest median time of any group of replies since the last cut."""
        self._group: list[tuple[float, int]] = []
        self._group_size = self.limit

    @property
    def limit(self) -> int:
        return int(self._limit)

    def send(self, load: int, timeout: float) -> Call:
        self.sent += 1
        self._peak_load = max(self._peak_load, load)
        return Call(self.sent, load, timeout)

    def answered(self, call: Call, seconds: float) -> None:
        self._left -= 1
        self.last_answered = max(self.last_answered, call.number)
        if self._is_given:
            self._grow(self._growth, self._ceiling)
        elif call.number > self._last_cut:
            self._group.append((seconds, call.load))
            usual = self._group[0][0] if self._unqueued == inf else self._unqueued
            # No more than would get their replies in this time, even if all that are added have to queue.
            longest = min(_LONGEST_WAIT * usual, call.timeout / 3)
            bound = min(_MOST_GROWTH * self._peak_load, call.load * longest / max(seconds, 1e-6))
            self._grow(self._growth, bound, seconds)
            if len(self._group) >= self._group_size:
                self._look_for_queue()

    def failed(self, error: TransientError, is_retry: bool = False) -> None:
        """Only refusals add up while nothing is answered. Slow failures, one at a time, would take hours to end."""
        is_about_load = isinstance(error, ThrottledError | TimedOutError)
        if is_retry and not is_about_load:
            return  # A sample on which the server always fails counts once.
        self._growth = min(self._growth, _SLOWEST if is_about_load else _AFTER_ERROR)
        if isinstance(error, ThrottledError):
            self._limit, self._was_refused = max(1, self.limit - 1), True
        elif self.last_answered > self._last_cut or not self._last_cut:
            self._cut(self._limit / 2 if isinstance(error, TimedOutError) else self.limit - 1)

    def _grow(self, places: float, bound: float, seconds: float = inf) -> None:
        # At the end of a run, the wait after another refusal would cost more than a further place gains.
        if not (self._was_refused and self._left * seconds / self._limit < _LAST_SECONDS):
            self._limit = max(self._limit, min(self._limit + places, bound, self._ceiling))
        self._growth = min(self._growth * _ACCELERATION, _FASTEST)

    def _look_for_queue(self) -> None:
        """A long reply says nothing, but in a queue even the quickest of a group is slow.

        The cut leaves what the service works on at once. If the replies had only grown longer, the limit is
        back within a few waves, because the usual time is then measured anew.
        """
        times, loads = zip(*self._group, strict=True)
        if min(times) > _QUEUED * self._unqueued:
            self._cut(max(2, 0.9 * fmean(loads) * self._unqueued / median(times)))
            self._unqueued, self._peak_load = inf, 0
        else:
            self._unqueued = min(self._unqueued, median(times))
        self._group, self._group_size = [], min(self.limit, _GROUP)

    def _cut(self, limit: float) -> None:
        self._limit, self._last_cut = max(1, min(self._limit, limit)), self.sent
