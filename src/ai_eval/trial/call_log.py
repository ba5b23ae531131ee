"""The model calls of one trial: which can be answered from a recording, and which are to be kept."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.results import Reply

Request = dict[str, Any]
"""All that decides a model's answer, as JSON values."""


@dataclass
class Recordings:
    """One suite's earlier replies. With `explain_miss`, a request that they lack is an error."""

    explain_miss: Callable[[Request, str, int], str] | None = None
    record: Callable[[str, int, list[tuple[Request, Reply]]], None] | None = None
    notes: dict[Any, Any] = field(default_factory=dict)
    """What the makers of requests work out once a run."""
    _by_case: dict[tuple[int, str], dict[str, list[Reply]]] = field(default_factory=dict)

    def add(self, case: str, attempt: int, reply: Reply) -> None:
        self._by_case.setdefault((attempt, reply.digest), {}).setdefault(case, []).append(reply)

    def find(self, case: str, attempt: int, digest: str, occurrence: int) -> Reply | None:
        """The case's own reply, else another's to the same request: a case may have been renamed."""
        by_case = self._by_case.get((attempt, digest), {})
        replies = by_case.get(case) or next(iter(by_case.values()), [])
        return replies[occurrence] if occurrence < len(replies) else None


@dataclass
class PendingCall:
    """A call, from the moment it is made. One that fails never gets a reply, and is not kept."""

    request: Request
    digest: str
    started: float
    reply: Reply | None = None
    replayed: bool = False


class CallLog:
    """The calls of one try at a subject or an evaluator. A try that is retried leaves no trace."""

    def __init__(self, earlier: list[PendingCall]) -> None:
        self.entries: list[PendingCall] = []
        self.occurrences = Counter(entry.digest for entry in earlier)
        self.refusal: CallError | None = None

    @property
    def has_failed_call(self) -> bool:
        return bool(self.refusal) or not all(entry.reply for entry in self.entries)

    def answered(self) -> list[PendingCall]:
        """In the order of asking. Each live one learns how much of its wait it shared with earlier ones."""
        entries = [entry for entry in self.entries if entry.reply]
        busy_until = 0.0
        for entry in entries:
            if entry.reply and not entry.replayed:
                entry.reply.overlap = round(min(entry.reply.seconds, max(0.0, busy_until - entry.started)), 4)
                busy_until = max(busy_until, entry.started + entry.reply.seconds)
        return entries

    @property
    def replayed_seconds(self) -> float:
        replies = [entry.reply for entry in self.entries if entry.replayed and entry.reply]
        return sum(max(0.0, reply.seconds - reply.overlap) for reply in replies)
