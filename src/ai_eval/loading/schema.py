"""Validates values against the files in `schema/`, and says what is wrong in words that one can act on."""

import json
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ai_eval.core.suite import Place
from ai_eval.loading.conformance import conforms
from ai_eval.util.errors import EvalError, Problem, choose_from, did_you_mean
from ai_eval.util.json_schema import Schema
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import quote_briefly

if TYPE_CHECKING:
    from jsonschema import ValidationError

Locate = Callable[[KeyPath], Place]
"""A function that finds the file and line of the value at a path of keys."""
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
def _load_schema(name: str, project_methods: frozenset[str]) -> Schema:
    """Returns the schema in a file, or one of its definitions if `name` is `file#part`."""
    # A wheel has the schemas inside the package; a checkout has them at its top.
    folder = _PACKAGE / "schema" if (_PACKAGE / "schema").is_dir() else _PACKAGE.parent.parent / "schema"
    file, _, part = name.partition("#")
    schema = json.loads((folder / f"{file}.schema.json").read_bytes())
    definitions = schema["$defs"]
    if entry := definitions.get("evaluator"):
        # A method of the project's has options of its own, even if it takes the name of one of ours.
        rules = {rule["if"]["properties"]["method"]["const"]: rule for rule in entry["allOf"]}
        entry["allOf"] = [rule for method, rule in rules.items() if method not in project_methods]
        entry["properties"]["method"]["enum"] = sorted({*rules, *project_methods})
    return {**(definitions[part] if part else schema), "$defs": definitions}


def _errors_in(value: Any, schema: Schema) -> Iterator["ValidationError"]:
    if conforms(value, schema, schema["$defs"]):
        return
    from jsonschema import Draft202012Validator, validators

    def errors_in_items(validator: Any, rule: Schema, items: Any, _: Schema) -> Iterator["ValidationError"]:
        """Does what the keyword `items` does, but is quick past the valid cases of a long list."""
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if not conforms(item, rule, schema["$defs"]):
                yield from validator.descend(item, rule, path=index)

    extended = validators.extend(Draft202012Validator, {"items": errors_in_items})  # type: ignore[no-untyped-call]
    yield from extended(schema).iter_errors(value)


def problems_in(
    value: Any, schema: str, locate: Locate, project_methods: Collection[str] = ()
) -> list[Problem]:
    """Returns what is wrong with the value, in the order of its lines.

    `schema` is "config", "suite" or "suite#case". `project_methods` are those that the config registers.
    """
    problems: dict[Problem, None] = {}
    loaded = _load_schema(schema, frozenset(project_methods))
    # In TOML, a key that is added to the end of the config lands in its last table.
    top_level_keys = loaded["properties"] if schema == "config" else ()
    for error in _errors_in(value, loaded):
        for path, message, fix in _explain(error, top_level_keys):
            problems[Problem(message, *locate(path), fix)] = None
        if len(problems) >= MAX_PROBLEMS:
            break
    return sorted(problems, key=lambda problem: problem.line or 0)


def validate(value: Any, schema: str, locate: Locate, project_methods: Collection[str] = ()) -> None:
    """Raises `EvalError` with whatever `problems_in` finds."""
    if problems := problems_in(value, schema, locate, project_methods):
        raise EvalError(*problems)


def _fix_for_unknown_key(
    key: Any, value: Any, known: Collection[str], top_level_keys: Collection[str]
) -> str:
    if key in top_level_keys:
        return "It belongs at the top level, outside any table."
    if value in (None, "") and (" " in str(key) or not did_you_mean(key, known)):
        return "If it is the rest of a text, put that text in quotes: inside { }, a comma ends it."
    return choose_from(key, known)


def _explain(
    error: "ValidationError", top_level_keys: Collection[str]
) -> Iterator[tuple[KeyPath, str, str | None]]:
    """Yields the path, the message and the advice for each problem behind a validator's error."""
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
                    advice = _fix_for_unknown_key(key, value[key], schema["properties"], top_level_keys)
                    if path[-1:] == ("columns",) and str(value[key]) in schema["properties"]:
                        advice = f"Write it the other way round: `{value[key]}: {key}`."
                    yield (*path, key), f"unknown key '{key}'{inside}", advice
        case "required":
            for key in rule:
                if key not in value:
                    yield path, f"`{key}` is missing{inside}", "Add it."
        case "anyOf":
            branch_errors = error.context or []
            # The user meant the alternative whose type the value has, so only its errors are of use.
            relevant = [branch for branch in branch_errors if branch.validator != "type" or branch.path]
            for branch in relevant:
                yield from _explain(branch, top_level_keys)
            if not relevant:
                yield path, *_wrong_type(name, value, [branch.validator_value for branch in branch_errors])
        case "type":
            yield path, *_wrong_type(name, value, [rule])
        case "enum":
            yield path, f"{name} can't be {quote_briefly(value)}", choose_from(value, map(str, rule))
        case "minimum" | "maximum" | "exclusiveMinimum":
            yield path, *_out_of_range(name, value, schema)
        case "minItems" | "minLength" | "minProperties":
            yield path, f"{name} is empty", "Fill it in."
        case "pattern":
            examples = schema.get("examples")
            fix = f"Write it like {examples[0]}." if examples else None
            yield path, f"{name} can't be {quote_briefly(value)}", fix
        case _:
            yield path, f"{name}: {error.message[:200]}", None


def _wrong_type(name: str, value: Any, rules: list[Any]) -> tuple[str, str | None]:
    """Returns the message and the advice for a value that has none of the types that the rules allow."""
    types: list[str] = []
    for rule in rules:
        types += [rule] if isinstance(rule, str) else rule
    wanted = " or ".join(dict.fromkeys(_TYPE_NAMES[json_type] for json_type in types if json_type != "null"))
    fix = None
    if "string" in types and isinstance(value, int | float):
        fix = "Quote it."
    elif "array" in types and isinstance(value, str):
        fix = "Write it like [first, second]."
    elif "number" in types and isinstance(value, str):
        fix = "Write it like 0.8, with no quotes, comma or percent sign."
    return f"{name} must be {wanted}, not {'empty' if value is None else quote_briefly(value)}", fix


def _out_of_range(name: str, value: float, schema: dict[str, Any]) -> tuple[str, str | None]:
    """Returns the message and the advice for a number that is outside the schema's bounds."""
    words = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}
    bounds = " and ".join(f"{word} {schema[key]:g}" for key, word in words.items() if key in schema)
    fix = None
    if schema.get("maximum") == 1 and 1 < value <= 100:
        fix = f"For {value:g}%, write {value / 100:g}."
    elif schema.get("maximum") == 0 and 0 < value <= 1:
        fix = f"Did you mean {-value:g}?"
    return f"{name} must be {bounds}, not {quote_briefly(value)}", fix
