"""The method for classifiers. `gate/classes.py` works precision and recall out from its grades."""

from collections.abc import Set
from typing import Any

from ai_eval.core.classes import EXPECTED_CLASS
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import method, refusal
from ai_eval.evaluators.structured import FieldPath, check_path, field_at
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.missing import is_missing
from ai_eval.util.unicode import normalized
from ai_eval.util.values import quote_briefly, text_of

_MAX_CLASS_LENGTH = 200


def _check_class(value: Any) -> None:
    if isinstance(value, list | tuple | Set | dict):
        fix = "Give each case one class. For several labels at once, use object_exact_match."
        raise refusal(f"it takes one class, not {quote_briefly(value)}", fix)
    if is_missing(value) or not text_of(value).strip():
        raise refusal("the class is empty", "Give the case's class, such as `none`.")
    if len(text_of(value).strip()) > _MAX_CLASS_LENGTH:
        fix = "Pick the class out of the text with `extract_value`."
        raise refusal(f"a class has at most {_MAX_CLASS_LENGTH} characters: {quote_briefly(value)}", fix)


@method(check=check_path, check_value=_check_class)
def classify(context: EvaluatorContext, value: Any = None, *, path: FieldPath = "$") -> Score:
    """The output is the right class, ignoring case and extra whitespace. Reports precision and recall."""
    expected = text_of(value).strip()
    details = {EXPECTED_CLASS: expected}
    try:
        chosen = (context.text if path == "$" else text_of(field_at(context.output, path))).strip()
    except ValueError as error:
        return Score("", False, str(error), passed=False, details=details)
    is_right = normalized(chosen) == normalized(expected)
    comment = f"expected {quote_briefly(expected)}, got {quote_briefly(chosen)}"
    # A long text is not cut, since the start of a secret would escape masking.
    label = chosen if is_right or len(chosen) <= _MAX_CLASS_LENGTH else "(a long text)"
    return Score("", is_right, None if is_right else comment, passed=is_right, label=label, details=details)
