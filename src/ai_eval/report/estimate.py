"""The lines in which `--plan` says what a run will take."""

from collections.abc import Iterator

from ai_eval.core.settings import Settings
from ai_eval.gate.estimate import Bill, Estimate
from ai_eval.report.words import dollars, duration
from ai_eval.util.values import pluralize

_BATCHES_AT_WORST = 20
"""Rechecks are made in batches, and each batch waits for its slowest trial."""


def estimate_lines(estimate: Estimate, settings: Settings, rechecks: bool) -> Iterator[str]:
    """Yields the least and the worst, and then what they leave out."""
    if estimate.worst.trials:
        waiting = estimate.slowest_trial * (_BATCHES_AT_WORST if rechecks else 1)
        least = _describe(estimate.least, estimate, _seconds(estimate.least, settings))
        worst = _describe(estimate.worst, estimate, _seconds(estimate.worst, settings) + waiting)
        yield "If each trial takes what it took in the baseline:"
        yield f"  Least: {least}"
        yield f"  Worst: {worst}"
    if settings.max_cost is not None and estimate.worst.dollars > settings.max_cost:
        yield f"The run stops at {dollars(settings.max_cost)} (max_cost)."
    if estimate.unknown_suites:
        yield f"Not estimated, as the baseline lacks them: {', '.join(estimate.unknown_suites)}."
    if estimate.unseen_suites:
        yield f"Model calls that can't be seen are not counted, in: {', '.join(estimate.unseen_suites)}."


def _seconds(bill: Bill, settings: Settings) -> float:
    seconds = bill.seconds / settings.concurrency
    if settings.requests_per_minute:
        return max(seconds, 60 * max(0, bill.calls - 1) / settings.requests_per_minute)
    return seconds


def _describe(bill: Bill, estimate: Estimate, seconds: float) -> str:
    cost = dollars(bill.dollars)
    if estimate.lacks_prices and bill.calls:
        cost = f"over {cost} (a price is unknown)" if bill.dollars else "cost unknown"
    trials = pluralize(round(bill.trials), "live trial")
    return f"{trials}, {pluralize(round(bill.calls), 'model call')}, {cost}, {duration(seconds)}"
