"""Tells whether a run that had no baseline is fit to be one. Passing its thresholds does not show that."""

from msgspec.structs import replace

from ai_eval.core.findings import GOT_WORSE
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.gate.cases import allowed_breaks
from ai_eval.gate.causes import Cause, causes
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.rules import settings_to_judge_by
from ai_eval.gate.statistics import mean
from ai_eval.gate.verdict import Gate


def looks_worse(run: Run, earlier: Run) -> bool:
    """Tells whether the run's one suite would regress against an earlier run, if its suspects were confirmed.

    Edited cases and metrics do not count, since they are the usual reason to record a baseline anew.
    """
    (suite,) = Gate(earlier, recheck=False).assessment_of(run).run.suites
    if not suite.gate or not suite.comparison:
        return False
    has_fallen = any(metric.gate and metric.regressed for metric in suite.metrics)
    red_slices = [result for result in suite.slices if result.is_red]
    if has_fallen or any(result.regressed for result in red_slices):
        return True
    if any(expense.past_limit for expense in suite.expenses):
        return True
    if not suite.regressed:
        return False
    suspects = _suspects(run, earlier)
    allowed = allowed_breaks(settings_to_judge_by(run, suite, earlier), suite.comparison.compared)
    return (
        len(suspects) > allowed
        or not suspects.isdisjoint(suite.comparison.broken_critical)
        or any(len(suspects.intersection(result.broken)) > 1 for result in red_slices)
    )


def _suspects(run: Run, earlier: Run) -> set[str]:
    """Returns the cases that a gate with rechecks would follow up. Without them, any lower case counts."""
    (suite,) = Gate(earlier, recheck=True).assessment_of(run).run.suites
    gating = {metric.key for metric in suite.metrics if metric.gate}
    return {each.case for each in suite.findings if each.metric in gating and each.status in GOT_WORSE}


def repeats_regression(run: Run, red: Run) -> bool:
    """Tells whether the run still has something for which a comparison turned `red` red."""
    suites = {suite.identity: suite for suite in run.suites}
    if run.selection.everything and set(red.lost_suites) - {suite.title for suite in run.suites}:
        return True
    for cause in causes(red):
        suite = suites.get(cause.suite.identity) if cause.suite else None
        if suite and (_repeats_loss(suite, cause) or _repeats_rise(replace(run, suites=[suite]), red, cause)):
            return True
    return any(_repeats_fall(suites[old.identity], old) for old in red.suites if old.identity in suites)


def _repeats_loss(suite: SuiteResult, cause: Cause) -> bool:
    """Tells whether the suite still lacks the metric that was gone, or still has the edited cases."""
    if cause.kind == "gone":
        return all(metric.key != cause.name for metric in suite.metrics)
    if cause.kind != "lost" or not cause.suite or not cause.suite.comparison:
        return False
    comparison = cause.suite.comparison
    cases = {case.id: case for case in suite.cases}
    edited = [case for case in cause.suite.cases if case.id in comparison.changed]
    still_edited = any(case.id in cases and case.is_same_as(cases[case.id]) for case in edited)
    return still_edited or any(case_id not in cases for case_id in comparison.gone)


def _repeats_rise(run: Run, red: Run, cause: Cause) -> bool:
    """Tells whether the run's one suite still takes more money or time than `red` was allowed to."""
    if not cause.suite or red.selection.shard:
        return False
    for risen in cause.suite.expenses:
        if risen.kind != cause.kind or not risen.is_too_high or risen.limit is None:
            continue
        (suite,) = Gate(red, recheck=False).assessment_of(run).run.suites
        for now in suite.expenses:
            if now.kind == risen.kind and now.before:
                return risen.after * now.after / now.before > risen.before * (1 + risen.limit)
    return False


def _repeats_fall(suite: SuiteResult, red: SuiteResult) -> bool:
    """Tells whether what regressed in `red` now scores nearer to that than to the baseline of `red`."""
    if not red.gate:
        return False
    grades = Evidence(suite).for_means
    carried_by = red.comparison.fall_carried_by if red.comparison else {}
    findings = [each for each in red.findings if each.before and each.after]
    # A broken case counts by itself. Those that carry a fall are often flaky, so they count together.
    groups = [[each] for each in findings if each.case in red.regressed and each.status in GOT_WORSE]
    for key, case_ids in carried_by.items():
        groups.append([each for each in findings if each.metric == key and each.case in case_ids])
    for group in filter(None, groups):
        now = mean([mean(grades[each.metric].get(each.case, [0])) for each in group])
        halfway = mean([(mean(each.before) + mean(each.after)) / 2 for each in group])
        if now < halfway:
            return True
    return False
