"""Carries a metric's earlier means from one baseline to the next, and finds slow decay in them.

Nothing here decides a verdict.
"""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import NormalDist

from msgspec.structs import replace

from ai_eval.core.findings import Metric, is_below
from ai_eval.core.history import Decay, History, PastMean
from ai_eval.core.run import Run
from ai_eval.gate.evidence import GradesByCase
from ai_eval.gate.pairing import Pairing
from ai_eval.gate.statistics import Pair, case_means, mean, variance

_MOST_MEANS = 30
_OLDEST = timedelta(days=90)
_MOST_TURNOVER = 0.25
_FALSE_NOTES = 0.005
"""The chance of a note when nothing changed. It is shared among all earlier means of all metrics."""


def histories(run: Run, baseline: Run, pairing: Pairing, mean_drop: float) -> dict[str, History]:
    """Returns a suite's history by metric. `pairing` must have the baseline's grades as they were stored."""
    if run.selection.some_cases or baseline.selection.some_cases:
        return {}
    metrics_in_run = sum(len(suite.metrics) for suite in run.suites)
    found = {}
    for metric in pairing.after.suite.metrics:
        means = _earlier_means(metric, baseline, pairing, run.started)
        if means:
            level = _FALSE_NOTES / metrics_in_run / len(means)
            found[metric.key] = History(means, _find_decay(metric, means, pairing, mean_drop, level))
    return found


def _earlier_means(metric: Metric, baseline: Run, pairing: Pairing, now: datetime) -> list[PastMean]:
    """Returns the baseline's history and its own mean, as far as they still compare with this run."""
    pairs = list(pairing.pairs.get(metric.key, {}).values())
    if not pairs:  # The metric is new, or has another evaluator.
        return []
    old_grades = pairing.before.for_comparing[metric.key]
    new_grades = pairing.after.for_comparing[metric.key]
    noise = _standard_error(metric.key, pairing, old_grades)
    latest = PastMean(baseline.started, baseline.origin.commit, round(_overall(old_grades), 6), noise)
    inherited = pairing.before.suite.history.get(metric.key)
    means = list(inherited.means) if inherited else []
    # Merges that change nothing, as with reused replies, must not push the other means out.
    if [past.mean for past in means[-2:]] == [latest.mean] * 2:
        means.pop()

    paired_before, paired_after = map(mean, case_means(pairs))
    shift = (_overall(new_grades) - paired_after) - (_overall(old_grades) - paired_before)
    turnover = _turnover(metric.key, pairing)
    return [
        replace(past, turnover=round(past.turnover + turnover, 6), shift=round(past.shift + shift, 6))
        for past in [*means, latest][-_MOST_MEANS:]
        if past.turnover + turnover <= _MOST_TURNOVER and now - past.started <= _OLDEST
    ]


def _turnover(key: str, pairing: Pairing) -> float:
    """Returns the share of cases that is new, gone or changed."""
    all_cases = len(pairing.after.suite.cases) + len(pairing.gone)
    return 1 - len(pairing.unchanged(key)) / all_cases


def _find_decay(
    metric: Metric, means: list[PastMean], pairing: Pairing, mean_drop: float, level: float
) -> Decay | None:
    """The best of many means is a lucky one, which `level` allows for."""
    # Of equal means the latest counts, as the decay began after it.
    position = max(range(len(means)), key=lambda index: (means[index].mean, index))
    if position == len(means) - 1:
        return None  # The baseline is the best, and the report compares with that anyway.
    best = means[position]
    grades = pairing.after.for_comparing[metric.key]
    now = _overall(grades)
    # Neither new hard cases nor this change alone are decay.
    gap = best.mean + min(best.shift, 0) - now
    own_drop = means[-1].mean + means[-1].shift - now
    if not is_below(mean_drop, gap) or own_drop > 0.8 * gap:
        return None
    # A lucky run has few failures, and so looks steadier than it was.
    noise_of_best = max(best.noise, means[-1].noise)
    noise = math.hypot(noise_of_best, _standard_error(metric.key, pairing, grades))
    is_clear = gap > NormalDist().inv_cdf(1 - level) * noise
    return Decay(best, since=means[position + 1], now=now) if is_clear else None


def _overall(grades: GradesByCase) -> float:
    return mean([mean(of_case) for of_case in grades.values()])


def _standard_error(key: str, pairing: Pairing, grades: GradesByCase) -> float:
    """Returns how far luck moves the mean of one side's `grades`. Both sides tell how a case scatters."""
    before = pairing.before.for_comparing[key]
    after = pairing.after.for_comparing[key]
    noise = sum(
        _scatter((before.get(case_id, ()), after.get(case_id, ()))) / len(of_case)
        for case_id, of_case in grades.items()
    )
    return round(math.sqrt(noise) / len(grades), 6)


def _scatter(pair: Pair) -> float:
    """Returns the variance of a case's grades. A step between two steady sides is a change, not noise."""
    sides: list[Sequence[float]] = [side for side in pair if len(side) > 1]
    if len(sides) == 2:
        return mean([variance(side) for side in sides])
    return variance([*pair[0], *pair[1]])
