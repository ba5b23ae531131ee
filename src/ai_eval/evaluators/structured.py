"""Methods that read the output as JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NoReturn

from msgspec import Meta

from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.method import failure, likeness, listed, method, refuse, verdict
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.jsonpath import KeyPath, follow, parse_path, show_path
from ai_eval.util.values import is_message, quote_briefly, text_of, to_json

Path = Annotated[str, Meta(description="A field of the JSON output, such as items[0].name.")]

_FENCE = re.compile(r"```[ \t]*(?:json[5c]?)?", re.IGNORECASE)
_FUZZY_BAR = 0.85


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_not_json)


def parsed(output: Any, fenced: bool = True) -> Any:
    """The output as JSON values. Text is parsed, also inside a Markdown fence. Raises `ValueError`."""
    if not isinstance(output, str | bytes) and not is_message(output):
        return to_json(output)
    text = text_of(output)
    try:
        try:
            return to_json(_DECODER.decode(text))
        except ValueError:
            if not fenced or not (fence := _FENCE.search(text)):
                raise
            inside = text[fence.end() :].lstrip()
            value, end = _DECODER.raw_decode(inside)
            if not inside[end:].lstrip().startswith("```"):
                raise
            return to_json(value)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def structure(value: Any) -> Any:
    """A wanted value as JSON values. A spreadsheet's cell can hold an object or a list only as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parsed(value, fenced=False)
    return to_json(value)


def field_at(output: Any, path: str) -> Any:
    """Raises `ValueError`, with words that can stand as a comment."""
    try:
        return follow(parsed(output), parse_path(path))
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    except LookupError as missing:
        raise ValueError(f"there is no {missing}") from None


def check_path(path: str = "$", **_: Any) -> None:
    try:
        parse_path(path)
    except ValueError as error:
        raise refuse(str(error), "Write it like items[0].name.") from None


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """An empty list or object is a leaf too."""
    if isinstance(value, dict | list) and value:
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, step))
    else:
        yield path, value


def differing_leaves(actual: Any, wanted: Any, at: KeyPath) -> tuple[list[str], int]:
    """What differs, leaf by leaf, and how many paths the two sides have between them."""
    ours, theirs = dict(_leaves(actual, at)), dict(_leaves(wanted, at))
    found = []
    for path, leaf in theirs.items():
        if path not in ours:
            found.append(
                f"{show_path(path)} should be {quote_briefly(leaf)}, and {_instead(actual, path[len(at) :])}"
            )
        elif ours[path] != leaf or isinstance(ours[path], bool) != isinstance(leaf, bool):
            found.append(f"{show_path(path)} is {quote_briefly(ours[path])}, not {quote_briefly(leaf)}")
    extra = [
        f"{show_path(path)} is {quote_briefly(ours[path])}, unexpected" for path in ours if path not in theirs
    ]
    return found + extra, len(theirs) + len(extra)


def _instead(actual: Any, path: KeyPath) -> str:
    try:
        return f"is {quote_briefly(follow(actual, path))}"
    except LookupError:
        return "is missing"


def _wanted(value: Any, actual: Any, case: Case[Any, Any]) -> Any:
    """A spreadsheet's cell has no type, so there 42 and TRUE are read as the output has them."""
    if isinstance(actual, str):
        return to_json(value)
    is_cell = value is case.expected and str(case._place.file).lower().endswith((".csv", ".tsv"))
    if is_cell and not isinstance(actual, dict | list):
        with suppress(ValueError):
            return parsed(text_of(value).lower(), fenced=False)
    return structure(value)


def _matching(graded: EvaluatorContext, value: Any, path: str) -> tuple[float, str]:
    """The share of equal leaves, and the comment on it."""
    output = graded.output
    is_wanted_text = path == "$" and isinstance(output, str) and output == value  # JSON or not
    try:
        actual = output if is_wanted_text else field_at(output, path)
    except ValueError as error:
        return 0.0, str(error)
    at = parse_path(path)
    differences, paths = differing_leaves(actual, _wanted(value, actual, graded.case), at)
    return 1 - len(differences) / paths, listed(
        differences, "; "
    ) or f"{show_path(at)} is {quote_briefly(actual)}"


@method(check=check_path, null_is_a_value=True)
def json_match(graded: EvaluatorContext, value: Any = None, *, path: Path = "$") -> Score:
    """The field at `path` of the JSON output equals the value."""
    share, comment = _matching(graded, value, path)
    return verdict(share == 1, comment, comment)


@method()
def object_exact_match(graded: EvaluatorContext, value: Any = None) -> Score:
    """The output deeply equals the value, where true is not 1."""
    share, comment = _matching(graded, value, "$")
    return verdict(share == 1, comment, comment)


@method(default_threshold=_FUZZY_BAR)
def object_fuzzy_match(graded: EvaluatorContext, value: Any = None) -> Score:
    """Equal leaves ÷ all paths of either side. Passes at 0.85."""
    share, comment = _matching(graded, value, "$")
    return likeness(share, _FUZZY_BAR, comment)


@method()
def is_json(
    graded: EvaluatorContext,
    *,
    fenced: Annotated[bool, Meta(description="Allow a Markdown fence around it.")] = False,
) -> Score:
    """The whole output is JSON."""
    if graded.output is None:
        return failure("there is no output")
    try:
        parsed(graded.output, fenced)
    except ValueError as error:
        hint = "; to allow a Markdown fence, set `fenced`" if "```" in graded.text and not fenced else ""
        return failure(f"not JSON: {error}{hint}")
    return verdict(True, "", "it is JSON")
