"""Methods that read the output as JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NoReturn

from msgspec import Meta

from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.method import failure, join_first, method, pass_or_fail, refusal, similarity_score
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.jsonpath import KeyPath, follow, parse_path, show_path
from ai_eval.util.values import is_message, quote_briefly, text_of, to_json

Path = Annotated[str, Meta(description="A field of the JSON output, such as items[0].name.")]

_FENCE = re.compile(r"```[ \t]*(?:json[5c]?)?", re.IGNORECASE)
_FUZZY_THRESHOLD = 0.85


def _reject_constant(constant: str) -> NoReturn:
    """Rejects NaN and Infinity, which Python's parser would accept."""
    raise ValueError(f"{constant} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_reject_constant)


def parse_json(output: Any, fenced: bool = True) -> Any:
    """Returns the output as JSON values. Raises `ValueError` for text that is not JSON."""
    if not isinstance(output, str | bytes) and not is_message(output):
        return to_json(output)
    try:
        return to_json(_decode(text_of(output), fenced))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _decode(text: str, fenced: bool) -> Any:
    """Parses the whole text as JSON, or else, if `fenced`, what is in its first Markdown fence."""
    try:
        return _DECODER.decode(text)
    except ValueError:
        if not fenced or not (fence := _FENCE.search(text)):
            raise
        inside = text[fence.end() :].lstrip()
        value, end = _DECODER.raw_decode(inside)
        if not inside[end:].lstrip().startswith("```"):
            raise
        return value


def expected_as_json(value: Any) -> Any:
    """Returns an expected value as JSON values. A spreadsheet holds objects and lists only as text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(value, fenced=False)
    return to_json(value)


def field_at(output: Any, path: str) -> Any:
    """Returns a field of the JSON output. Raises `ValueError` with words that can stand as a comment."""
    try:
        return follow(parse_json(output), parse_path(path))
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    except LookupError as missing:
        raise ValueError(f"there is no {missing}") from None


def check_path(path: str = "$", **_: Any) -> None:
    """Refuses a `path` option that can't be parsed."""
    try:
        parse_path(path)
    except ValueError as error:
        raise refusal(str(error), "Write it like items[0].name.") from None


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each innermost value with its path. An empty list or object is a leaf too."""
    if isinstance(value, dict | list) and value:
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in children:
            yield from _leaves(item, (*path, step))
    else:
        yield path, value


def differing_leaves(actual: Any, wanted: Any, at: KeyPath) -> tuple[list[str], int]:
    """Returns a message for each leaf that differs, and how many paths the two sides have together."""
    actual_leaves = dict(_leaves(actual, at))
    wanted_leaves = dict(_leaves(wanted, at))
    differences = []
    for path, leaf in wanted_leaves.items():
        if path not in actual_leaves:
            instead = _describe_at(actual, path[len(at) :])
            differences.append(f"{show_path(path)} should be {quote_briefly(leaf)}, and {instead}")
            continue
        found = actual_leaves[path]
        if found != leaf or isinstance(found, bool) != isinstance(leaf, bool):  # to Python, True equals 1
            differences.append(f"{show_path(path)} is {quote_briefly(found)}, not {quote_briefly(leaf)}")
    unexpected = [
        f"{show_path(path)} is {quote_briefly(leaf)}, unexpected"
        for path, leaf in actual_leaves.items()
        if path not in wanted_leaves
    ]
    return differences + unexpected, len(wanted_leaves) + len(unexpected)


def _describe_at(actual: Any, path: KeyPath) -> str:
    try:
        return f"is {quote_briefly(follow(actual, path))}"
    except LookupError:
        return "is missing"


def _wanted_value(value: Any, actual: Any, case: Case[Any, Any]) -> Any:
    """Returns the value to compare with. A CSV cell has no type, so 42 or TRUE is read like the output."""
    if isinstance(actual, str):
        return to_json(value)
    is_cell = value is case.expected and str(case._place.file).lower().endswith((".csv", ".tsv"))
    if is_cell and not isinstance(actual, dict | list):
        with suppress(ValueError):
            return parse_json(text_of(value).lower(), fenced=False)
    return expected_as_json(value)


def _compare(context: EvaluatorContext, value: Any, path: str) -> tuple[float, str]:
    """Returns the share of leaves that equal the value's, and a comment on it."""
    output = context.output
    # Text that equals the value matches, whether it is JSON or not.
    is_wanted_text = path == "$" and isinstance(output, str) and output == value
    try:
        actual = output if is_wanted_text else field_at(output, path)
    except ValueError as error:
        return 0.0, str(error)
    at = parse_path(path)
    differences, paths = differing_leaves(actual, _wanted_value(value, actual, context.case), at)
    comment = join_first(differences, "; ") or f"{show_path(at)} is {quote_briefly(actual)}"
    return 1 - len(differences) / paths, comment


@method(check=check_path, null_is_a_value=True)
def json_match(context: EvaluatorContext, value: Any = None, *, path: Path = "$") -> Score:
    """The field at `path` of the JSON output equals the value."""
    share, comment = _compare(context, value, path)
    return pass_or_fail(share == 1, comment, comment)


@method()
def object_exact_match(context: EvaluatorContext, value: Any = None) -> Score:
    """The output deeply equals the value, where true is not 1."""
    share, comment = _compare(context, value, "$")
    return pass_or_fail(share == 1, comment, comment)


@method(default_threshold=_FUZZY_THRESHOLD)
def object_fuzzy_match(context: EvaluatorContext, value: Any = None) -> Score:
    """Equal leaves ÷ all paths of either side. Passes at 0.85."""
    share, comment = _compare(context, value, "$")
    return similarity_score(share, _FUZZY_THRESHOLD, comment)


@method()
def is_json(
    context: EvaluatorContext,
    *,
    fenced: Annotated[bool, Meta(description="Allow a Markdown fence around it.")] = False,
) -> Score:
    """The whole output is JSON."""
    if context.output is None:
        return failure("there is no output")
    try:
        parse_json(context.output, fenced)
    except ValueError as error:
        hint = "; to allow a Markdown fence, set `fenced`" if "```" in context.text and not fenced else ""
        return failure(f"not JSON: {error}{hint}")
    return pass_or_fail(True, "", "it is JSON")
