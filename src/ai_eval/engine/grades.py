"""Turns what an evaluator returned into grades, and refuses what is not one."""

import numbers
from collections.abc import Mapping
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.findings import is_below
from ai_eval.core.suite import Score
from ai_eval.core.trial import SCORE, Grade
from ai_eval.trial.plan import Grader
from ai_eval.util.values import quote_briefly, text_of, valid_text


def grades_of(returned: Any, grader: Grader) -> list[Grade]:
    """Returns the grades in what an evaluator returned.

    Raises `CallError` for anything else. No number is clamped, and no other value is taken as true or false.
    """
    results = returned if isinstance(returned, list | tuple) else [returned]
    if len(results) > 1 and not grader.bare:
        raise CallError("it returned several scores; only a bare function in `evaluators` may")
    if not results:  # An empty list skips the case, as None does.
        results = [None]
    grades = [_read_grade(result, grader) for result in results]
    if len(grades) > 1 and len({grade.key for grade in grades}) < len(grades):
        raise CallError("it returned several scores with one key; give each its own: Score(key, grade)")
    return grades


def _read_grade(result: Any, grader: Grader) -> Grade:
    """Returns the grade in one result: a `Score`, a mapping, a number, a boolean or None."""
    if isinstance(result, Mapping):
        result = _score_from_mapping(result)
    if isinstance(result, Score):
        if not isinstance(result.key, str):
            raise CallError(f"a score's key must be text, not {quote_briefly(result.key)}: Score(key, grade)")
        key = valid_text(result.key) if grader.bare and result.key else grader.key
        comment = None if result.comment is None else text_of(result.comment)
        label = None if result.label is None else text_of(result.label)
        if result.passed not in (None, True, False):
            raise CallError(f"a score's `passed` is true or false, not {quote_briefly(result.passed)}")
        passed = None if result.passed is None else bool(result.passed)
        grade = Grade(
            key, _checked_number(result.grade), comment, passed=passed, label=label, details=result.details
        )
    else:
        grade = Grade(grader.key, _checked_number(result), None)
    if grader.bare:
        grade.by = grader.key
        names_its_metric = isinstance(result, Score) and bool(result.key)
        grade.unkeyed = grade.grade is None and not names_its_metric
    if grader.negate and grade.grade is not None:
        _negate(grade, grade.grade)
    return grade


def _score_from_mapping(result: Mapping[str, Any]) -> Score:
    """Reads a result that is a mapping, as the evaluators of the openevals package return."""
    value = result.get("score", result.get("grade"))
    if value is None:  # A judge's `null` is a malformed reply, not a skip.
        raise CallError(f"it returned {quote_briefly(result)}, which has no score")
    return Score(
        result.get("key", ""),
        value,
        result.get("comment"),
        passed=result.get("passed"),
        label=result.get("label"),
        details=result.get("details", result.get("metadata")),
    )


def _checked_number(value: Any) -> float | None:
    """Returns the value as a number from 0 to 1, or None for a skip. NumPy's scalars are accepted too."""
    if value is None:
        return None
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Real) and 0 <= value <= 1:  # type: ignore[operator]
        return float(value)
    raise CallError(f"it returned {quote_briefly(value)}; a grade is a number from 0 to 1, or a boolean")


def _negate(grade: Grade, value: float) -> None:
    # "Not similar" means under the method's own threshold, so `passed` is inverted where there is one.
    if grade.passed is None:
        grade.grade = 1 - value
    else:
        grade.passed = not grade.passed
        grade.grade = float(grade.passed)
    grade.comment = f"negated: {grade.comment}" if grade.comment else None


def error_grade(grader: Grader, comment: str | None = None) -> Grade:
    """Returns the 0 that stands for an evaluator's error."""
    by = grader.key if grader.bare else None
    return Grade(grader.key, 0.0, comment, error=True, by=by, unkeyed=grader.bare)


def weighted_score(entries: list[tuple[Grader, Grade]]) -> Grade:
    """Returns the one `score` metric of a `scoring` list, as the weighted mean of its entries."""
    weighted_sum = 0.0
    total_weight = 0.0
    flagged = False
    lines = []
    for grader, grade in entries:
        if grade.grade is None:
            continue
        missed = grader.threshold is not None and is_below(grade.grade, grader.threshold)
        if missed:  # An entry under its own threshold counts as 0.
            flagged = True
        else:
            weighted_sum += grader.weight * grade.grade
        total_weight += grader.weight
        threshold_note = f", under its threshold of {grader.threshold:g}" if missed else ""
        remark = ": ".join(filter(None, (grade.label, grade.comment)))
        line = f"{grader.key}: {grade.grade:.3g}{threshold_note}"
        lines.append(f"{line} ({remark})" if remark else line)
    comment = "\n".join(lines) or None
    if any(grade.error for _, grade in entries):
        return Grade(SCORE, 0.0, comment, error=True)
    mean = min(weighted_sum / total_weight, 1.0) if total_weight else None
    details = [{grader.key: grade.details} for grader, grade in entries if grade.details is not None]
    return Grade(SCORE, mean, comment, details=details or None, flagged=flagged)
