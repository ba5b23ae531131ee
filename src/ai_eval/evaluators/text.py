"""Methods that read the output as text."""

from itertools import takewhile
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.plan import Graded
from ai_eval.core.suite import Score
from ai_eval.core.values import brief, text_of
from ai_eval.evaluators.method import method, refuse, verdict
from ai_eval.models.catalog import Models

NonEmpty = Annotated[str, Meta(min_length=1)]
Needle = NonEmpty | float | bool


def normalized(text: str) -> str:
    return " ".join(text.split()).casefold()


def same_text(actual: str, wanted: str) -> Score:
    if actual == wanted:
        return verdict(True, "", f"equals {brief(wanted)}")
    alike = (left == right for left, right in zip(actual, wanted, strict=False))
    start = max(0, sum(takewhile(bool, alike)) - 20)
    lead = "…" if start else ""
    return verdict(False, f"expected {brief(lead + wanted[start:])}, got {brief(lead + actual[start:])}", "")


@method()
def exact_match(graded: Graded, value: Any = None) -> Score:
    """The output equals the value, ignoring case and extra whitespace."""
    return same_text(normalized(graded.text), normalized(text_of(value)))


def check_needle(value: Any, **_: Any) -> None:
    if isinstance(value, list | tuple | dict):
        raise refuse(f"it looks for one text, not for {brief(value)}", "Quote the value.")
    if not text_of(value):
        raise refuse("the value is empty, and every output would match it", "Give the text to look for.")


@method(check=check_needle)
def contains(graded: Graded, value: Needle | None = None, *, ignore_case: bool = False) -> Score:
    """The output contains the value."""
    needle = text_of(value)
    found = needle.casefold() in graded.text.casefold() if ignore_case else needle in graded.text
    return verdict(found, f"does not contain {brief(needle)}", f"contains {brief(needle)}")


def _check_pattern(value: Any, **_: Any) -> None:
    import regex as engine

    check_needle(value)
    try:
        engine.compile(text_of(value))
    except (engine.error, RecursionError) as error:
        raise refuse(f"{brief(value)} is not a regular expression: {error}") from None


@method(check=_check_pattern)
def regex(graded: Graded, value: Needle | None = None, *, ignore_case: bool = False, models: Models) -> Score:
    """The regular expression matches somewhere in the output."""
    # Python's own `re` can't be stopped while it backtracks, and stalls every other thread meanwhile.
    import regex as engine

    pattern = text_of(value)
    flags = engine.IGNORECASE if ignore_case else 0
    try:
        match = engine.search(pattern, graded.text, flags, timeout=models.timeout * 0.9, concurrent=True)
    except TimeoutError:
        raise CallError(f"/{pattern}/ timed out: it backtracks too much on this output") from None
    return verdict(
        bool(match), f"nothing matches /{pattern}/", f"{brief(match and match[0])} matches /{pattern}/"
    )
