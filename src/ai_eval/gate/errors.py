"""The rules for errored trials: which are old, and how many count against `max_errors`."""

from collections.abc import Iterable

from msgspec import Struct

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Trial
from ai_eval.gate.evidence import Evidence
from ai_eval.trial.error_causes import is_same_error


class ErrorCount(Struct, frozen=True):
    """The errors of one suite that can decide the verdict."""

    new: int = 0
    """How many count against `max_errors`."""
    errored_trials: int = 0
    """How many of the planned trials errored, with old errors too."""
    planned_trials: int = 0


def count_errors(suite: SuiteResult, baseline: Evidence | None) -> ErrorCount:
    """Counts a suite's errors. Those of a suite or metric that does not gate are left out.

    The gate's own further trials add at most one error for a case, or confirming a crash would use up
    `max_errors`. A trial that was never made, because its suite was given up, always counts.
    """
    if not suite.gate:
        return ErrorCount()
    gating = {metric.key for metric in suite.metrics if metric.gate}
    errored = [trial for trial in suite.trials if trial.error and _has_gating_error(trial, gating)]
    new = _new_errors(errored, suite, baseline)
    in_full = [trial for trial in new if trial.attempt <= suite.repeats or trial.loss == "uncalled"]
    only_later = {trial.case for trial in new} - {trial.case for trial in in_full}
    return ErrorCount(
        new=len(in_full) + len(only_later),
        errored_trials=sum(trial.attempt <= suite.repeats for trial in errored),
        planned_trials=sum(trial.attempt <= suite.repeats for trial in suite.trials),
    )


def are_mostly_errors(counts: list[ErrorCount]) -> bool:
    """Tells whether over half of a run's planned trials errored."""
    return 2 * sum(count.errored_trials for count in counts) > sum(count.planned_trials for count in counts)


def cases_with_old_errors(suite: SuiteResult, baseline: Evidence) -> list[str]:
    """Returns the cases that errored, and only in ways that they do in the baseline."""
    errored = [trial for trial in suite.trials if trial.error]
    with_new = {trial.case for trial in _new_errors(errored, suite, baseline)}
    return list(dict.fromkeys(trial.case for trial in errored if trial.case not in with_new))


def _has_gating_error(trial: Trial, gating: set[str]) -> bool:
    return not trial.answered or any(grade.error and grade.key in gating for grade in trial.scores)


def _new_errors(errored: list[Trial], suite: SuiteResult, baseline: Evidence | None) -> list[Trial]:
    """Leaves out each trial whose error the baseline has too, for the same case with the same input."""
    if not errored or not baseline:
        return errored
    old_inputs = {case.id: case.input_digest for case in baseline.suite.cases}
    same_input = {case.id for case in suite.cases if old_inputs.get(case.id) == case.input_digest}

    def old_trials(case_id: str) -> Iterable[Trial]:
        return baseline.trials_by_case.get(case_id, ()) if case_id in same_input else ()

    return [
        trial for trial in errored if not any(is_same_error(trial, old) for old in old_trials(trial.case))
    ]
