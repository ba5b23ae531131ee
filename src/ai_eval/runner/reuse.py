"""Decides whether a run takes replies from its baseline, and how old they may be."""

from datetime import timedelta

from ai_eval.core.run import Run
from ai_eval.recording.modes import Reuse
from ai_eval.runner.request import RunRequest


def reuse_mode(request: RunRequest, run: Run, baseline: Run) -> Reuse | None:
    """Returns how the run reuses the baseline's replies, or None if all its calls are live."""
    if not request.reuse:
        return None
    if request.refresh_days is None:
        return None if request.record_baseline else Reuse(baseline)
    # A reply keeps its recorded cost, which must not be handed on under other prices. Format 1 stores none.
    has_other_prices = baseline.format > 1 and baseline.prices != run.prices
    if has_other_prices:
        return None
    return Reuse(baseline, made_after=run.started - timedelta(days=request.refresh_days))
