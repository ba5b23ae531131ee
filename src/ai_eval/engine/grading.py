"""Has a suite's evaluators grade the output of a trial."""

from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

from msgspec.structs import replace

from ai_eval.core.errors import CallError, ErrorKind
from ai_eval.core.trial import SCORE, Grade
from ai_eval.engine.grades import error_grade, grades_of, weighted_score
from ai_eval.engine.kept_files import output_of_step
from ai_eval.engine.pool import TrialTask
from ai_eval.engine.running import RunningTrial, TrialError
from ai_eval.trial.plan import EvaluatorContext, Grader, PlannedCase, PlannedSuite
from ai_eval.trial.spans import Role


def grade_output(
    suite: PlannedSuite, trial: RunningTrial, context: EvaluatorContext, keys: Collection[str] | None = None
) -> TrialTask[list[Grade]]:
    """Returns the grades of the case's `scoring` list and of the suite's evaluators.

    With `keys`, only those evaluators give grades. One that comes before them still runs if it may write to
    the workdir, since it could build something that they need.
    """
    wanted = [position for position, grader in enumerate(suite.graders) if keys is None or grader.key in keys]
    writers_must_run = bool(trial.workdir and wanted)
    scoring_grades = []
    for grader in trial.case.scoring:
        if keys is None or SCORE in keys:
            (grade,) = yield from run_grader(trial, grader, context)
            scoring_grades.append((grader, grade))
        elif writers_must_run and grader.may_write:
            yield from run_grader(trial, grader, context)
    scores = [weighted_score(scoring_grades)] if scoring_grades else []
    for position, grader in enumerate(suite.graders):
        if position in wanted:
            taken_keys = _taken_keys(suite, scores) if grader.bare else frozenset()
            scores += yield from run_grader(trial, grader, context, taken_keys)
            if grader.each_step and not scores[-1].error:
                scores[-1] = yield from _add_step_grades(trial, grader, context, scores[-1])
        elif writers_must_run and grader.may_write and position < wanted[-1]:
            yield from run_grader(trial, grader, context)
    return scores


def run_grader(
    trial: RunningTrial, grader: Grader, context: EvaluatorContext, taken_keys: frozenset[str] = frozenset()
) -> TrialTask[list[Grade]]:
    """Returns one evaluator's grades. If it fails, the trial gets the error and the grade is 0."""
    result = yield from trial.call(Role.EVALUATOR, grader.key, context.output, lambda: grader.grade(context))
    error = result.error
    if error is None:
        try:
            grades = grades_of(result.value, grader)
            if clashes := taken_keys.intersection(grade.key for grade in grades):
                raise CallError(f"another evaluator already has the key '{min(clashes)}'")
            if grader.negate and _model_said_nothing(trial, context.output):
                comment = "negated: the model gave no answer"
                return [replace(grade, grade=0.0, passed=False, comment=comment) for grade in grades]
            return grades
        except CallError as invalid_grade:
            error = invalid_grade
    trial.add_call_error(TrialError(ErrorKind.SCORER, error, f"{grader.key}: ", grader.gate, result.failure))
    return [error_grade(grader, trial.caller.describe(error))]


def _model_said_nothing(trial: RunningTrial, output: Any) -> bool:
    """Returns whether the subject asked a model, and has no text, step or file to show for it."""
    is_blank = output is None or (isinstance(output, str) and not output.strip())
    return is_blank and trial.state.usage is not None and not trial.state.steps and not trial.workdir


def error_grades(suite: PlannedSuite, case: PlannedCase) -> list[Grade]:
    """Returns the grades of a trial that could not be graded: a 0 that is marked as an error, for each."""
    grades = [error_grade(grader) for grader in suite.graders]
    if case.scoring:
        grades.insert(0, Grade(SCORE, 0.0, None, error=True))
    return grades


def failed_answer_grades(suite: PlannedSuite, case: PlannedCase, reason: str) -> list[Grade]:
    """Returns the grades of a failed answer: a 0 with the reason for each evaluator, negated or not."""
    return [replace(grade, error=False, passed=False, comment=reason) for grade in error_grades(suite, case)]


def _add_step_grades(
    trial: RunningTrial, grader: Grader, context: EvaluatorContext, final: Grade
) -> TrialTask[Grade]:
    step_grades: list[float | None] = []
    workdir = trial.workdir
    checkpoints = workdir.checkpoints.trees if workdir else {}
    for number, step in enumerate(trial.state.steps, 1):
        output = output_of_step(step, number, context.output, workdir)
        if grader.reads_files and (checkpoints or not grader.reads_output):
            can_be_graded = number in checkpoints  # Any other step would get credit for the finished files.
        else:
            can_be_graded = output is not None
        is_final_text = type(output) is str and type(context.output) is str and output == context.output
        if not can_be_graded:
            step_grades.append(None)
        elif is_final_text and number not in checkpoints:
            # Grading the same text again would pay a judge twice, and let it differ from itself.
            step_grades.append(final.grade)
        else:
            step_context = trial.evaluator_context("" if output is None else output, actual=False)
            with workdir.at_step(number) if workdir else nullcontext():
                (grade,) = yield from run_grader(trial, grader, step_context)
            if grade.error:
                return replace(grade, comment=f"step {number}: {grade.comment}")
            step_grades.append(grade.grade)
    return replace(final, steps=tuple(step_grades))


def _taken_keys(suite: PlannedSuite, scores: list[Grade]) -> frozenset[str]:
    """Returns the keys that a bare evaluator, which chooses its own, may not use."""
    declared = frozenset(metric.key for metric in suite.metrics if metric.by is None)
    return declared.union(grade.key for grade in scores if not grade.unkeyed)
