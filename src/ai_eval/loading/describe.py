"""A Python suite as the data module that it amounts to, so that one schema serves both."""

import os
from collections.abc import Mapping
from typing import Any

from ai_eval.core.suite import Case, Evaluator, Suite
from ai_eval.evaluators.method import Method
from ai_eval.subjects.registry import kind_of
from ai_eval.util.values import to_json

_AN_OBJECT = "python:object"
_FREE_FORM = ("input", "expected")
_CASE_FIELDS = ("id", "label", "metadata", "tags", "params", "scoring", "files")
SUITE_OPTIONS = (
    "columns evaluators scoring threshold repeats timeout params matrix pairwise workdir controls gate"
).split()
"""What a `Suite` and a data module spell alike."""


def describe_suite(suite: Suite[Any, Any]) -> dict[str, Any]:
    """Everything but the cases, which may not have been fetched yet."""
    given = {name: getattr(suite, name) for name in ("name", *SUITE_OPTIONS)}
    given["evaluators"] = suite.evaluators or None
    given |= kind_of(suite.task).to_module(suite.task)
    return _described(given)


def describe_case(case: Case[Any, Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(case, Case):
        given = {name: value for name in _CASE_FIELDS if (value := getattr(case, name)) is not None}
        return {"input": "", **_described(given)}
    return _described({key: "" if key in _FREE_FORM else value for key, value in case.items()})


def _described(given: Mapping[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for key, value in given.items():
        if type(value) is str:
            described[key] = value
        elif key in ("evaluators", "scoring") and isinstance(value, list | tuple):
            described[key] = [_evaluator(entry) for entry in value]
        elif key in ("params", "metadata") and isinstance(value, Mapping):
            described[key] = {}
        elif value is not None:
            described[key] = _plain(value)
    return described


def _evaluator(entry: Any) -> Any:
    if isinstance(entry, Method):
        entry = entry()
    if isinstance(entry, Evaluator):
        return _described({"method": entry.method, **entry.options})
    if callable(entry) and not isinstance(entry, Mapping):
        return {"method": "python", "function": _AN_OBJECT}
    return _plain(entry)


def _plain(value: Any) -> Any:
    return to_json(
        value, serializer=lambda each: os.fspath(each) if isinstance(each, os.PathLike) else _AN_OBJECT
    )
