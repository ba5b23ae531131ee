"""Grades a stored trial again, without calling the subject. The rest of the engine knows nothing of this."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.core.errors import CallError, ErrorKind
from ai_eval.core.trial import LOSSES, NOT_REGRADED, SCORE, Trial, Usage
from ai_eval.engine.grading import error_grades, failed_answer_grades, grade_output
from ai_eval.engine.kept_files import restored_outputs
from ai_eval.engine.pool import TrialTask
from ai_eval.engine.running import TrialError
from ai_eval.engine.storing import end_of
from ai_eval.engine.trial import SuiteRunner
from ai_eval.trial.conversation import Conversation
from ai_eval.trial.gaps import StoredCallsSpan
from ai_eval.trial.plan import PlannedCase
from ai_eval.trial.retrieval import RetrievalSpan
from ai_eval.util.conversation import last_message
from ai_eval.util.values import safe_copy


class RegradeJob(Struct, frozen=True):
    """A stored trial to grade again, with the evaluators that have these keys, or with all."""

    trial: Trial
    keys: Collection[str] | None = None


def make_or_regrade(runner: SuiteRunner, case: PlannedCase, attempt: int) -> TrialTask[Trial]:
    """Makes a trial, unless the suite has stored trials that take the place of its subject."""
    stored = runner.suite.stored
    if stored is None:
        return runner.trial(case, attempt)
    return regrade_trial(runner, case, RegradeJob(stored[case.record.id, attempt]))


def _answer_will_do(runner: SuiteRunner, case: PlannedCase, job: RegradeJob) -> bool:
    """Returns whether the trial kept a conversation's last message, and the evaluators need no more."""
    keys = job.keys
    graders = [grader for grader in runner.suite.graders if keys is None or grader.key in keys]
    if keys is None or SCORE in keys:
        graders += case.scoring
    needs_more = any(grader.each_step or not grader.needs_only_the_answer for grader in graders)
    needs_more |= last_message(case.case.expected) is not None
    return job.trial.answer is not None and not needs_more and not runner.suite.workdir


def regrade_trial(runner: SuiteRunner, case: PlannedCase, job: RegradeJob) -> TrialTask[Trial]:
    """Returns the trial with new grades, and what the subject did as it was stored.

    A trial that was not stored whole gets an error.
    """
    stored = job.trial
    was_paid_for = stored.usage or stored.simulated_user_usage
    ungraded = replace(
        stored,
        scores=error_grades(runner.suite, case),
        judge_usage=None,
        paid=Usage() if was_paid_for else None,
        retries=0,
        replies=tuple(reply for reply in stored.replies if reply.simulated_user or not reply.judge),
    )
    if not stored.answered:
        return ungraded
    if stored.failed_answer:
        return replace(ungraded, scores=failed_answer_grades(runner.suite, case, stored.failed_answer))
    if reason := runner.reason_to_give_up:
        return replace(ungraded, error=reason)

    trial = runner.begin(case, stored.attempt)
    state = trial.state
    state.recordings = replace(state.recordings, record=None)
    state.seconds = stored.seconds
    state.stated_usage = stored.usage
    state.spans += [RetrievalSpan(state.current_try, retrieval) for retrieval in stored.retrievals]
    if stored.conversation:
        state.conversation = Conversation(list(stored.conversation))
    state.spans.append(StoredCallsSpan(state.current_try, stored.unseen, stored.unstated_tokens))
    try:
        output, steps = restored_outputs(stored)
        state.add_steps(steps)
        if _answer_will_do(runner, case, job):
            output = [{"role": "assistant", "content": stored.answer}]
        elif stored.loss:
            raise CallError(LOSSES[stored.loss])
        if trial.workdir:
            trial.workdir.restore(stored)
    except CallError as error:
        trial.errors.append(TrialError(ErrorKind.SCORER, error, NOT_REGRADED))
        scores = ungraded.scores
    else:
        context = trial.evaluator_context(safe_copy(output), actual=False)
        scores = yield from grade_output(runner.suite, trial, context, job.keys)
    grading = runner.finish(trial, None, scores)
    return replace(
        ungraded,
        scores=scores,
        error=grading.error,
        traceback=grading.traceback,
        retries=grading.retries,
        judge_usage=grading.judge_usage,
        paid=state.live_usage if was_paid_for else grading.paid,
        logs=end_of(stored.logs + grading.logs),
        replies=ungraded.replies + grading.replies,
    )
