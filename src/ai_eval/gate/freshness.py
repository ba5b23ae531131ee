"""Finds the trials in which an app repeated an answer from a cache of its own.

Such a trial is no new sample. Counting it would let one unlucky answer, repeated often, confirm a break.
"""

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Trial

TrialKey = tuple[str, int]
"""A case's id, and an attempt at it."""


def remembered_trials(suite: SuiteResult) -> set[TrialKey]:
    """Returns the trials that did without a model call which an earlier attempt at their case made."""
    first_to_call: dict[str, Trial] = {}
    for trial in suite.trials:
        if _calls(trial):
            first = first_to_call.get(trial.case)
            if first is None or trial.attempt < first.attempt:
                first_to_call[trial.case] = trial
    if not first_to_call:
        return set()
    return {
        (trial.case, trial.attempt)
        for trial in suite.trials
        if trial.case in first_to_call and _repeats(trial, first_to_call[trial.case])
    }


def _calls(trial: Trial) -> int:
    return (trial.usage.calls if trial.usage else 0) + (trial.judge_usage.calls if trial.judge_usage else 0)


def _repeats(trial: Trial, first: Trial) -> bool:
    # A call that failed has no usage, but it was made, also if the app caught its error.
    if trial.attempt <= first.attempt or trial.call_failed or trial.uncounted_call:
        return False
    if trial.error and not first.error:
        return False  # It may have crashed before its call.
    if not first.usage or not first.usage.calls:
        return not _calls(trial)
    # Only the subject's calls count here: a judge that reads a remembered answer again does not renew it.
    if not trial.usage or not trial.usage.calls:
        return True
    # A semantic cache embeds the question each time, and an embedding has no output tokens.
    only_embedded = first.usage.output_tokens > 0 and trial.usage.output_tokens == 0
    return only_embedded and trial.usage.calls < first.usage.calls
