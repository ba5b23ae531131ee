"""Why a call failed, and what is to be done about it. `trial/failure_table.py` decides that."""

from enum import Enum, auto

from msgspec import Struct


class Remedy(Enum):
    """What is done about a failure."""

    NONE = auto()
    """The trial errors."""
    RETRY = auto()
    """The call is made again, a few times."""
    WAIT = auto()
    """The endpoint is down, so its calls wait until it is back."""
    RECONNECT = auto()
    """No connection was made. That is an outage if the address has answered before, and else a wrong one."""
    STOP_UNLESS_WORKED = auto()
    """The key or model is wrong. The suite stops, unless another of its trials has worked."""
    STOP = auto()
    """The account is empty, so the suite stops."""
    FAILED_ANSWER = auto()
    """The provider would not answer this request. It is graded 0, and is no error."""


class Failure(Struct, frozen=True):
    """Why a call failed. `status` is 0 if no HTTP reply came, and `endpoint` is empty if it is unknown."""

    remedy: Remedy
    status: int = 0
    retry_after: float | None = None
    endpoint: str = ""

    @property
    def may_be_outage(self) -> bool:
        """Whether it is a 500 or a lost connection, which one bad request and an outage both cause."""
        return self.remedy is Remedy.RETRY and (self.status == 0 or self.status >= 500)


FILTERED = "the provider's content filter withheld the answer"
"""The reason that is shown for a failed answer that came as an HTTP error."""
