"""Finds the metrics and cases of a suite that made its run red, for score tables and lists of runs alike."""

from ai_eval.core.findings import GOT_WORSE, Finding
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.causes import Cause


def blamed_metrics(run: Run, suite: SuiteResult, deciding: list[Cause]) -> set[str]:
    """Returns the keys of the suite's metrics, lost ones too, that have a part in the deciding causes."""
    blamed: set[str] = set()
    for cause in deciding:
        if cause.suite is not suite:
            continue
        if cause.metric:
            blamed.add(cause.metric.key)
        elif cause.kind == "gone":
            blamed.add(cause.name)
        elif cause.kind == "broke":
            ungated = {metric.key for metric in suite.metrics if not metric.gate}
            blamed |= metrics_with_worse_cases(suite) - ungated
        elif cause.kind == "critical":
            blamed.update(finding.metric for finding in critical_breaks(run, suite))
        elif cause.kind == "slice":
            blamed.update(result.metric for result in suite.slices if result.is_red)
    return blamed


def metrics_with_worse_cases(suite: SuiteResult) -> set[str]:
    """Returns the keys of the metrics on which a case regressed."""
    regressed = set(suite.regressed)
    return {each.metric for each in suite.findings if each.case in regressed and each.status in GOT_WORSE}


def critical_breaks(run: Run, suite: SuiteResult) -> list[Finding]:
    """Returns a finding for each critical case that regressed."""
    broken = set(suite.comparison.broken_critical if suite.comparison else ())
    status = "broke" if run.rechecked else "unconfirmed"
    gating = {metric.key for metric in suite.metrics if metric.gate}
    found: dict[str, Finding] = {}
    for finding in suite.findings:
        if finding.case in broken and finding.status == status and finding.metric in gating:
            found.setdefault(finding.case, finding)
    return list(found.values())
