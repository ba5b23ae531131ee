"""Chooses the trials that a suite should have next.

A suspect is a case that looks broken, but has too few trials yet to rule out bad luck.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from ai_eval.core.results import SuiteResult
from ai_eval.core.settings import GateSettings
from ai_eval.gate import cases, means
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.pairing import Pairing

# A suspect gets one trial at a time until it has this many, since most are cleared by then.
_ONE_BY_ONE = 3
# Errors and skips are no evidence, so a suspect may need more attempts than trials, but not many.
_MAX_ATTEMPTS = cases.MAX_TRIALS + 5


@dataclass
class TrialsNeeded:
    """The trials that a suite should have next, counting those that it has."""

    rounds: int
    """The number of trials for every case."""
    attempts: dict[str, int] = field(default_factory=dict)
    """A higher number for some cases, by their id."""


class Suspicion(NamedTuple):
    """Sorts first the suspect that is quickest to confirm, and then the one that fell furthest."""

    trials_to_confirm: int
    change: float


class RecheckPlanner:
    """Spends further trials on one suite where they can settle a doubt."""

    def __init__(
        self,
        evidence: Evidence,
        pairing: Pairing | None,
        suspects: dict[str, Suspicion],
        settings: GateSettings,
    ) -> None:
        self._evidence = evidence
        self._pairing = pairing
        self._suspects = suspects
        self._settings = settings

    def trials_needed(self, assessed: SuiteResult) -> TrialsNeeded | None:
        """Returns what to run next, or None once the suite is settled. It takes the assessed suite."""
        comparison = assessed.comparison
        if not assessed.gate or not comparison or comparison.too_many_broke:
            return None
        # Suspects go first: they may settle the verdict, and if not, their trials serve in the rounds.
        if attempts := self._attempts_for_suspects(set(assessed.regressed), comparison.compared):
            return TrialsNeeded(assessed.rounds, attempts)
        rounds = self._rounds_for_means(assessed, comparison.baseline_rounds)
        return TrialsNeeded(rounds) if rounds > assessed.rounds else None

    def _attempts_for_suspects(self, regressed: set[str], compared_cases: int) -> dict[str, int]:
        # Rechecking just enough suspects to turn the suite red keeps a total break cheap.
        enough_to_fail = cases.allowed_breaks(self._settings, compared_cases) + 1 - len(regressed)
        batch_size = max(enough_to_fail, compared_cases // 50)
        waiting = [
            case_id
            for case_id in self._suspects
            if case_id not in regressed and self._attempts_made(case_id) < _MAX_ATTEMPTS
        ]
        waiting.sort(key=lambda case_id: self._suspects[case_id])
        attempts = {}
        for case_id in waiting[:batch_size]:
            made = self._attempts_made(case_id)
            largest_step = 1 if made < _ONE_BY_ONE else made
            attempts[case_id] = made + min(self._suspects[case_id].trials_to_confirm, largest_step)
        return attempts

    def _attempts_made(self, case_id: str) -> int:
        return max(trial.attempt for trial in self._evidence.trials_by_case[case_id])

    def _rounds_for_means(self, assessed: SuiteResult, baseline_rounds: int) -> int:
        """Returns the most rounds that any gating metric asks for. Once a mean has fallen, none asks."""
        rounds = assessed.rounds
        pairs_by_metric = self._pairing.pairs if self._pairing else {}
        wanted = [rounds]
        for metric in assessed.metrics:
            if not metric.gate or not pairs_by_metric.get(metric.key):
                continue
            if metric.change and metric.change.fell:
                return rounds
            pairs = list(pairs_by_metric[metric.key].values())
            wanted.append(means.rounds_for_drop(pairs, rounds, self._settings.mean_drop))
            wanted.append(means.rounds_for_threshold(metric, pairs, rounds, baseline_rounds))
        return max(wanted)
