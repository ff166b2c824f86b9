"""A limit on spending, and keeping the models that share it level with each other."""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Collection, Mapping
from math import inf

from emobench_assets.llm.base import Request, RunStoppedError
from emobench_assets.llm.threads import Stopping

_MARGIN = 4
"""A request in flight may cost this many times the most that one has cost."""


class CapSpentError(RunStoppedError):
    """Asking again under the same cap would buy nothing."""


class Budget:
    """A limit in dollars, which several runs and their threads may share."""

    def __init__(self, limit: float, spent: float = 0.0, takes_forecasts: bool = False) -> None:
        """A reply whose cost is unknown stops the run, unless the budget takes its forecast instead."""
        self.limit, self.spent, self.takes_forecasts = limit, spent, takes_forecasts
        self._unpriced = False
        self.dearest: float | None = None
        self._reserved: dict[int, float] = {}
        """The forecast of each request in flight."""
        self._largest_forecast = 0.0
        """Of those that have cost something. A request with a larger one counts as so many times the dearest."""
        self._changed = threading.Condition()

    def add(self, dollars: float | None, forecast: float | None = None) -> None:
        with self._changed:
            self.spent += dollars or 0.0
            self._unpriced |= dollars is None
            self.dearest = max(self.dearest or 0.0, dollars or 0.0)
            if dollars and forecast:
                self._largest_forecast = max(self._largest_forecast, forecast)

    def reserve(self, request: Request, forecast: float | None, least: int, stopping: Stopping) -> bool:
        """Wait until the money covers this request beside those in flight, or there are none. False if stopped.

        So a run slows down near its limit, and passes it by one request. Until a cost is known, `least` may start,
        if the money covers their forecasts.
        """
        with self._changed:
            while not stopping.is_set():
                if self._is_unknown(forecast):
                    unknown = list(filter(self._is_unknown, self._reserved.values()))
                    is_covered = _MARGIN * sum(unknown) < self.limit - self.spent
                    has_room = not unknown or (len(unknown) < least and is_covered)
                else:
                    largest = self._largest_forecast or inf
                    in_flight = sum(max(1, cost / largest) for cost in self._reserved.values())
                    has_room = not self._reserved or in_flight < self.requests_left
                if has_room:
                    self._reserved[id(request)] = forecast or 0.0
                    return True
                self._changed.wait(0.1)
        return False

    def release(self, request: Request) -> None:
        with self._changed:
            self._reserved.pop(id(request), None)
            self._changed.notify_all()

    def _is_unknown(self, forecast: float | None) -> bool:
        """A call that was free says nothing of one that has a price."""
        return self.dearest is None or bool(forecast and not self._largest_forecast)

    @property
    def requests_left(self) -> float:
        """How many more the money is all but sure to cover."""
        if self.dearest is None:
            return 0
        return (self.limit - self.spent) / (_MARGIN * self.dearest) if self.dearest else inf

    def check(self) -> None:
        """Stop the run unless another request may be paid for."""
        if self._unpriced:
            raise RunStoppedError(
                "a reply came without token counts, so its cost is unknown and --max-cost cannot be kept. "
                "With a price, run again to count such replies by their forecast, which leaves out reasoning."
            )
        if self.spent >= self.limit:
            raise CapSpentError(f"the budget of ${self.limit:g} is spent (${self.spent:.6g} so far).")


Rank = tuple[float, str]
"""A question's place in the order that all models share."""


class Lanes:
    """What the lanes of one run share."""

    def __init__(self, budget: Budget | None) -> None:
        self.changed = threading.Condition()
        self.all: list[Lane] = []
        self._budget = budget

    @property
    def lead(self) -> float:
        """How many questions one may be ahead, so that the money still lets the others catch up."""
        return self._budget.requests_left / len(self.all) if self._budget else inf


class Lane:
    """One model's progress through the shared order of questions. It must take its requests in that order."""

    def __init__(
        self, lanes: Lanes, ranks: Mapping[str, Rank], to_ask: Collection[str], lead: int | None
    ) -> None:
        """`ranks` has all its questions in order, answered or not. It is at most `lead` ahead of the slowest."""
        self.stopping = Stopping()
        self._lanes, self._lead = lanes, lead or inf
        self._ranks = list(ranks.values())
        self._places = {key: place for place, key in enumerate(ranks)}
        self._unfinished = OrderedDict((key, rank) for key, rank in ranks.items() if key in to_ask)
        lanes.all.append(self)

    def wait_for_turn(self, key: str) -> bool:
        """False if the model has stopped meanwhile."""
        with self._lanes.changed:
            while not (self.stopping.is_set() or self._is_due(self._places[key])):
                self._lanes.changed.wait(0.1)
            return not self.stopping.is_set()

    def passed(self, key: str) -> None:
        with self._lanes.changed:
            self._unfinished.pop(key, None)
            self._lanes.changed.notify_all()

    def leave(self) -> None:
        """A model that has ended holds up no other."""
        with self._lanes.changed:
            self._unfinished.clear()
            self._lanes.changed.notify_all()

    def _is_due(self, place: int) -> bool:
        others = (lane._unfinished for lane in self._lanes.all if lane is not self)
        slowest = min((next(iter(left.values())) for left in others if left), default=self._ranks[place])
        ahead = place - bisect_left(self._ranks, slowest)
        return self._ranks[place] <= slowest or ahead + 1 <= min(self._lead, max(1, self._lanes.lead))
