"""Turns the grades of a control around: what is graded now is whether each evaluator was right."""

from collections.abc import Sequence

from msgspec.structs import replace

from ai_eval.core.errors import CallError
from ai_eval.core.results import Grade, Metric, is_below
from ai_eval.trial.plan import Control


def grade_evaluators(scores: list[Grade], control: Control, metrics: Sequence[Metric]) -> list[Grade]:
    """Bad work must fail each metric that the control names. If it names none, any that gates will do."""
    declared = {metric.by or metric.key: metric for metric in metrics}
    missing = set(control.metrics) - {grade.key for grade in scores}
    if missing and not any(grade.error for grade in scores):
        raise CallError(f"the control names '{min(missing)}', which no evaluator gave")

    def passes(grade: Grade) -> bool:
        threshold = declared[grade.by or grade.key].threshold
        return grade.grade is None or not (is_below(grade.grade, threshold) or grade.flagged)

    def gates(grade: Grade) -> bool:
        return declared[grade.by or grade.key].gate

    is_known = control.good or bool(control.metrics) or len(scores) == 1
    caught = any(gates(grade) and not grade.error and not passes(grade) for grade in scores)

    def turned(grade: Grade) -> Grade:
        if grade.error:
            return grade
        if control.metrics:
            counts = grade.key in control.metrics
        elif is_known:
            counts = grade.grade is not None or not control.good
        else:
            counts = not passes(grade) or not caught
        if not counts:
            return replace(grade, grade=None, steps=())
        passed, work = passes(grade), "good" if control.good else "bad"
        gave = "it skipped the case" if grade.grade is None else f"its grade was {grade.grade:.3g}"
        return replace(
            grade,
            grade=float(passed == control.good),
            passed=passed,
            label=f"{'passed' if passed else 'failed'} {work} work: {gave}",
            flagged=False,
            labelled=is_known,
            steps=(),
        )

    return list(map(turned, scores))
