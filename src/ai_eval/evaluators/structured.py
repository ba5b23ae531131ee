"""Methods that read the output as JSON."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, NoReturn

from msgspec import UNSET, Meta, UnsetType

from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.differences import Leniency, differing_leaves
from ai_eval.evaluators.method import failure, join_first, method, pass_or_fail, refusal, similarity_score
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.jsonpath import follow, parse_path, show_path
from ai_eval.util.unicode import canonical
from ai_eval.util.values import is_message, quote_briefly, text_of, to_json

FieldPath = Annotated[str, Meta(description="A field of the JSON output, such as items[0].name.")]
# These two default to UNSET, because any other default would change digests that baselines store.
_IgnoreOrder = Annotated[bool, Meta(description="The items of a list may come in any order.")] | UnsetType
_Tolerance = Annotated[float, Meta(ge=0, description="How far off a number may be, either way.")] | UnsetType

_FENCE = re.compile(r"```[ \t]*(?:json[5c]?)?", re.IGNORECASE)
_FUZZY_THRESHOLD = 0.85


class UntypedText(str):
    """A text that may stand for a number or a boolean, like the cell of a table."""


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


def _wanted_value(value: Any, actual: Any, case: Case[Any, Any]) -> Any:
    """Returns the value to compare with. A CSV cell has no type, so 42 or TRUE is read like the output."""
    if isinstance(actual, str):
        return to_json(value)
    is_cell = value is case.expected and str(case._place.file).lower().endswith((".csv", ".tsv"))
    if (is_cell or isinstance(value, UntypedText)) and not isinstance(actual, dict | list):
        with suppress(ValueError):
            return parse_json(text_of(value).lower(), fenced=False)
    return expected_as_json(value)


def _is_same_text(output: Any, value: Any) -> bool:
    return isinstance(output, str) and isinstance(value, str) and canonical(output) == canonical(value)


def _compare(
    context: EvaluatorContext, value: Any, path: str, ignore_order: _IgnoreOrder, tolerance: _Tolerance
) -> tuple[float, str]:
    """Returns the share of leaves that equal the value's, and a comment on it."""
    output = context.output
    # Text that equals the value matches, whether it is JSON or not.
    is_wanted_text = path == "$" and _is_same_text(output, value)
    try:
        actual = output if is_wanted_text else field_at(output, path)
    except ValueError as error:
        return 0.0, str(error)
    at = parse_path(path)
    leniency = Leniency(ignore_order is True, 0 if tolerance is UNSET else tolerance)
    differences, paths = differing_leaves(actual, _wanted_value(value, actual, context.case), at, leniency)
    comment = join_first(differences, "; ") or f"{show_path(at)} is {quote_briefly(actual)}"
    return 1 - len(differences) / paths, comment


@method(check=check_path, null_is_a_value=True)
def json_match(
    context: EvaluatorContext,
    value: Any = None,
    *,
    path: FieldPath = "$",
    ignore_order: _IgnoreOrder = UNSET,
    tolerance: _Tolerance = UNSET,
) -> Score:
    """The field at `path` of the JSON output equals the value."""
    share, comment = _compare(context, value, path, ignore_order, tolerance)
    return pass_or_fail(share == 1, comment, comment)


@method()
def object_exact_match(
    context: EvaluatorContext,
    value: Any = None,
    *,
    ignore_order: _IgnoreOrder = UNSET,
    tolerance: _Tolerance = UNSET,
) -> Score:
    """The output deeply equals the value, where true is not 1."""
    share, comment = _compare(context, value, "$", ignore_order, tolerance)
    return pass_or_fail(share == 1, comment, comment)


@method(default_threshold=_FUZZY_THRESHOLD)
def object_fuzzy_match(
    context: EvaluatorContext,
    value: Any = None,
    *,
    ignore_order: _IgnoreOrder = UNSET,
    tolerance: _Tolerance = UNSET,
) -> Score:
    """Equal leaves ÷ all paths of either side. Passes at 0.85."""
    share, comment = _compare(context, value, "$", ignore_order, tolerance)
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
