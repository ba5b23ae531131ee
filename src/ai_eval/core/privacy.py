"""A run with its figures and without its text, for private data in a public place."""

from msgspec.structs import replace

from ai_eval.core.results import Grade, SuiteResult, Trial
from ai_eval.core.run import Run


def as_private(run: Run) -> Run:
    """Leaves out all text of cases, models and evaluators. It can still be a baseline."""
    return replace(run, private=True, suites=[_suite(suite) for suite in run.suites])


def _suite(suite: SuiteResult) -> SuiteResult:
    return replace(
        suite,
        cases=[replace(case, input=None, expected=None, label=None) for case in suite.cases],
        trials=[_trial(trial) for trial in suite.trials],
        preferences=[_trial(trial) for trial in suite.preferences],
        comparison=suite.comparison and replace(suite.comparison, not_regraded=""),
        findings=[replace(finding, output_before=None) for finding in suite.findings],
    )


def _trial(trial: Trial) -> Trial:
    error = trial.error and trial.error.partition(":")[0]  # the message may quote the case
    scores = [_grade(grade) for grade in trial.scores]
    bare = replace(trial, output=None, error=error, scores=scores, logs="", traceback="", fields=None)
    return replace(bare, replies=(), steps=(), stderr="", work=None)


def _grade(grade: Grade) -> Grade:
    return replace(grade, comment=None, label=None, details=None)
