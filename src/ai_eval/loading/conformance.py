"""Tells whether a value conforms to one of our own JSON Schemas, but not what is wrong with it.

`jsonschema` explains that. It is slow to import and too slow for a large dataset, so it sees only the values
that fail here. A test holds the two to the same verdicts.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.util.json_schema import Schema

_IS_OF_TYPE: dict[str, Callable[[Any], bool]] = {
    "object": lambda value: isinstance(value, dict),
    "array": lambda value: isinstance(value, list),
    "string": lambda value: isinstance(value, str),
    "number": lambda value: isinstance(value, int | float) and not isinstance(value, bool),
    "integer": lambda value: _IS_OF_TYPE["number"](value) and value % 1 == 0,
    "boolean": lambda value: isinstance(value, bool),
    "null": lambda value: value is None,
}
_WITHOUT_CHECK = frozenset("$schema $defs title description examples default then else".split())


def conforms(value: Any, schema: Schema | bool, definitions: Mapping[str, Schema]) -> bool:
    """Returns whether the value is valid. `definitions` are what a `$ref` can name."""
    if isinstance(schema, bool):
        return schema
    for keyword in schema:
        if keyword not in _WITHOUT_CHECK and not _meets(value, keyword, schema, definitions):
            return False
    return True


def _meets(value: Any, keyword: str, schema: Schema, definitions: Mapping[str, Schema]) -> bool:
    """Returns whether the value meets one keyword. One that is about another type of value is always met."""
    rule = schema[keyword]
    match keyword:
        case "type" if isinstance(rule, str):
            return _IS_OF_TYPE[rule](value)
        case "type":
            return any(_IS_OF_TYPE[name](value) for name in rule)
        case "properties" | "required" | "additionalProperties" | "propertyNames" | "minProperties":
            return not isinstance(value, dict) or _object_meets(value, keyword, schema, definitions)
        case "$ref":
            return conforms(value, definitions[rule.removeprefix("#/$defs/")], definitions)
        case "if":
            branch = "then" if conforms(value, rule, definitions) else "else"
            return conforms(value, schema.get(branch, True), definitions)
        case "anyOf":
            return any(conforms(value, option, definitions) for option in rule)
        case "allOf":
            return all(conforms(value, part, definitions) for part in rule)
        case "const":
            return bool(value == rule)
        case "enum":
            return value in rule
        case "items":
            return not isinstance(value, list) or all(conforms(item, rule, definitions) for item in value)
        case "minItems":
            return not isinstance(value, list) or len(value) >= rule
        case "minLength":
            return not isinstance(value, str) or len(value) >= rule
        case "pattern":
            return not isinstance(value, str) or bool(re.search(rule, value))
        case "minimum":
            return not (_IS_OF_TYPE["number"](value) and value < rule)
        case "exclusiveMinimum":
            return not (_IS_OF_TYPE["number"](value) and value <= rule)
        case "maximum":
            return not (_IS_OF_TYPE["number"](value) and value > rule)
    raise NotImplementedError(f"our schemas have gained the keyword '{keyword}'")


def _object_meets(
    value: dict[Any, Any], keyword: str, schema: Schema, definitions: Mapping[str, Schema]
) -> bool:
    rule = schema[keyword]
    match keyword:
        case "properties":
            return all(conforms(value[key], rule[key], definitions) for key in value.keys() & rule.keys())
        case "required":
            return all(key in value for key in rule)
        case "additionalProperties":
            other_keys = value.keys() - schema.get("properties", {}).keys()
            return all(conforms(value[key], rule, definitions) for key in other_keys)
        case "propertyNames":
            return all(conforms(key, rule, definitions) for key in value)
    return bool(len(value) >= rule)
