"""The rule for a metric under its threshold: is that a clear miss, or could more rounds show it to be noise?

This only chooses how many trials are made. The verdict is always the plain mean against the threshold.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from ai_eval.core.findings import Metric, is_below
from ai_eval.gate.evidence import Evidence
from ai_eval.gate.means import MAX_ROUNDS
from ai_eval.gate.statistics import variance

MAX_TRIALS = 120
"""The most trials that a threshold asks for, over all cases of its suite."""
_FIRST_STEP = 5
_CLEAR_MISS_CHANCE = 0.001
_CLEAR_MISS_STANDARD_ERRORS = 3
_TRIALS_TO_TRUST_THE_SCATTER = 15


class _LiveCase(Struct, frozen=True):
    """The grades on one metric of a case that a further round would run."""

    before: Sequence[float]
    """Those of the baseline. There are none if the case is not compared."""
    in_rounds: Sequence[float]
    with_rechecks: Sequence[float]
    calls_a_model: bool

    @property
    def known_grades(self) -> list[float]:
        return [*self.before, *self.in_rounds]

    @property
    def has_varied(self) -> bool:
        """A step from one steady grade to another is a change, and no sign of noise."""
        return any(len(set(grades)) > 1 for grades in (self.before, self.in_rounds, self.with_rechecks))


def rounds_for_threshold(
    metric: Metric, evidence: Evidence, grades_before: dict[str, Sequence[float]], baseline_repeats: int
) -> int:
    """Returns more rounds than the suite has if the metric may miss its threshold by noise alone.

    A suite too large for `MAX_TRIALS` still gets as many rounds as its baseline was planned to have.
    """
    rounds = evidence.suite.rounds
    if not metric.under or metric.mean is None:
        return rounds
    live_cases = _live_cases(metric.key, evidence, grades_before)
    if not _may_vary(live_cases):
        return rounds
    most_rounds = max(MAX_TRIALS // len(live_cases), baseline_repeats)
    if rounds >= most_rounds:
        return rounds
    mean_if_the_rest_are_perfect = (metric.mean * rounds + most_rounds - rounds) / most_rounds
    if is_below(mean_if_the_rest_are_perfect, metric.threshold):
        return rounds
    if _is_clear_miss(metric.mean, metric.threshold, live_cases, metric.n):
        return rounds
    return _next_step(rounds, most_rounds)


def _live_cases(key: str, evidence: Evidence, grades_before: dict[str, Sequence[float]]) -> list[_LiveCase]:
    found = []
    for case_id, grades in evidence.for_means[key].items():
        first = evidence.trials_by_case[case_id][0]
        is_replayed = case_id in evidence.suite.replayed or (first.paid is not None and not first.paid.calls)
        if not is_replayed:
            with_rechecks = evidence.with_rechecks[key].get(case_id, ())
            found.append(
                _LiveCase(grades_before.get(case_id, ()), grades, with_rechecks, first.used.calls > 0)
            )
    return found


def _may_vary(live_cases: list[_LiveCase]) -> bool:
    """Tells whether a grade has varied, or there are too few trials to call the suite deterministic."""
    if any(case.has_varied for case in live_cases):
        return True
    tried_once = [case for case in live_cases if len(case.known_grades) == 1]
    if not tried_once:
        return False
    return len(tried_once) == len(live_cases) or any(case.calls_a_model for case in tried_once)


def _is_clear_miss(mean: float, threshold: float, live_cases: list[_LiveCase], scored_cases: int) -> bool:
    trials = sum(len(case.in_rounds) for case in live_cases)
    if _chance_of_miss(mean, threshold, trials) <= _CLEAR_MISS_CHANCE:
        return True
    # Steady grades make a smaller miss clear too, but a few trials can look steady by luck.
    if trials < _TRIALS_TO_TRUST_THE_SCATTER:
        return False
    # A case with one grade shows no scatter, so it gets the most that a grade at the threshold can have.
    widest = threshold * (1 - threshold)
    total_variance = sum(
        (variance(case.known_grades) if len(case.known_grades) > 1 else widest) / len(case.in_rounds)
        for case in live_cases
    )
    standard_error = math.sqrt(total_variance) / scored_cases
    return threshold - mean > _CLEAR_MISS_STANDARD_ERRORS * standard_error


def _chance_of_miss(mean: float, threshold: float, trials: int) -> float:
    """Returns Chernoff's bound on how often a metric that is truly at its threshold scores this low."""
    if threshold >= 1:
        return 0.0
    divergence = (1 - mean) * math.log((1 - mean) / (1 - threshold))
    if mean > 0:
        divergence += mean * math.log(mean / threshold)
    return math.exp(-trials * divergence)


def _next_step(rounds: int, most_rounds: int) -> int:
    """Takes few, large steps, since each gives a metric that is truly under a chance to pass by luck."""
    if rounds < _FIRST_STEP:
        return min(_FIRST_STEP, most_rounds)
    if rounds < MAX_ROUNDS:
        return min(MAX_ROUNDS, most_rounds)  # the mean's last look is not skipped
    return most_rounds if 3 * rounds > most_rounds else 2 * rounds
