"""Finds out whether the endpoint or the cases are at fault, when all that is left of a resumed run fails."""

from ai_eval.core.results import SuiteResult
from ai_eval.core.trial import Trial
from ai_eval.engine.pool import TrialTask
from ai_eval.engine.regrade import make_or_regrade
from ai_eval.engine.trial import SuiteRunner
from ai_eval.runner.observer import FinishedTrial
from ai_eval.runner.scheduler import Scheduler
from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.recordings import Recordings
from ai_eval.trial.state import TrialState


def reopen_if_endpoints_work(scheduler: Scheduler) -> bool:
    """Repeats a finished trial of each suite that was shut out, and returns whether any of them worked.

    The run can then go on, and the errors of such a suite count as its cases' own.
    """
    run = scheduler.run
    if not scheduler.is_resumed or not run.stopped or scheduler.stop.is_set() or scheduler.budget.exceeded:
        return False
    if run.answers == "replay":  # The repeated trial would call its model.
        return False
    runners = scheduler.runners
    jobs = {
        index: [(trial.case, trial.attempt)]
        for index, suite in enumerate(run.suites)
        if runners[index].shut_out_by and (trial := _trial_that_worked(suite))
    }
    repeated: list[FinishedTrial] = []
    reason_to_stop = run.stopped
    scheduler.run_batch(jobs, _repeat_live, repeated.extend)
    working = [(index, trial) for index, trial in repeated if _shows_endpoint_works(runners[index], trial)]
    for index, trial in working:
        runners[index].note_endpoint_works()
        run.notes.append(
            f"To see that its endpoint works, `{trial.case}` of `{run.suites[index].title}` was tried once "
            "more. That trial does not count toward any score or cost."
        )
    is_cut_off_by_user = scheduler.stop.is_set()  # Such a run names no reason.
    run.stopped = "" if working or is_cut_off_by_user else reason_to_stop
    return bool(working)


def _trial_that_worked(suite: SuiteResult) -> Trial | None:
    """Returns a trial without an error, and if possible one that is known to call a model."""
    without_error = (trial for trial in suite.trials if not trial.error)
    return max(without_error, key=lambda trial: trial.used.calls > 0, default=None)


def _repeat_live(runner: SuiteRunner, case: PlannedCase, attempt: int) -> TrialTask[Trial]:
    """Makes a trial that neither reads nor writes a recording, even in a suite that was given up."""

    def live_state(case_id: str, attempt: int) -> TrialState:
        state = runner.new_state(case_id, attempt)
        state.recordings = Recordings()
        return state

    apart = SuiteRunner(runner.suite, runner.caller, runner.context, live_state, workdirs=runner.workdirs)
    return make_or_regrade(apart, case, attempt)


def _shows_endpoint_works(runner: SuiteRunner, trial: Trial) -> bool:
    """Returns whether the trial worked and reached the endpoint. An app may have answered from its cache."""
    endpoint = runner.shut_out_by.endpoint if runner.shut_out_by else ""
    return not trial.error and (not endpoint or runner.caller.outages.has_worked(endpoint))
