"""The output as a number."""

import decimal
import re
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, failure, listed, method, refuse, verdict
from ai_eval.evaluators.structured import Path, check_path, field_at
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.values import quote_briefly, text_of

# Anything number-like is found first and judged after, so that 3,14 is never read as 3 or as 14.
_CANDIDATE = re.compile(
    r"(?:(?<![0-9A-Za-z])([-−–])[$€£¥]?)?((?:(?<![\w.])\.)?[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?)"
)
_NUMBER = re.compile(r"([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d+)?([eE][-+]?\d{1,4})?")
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def _number_in(value: Any) -> Decimal:
    """Raises `ValueError` unless there is exactly one: among several, a wrong answer could pass."""
    text = f"{value:.15g}" if isinstance(value, float) else text_of(value)  # 0.1 + 0.2 is 0.3
    numbers: dict[Decimal, None] = {}
    for minus, digits in _CANDIDATE.findall(text):
        if not _NUMBER.fullmatch(digits):
            raise ValueError(f"{quote_briefly(digits)} is not a number like 1,234.5")
        numbers[Decimal(("-" if minus else "") + digits.replace(",", ""))] = None
    if not numbers:
        raise ValueError(f"there is no number in {quote_briefly(value)}")
    if len(numbers) > 1:
        raise ValueError(f"there are several numbers: {listed([_shown(each) for each in numbers])}")
    return next(iter(numbers))


def _shown(number: Decimal) -> str:
    return f"{number:.30g}"


def _check_value(value: Any) -> None:
    try:
        _number_in(value)
    except ValueError as error:
        raise refuse(f"the value must be one number, but {error}") from None


@method(check=check_path, check_value=_check_value)
def number(
    graded: EvaluatorContext,
    value: float | NonEmpty | None = None,
    *,
    tolerance: Annotated[float, Meta(ge=0, description="How far off it may be, either way.")] = 0,
    path: Path | None = None,
) -> Score:
    """The one number in the output is within `tolerance` of the value."""
    try:
        found = _number_in(graded.output if path is None else field_at(graded.output, path))
    except ValueError as error:
        return failure(str(error))
    wanted, allowed = _number_in(value), _number_in(tolerance)
    is_close = _EXACT.subtract(found, wanted).copy_abs() <= allowed
    target = f"within {_shown(allowed)} of {_shown(wanted)}" if allowed else _shown(wanted)
    return verdict(is_close, f"{_shown(found)} is not {target}", f"{_shown(found)} is {target}")
