"""Validates against `schema/`, and says what is wrong in words that a person can act on."""

import json
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ai_eval.core.suite import Place
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import quote_briefly

if TYPE_CHECKING:
    from jsonschema import ValidationError

Locate = Callable[[KeyPath], Place]
MAX_PROBLEMS = 100
_PACKAGE = Path(__file__).parent.parent
_TYPE_NAMES = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


@cache
def _validator(name: str, own_methods: frozenset[str]) -> Any:
    from jsonschema import Draft202012Validator, validators

    # A wheel has the schemas inside the package; a checkout has them at its top.
    folder = _PACKAGE / "schema" if (_PACKAGE / "schema").is_dir() else _PACKAGE.parent.parent / "schema"
    file, _, part = name.partition("#")
    schema = json.loads((folder / f"{file}.schema.json").read_bytes())
    definitions = schema.get("$defs", {})
    if entry := definitions.get("evaluator"):
        # Editors try each if/then in turn. We go straight to the method's own, which is far quicker.
        rules = {rule["if"]["properties"]["method"]["const"]: rule["then"] for rule in entry.pop("allOf")}
        entry["byMethod"] = {method: rule for method, rule in rules.items() if method not in own_methods}
        entry["properties"]["method"]["enum"] = sorted({*rules, *own_methods})

    def by_method(validator: Any, rules: Any, instance: Any, _: Any) -> Iterator["ValidationError"]:
        if isinstance(instance, dict) and (rule := rules.get(str(instance.get("method")))):
            yield from validator.descend(instance, rule)

    extended = validators.extend(Draft202012Validator, {"byMethod": by_method})  # type: ignore[no-untyped-call]
    return extended({**definitions[part], "$defs": definitions} if part else schema)


def problems_in(value: Any, schema: str, locate: Locate, own_methods: Collection[str] = ()) -> list[Problem]:
    """`schema` is "config", "suite" or "suite#case"; `own_methods` are those that the project registers."""
    problems: dict[Problem, None] = {}
    for error in _validator(schema, frozenset(own_methods)).iter_errors(value):
        for path, message, fix in _explain(error):
            problems[Problem(message, *locate(path), fix)] = None
        if len(problems) >= MAX_PROBLEMS:
            break
    return sorted(problems, key=lambda problem: problem.line or 0)


def validate(value: Any, schema: str, locate: Locate, own_methods: Collection[str] = ()) -> None:
    if problems := problems_in(value, schema, locate, own_methods):
        raise EvalError(*problems)


def _explain(error: "ValidationError") -> Iterator[tuple[KeyPath, str, str | None]]:
    path = tuple(error.absolute_path)
    name = f"`{show_path(path)}`" if path else "it"
    inside = f" in {name}" if path else ""
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    match error.validator:
        case "additionalProperties":
            for key in value:
                if key not in schema["properties"]:
                    yield (*path, key), f"unknown key '{key}'{inside}", choose_from(key, schema["properties"])
        case "required":
            for key in rule:
                if key not in value:
                    yield path, f"`{key}` is missing{inside}", "Add it."
        case "anyOf":
            fitting = [each for each in error.context or () if each.validator != "type" or each.path]
            if fitting:
                for each in fitting:
                    yield from _explain(each)
            else:
                yield path, *_wrong_type(name, value, [each.validator_value for each in error.context or ()])
        case "type":
            yield path, *_wrong_type(name, value, [rule])
        case "enum":
            yield path, f"{name} can't be {quote_briefly(value)}", choose_from(value, map(str, rule))
        case "minimum" | "maximum" | "exclusiveMinimum":
            yield path, *_out_of_range(name, value, schema)
        case "minItems" | "minLength" | "minProperties":
            yield path, f"{name} is empty", "Fill it in."
        case "pattern":
            example = schema.get("examples", [None])[0]
            yield path, f"{name} can't be {quote_briefly(value)}", example and f"Write it like {example}."
        case _:
            yield path, f"{name}: {error.message[:200]}", None


def _wrong_type(name: str, value: Any, rules: list[Any]) -> tuple[str, str | None]:
    types = [kind for rule in rules for kind in ([rule] if isinstance(rule, str) else rule) if kind != "null"]
    wanted = " or ".join(dict.fromkeys(_TYPE_NAMES[kind] for kind in types))
    fix = None
    if "string" in types and isinstance(value, int | float):
        fix = "Quote it."
    elif "array" in types and isinstance(value, str):
        fix = "Write it like [first, second]."
    elif "number" in types and isinstance(value, str):
        fix = "Write it like 0.8, with no quotes, comma or percent sign."
    return f"{name} must be {wanted}, not {'empty' if value is None else quote_briefly(value)}", fix


def _out_of_range(name: str, value: float, schema: dict[str, Any]) -> tuple[str, str | None]:
    words = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}
    bounds = " and ".join(f"{word} {schema[key]:g}" for key, word in words.items() if key in schema)
    fix = None
    if schema.get("maximum") == 1 and 1 < value <= 100:
        fix = f"For {value:g}%, write {value / 100:g}."
    elif schema.get("maximum") == 0 and 0 < value <= 1:
        fix = f"Did you mean {-value:g}?"
    return f"{name} must be {bounds}, not {quote_briefly(value)}", fix
