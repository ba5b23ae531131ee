"""Methods that read the output as text."""

import re
from collections.abc import Set
from itertools import takewhile
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, likeness, listed, method, refuse, verdict
from ai_eval.evaluators.structured import structure
from ai_eval.models.catalog import Models
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.values import quote_briefly, text_of

Needle = NonEmpty | float | bool
Needles = Annotated[list[Needle], Meta(min_length=1)]

_FUZZY_BAR = 0.9
_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


def normalized(text: str) -> str:
    return " ".join(text.split()).casefold()


def _compared(actual: str, wanted: str) -> str:
    """Quotes both texts from just before their first difference."""
    if actual == wanted:
        return f"equals {quote_briefly(wanted)}"
    alike = (left == right for left, right in zip(actual, wanted, strict=False))
    start = max(0, sum(takewhile(bool, alike)) - 20)
    lead = "…" if start else ""
    return f"expected {quote_briefly(lead + wanted[start:])}, got {quote_briefly(lead + actual[start:])}"


def same_text(actual: str, wanted: str) -> Score:
    return likeness(actual == wanted, 1, _compared(actual, wanted))


@method()
def exact_match(graded: EvaluatorContext, value: Any = None) -> Score:
    """The output equals the value, ignoring case and extra whitespace."""
    return same_text(normalized(graded.text), normalized(text_of(value)))


@method()
def string_exact_match(graded: EvaluatorContext, value: Any = None) -> Score:
    """The output equals the value, character for character."""
    return same_text(graded.text, text_of(value))


@method(default_threshold=_FUZZY_BAR)
def string_fuzzy_match(graded: EvaluatorContext, value: Any = None) -> Score:
    """1 − Levenshtein distance ÷ the longer length, ignoring case and extra whitespace. Passes at 0.9."""
    return fuzzy_likeness(graded.text, text_of(value), _FUZZY_BAR)


def fuzzy_likeness(actual: str, wanted: str, bar: float) -> Score:
    from rapidfuzz.distance import Levenshtein

    # Not casefold, which changes lengths: it would count ß as two characters.
    actual, wanted = (" ".join(text.split()).lower() for text in (actual, wanted))
    share = Levenshtein.normalized_similarity(actual, wanted)
    return likeness(share, bar, f"{share:.1%} alike: {_compared(actual, wanted)}")


def check_needle(value: Any) -> None:
    if isinstance(value, list | tuple | Set | dict):
        fix = "Quote the value; for several texts, use contains_any or contains_all."
        raise refuse(f"it takes one text, not {quote_briefly(value)}", fix)
    if value is None or not text_of(value):
        raise refuse("the value is empty, and every output would match it", "Give the text to look for.")


def _needles(value: Any) -> list[str]:
    items = structure(value)
    if not isinstance(items, list) or not items:
        raise refuse(
            f"it takes a list of texts, not {quote_briefly(value)}", 'Write it like ["red", "green"].'
        )
    if isinstance(value, list):
        items = value  # its numbers still know their spelling
    for each in items:
        check_needle(each)
    return [text_of(each) for each in items]


def _found_and_missing(graded: EvaluatorContext, needles: list[str], ignore_case: bool) -> tuple[str, str]:
    fold = str.casefold if ignore_case else str
    text = fold(graded.text)
    found, missing = list[str](), list[str]()
    for needle in needles:
        (found if fold(needle) in text else missing).append(quote_briefly(needle))
    return listed(found), listed(missing)


def _contains_all(graded: EvaluatorContext, needles: list[str], ignore_case: bool) -> Score:
    found, missing = _found_and_missing(graded, needles, ignore_case)
    return verdict(not missing, f"does not contain {missing}", f"contains {found}")


@method(check_value=check_needle)
def contains(graded: EvaluatorContext, value: Needle | None = None, *, ignore_case: bool = False) -> Score:
    """The output contains the value."""
    return _contains_all(graded, [text_of(value)], ignore_case)


@method(check_value=_needles)
def contains_all(
    graded: EvaluatorContext, value: Needles | None = None, *, ignore_case: bool = False
) -> Score:
    """The output contains every one of the texts."""
    return _contains_all(graded, _needles(value), ignore_case)


@method(check_value=_needles)
def contains_any(
    graded: EvaluatorContext, value: Needles | None = None, *, ignore_case: bool = False
) -> Score:
    """The output contains at least one of the texts."""
    found, missing = _found_and_missing(graded, _needles(value), ignore_case)
    return verdict(bool(found), f"contains none of {missing}", f"contains {found}")


def _pattern(value: Any) -> str:
    if not isinstance(value, re.Pattern):
        return text_of(value)
    flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if value.flags & flag)
    return (f"(?{flags})" if flags else "") + text_of(value.pattern)


def _check_pattern(value: Any) -> None:
    import regex as engine

    check_needle(_pattern(value) if isinstance(value, re.Pattern) else value)
    try:
        engine.compile(_pattern(value))
    except (engine.error, RecursionError) as error:
        raise refuse(f"{quote_briefly(value)} is not a regular expression: {error}") from None


def search(pattern: str, text: str, models: Models, ignore_case: bool = False) -> str | None:
    """The first match, within the suite's time limit."""
    # Python's own `re` can't be stopped while it backtracks, and stalls every other thread meanwhile.
    import regex as engine

    flags = engine.IGNORECASE if ignore_case else 0
    try:
        match = engine.search(pattern, text, flags, timeout=models.timeout * 0.9, concurrent=True)
    except TimeoutError:
        raise CallError(f"/{pattern}/ timed out: it backtracks too much on this output") from None
    return match[0] if match else None


@method(check_value=_check_pattern)
def regex(
    graded: EvaluatorContext, value: Needle | None = None, *, ignore_case: bool = False, models: Models
) -> Score:
    """The regular expression matches somewhere in the output."""
    pattern = _pattern(value)
    match = search(pattern, graded.text, models, ignore_case)
    return verdict(
        match is not None, f"nothing matches /{pattern}/", f"{quote_briefly(match)} matches /{pattern}/"
    )
