"""Decides which settings a suite is judged by, where it or its baseline has a `gate` table of its own."""

import math

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.rules import keys_set_in, settings_with
from ai_eval.core.run import Run
from ai_eval.core.settings import GateSettings

LOOSER_WHEN_HIGHER = ("regression_rate", "mean_drop", "max_errors", "confirm_on_base")
LOOSER_WHEN_LOWER = ("regression_threshold", "baseline_repeats", "critical_repeats", "recheck")
_LIMITS = ("max_cost_rise", "max_latency_rise")


def loosened(before: GateSettings, after: GateSettings) -> list[str]:
    """Returns the keys whose new value makes a pass easier."""
    higher = [key for key in LOOSER_WHEN_HIGHER if getattr(after, key) > getattr(before, key)]
    higher += [key for key in _LIMITS if _limit(after, key) > _limit(before, key)]
    return higher + [key for key in LOOSER_WHEN_LOWER if getattr(after, key) < getattr(before, key)]


def _limit(settings: GateSettings, key: str) -> float:
    limit: float | None = getattr(settings, key)
    return math.inf if limit is None else limit


def loosened_in_suite(run: Run, suite: SuiteResult, baseline: Run, old_suite: SuiteResult) -> list[str]:
    """Returns the keys that got looser for a suite, among those that its table sets on either side."""
    own_keys = keys_set_in(suite.rules) + keys_set_in(old_suite.rules)
    before = settings_with(baseline.gate, old_suite.rules)
    return [key for key in loosened(before, settings_with(run.gate, suite.rules)) if key in own_keys]


def settings_to_judge_by(run: Run, suite: SuiteResult, baseline: Run | None) -> GateSettings:
    """Returns the suite's settings. One that the change loosens in the suite keeps the baseline's value."""
    settings = settings_with(run.gate, suite.rules)
    old_suite = (
        next((old for old in baseline.suites if old.identity == suite.identity), None) if baseline else None
    )
    if not baseline or not old_suite or not (suite.rules or old_suite.rules):
        return settings
    before = settings_with(baseline.gate, old_suite.rules)
    kept = {key: getattr(before, key) for key in loosened_in_suite(run, suite, baseline, old_suite)}
    return replace(settings, **kept)
