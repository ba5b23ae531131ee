"""The rule for one case on one metric: did it break, or was it unlucky?"""

import math
from collections.abc import Iterable

from msgspec import Struct

from ai_eval.core.findings import Status, is_below
from ai_eval.core.settings import GateSettings
from ai_eval.gate.statistics import Pair, is_binary, mean, precedence_p, variance

FALSE_ALARMS = 0.01
"""The chance of calling an unchanged case broken, shared among all cases and metrics of a run."""
MAX_TRIALS = 25
"""A case that is low in this many trials in a row is broken, even where the test would want more."""
MAX_ATTEMPTS = MAX_TRIALS + 5
"""Errors and skips are no evidence, so a suspect may need more attempts than trials, but not many."""
FEW_METRICS = 3
"""With more gating metrics than this, a suite has so many lucky falls that trials must be spent with care."""
_FALL_ALWAYS_FOLLOWED = 0.5


class CaseAssessment(Struct, frozen=True):
    """What one case's grades on one metric show."""

    status: Status | None
    """None where there is nothing to report."""
    trials_to_confirm: int = 0
    """For a suspect case, how many more trials as low as these would confirm that it broke."""


_NOTHING_TO_REPORT = CaseAssessment(None)


class Tolerance:
    """How far a case may fall on one metric before it is suspect. It is negative, as the setting is.

    With many noisy metrics, nearly every case falls past `regression_threshold` on one of them, and would be
    rechecked many times. So there a fall must also stand out from the noise. Steady grades have none.
    """

    def __init__(self, regression_threshold: float, metrics: int, pairs: Iterable[Pair]) -> None:
        self._setting = regression_threshold
        # The worst of n lucky falls is about √(2 ln n) standard errors.
        self._standard_errors = math.sqrt(2 * math.log(max(1, metrics / FEW_METRICS)))
        variances = [variance(before) for before, _ in pairs] if self._standard_errors else []
        self._metric_variance = mean(variances) if variances else 0.0

    def for_case(self, before: list[float]) -> float:
        """Returns the tolerance for the case that has these grades on the baseline."""
        if not self._metric_variance:
            return self._setting
        # A few trials say little about a case's own scatter, so the metric's counts as much.
        noise = (variance(before) + self._metric_variance) / 2 * (1 / len(before) + 1)
        lucky_fall = min(self._standard_errors * math.sqrt(noise), _FALL_ALWAYS_FOLLOWED)
        return min(self._setting, -lucky_fall)


def allowed_breaks(settings: GateSettings, compared_cases: int) -> int:
    """Returns how many of a suite's cases may break before it is red."""
    return math.floor(settings.regression_rate * compared_cases + 1e-9)


def assess_alone(grades: list[float], threshold: float) -> CaseAssessment:
    """Assesses a case that has no baseline."""
    if _is_flaky(grades, threshold):
        return CaseAssessment("flaky")
    if is_below(mean(grades), threshold):
        return CaseAssessment("failing")
    return _NOTHING_TO_REPORT


def assess_against(
    before: list[float], after: list[float], threshold: float, tolerance: float, level: float | None
) -> CaseAssessment:
    """Assesses a case against its grades on the baseline.

    `tolerance` is the setting `regression_threshold`, which is negative: a change below it is a fall.
    `level` is the accepted chance of a false alarm. With None, a fall is reported without being tested.
    """
    mean_before = mean(before)
    mean_after = mean(after)
    change = mean_after - mean_before
    has_fallen = is_below(change, tolerance)
    if has_fallen:
        if level is None:
            return CaseAssessment("unconfirmed")
        tested = _test_fall(before, after, level)
        if tested.status:
            return tested
    elif is_below(-tolerance, change) and min(after) > max(before):
        return CaseAssessment("fixed")

    if _is_flaky(before, threshold):
        return CaseAssessment("flaky" if _is_flaky(after, threshold) else "flaky_before")
    is_failing = is_below(mean_after, threshold)
    if is_below(mean_before, threshold):
        return CaseAssessment("already_failing") if is_failing else _NOTHING_TO_REPORT
    has_low_trial = is_below(min(after) - mean_before, tolerance)
    if has_low_trial and (has_fallen or len(after) > 1):
        return CaseAssessment("noise")
    return CaseAssessment("failing") if is_failing else _NOTHING_TO_REPORT


def _test_fall(before: list[float], after: list[float], level: float) -> CaseAssessment:
    """Tests whether luck can explain a fall, by how many new trials are as good as the old ones."""
    best_first = sorted(before, reverse=True)
    old_trials = len(before)
    new_trials = len(after)
    # The first bar is the worst old trial. The second lets one old trial in five be a fluke.
    ranks = dict.fromkeys((old_trials, math.ceil(0.8 * old_trials)))
    smallest_chance = 1.0
    for rank in ranks:
        bar = best_first[rank - 1]
        reaching = sum(not is_below(grade, bar) for grade in after)
        chance = precedence_p(old_trials, rank, new_trials, reaching)
        if chance <= level or (not reaching and new_trials >= MAX_TRIALS):
            return CaseAssessment("broke")
        if not reaching:
            needed = _low_trials_to_confirm(old_trials, rank, new_trials + 1, level)
            return CaseAssessment("unconfirmed", trials_to_confirm=needed - new_trials)
        smallest_chance = min(smallest_chance, chance)

    # So many trials are low that it is no noise, though more would never make us sure enough to blame it.
    stays_at_the_worst = new_trials >= 4 and is_below(max(after), max(before)) and max(after) <= min(before)
    if smallest_chance <= FALSE_ALARMS or stays_at_the_worst:
        return CaseAssessment("unconfirmed")
    return _NOTHING_TO_REPORT


def _low_trials_to_confirm(old_trials: int, rank: int, at_least: int, level: float) -> int:
    """Returns how many new trials in a row must miss the bar to confirm a break."""
    for new_trials in range(at_least, MAX_TRIALS):
        if precedence_p(old_trials, rank, new_trials, reaching=0) <= level:
            return new_trials
    return MAX_TRIALS


def _is_flaky(grades: list[float], threshold: float) -> bool:
    """Tells whether some of the trials pass and some fail."""
    worst = min(grades)
    best = max(grades)
    if worst == best:
        return False
    return is_binary(grades) or (is_below(worst, threshold) and not is_below(best, threshold))
