"""The method that reads the output as a number."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, failure, method, pass_or_fail, refusal
from ai_eval.evaluators.structured import FieldPath, check_path, field_at
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.values import text_of


def _number_in(value: Any) -> Decimal:
    """Returns the one number in a value. Several raise `ValueError`, since a wrong answer could pass."""
    from ai_eval.evaluators.numerals import number_in  # Its patterns are slow to compile.

    return number_in(f"{value:.15g}" if isinstance(value, float) else text_of(value))  # 0.1 + 0.2 is 0.3


def _check_value(value: Any) -> None:
    try:
        _number_in(value)
    except ValueError as error:
        fix = "To pick it out of a longer text, set `extract_value` to a regular expression."
        raise refusal(f"the value must be one number, but {error}", fix) from None


@method(check=check_path, check_value=_check_value)
def number(
    context: EvaluatorContext,
    value: float | NonEmpty | None = None,
    *,
    tolerance: Annotated[float, Meta(ge=0, description="How far off it may be, either way.")] = 0,
    path: FieldPath | None = None,
) -> Score:
    """The one number in the output is within `tolerance` of the value."""
    from ai_eval.evaluators.numerals import EXACT, number_text

    try:
        found = _number_in(context.output if path is None else field_at(context.output, path))
    except ValueError as error:
        return failure(str(error))
    wanted = _number_in(value)
    allowed = _number_in(tolerance)
    is_close = EXACT.subtract(found, wanted).copy_abs() <= allowed
    target = f"within {number_text(allowed)} of {number_text(wanted)}" if allowed else number_text(wanted)
    return pass_or_fail(
        is_close, f"{number_text(found)} is not {target}", f"{number_text(found)} is {target}"
    )
