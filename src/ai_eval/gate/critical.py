"""The rule for critical cases: one break is red, and so is a fall to being right only some of the time.

Five trials can't tell "always" from "half the time". So a baseline has `critical_repeats` trials of such a
case, a run against it has at least eight, and the two sides get a permutation test.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ai_eval.core.findings import Finding, Metric, is_below
from ai_eval.core.trial import Trial
from ai_eval.gate import cases
from ai_eval.gate.doubt import Doubt
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.looks import latest_look, next_look
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.permutation import permutation_p
from ai_eval.gate.statistics import mean

_LEVEL_BY_TRIALS = {8: 0.0005, 16: 0.0005, 28: 0.001, 48: 0.003}
"""The looks at a case, each with its chance of a false alarm. All critical cases of a run share these."""
FIRST_LOOK = min(_LEVEL_BY_TRIALS)
LAST_LOOK = max(_LEVEL_BY_TRIALS)
_CHANCE_WORTH_A_LOOK = {8: 1.0, 16: 0.25, 28: 0.05}
"""After each look but the last, how likely luck may make a fall that is still followed."""


def critical_ids(evidence: Evidence, pairing: Pairing | None) -> list[str]:
    """Returns the cases that are critical here or on the baseline, so that untagging hides no break."""
    before = {case.id for case in pairing.before.suite.cases if case.critical} if pairing else ()
    return [case.id for case in evidence.suite.cases if case.critical or case.id in before]


def read_fall(
    before: Sequence[float], after: Sequence[float], attempts: int, tolerance: float, tests: int
) -> cases.CaseAssessment:
    """Tests the grades of the latest look that `attempts` reach. `tests` share the false alarms."""
    look = latest_look(_LEVEL_BY_TRIALS, attempts)
    if not look:
        return cases.CaseAssessment(None, FIRST_LOOK - attempts)
    if not after or not is_below(mean(after) - mean(before), tolerance):
        return cases.CaseAssessment(None)
    chance = permutation_p([(before, after)])
    if chance <= _LEVEL_BY_TRIALS[look] / tests:
        return cases.CaseAssessment("broke")
    if chance <= _CHANCE_WORTH_A_LOOK.get(look, -1):
        return cases.CaseAssessment("unconfirmed", next_look(_LEVEL_BY_TRIALS, look) - attempts)
    return cases.CaseAssessment("unconfirmed" if chance <= cases.FALSE_ALARMS else None)


@dataclass
class CriticalCases:
    """Applies the rule to one suite's critical cases, and notes the trials that they still need."""

    evidence: Evidence
    pairing: Pairing | None
    tolerance: float
    ids: list[str] = field(init=False)
    doubt: Doubt = field(init=False, default_factory=Doubt)

    def __post_init__(self) -> None:
        self.ids = critical_ids(self.evidence, self.pairing)
        self._on_baseline = self.pairing.before.suite.planned_attempts() if self.pairing and self.ids else {}
        for case in self.evidence.suite.cases:
            if case.critical:
                self._want(case.id, self.evidence.suite.critical_repeats)

    def count_tests(self) -> int:
        if not self.pairing or not self.evidence.suite.gate:
            return 0
        pairs = self.pairing.pairs
        return sum(
            case_id in pairs[metric.key] for metric in self.pairing.gating_metrics() for case_id in self.ids
        )

    def baseline_trials(self) -> int:
        """Returns the fewest trials that the baseline has of a critical case, or 0 if it has no such case."""
        if not self.pairing:
            return 0
        known = [case_id for case_id in self.ids if case_id in self._on_baseline]
        return min((len(self._trials_before(self.pairing, case_id)) for case_id in known), default=0)

    def applied_to(self, metrics: list[Metric], findings: list[Finding], tests: int) -> list[Finding]:
        """Returns the findings, with what the further trials of the critical cases add to them."""
        pairing = self.pairing
        if not pairing or not self.ids:
            return findings
        by_place = {(finding.metric, finding.case): finding for finding in findings}
        for metric in metrics:
            compared = pairing.pairs.get(metric.key, {}) if metric.gate else {}
            for case_id in self.ids:
                known = by_place.get((metric.key, case_id))
                if case_id in compared and (found := self._test(pairing, metric.key, case_id, known, tests)):
                    by_place[metric.key, case_id] = found
        return list(by_place.values())

    def _test(
        self, pairing: Pairing, key: str, case_id: str, known: Finding | None, tests: int
    ) -> Finding | None:
        old_trials = self._trials_before(pairing, case_id)
        before = _grades(old_trials, key)
        if known and known.status == "broke":
            return known if known.ungraded else replace(known, before=before)
        old_grades, new_grades = pairing.pairs[key][case_id]
        # Main's own replies got main's own grades. Further trials would be live, and show only drift.
        if old_grades is new_grades and len(old_trials) < FIRST_LOOK:
            return None
        attempts = self._attempts(case_id)
        look = latest_look(_LEVEL_BY_TRIALS, attempts)
        trials = [
            trial for trial in self.evidence.trials_of(case_id, with_rechecks=True) if trial.attempt <= look
        ]
        after = _grades(trials, key)
        # A case that was always graded must not escape by skipping or crashing some of the time.
        ungraded = len(trials) - len(after) if len(before) == len(old_trials) else 0
        after += [0.0] * ungraded
        reading = read_fall(before, after, attempts, self.tolerance, tests)
        self._want(case_id, attempts + reading.trials_to_confirm)
        if not reading.status:
            return None
        finding = Finding(case_id, key, reading.status, after, before)
        finding.show_beside(pairing.before.best_trial(key, case_id))
        if ungraded:
            finding.ungraded = "errored" if any(trial.error for trial in trials) else "skipped"
        return finding

    def _trials_before(self, pairing: Pairing, case_id: str) -> list[Trial]:
        """Leaves out the baseline's own rechecks, which it made only where it did badly."""
        planned = self._on_baseline[case_id]
        return [
            trial
            for trial in pairing.before.trials_of(case_id, with_rechecks=True)
            if trial.attempt <= planned
        ]

    def _attempts(self, case_id: str) -> int:
        return len(self.evidence.trials_by_case.get(case_id, ()))

    def _want(self, case_id: str, attempts: int) -> None:
        made = self._attempts(case_id)
        if attempts > made and (case_id, made) not in self.evidence.remembered:
            self.doubt.want_here([case_id], attempts)


def _grades(trials: list[Trial], key: str) -> list[float]:
    grades = (trial.grade(key) for trial in trials)
    return [grade.grade for grade in grades if grade and grade.grade is not None and not grade.error]
