"""A limit on spending, checked before each request."""

import threading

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
