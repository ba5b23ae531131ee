"""Says which cases of an assessed run failed, and whether a later run still fails them."""

from ai_eval.core.findings import Status
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.statistics import mean

_PASSING: tuple[Status, ...] = ("noise", "fixed", "flaky_before")


def failed_cases(suite: SuiteResult) -> list[str]:
    """Returns the cases that errored, or that fell short on any metric, whether or not that gates."""
    failed = {finding.case for finding in suite.findings if finding.status not in _PASSING}
    failed.update(trial.case for trial in suite.trials if trial.error)
    return [case.id for case in suite.cases if case.id in failed]


def repeats_regression(run: Run, red: Run) -> bool:
    """Tells whether what regressed in `red` scores nearer in `run` to that than to the baseline of `red`."""
    grades = {suite.identity: Evidence(suite).for_means for suite in run.suites}
    for suite in red.suites:
        if not suite.gate or suite.identity not in grades:
            continue
        carried_by = suite.comparison.fall_carried_by if suite.comparison else {}
        findings = [each for each in suite.findings if each.before and each.after]
        # A broken case counts by itself. Those that carry a fall are often flaky, so they count together.
        groups = [
            [each]
            for each in findings
            if each.case in suite.regressed and each.status in ("broke", "unconfirmed")
        ]
        for key, case_ids in carried_by.items():
            groups.append([each for each in findings if each.metric == key and each.case in case_ids])
        for group in filter(None, groups):
            now = mean([mean(grades[suite.identity][each.metric].get(each.case, [0])) for each in group])
            halfway = mean([(mean(each.before) + mean(each.after)) / 2 for each in group])
            if now < halfway:
                return True
    return False
