"""A limit on spending, and keeping the models that share it level with each other."""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Collection, Mapping

from emobench_assets.llm.base import RunStoppedError


class CapSpentError(RunStoppedError):
    """Asking again under the same cap would buy nothing."""


class Budget:
    """A limit in dollars, which several runs and their threads may share."""

    def __init__(self, limit: float, spent: float = 0.0, takes_forecasts: bool = False) -> None:
        """A reply whose cost is unknown stops the run, unless the budget takes its forecast instead."""
        self.limit, self.spent, self.takes_forecasts = limit, spent, takes_forecasts
        self._unpriced = False
        self.dearest: float | None = None
        self._lock = threading.Lock()

    def add(self, dollars: float | None) -> None:
        with self._lock:
            self.spent += dollars or 0.0
            self._unpriced |= dollars is None
            self.dearest = max(self.dearest or 0.0, dollars or 0.0)

    def outlasts(self, requests: int) -> bool:
        """Whether money is left after this many more requests, each costing as much as the most expensive so far."""
        return self.dearest is not None and self.spent + requests * self.dearest < self.limit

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


class Pace:
    """What the lanes of one run share."""

    def __init__(self, budget: Budget | None) -> None:
        self.changed = threading.Condition()
        self.lanes: list[Lane] = []
        self._budget = budget

    @property
    def has_room(self) -> bool:
        """Whether another request may start. Near the cap, all models together get the concurrency of one."""
        in_flight = sum(len(lane.in_flight) for lane in self.lanes)
        is_few = in_flight < max(lane.lead for lane in self.lanes)
        return is_few or self._budget is None or self._budget.outlasts(in_flight)


class Lane:
    """One model's progress through the shared order of questions. It must take its requests in that order."""

    def __init__(self, pace: Pace, ranks: Mapping[str, Rank], to_ask: Collection[str], lead: int) -> None:
        """`ranks` has all its questions in order, answered or not. It may be `lead` questions ahead of the slowest."""
        self.stopping = threading.Event()
        self._pace, self.lead = pace, lead
        self.in_flight: set[str] = set()
        self._ranks = list(ranks.values())
        self._places = {key: place for place, key in enumerate(ranks)}
        self._unfinished = OrderedDict((key, rank) for key, rank in ranks.items() if key in to_ask)
        pace.lanes.append(self)

    def wait_for_turn(self, key: str) -> bool:
        """False if the model has stopped meanwhile."""
        with self._pace.changed:
            while not (self.stopping.is_set() or (self._is_due(self._places[key]) and self._pace.has_room)):
                self._pace.changed.wait(0.1)
            if self.stopping.is_set():
                return False
            self.in_flight.add(key)
            return True

    def passed(self, key: str) -> None:
        with self._pace.changed:
            self._unfinished.pop(key, None)
            self.in_flight.discard(key)
            self._pace.changed.notify_all()

    def leave(self) -> None:
        """A model that has ended holds up no other."""
        with self._pace.changed:
            self._unfinished.clear()
            self.in_flight.clear()
            self._pace.changed.notify_all()

    def _is_due(self, place: int) -> bool:
        others = (lane._unfinished for lane in self._pace.lanes if lane is not self)
        slowest = min((next(iter(left.values())) for left in others if left), default=self._ranks[place])
        return self._ranks[place] <= slowest or place - bisect_left(self._ranks, slowest) < self.lead
