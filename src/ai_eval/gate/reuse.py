"""Decides which of the baseline's trials have replies to reuse, and which cases can reuse all of them."""

from collections import defaultdict

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Trial


def reusable_trials(baseline: SuiteResult) -> dict[str, list[Trial]]:
    """Returns the baseline's trials with replies to reuse, by case. Attempt N of a case reuses the Nth.

    A trial whose model call failed is left out. One whose own code failed after the call is kept, since
    leaving it out would let an unchanged pull request score higher than main.
    """
    trials: dict[str, list[Trial]] = defaultdict(list)
    planned = baseline.planned_attempts()
    for trial in baseline.trials:
        if trial.attempt > planned[trial.case]:
            continue
        if trial.error is None or (trial.replies and not trial.call_failed):
            trials[trial.case].append(trial)
    return trials


def wholly_reused(suite: SuiteResult, baseline: SuiteResult) -> dict[str, int]:
    """Returns the cases whose first attempt made no live call, each with how many attempts it can replay."""
    # The further trials of a critical case can be reused too, but they enter no mean.
    reusable = reusable_trials(replace(baseline, critical_repeats=0))
    return {
        trial.case: len(reusable[trial.case])
        for trial in suite.trials
        if trial.attempt == 1 and reusable[trial.case] and _made_no_live_call(trial, reusable[trial.case])
    }


def _made_no_live_call(trial: Trial, baseline_trials: list[Trial]) -> bool:
    if trial.call_failed or trial.unseen or trial.paid is None or trial.paid.calls:
        return False
    if trial.exit_status is not None:
        return False  # a command's own model calls are never seen, let alone reused
    if trial.usage:
        return True
    # Only its judge was reused. A subject whose output varies must be calling a model that we can't see.
    return all((old.output, old.work) == (trial.output, trial.work) for old in baseline_trials)
