"""Pauses the calls to an endpoint that is down, and lets one at a time find out whether it is back.

A trial waits between its tries, so the wait is neither a part of its time limit nor of its latency.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from ai_eval.core.failures import Failure, Remedy
from ai_eval.trial.traffic import Traffic

_FIRST_GAP = 0.1
_MAX_GAP = 5.0
_POLL_SECONDS = 0.05
# A failure that passes sooner than this is not worth a line in the progress display.
_SHOWN_AFTER = 0.5
# One case can make a server fail. It takes this many in a row to show that the server is down.
_FAILING_CASES_OF_AN_OUTAGE = 2


class Pause(NamedTuple):
    """An endpoint that calls are waiting for, with the seconds that they have waited and may wait."""

    endpoint: str
    waited: int
    limit: float


class _Outage(Struct):
    began: float
    next_probe: float
    gap: float = _FIRST_GAP


class Outages:
    """Knows which endpoints have answered in this run, and which are down now."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._answered: set[str] = set()
        self._down: dict[str, _Outage] = {}
        self._succeeded_at: dict[str, float] = {}
        self._failing_since: dict[str, dict[str, float]] = defaultdict(dict)
        """For each endpoint, the cases whose latest try got a 500 or lost its connection, and since when."""
        self._lock = threading.Lock()

    def learn_from(self, traffic: Traffic, case: str) -> None:
        """Takes in a try that has ended. An outage is over once its endpoint has worked."""
        self._answered.update(traffic.answered)
        with self._lock:
            for endpoint, sent_at in traffic.succeeded_at.copy().items():
                self._succeeded_at[endpoint] = max(sent_at, self._succeeded_at.get(endpoint, sent_at))
            for endpoint in traffic.working.copy():
                self._failing_since[endpoint].pop(case, None)
                self.end(endpoint)

    def fails_for_all(self, failure: Failure, case: str) -> bool:
        """Notes a case's 500 or lost connection, and returns whether the endpoint is to blame.

        It is if it has worked, and several cases have begun to fail since. A case that went on failing
        while others worked is a bad case, and shows nothing about the endpoint.
        """
        if self.timeout <= 0 or not failure.may_be_outage:
            return False
        with self._lock:
            failing_since = self._failing_since[failure.endpoint]
            failing_since.setdefault(case, time.monotonic())
            succeeded_at = self._succeeded_at.get(failure.endpoint, math.inf)
            # A case is listed when it begins to fail, so the newest are the last.
            newest = islice(reversed(failing_since.values()), _FAILING_CASES_OF_AN_OUTAGE)
            return sum(since > succeeded_at for since in newest) == _FAILING_CASES_OF_AN_OUTAGE

    def has_worked(self, endpoint: str) -> bool:
        """Returns whether any request to the endpoint has succeeded in this process."""
        return endpoint in self._succeeded_at

    def end(self, endpoint: str) -> None:
        """Ends an outage, because a call that waited for it has worked."""
        self._down.pop(endpoint, None)

    def is_outage(self, failure: Failure) -> bool:
        """Returns whether the failure is one to wait out. An address that never answered is not."""
        has_gone_away = failure.remedy is Remedy.RECONNECT and failure.endpoint in self._answered
        return self.timeout > 0 and (failure.remedy is Remedy.WAIT or has_gone_away)

    def wait_for_turn(self, failure: Failure, waiting_since: float) -> Generator[float, Any, bool]:
        """Yields seconds to wait, and returns whether to try again.

        That is so when the endpoint is back, or it is this call's turn to ask. `waiting_since` is when the
        call first failed, which bounds the wait of a request that fails although others work.
        """
        now = time.monotonic()
        with self._lock:
            outage = self._down.setdefault(failure.endpoint, _Outage(now, now + _FIRST_GAP))
            deadline = min(outage.began, waiting_since) + self.timeout
            earliest = now + (failure.retry_after or 0)
            if earliest >= deadline:
                return False
            outage.next_probe = max(outage.next_probe, earliest)
        while time.monotonic() < deadline:
            yield _POLL_SECONDS
            if self._down.get(failure.endpoint) is not outage or self._take_turn(outage):
                return True
        return False

    def _take_turn(self, outage: _Outage) -> bool:
        with self._lock:
            now = time.monotonic()
            if now < outage.next_probe:
                return False
            outage.gap = min(2 * outage.gap, _MAX_GAP, self.timeout / 10)
            outage.next_probe = now + outage.gap
            return True

    def pauses(self) -> list[Pause]:
        """Returns the endpoints that are being waited for."""
        now = time.monotonic()
        return [
            Pause(endpoint or "an endpoint", math.floor(now - outage.began), self.timeout)
            for endpoint, outage in self._down.copy().items()
            if _SHOWN_AFTER < now - outage.began < self.timeout
        ]
