"""The method that checks the output against a JSON Schema. No reference in a schema is ever fetched."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Score
from ai_eval.evaluators.method import failure, join_first, method, pass_or_fail, refusal
from ai_eval.evaluators.structured import FieldPath, check_path, field_at
from ai_eval.evaluators.text import search
from ai_eval.models.catalog import Models
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.jsonpath import parse_path, show_path
from ai_eval.util.values import quote_briefly, to_json

_MAX_COMPLAINTS = 100


def _draft(schema: dict[str, Any]) -> Any:
    """Returns the validator class for the draft that the schema names."""
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=Draft202012Validator)


def _check(schema: dict[str, Any], path: str = "$", **_: Any) -> None:
    """Refuses a schema that is not valid, or that any JSON would meet."""
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.jsonschema import specification_with

    check_path(path)
    schema = to_json(schema)
    draft = _draft(schema if isinstance(schema.get("$schema"), str) else {})
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        where = show_path(tuple(error.absolute_path))
        raise refusal(f"the schema is not valid at {where}: {error.message[:200]}") from None
    root = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource(schema)
    _check_parts(root, Registry().resolver_with_root(root), list(draft.VALIDATORS))
    if draft.VALIDATORS.keys().isdisjoint(schema):
        fix = "Write it like {type: object, required: [name]}."
        raise refusal("the schema asks for nothing, and any JSON would meet it", fix)


def _check_parts(part: Any, resolver: Any, keywords: list[str]) -> None:
    """Refuses a reference that leads nowhere or a misspelt keyword, at any depth."""
    from referencing.exceptions import Unresolvable

    contents = part.contents if isinstance(part.contents, dict) else {}  # a schema may be just true or false
    for key, value in contents.items():
        if key in ("$ref", "$dynamicRef"):
            try:
                resolver.lookup(value)
            except Unresolvable:
                fix = "Nothing is fetched: put what it names under $defs."
                raise refusal(f"{key} {quote_briefly(value)} is not in the schema", fix) from None
        # A validator ignores what it does not know, so a misspelt keyword would pass everything.
        elif key not in keywords and (near := difflib.get_close_matches(key, keywords, 1, cutoff=0.85)):
            raise refusal(f"'{key}' is not a keyword of JSON Schema", f"Did you mean '{near[0]}'?")
    for inner in part.subresources():
        _check_parts(inner, resolver.in_subresource(inner), keywords)


def _validator(schema: dict[str, Any], timeout: float) -> Any:
    """Returns a validator whose `pattern` keyword keeps to the suite's time limit."""
    from jsonschema import ValidationError, validators
    from referencing import Registry

    def pattern(_validator: Any, wanted: str, instance: Any, _schema: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and search(wanted, instance, timeout) is None:
            yield ValidationError(f"{quote_briefly(instance)} does not match /{wanted}/")

    with_time_limit = validators.extend(_draft(schema), {"pattern": pattern})  # type: ignore[no-untyped-call]
    # With `$schema` left in, a reference to the root would go back to the draft's own validator.
    return with_time_limit(
        {key: part for key, part in schema.items() if key != "$schema"}, registry=Registry()
    )


def _complaint(error: Any, path: str) -> str:
    """Returns one violation of the schema as its path and a short message."""
    from jsonschema.exceptions import best_match

    error = best_match([error])
    message = error.message.replace(repr(error.instance), quote_briefly(error.instance), 1)
    return f"{show_path((*parse_path(path), *error.absolute_path))}: {message[:300]}"


@method(check=_check)
def json_schema(
    context: EvaluatorContext,
    schema: Annotated[dict[str, Any], Meta(description="Draft 2020-12, unless its $schema says.")],
    *,
    path: FieldPath = "$",
    models: Models,
) -> Score:
    """The JSON output meets the schema."""
    try:
        value = field_at(context.output, path)
    except ValueError as error:
        return failure(str(error))
    errors = islice(_validator(to_json(schema), models.timeout).iter_errors(value), _MAX_COMPLAINTS)
    complaints = [_complaint(error, path) for error in errors]
    return pass_or_fail(not complaints, join_first(complaints, "; "), "it meets the schema")
