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
    valid_shapes = set()
    for index, entry in enumerate(entries):
        if len(problems) >= MAX_PROBLEMS:
            break
        if not isinstance(entry, Case | Mapping):
            message = f"case {index + 1} is {quote_briefly(entry)}, which is neither a Case nor a mapping"
            problems.append(Problem(message, *locate((index,)), "Give it an `input` key."))
            continue
        described = describe_case(entry)
        shape = _shape(described)
        if shape is None or shape not in valid_shapes:

            def locate_in_entry(path: KeyPath, index: int = index) -> Place:
                return locate((index, *path))

            if found := problems_in(described, "suite#case", locate_in_entry, project_methods):
                problems += found
                continue
            valid_shapes.add(shape)
        cases.append(entry if isinstance(entry, Case) else case_from(entry, locate((index,))))
    if problems:
        raise EvalError(*problems)
    return cases


def _shape(case: dict[str, Any]) -> tuple[Any, ...] | None:
    """Returns all that the schema looks at in the case, or None if the case is too complex for that.

    Cases of one shape are equally valid, so a large dataset needs the slow validator only a few times.
    """
    tags = case.get("tags", [])
    if "scoring" in case or "files" in case or not isinstance(tags, list):
        return None
    fields = [(key, type(value), value == "") for key, value in case.items()]
    tag_types = {type(tag) for tag in tags}
    return (*fields, *tag_types)
