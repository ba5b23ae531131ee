"""The spans that make up the record of a trial, and the figures that are derived from them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.trial import Reply, Step, Usage, VolatileText
from ai_eval.replies.reply import ModelReply
from ai_eval.trial.recordings import Request


class Role(StrEnum):
    """Whose code was running when a span began."""

    SUBJECT = "subject"
    EVALUATOR = "evaluator"
    SIMULATED_USER = "simulated_user"


@dataclass(slots=True, eq=False)
class Try:
    """One try at calling the subject or an evaluator. A retry is a new one."""

    role: Role
    first_span: int = 0
    """The position in the trial's spans at which this try began."""
    refusal: CallError | None = None
    """An error of ours that fails the try, even if the user's code caught it."""
    was_retried: bool = False
    has_wrapped_call: bool = False
    """Whether it called a LangChain model or a `recorded` function."""
    step_count: int = 0
    request_counts: dict[str, int] = field(default_factory=dict)
    """How often each request was made in this try, by its digest."""
    to_resend: dict[tuple[str, bytes], Any] = field(default_factory=dict)
    """Exchanges on the wire that failed or were redirected, by the URL and body that continue them."""
    on_end: list[Callable[[bool], None]] = field(default_factory=list)
    """What to call when the try is over, with whether it timed out."""
    take_turn: Callable[[], float] = lambda: 0.0
    """Books a request with the rate limit, and returns the seconds to wait before it is sent."""

    def end(self, timed_out: bool) -> None:
        """Settles the calls that are still open: streams that were dropped, and requests in flight."""
        while self.on_end:
            self.on_end.pop(0)(timed_out)
        self.to_resend.clear()


@dataclass(slots=True, eq=False)
class Span:
    """Something that happened during a trial. What is only reported afterwards lasts 0 seconds."""

    during: Try
    started: float = field(default_factory=time.monotonic, kw_only=True)
    seconds: float = field(default=0.0, kw_only=True)

    @property
    def role(self) -> Role:
        return self.during.role


@dataclass(slots=True, eq=False)
class ModelCallSpan(Span):
    """A call of a model. The span is added when the call begins, and filled in when it is answered."""

    parent: "ModelCallSpan | None" = None
    """The call that this one was made inside. Only the outermost call is counted and recorded."""
    request: Request | None = None
    """None for a call that can't be recorded."""
    digest: str = ""
    replayed: bool = False
    """Whether a recording answered, so that nothing was paid."""
    reply: Reply | None = None
    """The reply as it would be stored. A call that failed has none."""
    is_kept: bool = False
    """Whether the reply is stored with the trial. Those of a try that was retried are not."""
    usage: Usage | None = None
    """None if the call failed, or if its client never says what a call used."""
    served: str | None = None
    """The model that answered, as the reply names it."""
    cut_off: bool = False
    """Whether the reply ended at the limit of tokens."""
    messages: Sequence[ModelReply] = ()
    """One message for each choice in the reply, if its source can read them."""
    is_on_wire: bool = False
    defers_to_wire: bool = False
    """Whether calls that are seen on the wire within this one take its place."""
    is_withdrawn: bool = False
    """Whether others took its place, or it turned out to be no model call. Nothing counts it then."""
    volatile: Sequence[VolatileText] = ()
    """The dates, times and ids that alone kept it from being answered by a recording."""
    asked: Request | None = None
    """The request for showing, also if it can't be recorded. It is empty if it could not be seen."""

    @property
    def outermost(self) -> "ModelCallSpan":
        """This call, or the one around all that it was made inside."""
        return self.parent.outermost if self.parent else self


@dataclass(slots=True, eq=False)
class ToolCallSpan(Span):
    """A call of a tool, which answers the `ToolRequest` with the same id."""

    id: Any
    result: Any


@dataclass(slots=True, eq=False)
class StepSpan(Span):
    """A step of the subject, as evaluators see it and as it is stored."""

    step: Step


def outermost_calls(spans: Iterable[Span]) -> list[ModelCallSpan]:
    """Returns the model calls that were not made inside another, in the order in which they began."""
    calls = (span for span in spans if isinstance(span, ModelCallSpan))
    return [call for call in calls if call.parent is None and not call.is_withdrawn]


def total_usage(calls: Iterable[ModelCallSpan]) -> Usage | None:
    """Returns what the calls used together, or None if none of them was counted."""
    usages = [call.usage for call in calls if call.usage]
    return sum(usages, Usage()) if usages else None


def replayed_seconds(calls: Iterable[ModelCallSpan]) -> float:
    """Returns how long the replayed calls took when they were recorded, counting shared waits once."""
    replies = [call.reply for call in calls if call.replayed and call.reply]
    return sum(max(0.0, reply.seconds - reply.overlap) for reply in replies)
