"""The errors that have an HTTP status of their own. Any other `EvalError` is a 422."""

from ai_eval.store.database import StoreError
from ai_eval.util.errors import EvalError


class NotFoundError(EvalError):
    """The request names something that does not exist."""


class ConflictError(EvalError):
    """The request is valid, but clashes with what is stored or running."""


class UnauthorizedError(EvalError):
    """The request lacks the server's token."""


class ForbiddenError(EvalError):
    """The request comes from another site, or calls the server by a name that it does not have."""


class TooLargeError(EvalError):
    """The request's body is over its limit."""


def status_of(error: EvalError) -> int:
    """Returns the HTTP status with which to answer an error."""
    statuses: dict[type[EvalError], int] = {
        UnauthorizedError: 401,
        ForbiddenError: 403,
        NotFoundError: 404,
        ConflictError: 409,
        TooLargeError: 413,
        StoreError: 503,
    }
    return statuses.get(type(error), 422)
