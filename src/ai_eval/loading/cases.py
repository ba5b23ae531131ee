"""Builds cases from any source, and validates them against the schema."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ai_eval.core.suite import Case, Place
from ai_eval.loading.describe import describe_case
from ai_eval.loading.schema import MAX_PROBLEMS, Locate, problems_in
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import quote_briefly, text_of


def case_from(fields: Mapping[str, Any], place: Place) -> Case[Any, Any]:
    """Returns the case that a mapping describes. The mapping must have been validated."""
    label = fields.get("label", fields.get("name"))
    return Case(
        fields["input"],
        fields.get("expected"),
        id=None if fields.get("id") is None else text_of(fields["id"]),
        label=None if label is None else text_of(label),
        metadata=fields.get("metadata"),
        tags=fields.get("tags") or (),
        params=fields.get("params"),
        scoring=fields.get("scoring"),
        files=fields.get("files"),
        _place=place,
    )


def validated_cases(
    entries: Iterable[Any], locate: Locate, project_methods: Collection[str]
) -> list[Case[Any, Any]]:
    """Returns a case for each `Case` or mapping. Raises `EvalError` with the problems of all of them.

    `locate` takes a path that starts with the entry's position.
    """
    cases = []
    problems: list[Problem] = []
    for index, entry in enumerate(entries):
        if len(problems) >= MAX_PROBLEMS:
            break
        if not isinstance(entry, Case | Mapping):
            message = f"case {index + 1} is {quote_briefly(entry)}, which is neither a Case nor a mapping"
            problems.append(Problem(message, *locate((index,)), "Give it an `input` key."))
            continue

        def locate_in_entry(path: KeyPath, index: int = index) -> Place:
            return locate((index, *path))

        if found := problems_in(describe_case(entry), "suite#case", locate_in_entry, project_methods):
            problems += found
            continue
        cases.append(entry if isinstance(entry, Case) else case_from(entry, locate((index,))))
    if problems:
        raise EvalError(*problems)
    return cases
