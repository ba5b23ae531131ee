"""Methods that read the output as text."""

import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from itertools import takewhile
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, join_first, method, pass_or_fail, refusal, similarity_score
from ai_eval.evaluators.structured import expected_as_json
from ai_eval.models.catalog import Models
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.missing import is_missing
from ai_eval.util.unicode import (
    canonical,
    canonical_pattern,
    caseless,
    composed,
    is_about_characters,
    normalized,
)
from ai_eval.util.values import quote_briefly, text_of

Needle = NonEmpty | float | bool
"""What to look for in a text. A number or a boolean is looked for as it is written."""
Needles = Annotated[list[Needle], Meta(min_length=1)]

_FUZZY_THRESHOLD = 0.9
_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


def _describe_difference(actual: str, wanted: str) -> str:
    """Returns a comment that quotes both texts from just before their first difference."""
    if actual == wanted:
        return f"equals {quote_briefly(wanted)}"
    same_characters = (left == right for left, right in zip(actual, wanted, strict=False))
    shared_length = sum(takewhile(bool, same_characters))
    start = max(0, shared_length - 20)
    lead = "…" if start else ""
    return f"expected {quote_briefly(lead + wanted[start:])}, got {quote_briefly(lead + actual[start:])}"


def same_text(actual: str, wanted: str) -> Score:
    """Returns a pass if the texts are equal, and otherwise a fail that shows where they differ."""
    actual, wanted = canonical(actual), canonical(wanted)
    return similarity_score(actual == wanted, 1, _describe_difference(actual, wanted))


@method()
def exact_match(context: EvaluatorContext, value: Any = None) -> Score:
    """The output equals the value, ignoring case and extra whitespace."""
    return same_text(normalized(context.text), normalized(text_of(value)))


@method()
def string_exact_match(context: EvaluatorContext, value: Any = None) -> Score:
    """The output equals the value, character for character."""
    return same_text(context.text, text_of(value))


@method(default_threshold=_FUZZY_THRESHOLD)
def string_fuzzy_match(context: EvaluatorContext, value: Any = None) -> Score:
    """1 − Levenshtein distance ÷ the longer length, ignoring case and extra whitespace. Passes at 0.9."""
    return fuzzy_score(context.text, text_of(value), _FUZZY_THRESHOLD)


def fuzzy_score(actual: str, wanted: str, passes_at: float) -> Score:
    """Returns how alike two texts are by their edit distance, ignoring case and extra whitespace."""
    from rapidfuzz.distance import Levenshtein

    # Not casefold, which changes lengths: it would count ß as two characters.
    actual, wanted = (" ".join(canonical(text).split()).lower() for text in (actual, wanted))
    share = Levenshtein.normalized_similarity(actual, wanted)
    return similarity_score(share, passes_at, f"{share:.1%} alike: {_describe_difference(actual, wanted)}")


def check_needle(value: Any) -> None:
    """Refuses a value that is not one text to look for."""
    if isinstance(value, list | tuple | Set | dict):
        fix = "Quote the value; for several texts, use contains_any or contains_all."
        raise refusal(f"it takes one text, not {quote_briefly(value)}", fix)
    if value is None or is_missing(value) or not text_of(value):
        raise refusal("the value is empty, and every output would match it", "Give the text to look for.")


def _needles(value: Any) -> list[str]:
    """Returns the texts to look for, and refuses a value that is not a list of them."""
    items = expected_as_json(value)
    if not isinstance(items, list) or not items:
        raise refusal(
            f"it takes a list of texts, not {quote_briefly(value)}", 'Write it like ["red", "green"].'
        )
    if isinstance(value, list):
        items = value  # these numbers keep their spelling, such as 1.50
    for item in items:
        check_needle(item)
    return [text_of(item) for item in items]


def _found_and_missing(context: EvaluatorContext, needles: list[str], ignore_case: bool) -> tuple[str, str]:
    """Returns the texts that the output has and those that it lacks, each as words for a comment."""
    fold = caseless if ignore_case else canonical
    text = fold(context.text)
    found: list[str] = []
    missing: list[str] = []
    for needle in needles:
        is_found = needle in context.text if is_about_characters(needle) else fold(needle) in text
        if is_found:
            found.append(quote_briefly(needle))
        else:
            missing.append(quote_briefly(needle))
    return join_first(found), join_first(missing)


def _contains_all(context: EvaluatorContext, needles: list[str], ignore_case: bool) -> Score:
    found, missing = _found_and_missing(context, needles, ignore_case)
    return pass_or_fail(not missing, f"does not contain {missing}", f"contains {found}")


@method(check_value=check_needle)
def contains(context: EvaluatorContext, value: Needle | None = None, *, ignore_case: bool = False) -> Score:
    """The output contains the value."""
    return _contains_all(context, [text_of(value)], ignore_case)


@method(check_value=_needles)
def contains_all(
    context: EvaluatorContext, value: Needles | None = None, *, ignore_case: bool = False
) -> Score:
    """The output contains every one of the texts."""
    return _contains_all(context, _needles(value), ignore_case)


@method(check_value=_needles)
def contains_any(
    context: EvaluatorContext, value: Needles | None = None, *, ignore_case: bool = False
) -> Score:
    """The output contains at least one of the texts."""
    found, missing = _found_and_missing(context, _needles(value), ignore_case)
    return pass_or_fail(bool(found), f"contains none of {missing}", f"contains {found}")


def pattern_text(value: Any) -> str:
    """Returns a regular expression as text. A compiled one keeps its flags."""
    if not isinstance(value, re.Pattern):
        return text_of(value)
    flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if value.flags & flag)
    source = text_of(value.pattern)
    return f"(?{flags}){source}" if flags else source


def check_pattern(value: Any) -> None:
    """Refuses a value that is not a regular expression."""
    import regex as engine

    check_needle(pattern_text(value) if isinstance(value, re.Pattern) else value)
    try:
        engine.compile(pattern_text(value))
    except (engine.error, RecursionError) as error:
        raise refusal(f"{quote_briefly(value)} is not a regular expression: {error}") from None


def _check_pattern(value: Any) -> None:
    check_pattern(value)  # This function's name is a part of stored digests.


@contextmanager
def _time_limit(pattern: str, timeout: float) -> Iterator[dict[str, Any]]:
    """Yields the options that end a search within the time limit, and then raises `CallError`."""
    # Python's own `re` can't be stopped while it backtracks, and stalls every other thread meanwhile.
    try:
        yield {"timeout": timeout * 0.9, "concurrent": True}
    except TimeoutError:
        raise CallError(f"/{pattern}/ timed out: it backtracks too much on this output") from None


def search(pattern: str, text: str, timeout: float, ignore_case: bool = False) -> str | None:
    """Returns the first match in the text as it is, or None. Raises `CallError` at the time limit."""
    import regex as engine

    with _time_limit(pattern, timeout) as limit:
        match = engine.search(pattern, text, engine.IGNORECASE if ignore_case else 0, **limit)
    return match[0] if match else None


def _readings(pattern: str, text: str) -> list[tuple[str, str]]:
    """Returns the pattern and the text with their own spaces and hyphens, and then with plain ones.

    The first lets a pattern ask for an odd character by its escape.
    """
    readings = [(composed(pattern), composed(text))]
    if not is_about_characters(pattern):
        readings.append((canonical_pattern(pattern), canonical(text)))
    return list(dict.fromkeys(readings))


def matches(pattern: str, text: str, timeout: float) -> list[Any]:
    """Returns all the matches in the text. Raises `CallError` at the time limit."""
    import regex as engine

    with _time_limit(pattern, timeout) as limit:
        # The canonical reading comes first, so that an odd space does not hide the last match.
        for reading in reversed(_readings(pattern, text)):
            if found := list(engine.finditer(*reading, **limit)):
                return found
    return []


@method(check_value=_check_pattern)
def regex(
    context: EvaluatorContext, value: Needle | None = None, *, ignore_case: bool = False, models: Models
) -> Score:
    """The regular expression matches somewhere in the output."""
    pattern = pattern_text(value)
    searches = (search(*reading, models.timeout, ignore_case) for reading in _readings(pattern, context.text))
    match = next((found for found in searches if found is not None), None)
    return pass_or_fail(
        match is not None, f"nothing matches /{pattern}/", f"{quote_briefly(match)} matches /{pattern}/"
    )
