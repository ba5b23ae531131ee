"""Makes a run private: it keeps its figures and loses its text, so that it can be stored in public."""

import copy
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.fields import StoredField, fields_within, stored_fields
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.trial.error_causes import cause_digest

_MUTABLE = (list, dict, set, Struct)


def as_private(run: Run) -> Run:
    """Returns the run with only the fields that are declared public. It can still serve as a baseline."""
    suites = [replace(suite, trials=list(map(_with_error_digest, suite.trials))) for suite in run.suites]
    public_run: Run = without_private_fields(replace(run, suites=suites))
    return replace(public_run, private=True)


def _with_error_digest(trial: Trial) -> Trial:
    """Keeps a digest in place of the error's message, so that a later run can tell if it has that error."""
    return replace(trial, error_digest=cause_digest(trial)) if trial.error else trial


def without_private_fields(value: Any) -> Any:
    """Returns the value with each private field of the structs in it set to its default, or to None."""
    if isinstance(value, Struct):
        changes = {}
        for field in _fields_to_change(type(value)):
            current = getattr(value, field.name)
            if current is not field.default:
                changes[field.name] = public_value(field, current)
        return replace(value, **changes) if changes else value
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(map(without_private_fields, value))
    if isinstance(value, dict):
        return {key: without_private_fields(item) for key, item in value.items()}
    return value


def public_value(field: StoredField, value: Any) -> Any:
    """Returns what a private run holds in a field that has this value in the full run."""
    if field.is_public:
        return without_private_fields(value)
    if field.public_part:
        return field.public_part.extract(value)
    if isinstance(field.default, _MUTABLE):
        return copy.copy(field.default)
    return field.default


@cache
def _fields_to_change(struct: type[Struct]) -> list[StoredField]:
    """Returns the fields that are private, or that can hold a struct with a private field."""
    return [
        field
        for field in stored_fields(struct)
        if not field.is_public or any(map(_has_private_field, field.structs))
    ]


def _has_private_field(struct: type[Struct]) -> bool:
    return not all(field.is_public for field in fields_within(struct))
