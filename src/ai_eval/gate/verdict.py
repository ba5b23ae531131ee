"""Assesses a whole run."""

from ai_eval.core.results import NOT_REGRADED, SuiteResult, Trial
from ai_eval.core.run import BaselineRef, Run, check_complete
from ai_eval.gate import cases
from ai_eval.gate.causes import causes, verdict_of
from ai_eval.gate.edits import edits, missing_suites
from ai_eval.gate.evidence import Evidence, settle_keys
from ai_eval.gate.regraded import Stale, stale_trials, with_new_grades
from ai_eval.gate.suite import Levels, SuiteAssessment, TrialsNeeded


class Gate:
    def __init__(self, baseline: Run | None, recheck: bool) -> None:
        if baseline:
            check_complete(baseline, "the baseline")
        self._baseline = baseline
        self.against = BaselineRef(baseline.id, baseline.started, baseline.origin) if baseline else None
        self._recheck = recheck and baseline is not None
        self._recorded = {suite.identity: Evidence(suite) for suite in baseline.suites} if baseline else {}

    def stale(self, suite: SuiteResult) -> Stale:
        """The baseline's trials that have to be graded anew before this suite can be compared with them."""
        if not self._baseline or not (recorded := self._recorded.get(suite.identity)):
            return []
        settle_keys(suite)
        stale = stale_trials(suite, recorded.suite)
        if stale and self._baseline.private:
            recorded.not_regraded = "it is private, and holds no outputs"
            return []
        return stale

    def take_regraded(self, suite: SuiteResult, stale: Stale, made: list[Trial]) -> None:
        old = self._recorded[suite.identity]
        new = self._recorded[suite.identity] = Evidence(with_new_grades(suite, old.suite, stale, made), old)
        evaluators = {key for _, keys in stale for key in keys}
        if errors := [trial.error for trial in made if trial.error]:
            new.not_regraded = (
                errors[0].removeprefix("scorer_error: ").removeprefix(NOT_REGRADED).partition("\n")[0]
            )
        if len(errors) < len(made):
            new.regraded = [metric.key for metric in suite.metrics if (metric.by or metric.key) in evaluators]

    def assess(self, run: Run) -> dict[int, TrialsNeeded]:
        """Write the assessment into the run. Gives the trials that each unsettled suite needs, by position.

        It depends on the trials alone, so a run that is resumed or joined from shards gets the same verdict.
        """
        baseline = self._baseline
        suites = [
            SuiteAssessment(each, self._recorded.get(each.identity), run.selection) for each in run.suites
        ]
        tests = [count for suite in suites for count in suite.tests()]
        levels = Levels(cases.FALSE_ALARMS / max(1, sum(tests)), max(1, len(tests)))
        for suite in suites:
            suite.conclude(run.gate, levels, self._recheck)
        run.rechecked = self._recheck
        run.errors = sum(_errors(suite) for suite in run.suites)
        run.baseline = self.against
        gone = [each.title for each in missing_suites(run, baseline) if each.gate] if baseline else []
        # A regrade knows already what it lost of its source.
        run.lost_suites = list(dict.fromkeys([*(run.lost_suites if run.source else ()), *gone]))
        run.edits = list(edits(run, baseline)) if baseline else []
        run.verdict = None if run.selection.shard and run.finished else verdict_of(causes(run))
        if not self._recheck or run.verdict == "error":
            return {}
        return {index: wanted for index, suite in enumerate(suites) if (wanted := suite.wanted(run.gate))}


def _errors(suite: SuiteResult) -> int:
    """What does not gate can't turn a run red by failing, either."""
    if not suite.gate:
        return 0
    gating = {metric.key for metric in suite.metrics if metric.gate}
    return sum(
        not trial.answered or any(grade.error and grade.key in gating for grade in trial.scores)
        for trial in suite.trials
        if trial.error
    )
