"""Says which cases of an assessed run failed."""

from ai_eval.core.findings import Status
from ai_eval.core.results import SuiteResult

_PASSING: tuple[Status, ...] = ("noise", "fixed", "flaky_before")


def failed_cases(suite: SuiteResult) -> list[str]:
    """Returns the cases that errored, or that fell short on any metric, whether or not that gates."""
    failed = {finding.case for finding in suite.findings if finding.status not in _PASSING}
    failed.update(trial.case for trial in suite.trials if trial.error)
    return [case.id for case in suite.cases if case.id in failed]
