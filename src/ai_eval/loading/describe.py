"""Describes a Python suite as the data module that it amounts to, so that one schema validates both."""

import os
from collections.abc import Mapping
from typing import Any

from ai_eval.core.suite import Case, Evaluator, Suite
from ai_eval.evaluators.method import Method
from ai_eval.subjects.registry import kind_of
from ai_eval.util.values import to_json

_OBJECT_REFERENCE = "python:object"
"""Stands for any Python object. It has the form of the reference that a data module would hold."""
_UNCHECKED_FIELDS = ("input", "expected")
_CASE_FIELDS = ("id", "label", "metadata", "tags", "params", "scoring", "files")
SUITE_OPTIONS = (
    "columns header evaluators scoring threshold repeats timeout params "
    "matrix pairwise workdir controls gate "
    "conversation"
).split()
"""The options that have the same name in a `Suite` and in a data module."""


def describe_suite(suite: Suite[Any, Any]) -> dict[str, Any]:
    """Returns the suite as a data module without its cases, which may not have been fetched yet."""
    fields = {name: getattr(suite, name) for name in ("name", *SUITE_OPTIONS)}
    fields["evaluators"] = suite.evaluators or None
    fields |= kind_of(suite.task).to_module(suite.task)
    return _describe_fields(fields)


def describe_case(case: Case[Any, Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the case as in a data module. `input` and `expected` may be anything, so they are blank."""
    if isinstance(case, Case):
        fields = {name: value for name in _CASE_FIELDS if (value := getattr(case, name)) is not None}
        if isinstance(case.tags, tuple) and not case.tags:  # Most cases have the default, which is valid.
            del fields["tags"]
        return {"input": "", **_describe_fields(fields)}
    return _describe_fields({key: "" if key in _UNCHECKED_FIELDS else value for key, value in case.items()})


def _describe_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for key, value in fields.items():
        if type(value) is str:
            described[key] = value
        elif key in ("evaluators", "scoring") and isinstance(value, list | tuple):
            described[key] = [_describe_evaluator(entry) for entry in value]
        elif key in ("params", "metadata") and isinstance(value, Mapping):
            described[key] = {}  # The schema does not look inside these, and they may be large.
        elif value is not None:
            described[key] = _as_json(value)
    return described


def _describe_evaluator(entry: Any) -> Any:
    if isinstance(entry, Method):
        entry = entry()
    if isinstance(entry, Evaluator):
        return _describe_fields({"method": entry.method, **entry.options})
    if callable(entry) and not isinstance(entry, Mapping):
        return {"method": "python", "function": _OBJECT_REFERENCE}
    return _as_json(entry)


def _as_json(value: Any) -> Any:
    return to_json(
        value, serializer=lambda item: os.fspath(item) if isinstance(item, os.PathLike) else _OBJECT_REFERENCE
    )
