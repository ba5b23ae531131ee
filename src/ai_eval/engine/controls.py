"""Grades the evaluators on a control, which is an output that is known to be good or bad."""

from collections.abc import Sequence

from msgspec.structs import replace

from ai_eval.core.errors import CallError
from ai_eval.core.findings import Metric, is_below
from ai_eval.core.trial import Grade
from ai_eval.trial.plan import Control


def grade_evaluators(scores: list[Grade], control: Control, metrics: Sequence[Metric]) -> list[Grade]:
    """Returns, for each grade, 1 if the evaluator was right about the control and 0 if it was not.

    Bad work must fail each metric that the control names. If it names none, any metric that gates will do.
    """
    declared = {metric.by or metric.key: metric for metric in metrics}
    missing = set(control.metrics) - {grade.key for grade in scores}
    if missing and not any(grade.error for grade in scores):
        raise CallError(f"the control names '{min(missing)}', which no evaluator gave")

    def passes(grade: Grade) -> bool:
        threshold = declared[grade.by or grade.key].threshold
        return grade.grade is None or not (is_below(grade.grade, threshold) or grade.flagged)

    def gates(grade: Grade) -> bool:
        return declared[grade.by or grade.key].gate

    # Whether the control says what each single metric should give, and not only that one of them should fail.
    is_labelled = control.good or bool(control.metrics) or len(scores) == 1
    caught = any(gates(grade) and not grade.error and not passes(grade) for grade in scores)

    def grade_evaluator(grade: Grade) -> Grade:
        if grade.error:
            return grade
        if control.metrics:
            counts = grade.key in control.metrics
        elif is_labelled:
            counts = grade.grade is not None or not control.good
        else:
            counts = not passes(grade) or not caught
        if not counts:
            return replace(grade, grade=None, steps=())
        passed = passes(grade)
        work = "good" if control.good else "bad"
        what_it_gave = "it skipped the case" if grade.grade is None else f"its grade was {grade.grade:.3g}"
        return replace(
            grade,
            grade=float(passed == control.good),
            passed=passed,
            label=f"{'passed' if passed else 'failed'} {work} work: {what_it_gave}",
            flagged=False,
            labelled=is_labelled,
            steps=(),
        )

    return list(map(grade_evaluator, scores))
