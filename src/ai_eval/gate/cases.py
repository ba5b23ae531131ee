"""The case rule: did this case break, or is it noise?"""

import math
from dataclasses import dataclass

from ai_eval.core.results import Status, is_below
from ai_eval.gate.statistics import is_binary, mean, precedence_p

FALSE_ALARMS = 0.01
"""The chance of confirming a case that did not change, shared among all cases and metrics of a run."""
MAX_TRIALS = 25


@dataclass(frozen=True, slots=True)
class CaseAssessment:
    status: Status | None
    # For a suspect: how many more trials as low as these would confirm it.
    to_confirm: int = 0


_NOTHING = CaseAssessment(None)


def read_alone(grades: list[float], threshold: float) -> CaseAssessment:
    """A case with no baseline."""
    if _is_flaky(grades, threshold):
        return CaseAssessment("flaky")
    return CaseAssessment("failing") if is_below(mean(grades), threshold) else _NOTHING


def read_against(
    before: list[float], after: list[float], threshold: float, tolerance: float, level: float | None
) -> CaseAssessment:
    """`tolerance` is `regression_threshold`. With no `level`, the grades are taken as they stand."""
    was, now = mean(before), mean(after)
    if is_below(now - was, tolerance):
        reading = CaseAssessment("unconfirmed") if level is None else _weigh(before, after, level)
        if reading.status:
            return reading
    elif is_below(-tolerance, now - was) and min(after) > max(before):
        return CaseAssessment("fixed")
    if _is_flaky(before, threshold):
        return CaseAssessment("flaky" if _is_flaky(after, threshold) else "flaky_before")
    if is_below(was, threshold):
        return CaseAssessment("already_failing") if is_below(now, threshold) else _NOTHING
    if is_below(min(after) - was, tolerance) and (is_below(now - was, tolerance) or len(after) > 1):
        return CaseAssessment("noise")
    return CaseAssessment("failing") if is_below(now, threshold) else _NOTHING


def _weigh(before: list[float], after: list[float], level: float) -> CaseAssessment:
    best_first = sorted(before, reverse=True)
    recorded, trials = len(before), len(after)
    least_p = 1.0
    for rank in dict.fromkeys((recorded, math.ceil(0.8 * recorded))):
        reaching = sum(not is_below(grade, best_first[rank - 1]) for grade in after)
        p = precedence_p(recorded, rank, trials, reaching)
        if p <= level or (not reaching and trials >= MAX_TRIALS):
            return CaseAssessment("broke")
        if not reaching:
            enough = (n for n in range(trials + 1, MAX_TRIALS) if precedence_p(recorded, rank, n, 0) <= level)
            return CaseAssessment("unconfirmed", next(enough, MAX_TRIALS) - trials)
        least_p = min(least_p, p)
    # Too many low trials to call it noise, though we could never be sure enough to blame the change.
    never_reached = trials >= 4 and is_below(max(after), best_first[0]) and max(after) <= min(before)
    return CaseAssessment("unconfirmed") if least_p <= FALSE_ALARMS or never_reached else _NOTHING


def _is_flaky(grades: list[float], threshold: float) -> bool:
    low, high = min(grades), max(grades)
    return low != high and (is_binary(grades) or (is_below(low, threshold) and not is_below(high, threshold)))
