"""Limits on a whole run: what it may cost, and how fast it may ask."""

import threading
import time

from ai_eval.core.trial import Usage


class Budget:
    """Adds up what a run spends.

    Once `exceeded` gives a reason, no further trial starts. Those in flight finish, since they are paid for.
    """

    def __init__(self, dollars: float | None, spent_earlier: Usage) -> None:
        self.exceeded = ""
        self._dollars = dollars
        self._spent = 0.0
        self._answered_calls = 0
        self._lost_calls = 0
        self._lock = threading.Lock()
        self.add(spent_earlier)

    def add(self, spent: Usage) -> None:
        if self._dollars is None:
            return
        with self._lock:
            self._spent += spent.known_cost or 0
            self._answered_calls += spent.calls - spent.lost_calls
            self._lost_calls += spent.lost_calls
            # A call whose reply was lost may have been charged, so it counts as an average one.
            estimate = self._spent * (1 + self._lost_calls / max(1, self._answered_calls))
            if spent.calls and spent.known_cost is None:
                self.exceeded = (
                    "a model's price is unknown, so `--max-cost` can't hold; add it under `[prices]`"
                )
            elif estimate and estimate >= self._dollars:
                self.exceeded = f"it reached its `--max-cost` of {self._dollars:g} dollars"


class RateLimiter:
    """Spaces requests evenly. A call books one before it starts, and any more that it made afterwards."""

    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next = 0.0
        self._lock = threading.Lock()

    def book(self, requests: int = 1) -> float:
        """Reserves time for the requests, and returns the seconds to wait for the first of them."""
        if not self._gap or requests <= 0:
            return 0.0
        with self._lock:
            now = time.monotonic()
            slot = max(now, self._next)
            self._next = slot + requests * self._gap
        return slot - now
