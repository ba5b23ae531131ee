"""Arranges a suite's grades by metric and case.

A round is one trial of every case. Only trials in a round enter a mean: the extra trials that a suspect case
gets would lift it, since only failures are tried again. Only fresh trials enter a comparison: see
`freshness.py`.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Trial, group_by_case
from ai_eval.gate.freshness import TrialKey, remembered_trials

GradesByCase = dict[str, list[float]]
GradesByMetric = dict[str, GradesByCase]
"""Grades by metric key and case id. A metric that scored nothing gives an empty mapping."""


class Evidence:
    """The grades of one suite in one run. Each arrangement is built when it is first needed."""

    def __init__(self, suite: SuiteResult) -> None:
        self.suite = suite

    @cached_property
    def for_means(self) -> GradesByMetric:
        """The grades of the rounds, with an error as 0. The mean that a report shows comes from these."""
        return _arrange(self._trials_in_rounds, with_errors=True)

    @cached_property
    def for_comparing(self) -> GradesByMetric:
        """The grades of the rounds, without errors, which say nothing about the quality of an answer."""
        has_errors = any(grade.error for trial in self.suite.trials for grade in trial.scores)
        if not has_errors and not self.remembered:
            return self.for_means
        return _arrange(self._fresh(self._trials_in_rounds), with_errors=False)

    @cached_property
    def with_rechecks(self) -> GradesByMetric:
        """The grades of all trials, the extra ones of suspect cases too, without errors."""
        return _arrange(self._fresh(self.suite.trials), with_errors=False)

    @cached_property
    def remembered(self) -> set[TrialKey]:
        """The trials that the app answered from a cache of its own."""
        return remembered_trials(self.suite)

    @cached_property
    def remembers_every_case(self) -> bool:
        """Whether the last round brought no new answer, so that another would bring none."""
        suite = self.suite
        live_cases = [case.id for case in suite.cases if case.id not in suite.replayed]
        return bool(live_cases) and all((case_id, suite.rounds) in self.remembered for case_id in live_cases)

    @cached_property
    def flagged(self) -> set[tuple[str, str]]:
        """The metric keys and case ids where a `scoring` entry missed a threshold of its own."""
        return {
            (grade.key, trial.case)
            for trial in self.suite.trials
            for grade in trial.scores
            if grade.flagged and grade.grade is not None and not grade.error
        }

    @cached_property
    def trials_by_case(self) -> dict[str, list[Trial]]:
        return dict(group_by_case(self.suite.trials))

    @cached_property
    def served_models(self) -> list[str]:
        """The models that answered the subject, as the provider named them."""
        return sorted({model for trial in self.suite.trials for model in trial.served})

    def trials_of(self, case_id: str, with_rechecks: bool) -> list[Trial]:
        """Returns a case's fresh trials, but for those never made because the suite was given up."""
        rounds = self.suite.rounds_of(case_id)
        return [
            trial
            for trial in self._fresh(self.trials_by_case.get(case_id, []))
            if trial.loss != "uncalled" and (with_rechecks or trial.attempt <= rounds)
        ]

    def cases_with_ungraded_trials(self, key: str) -> set[str]:
        """Returns the cases with a trial that errored or was skipped on this metric."""
        grades = self.with_rechecks[key]
        return {
            case_id
            for case_id, trials in self.trials_by_case.items()
            if len(grades.get(case_id, ())) < len(trials)
        }

    def best_trial(self, key: str, case_id: str) -> Trial:
        """Returns the case's trial with the highest grade on this metric."""

        def rank(trial: Trial) -> float:
            grade = trial.grade(key)
            if grade is None or grade.error:
                return -1
            return grade.grade or 0

        return max(self.trials_by_case[case_id], key=rank)

    def _fresh(self, trials: list[Trial]) -> list[Trial]:
        if not self.remembered:
            return trials
        return [trial for trial in trials if (trial.case, trial.attempt) not in self.remembered]

    @cached_property
    def _trials_in_rounds(self) -> list[Trial]:
        suite = self.suite
        if not suite.replayed:  # the usual case, which needs no call for each trial
            return [trial for trial in suite.trials if trial.attempt <= suite.rounds]
        return [trial for trial in suite.trials if trial.attempt <= suite.rounds_of(trial.case)]


def _arrange(trials: Iterable[Trial], with_errors: bool) -> GradesByMetric:
    arranged: GradesByMetric = defaultdict(dict)
    for trial in trials:
        for grade in trial.scores:
            if grade.grade is not None and (with_errors or not grade.error):
                arranged[grade.key].setdefault(trial.case, []).append(grade.grade)
    return arranged
