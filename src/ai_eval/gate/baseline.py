"""The baseline, as a run is compared with it. This is all that the gate knows about regrading.

When an evaluator has changed, the baseline's grades are stale. The runner then has the new evaluator grade
the baseline's outputs too (a regrade), and hands the result back here. The stored baseline stays as it is.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from ai_eval.core.findings import Comparison
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import NOT_REGRADED, SCORE, Trial
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.keys import with_settled_keys
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.renames import find_renames, with_new_ids

StaleTrials = list[tuple[Trial, set[str]]]
"""Trials of a baseline, each with the evaluators that have changed since. A `scoring` list is `score`."""


class BaselineSuite(Struct):
    """One suite of the baseline."""

    stored: Evidence
    """The grades as they were stored. They say which cases a comparison ought to cover."""
    current: Evidence
    """The grades to compare with: the stored ones, or those of today's evaluators."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The old id of each renamed case. Both sets of grades have such a case under its new id."""
    regraded_metrics: list[str] = field(default_factory=list)
    why_not_regraded: str = ""

    def as_stored(self, pairing: Pairing) -> Pairing:
        """Returns the pairing with the stored grades, in which a regraded metric has no pairs."""
        return pairing if self.current is self.stored else Pairing(self.stored, pairing.after)

    def empty_comparison(self) -> Comparison:
        """Returns a comparison that holds only what is known of the baseline's side."""
        return Comparison(
            compared=0,
            baseline_rounds=self.stored.suite.rounds,
            regraded=self.regraded_metrics,
            not_regraded=self.why_not_regraded,
            renamed=self.renamed,
        )


class BaselineSuites:
    """The suites of a baseline run, or none if there is no baseline."""

    def __init__(self, baseline: Run | None) -> None:
        self._is_private = baseline is not None and baseline.private
        self._stored = {suite.identity: suite for suite in baseline.suites} if baseline else {}
        self._suites: dict[tuple[str, str | None], BaselineSuite] = {}

    def counterpart(self, suite: SuiteResult) -> BaselineSuite | None:
        """Returns the baseline's suite with the same name and variant, and with the ids of `suite`."""
        stored = self._stored.get(suite.identity)
        if stored is None:
            return None
        renamed = find_renames(stored.cases, suite.cases)
        known = self._suites.get(suite.identity)
        if known is None or known.renamed != renamed:
            evidence = Evidence(with_new_ids(stored, renamed))
            self._suites[suite.identity] = BaselineSuite(stored=evidence, current=evidence, renamed=renamed)
        return self._suites[suite.identity]

    def stale_trials(self, suite: SuiteResult) -> StaleTrials:
        """Returns the baseline's trials that must be regraded before `suite` can be compared with them."""
        baseline = self.counterpart(suite)
        if not baseline:
            return []
        stale = _find_stale(with_settled_keys(suite), baseline.current.suite)
        if stale and self._is_private:
            baseline.why_not_regraded = "it is private, and holds no outputs"
            return []
        return stale

    def take_regraded(self, suite: SuiteResult, stale: StaleTrials, regraded: list[Trial]) -> None:
        """Compares `suite` with the grades of `regraded` from now on, in place of those of `stale`."""
        suite = with_settled_keys(suite)
        baseline = self._suites[suite.identity]
        baseline.current = Evidence(_with_new_grades(suite, baseline.current.suite, stale, regraded))
        errors = [trial.error_message for trial in regraded if trial.error]
        if errors:
            reason = errors[0].removeprefix(NOT_REGRADED)
            baseline.why_not_regraded = reason.partition("\n")[0]
        if len(errors) < len(regraded):
            changed = {evaluator for _, evaluators in stale for evaluator in evaluators}
            baseline.regraded_metrics = [
                metric.key for metric in suite.metrics if metric.evaluator in changed
            ]


def suites_lost_from_source(run: Run) -> list[str]:
    """Returns the suites that `ai-eval regrade` could not carry over, as the runner has noted them."""
    return run.lost_suites if run.source else []


def _find_stale(suite: SuiteResult, baseline: SuiteResult) -> StaleTrials:
    """Returns only trials that would be compared: the planned ones of unchanged cases."""
    old_digests = {metric.key: metric.evaluator_digest for metric in baseline.metrics}
    changed_evaluators = {
        metric.evaluator
        for metric in suite.metrics
        if metric.key in old_digests and old_digests[metric.key] != metric.evaluator_digest
    }
    old_cases = {case.id: case for case in baseline.cases}
    changed_by_case = {}
    for case in suite.cases:
        old_case = old_cases.get(case.id)
        if not old_case or not old_case.is_same_as(case):
            continue
        if case.scoring_digest and old_case.scoring_digest not in ("", case.scoring_digest):
            changed_by_case[case.id] = changed_evaluators | {SCORE}
        elif changed_evaluators:
            changed_by_case[case.id] = changed_evaluators
    planned = baseline.planned_attempts() if changed_by_case else {}
    return [
        (trial, changed_by_case[trial.case])
        for trial in baseline.trials
        if trial.case in changed_by_case and trial.answered and trial.attempt <= planned[trial.case]
    ]


def _with_new_grades(
    suite: SuiteResult, baseline: SuiteResult, stale: StaleTrials, regraded: list[Trial]
) -> SuiteResult:
    """Returns the baseline as today's evaluators grade it. A stale grade with no replacement is dropped."""
    evaluator_by_key = {metric.key: metric.evaluator for metric in suite.metrics}
    new_grades = {(trial.case, trial.attempt): trial.scores for trial in regraded}
    changed_by_case = {trial.case: evaluators for trial, evaluators in stale}

    trials = []
    for trial in baseline.trials:
        changed = changed_by_case.get(trial.case, ())
        grades = [grade for grade in trial.scores if evaluator_by_key.get(grade.key) not in changed]
        for grade in new_grades.get((trial.case, trial.attempt), ()):
            if (grade.by or grade.key) in changed:
                grades.append(grade)
        trials.append(replace(trial, scores=grades))

    # With today's digests, the pairing takes the two sides as graded alike.
    digests = {metric.key: metric.evaluator_digest for metric in suite.metrics}
    metrics = [replace(metric, evaluator_digest=digests.get(metric.key, "")) for metric in baseline.metrics]
    rescored = {
        case.id: case.scoring_digest for case in suite.cases if SCORE in changed_by_case.get(case.id, ())
    }
    cases = [
        replace(case, scoring_digest=rescored.get(case.id, case.scoring_digest)) for case in baseline.cases
    ]
    return replace(baseline, metrics=metrics, cases=cases, trials=trials)
