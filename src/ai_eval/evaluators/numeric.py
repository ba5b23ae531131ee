"""The method that reads the output as a number."""

import decimal
import re
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, failure, join_first, method, pass_or_fail, refusal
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
    """Returns the one number in a value. Several raise `ValueError`, since a wrong answer could pass."""
    text = f"{value:.15g}" if isinstance(value, float) else text_of(value)  # 0.1 + 0.2 is 0.3
    numbers: dict[Decimal, None] = {}  # a set that keeps its order
    for minus, digits in _CANDIDATE.findall(text):
        if not _NUMBER.fullmatch(digits):
            raise ValueError(f"{quote_briefly(digits)} is not a number like 1,234.5")
        sign = "-" if minus else ""
        numbers[Decimal(sign + digits.replace(",", ""))] = None
    if not numbers:
        raise ValueError(f"there is no number in {quote_briefly(value)}")
    if len(numbers) > 1:
        raise ValueError(
            f"there are several numbers: {join_first([_number_text(found) for found in numbers])}"
        )
    return next(iter(numbers))


def _number_text(number: Decimal) -> str:
    return f"{number:.30g}"


def _check_value(value: Any) -> None:
    try:
        _number_in(value)
    except ValueError as error:
        raise refusal(f"the value must be one number, but {error}") from None


@method(check=check_path, check_value=_check_value)
def number(
    context: EvaluatorContext,
    value: float | NonEmpty | None = None,
    *,
    tolerance: Annotated[float, Meta(ge=0, description="How far off it may be, either way.")] = 0,
    path: Path | None = None,
) -> Score:
    """The one number in the output is within `tolerance` of the value."""
    try:
        found = _number_in(context.output if path is None else field_at(context.output, path))
    except ValueError as error:
        return failure(str(error))
    wanted = _number_in(value)
    allowed = _number_in(tolerance)
    is_close = _EXACT.subtract(found, wanted).copy_abs() <= allowed
    target = f"within {_number_text(allowed)} of {_number_text(wanted)}" if allowed else _number_text(wanted)
    return pass_or_fail(
        is_close, f"{_number_text(found)} is not {target}", f"{_number_text(found)} is {target}"
    )
