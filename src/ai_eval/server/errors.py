"""The refusals that have an HTTP status of their own. Any other `EvalError` is a 422."""

from ai_eval.store.database import StoreError
from ai_eval.util.errors import EvalError


class NotFoundError(EvalError):
    pass


class ConflictError(EvalError):
    """The request is sound, but not in the state that things are in."""


class UnauthorizedError(EvalError):
    pass


class ForbiddenError(EvalError):
    pass


class TooLargeError(EvalError):
    pass


def status_of(error: EvalError) -> int:
    statuses: dict[type[EvalError], int] = {
        UnauthorizedError: 401,
        ForbiddenError: 403,
        NotFoundError: 404,
        ConflictError: 409,
        TooLargeError: 413,
        StoreError: 503,
    }
    return statuses.get(type(error), 422)
