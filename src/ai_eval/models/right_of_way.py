"""Lets a request that is being sent go before the replies that have come in.

Sending takes several system calls, and at each a thread loses the GIL. If replies arrive together, every
thread would work through its reply before any had sent its next request. They would fall into lockstep,
and wait for each other after every call. With requests first, they spread out and stay apart.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

_MAX_SECONDS_TO_GIVE_WAY = 0.005
"""A sender may be stuck, as on a slow connection, and must not hold up a reply for long."""

_sending_threads: set[int] = set()
_request_sent = threading.Lock()
"""A lock used as a signal: a sender releases it to wake one waiting thread.

It is no `Condition`, because the engine interrupts an overdue thread anywhere, which could leave one locked.
"""


@contextmanager
def sending() -> Iterator[None]:
    """Marks a block that sends a request and gets its response. Leaving it gives way to other senders."""
    _sending_threads.add(threading.get_ident())
    try:
        yield
    finally:
        _sending_threads.discard(threading.get_ident())
    if _sending_threads:
        _request_sent.acquire(blocking=False)  # Only a request that is sent from now on counts.
        _request_sent.acquire(timeout=_MAX_SECONDS_TO_GIVE_WAY)


@cache
def with_sent_signal(connection_class: Any) -> Any:
    """Returns a subclass of urllib3's connection that signals when its request has been sent."""

    class Connection(connection_class):  # type: ignore[misc]
        def getresponse(self, **options: Any) -> Any:
            _sending_threads.discard(threading.get_ident())
            with suppress(RuntimeError):  # It is released already.
                _request_sent.release()
            return super().getresponse(**options)

    return Connection
