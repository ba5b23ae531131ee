"""Chooses the trials that a suite should have next.

A suspect is a case that looks broken, but has too few trials yet to rule out bad luck.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from ai_eval.core.findings import Metric
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, means
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.statistics import Pair
from ai_eval.gate.thresholds import rounds_for_threshold

# A suspect gets one trial at a time until it has this many, since most are cleared by then.
_ONE_BY_ONE = 3


class TrialsNeeded(Struct):
    """The trials that a suite should have next, counting those that it has."""

    rounds: int
    """The number of trials for every case."""
    attempts: dict[str, int] = field(default_factory=dict)
    """A higher number for some cases, by their id."""


class Suspicion(NamedTuple):
    """Sorts first the suspect that is quickest to confirm, and then the one that fell furthest."""

    trials_to_confirm: int
    change: float


def _has_regressed(suite: SuiteResult) -> bool:
    """Tells whether the whole suite is red against its baseline, so that more rounds would add nothing."""
    too_many_broke = suite.comparison is not None and suite.comparison.too_many_broke
    return too_many_broke or any(metric.gate and metric.regressed for metric in suite.metrics)


class RecheckPlanner:
    """Spends further trials on one suite where they can settle a doubt."""

    def __init__(
        self,
        run: Run,
        settings: GateSettings,
        evidence: Evidence,
        pairing: Pairing | None,
        suspects: dict[str, Suspicion],
    ) -> None:
        self._run = run
        self._settings = settings
        self._evidence = evidence
        self._pairing = pairing
        self._suspects = suspects

    def trials_needed(
        self, assessed: SuiteResult, for_critical: dict[str, int], for_slices: dict[str, int]
    ) -> TrialsNeeded | None:
        """Returns what to run next, or None once the suite is settled.

        It takes the assessed suite, and the attempts that its critical cases and its slices ask for.
        """
        if not assessed.gate:
            return None
        if (rounds := self._rounds_for_skips(assessed)) > assessed.rounds:
            return TrialsNeeded(rounds)
        if self._run.verdict == "error":  # A metric scored nothing, which no other trial would mend.
            return None
        # Even in a suite that is red already, a reviewer must learn whether a critical case broke.
        if for_critical:
            return TrialsNeeded(assessed.rounds, for_critical)
        needed = self._trials_for_whole_suite(assessed)
        if needed or not for_slices or _has_regressed(assessed):
            return needed
        return TrialsNeeded(assessed.rounds, for_slices)

    def _trials_for_whole_suite(self, assessed: SuiteResult) -> TrialsNeeded | None:
        comparison = assessed.comparison
        too_many_broke = comparison is not None and comparison.too_many_broke
        # Suspects go first: they may settle the verdict, and if not, their trials serve in the rounds.
        if comparison and not too_many_broke:
            attempts = self._attempts_for_suspects(set(assessed.regressed), comparison.compared)
            if attempts:
                return TrialsNeeded(assessed.rounds, attempts)
        if self._evidence.remembers_every_case:
            return None
        gating = [metric for metric in assessed.metrics if metric.gate]
        has_regressed = _has_regressed(assessed)
        wanted = [assessed.rounds]
        if not has_regressed:
            wanted += self._rounds_for_drops([metric for metric in gating if not metric.drift])
        # Where a regression is excused, the thresholds still decide.
        if not has_regressed or self._run.excuse:
            wanted += self._rounds_for_thresholds([metric for metric in gating if metric.fails_threshold])
        return TrialsNeeded(max(wanted)) if max(wanted) > assessed.rounds else None

    def _attempts_for_suspects(self, regressed: set[str], compared_cases: int) -> dict[str, int]:
        # Rechecking just enough suspects to turn the suite red keeps a total break cheap.
        enough_to_fail = cases.allowed_breaks(self._settings, compared_cases) + 1 - len(regressed)
        batch_size = max(enough_to_fail, compared_cases // 50)
        waiting = [
            case_id
            for case_id in self._suspects
            if case_id not in regressed and self._can_be_rechecked(case_id)
        ]
        waiting.sort(key=lambda case_id: self._suspects[case_id])
        # Many metrics make many suspects, most of which a trial or two will clear, so more start at once.
        metrics = len(self._pairing.gating_metrics()) if self._pairing else 1
        next_in_line = waiting[batch_size : compared_cases * metrics // 50]
        starting = [case_id for case_id in next_in_line if self._attempts_made(case_id) < _ONE_BY_ONE]
        attempts = {}
        for case_id in waiting[:batch_size] + starting:
            made = self._attempts_made(case_id)
            growth = made // 2 if metrics > cases.FEW_METRICS else made
            largest_step = 1 if made < _ONE_BY_ONE else growth
            attempts[case_id] = made + min(self._suspects[case_id].trials_to_confirm, largest_step)
        return attempts

    def _attempts_made(self, case_id: str) -> int:
        return max(trial.attempt for trial in self._evidence.trials_by_case[case_id])

    def _can_be_rechecked(self, case_id: str) -> bool:
        made = self._attempts_made(case_id)
        return made < cases.MAX_ATTEMPTS and (case_id, made) not in self._evidence.remembered

    def _pairs(self, metric: Metric) -> dict[str, Pair]:
        return self._pairing.pairs.get(metric.key, {}) if self._pairing else {}

    def _rounds_for_drops(self, gating: list[Metric]) -> Iterator[int]:
        compared = [list(self._pairs(metric).values()) for metric in gating if self._pairs(metric)]
        rounds = self._evidence.suite.rounds
        for pairs in compared:
            yield means.rounds_for_drop(pairs, rounds, self._settings.mean_drop, metrics=len(compared))

    def _rounds_for_skips(self, assessed: SuiteResult) -> int:
        """Returns the baseline's rounds if a metric that often skips looks lost for having had fewer."""
        comparison = assessed.comparison
        if not self._pairing or not comparison:
            return 0
        before = self._pairing.before
        evaluators = {metric.evaluator for metric in assessed.metrics}
        lost = [metric for metric in self._pairing.removed_metrics() if metric.evaluator in evaluators]
        if comparison.skipped:
            lost += [metric for metric in assessed.metrics if metric.change and metric.change.lost]
        for key in (metric.key for metric in lost if metric.gate):
            if before.for_comparing[key].keys() & before.cases_with_ungraded_trials(key):
                return before.suite.repeats
        return 0

    def _rounds_for_thresholds(self, gating: list[Metric]) -> Iterator[int]:
        # A first run that asked for one trial a case gets just that. A recording holds what its replay reads.
        is_as_planned = self._evidence.suite.repeats == 1 or self._run.answers == "record"
        if is_as_planned and not self._run.baseline:
            return
        baseline_repeats = self._pairing.before.suite.repeats if self._pairing else 1
        for metric in gating:
            grades_before = {case_id: before for case_id, (before, _) in self._pairs(metric).items()}
            yield rounds_for_threshold(metric, self._evidence, grades_before, baseline_repeats)
