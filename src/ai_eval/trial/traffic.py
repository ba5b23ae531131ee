"""How the HTTP requests of one try went."""

from msgspec import Struct, field

from ai_eval.core.failures import Failure, Remedy


class Traffic(Struct):
    """What a try learnt about the endpoints that it called."""

    answered: set[str] = field(default_factory=set)
    """The endpoints that sent any HTTP reply."""
    working: set[str] = field(default_factory=set)
    """The endpoints whose latest reply showed that they are up."""
    succeeded_at: dict[str, float] = field(default_factory=dict)
    """When the latest request that succeeded was sent, for each endpoint."""
    last_failure: Failure | None = None
    """Why the latest request failed, or None if it worked."""
    broken_answer: str | None = None
    """If the latest request's reply began with the status 200 and then failed, the text that had come."""
    seconds_down: float = 0.0
    """How long an SDK waited by itself for an endpoint that was down. That is not the subject's latency."""
    _down_since: dict[str, float] = field(default_factory=dict)
    _sent_at: dict[str, float] = field(default_factory=dict)

    def begin_request(self, endpoint: str, now: float) -> None:
        self.seconds_down += now - self._down_since.pop(endpoint, now)
        self._sent_at[endpoint] = now

    def has_sent_since(self, moment: float) -> bool:
        return any(sent >= moment for sent in list(self._sent_at.values()))

    def end_request(self, endpoint: str, failure: Failure | None, now: float) -> None:
        self.last_failure = failure
        self.broken_answer = None
        if failure is None or failure.status:
            self.answered.add(endpoint)
        if failure is None:
            self.succeeded_at[endpoint] = self._sent_at.get(endpoint, now)
        if failure and failure.remedy in (Remedy.WAIT, Remedy.RECONNECT):
            self.working.discard(endpoint)
            self._down_since[endpoint] = now
        elif failure and failure.may_be_outage:
            self.working.discard(endpoint)
        else:
            self.working.add(endpoint)
