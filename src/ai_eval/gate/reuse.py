"""Which of the baseline's trials lend their replies, and which cases replay all of them."""

from collections import defaultdict

from ai_eval.core.results import SuiteResult, Trial


def lenders(baseline: SuiteResult) -> dict[str, list[Trial]]:
    """Our attempt N of a case gets the replies of the Nth of these.

    One whose call failed is passed over. One whose own code failed is not, or the PR would outscore main.
    """
    trials: dict[str, list[Trial]] = defaultdict(list)
    for trial in baseline.trials:
        if (
            trial.error is None or (trial.replies and not trial.call_failed)
        ) and trial.attempt <= baseline.rounds_of(trial.case):
            trials[trial.case].append(trial)
    return trials


def wholly_reused(suite: SuiteResult, baseline: SuiteResult) -> dict[str, int]:
    """The cases whose first attempt made no live call, each with the number of attempts it can replay."""
    lent = lenders(baseline)

    def is_free(trial: Trial) -> bool:
        if trial.attempt != 1 or trial.call_failed or trial.paid is None or trial.paid.calls:
            return False
        if trial.exit_status is not None:
            return False  # a command's own model calls are never seen, let alone reused
        # Only its judge was reused. A subject whose output varies must be calling a model that we can't see.
        made = (trial.output, trial.work)
        return bool(trial.usage) or all((each.output, each.work) == made for each in lent[trial.case])

    return {
        trial.case: len(lent[trial.case]) for trial in suite.trials if lent[trial.case] and is_free(trial)
    }
