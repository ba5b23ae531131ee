"""The recorded replies that can answer a suite's model calls."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct, field

from ai_eval.core.trial import Reply
from ai_eval.util.values import digest, to_json

Request = dict[str, Any]
"""All that decides a model's answer, as JSON values."""
API = "$api"
"""The key, in a request that was seen on the wire, for the name of its wire format."""


def set_aside(request: Request, volatile: Sequence[re.Pattern[str]]) -> Request:
    """Returns the request with a mark in place of each text that a pattern matches."""

    def mark(text: str) -> str:
        for pattern in volatile:
            text = pattern.sub(lambda match: match[0] and "<volatile>", text)
        return text

    return to_json(request, mark) if volatile else request


def url_of(request: Request) -> str:
    """Returns the URL of a request on the wire or of our own client. Other requests have none."""
    url = request.get("url" if API in request else "endpoint")
    return url if isinstance(url, str) else ""


def request_digest(request: Request, volatile: Sequence[re.Pattern[str]] = ()) -> str:
    """Returns the digest by which a request finds its reply. Text that is `volatile` is no part of it."""
    request = set_aside(request, volatile)
    if API not in request:
        return digest(request)
    # The order of keys is kept, since a model fills a schema in that order.
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:12]


class Recordings(Struct):
    """One suite's earlier replies, and what to do with a request that they lack."""

    explain_miss: Callable[[Request, str, int], str] | None = None
    """If set, such a request is an error. This takes the request, case and attempt, and gives the message."""
    record: Callable[[str, int, list[tuple[Request, Reply]]], None] | None = None
    """If set, this is given each trial's case, attempt and model calls, to write to a cassette."""
    live: Sequence[str] = ()
    """The starts of URLs whose replies are never stored or reused."""
    volatile: Sequence[re.Pattern[str]] = ()
    keeps_requests: bool = False
    """Whether each trial is stored with its subject's requests."""
    predates_wire: bool = False
    """Whether the replies are from a file of format 1, which lacks the calls that are seen on the wire."""
    has_wire_calls: bool = False
    """Whether the cassette holds any call that was seen on the wire."""
    code_digests: dict[Any, str] = field(default_factory=dict)
    """The digests of the functions and classes that requests went to, each taken once in a run."""
    _replies: dict[tuple[int, str], dict[str, list[Reply]]] = field(default_factory=dict)
    """The replies by attempt and request digest, and then by case."""
    _outlines: dict[str, list[str]] = field(default_factory=dict)
    """The outlines of the requests that each case made in its first attempt."""
    _subject_digests: dict[tuple[str, int], set[str]] = field(default_factory=dict)
    """The digests of the subject's requests, by case, for the first two attempts."""

    @property
    def replays_format_1(self) -> bool:
        """Whether a cassette of format 1 must answer, so that requests are matched as it recorded them.

        Under reuse they are matched as today, since there a miss only costs a live call.
        """
        return self.predates_wire and self.explain_miss is not None

    def add(self, case: str, attempt: int, reply: Reply) -> None:
        by_case = self._replies.setdefault((attempt, reply.digest), {})
        by_case.setdefault(case, []).append(reply)
        if attempt <= 2 and not reply.judge:
            self._subject_digests.setdefault((case, attempt), set()).add(reply.digest)
        if attempt == 1 and reply.outline:
            self._outlines.setdefault(case, []).append(reply.outline)

    def varies_by_itself(self, case: str) -> bool:
        """Returns whether two attempts at the case, by the same code, had no request in common."""
        first, second = (self._subject_digests.get((case, attempt)) for attempt in (1, 2))
        return bool(first and second and first.isdisjoint(second))

    def outlines_of(self, case: str) -> Sequence[str]:
        return self._outlines.get(case, ())

    def find(self, case: str, attempt: int, digest: str, occurrence: int) -> Reply | None:
        """Returns the reply to a request that the trial has already made `occurrence` times.

        A case with no such reply of its own takes another case's, since it may have been renamed.
        """
        by_case = self._replies.get((attempt, digest), {})
        replies = by_case.get(case) or by_case.get("", [])
        if not replies and not self.volatile:  # Otherwise two cases could differ in just what is set aside.
            replies = next(iter(by_case.values()), [])
        return replies[occurrence] if occurrence < len(replies) else None
