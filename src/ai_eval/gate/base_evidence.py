"""Arranges the grades that the base commit's code got, and leaves out those that prove nothing."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from ai_eval.core.results import OnBase
from ai_eval.core.trial import Trial
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.keys import with_settled_keys
from ai_eval.gate.pairing import Pairing

_TOO_MANY_LOST = 3


class BaseEvidence:
    """One suite's trials on the base. A rule that wants to be confirmed there reads `grades` or `trials`."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._suite = pairing.after.suite
        self._is_started = self._suite.on_base is not None
        self._on_base = self._suite.on_base or OnBase()
        self._same_cases = set(self._on_base.cases)
        self._attempts = Counter(trial.case for trial in self._on_base.trials)
        self.trials = [trial for trial in self._on_base.trials if self._is_evidence(trial)]
        """The trials that did not error, and that called a model if the baseline's did."""

    def _is_evidence(self, trial: Trial) -> bool:
        # Code that catches a failed call, or answers from a cache, says nothing about the model.
        earlier = self._pairing.before.trials_by_case.get(trial.case, ())
        must_call = any(old.usage and old.usage.calls for old in earlier)
        return not trial.error and (not must_call or bool(trial.usage and trial.usage.calls))

    @property
    def problem(self) -> str:
        """Why the base can't be trusted, or "" if nothing speaks against it."""
        if self._on_base.problem:
            return self._on_base.problem
        made = self._on_base.trials
        lost = len(made) - len(self.trials)
        if lost < _TOO_MANY_LOST or lost <= len(self.trials):
            return ""
        if 2 * sum(trial.error is not None for trial in made) >= lost:
            return "most of the base's trials errored"
        return "most of the base's trials got no reply from a model"

    def can_check(self, key: str, case_id: str) -> bool:
        """Tells whether the base grades the case alike, and whether drift could have reached it here."""
        return self.can_measure(case_id) and (not self._is_started or key in self._same_metrics)

    def can_measure(self, case_id: str) -> bool:
        """Tells the same of the case's cost and latency, for which it does not matter how it is graded."""
        return case_id not in self._reused and (not self._is_started or case_id in self._same_cases)

    def attempts(self, case_id: str) -> int:
        return self._attempts[case_id]

    def grades(self, key: str, case_id: str) -> list[float]:
        """Returns the grades of all of a case's trials."""
        return self._evidence.with_rechecks[key].get(case_id, [])

    def grades_in_rounds(self, key: str, rounds: int) -> dict[str, list[float]]:
        """Returns each case's first grades. A mean leaves out the further trials that failing cases got."""
        return Evidence(replace(self._evidence.suite, rounds=rounds)).for_comparing[key]

    @cached_property
    def _evidence(self) -> Evidence:
        suite = replace(self._suite, metrics=self._on_base.metrics, trials=self.trials, replayed={})
        return Evidence(with_settled_keys(suite))

    @cached_property
    def _same_metrics(self) -> set[str]:
        digests = {metric.evaluator: metric.evaluator_digest for metric in self._on_base.metrics}
        return {
            metric.key
            for metric in self._suite.metrics
            if digests.get(metric.evaluator) == metric.evaluator_digest
        }

    @cached_property
    def _reused(self) -> set[str]:
        """The cases that the baseline's own replies answered. If they got worse, the model is not why."""
        first_trials = (trial for trial in self._suite.trials if trial.attempt == 1)
        return {*self._suite.replayed, *(trial.case for trial in first_trials if _subject_was_reused(trial))}


def _subject_was_reused(trial: Trial) -> bool:
    if trial.paid is None or not trial.usage:
        return False
    return trial.paid.calls <= trial.used.calls - trial.usage.calls
