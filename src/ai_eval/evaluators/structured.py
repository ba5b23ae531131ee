"""Methods that read the output as JSON."""

import json
import re
from typing import Any, NoReturn

from ai_eval.core.jsonpath import follow, parse_path
from ai_eval.core.plan import Graded
from ai_eval.core.suite import Score
from ai_eval.core.values import brief, is_message, text_of, to_json
from ai_eval.evaluators.method import method, refuse, verdict

_FENCE = re.compile(r"```[ \t]*(?:json5?|jsonc)?", re.IGNORECASE)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def parsed(output: Any) -> Any:
    """The output as JSON values. Text is parsed, also inside a Markdown fence. Raises `ValueError`."""
    if not isinstance(output, str | bytes) and not is_message(output):
        return to_json(output)
    text = text_of(output)
    try:
        try:
            return to_json(json.loads(text, parse_constant=_not_json))
        except ValueError:
            if not (fence := _FENCE.search(text)):
                raise
            inside = text[fence.end() :].lstrip()
            value, end = json.JSONDecoder(parse_constant=_not_json).raw_decode(inside)
            if not inside[end:].lstrip().startswith("```"):
                raise
            return to_json(value)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def equal(left: Any, right: Any) -> bool:
    """Equality of JSON values, where `true` is not `1`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _check_path(path: str = "$", **_: Any) -> None:
    try:
        parse_path(path)
    except ValueError as error:
        raise refuse(str(error), "Write it like items[0].name.") from None


@method(check=_check_path)
def json_match(graded: Graded, value: Any = None, *, path: str = "$") -> Score:
    """The field at `path` of the JSON output equals the value."""
    try:
        found = follow(parsed(graded.output), parse_path(path))
    except ValueError as error:
        return verdict(False, f"not JSON: {error}", "")
    except LookupError as missing:
        return verdict(False, f"there is no {missing}", "")
    matches = equal(found, to_json(value))
    return verdict(matches, f"{path} is {brief(found)}, not {brief(value)}", f"{path} is {brief(found)}")
