"""A trial while it runs, and how it becomes the `Trial` that is stored."""

import os
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ai_eval.core.errors import ErrorKind, TransientError
from ai_eval.core.failures import Failure
from ai_eval.core.trial import Grade, Trial
from ai_eval.engine import failures, main_thread
from ai_eval.engine.caller import Caller, Performer, call_once
from ai_eval.engine.kept_files import KeptFiles
from ai_eval.engine.late_secrets import mask_reply_again
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.pool import CallResult, TrialTask
from ai_eval.engine.storing import end_of, loss_in, stored_steps, stored_turns
from ai_eval.patches.echo import finish_echo
from ai_eval.trial.gaps import has_unstated_tokens, unseen_calls
from ai_eval.trial.plan import EvaluatorContext, PlannedCase
from ai_eval.trial.retrieval import retrievals_in, stored_retrievals
from ai_eval.trial.reuse_notes import note_reuse
from ai_eval.trial.spans import Role, total_usage
from ai_eval.trial.state import TrialContext, TrialState
from ai_eval.trial.transcript import write_transcript
from ai_eval.trial.transcript_store import MAX_TRANSCRIPT, text_digest
from ai_eval.util.conversation import last_message
from ai_eval.util.secrets import without_credentials
from ai_eval.util.values import to_json

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir
    from ai_eval.workdirs.process import ProcessResult


class TrialError(NamedTuple):
    """One thing that went wrong in a trial."""

    kind: ErrorKind
    error: BaseException
    prefix: str = ""
    """What comes before the error's own message, such as the evaluator's key."""
    gates: bool = True
    """Whether it can decide the verdict."""
    failure: Failure | None = None
    """Its row in the table of failures, if a call raised it."""


@dataclass
class RunningTrial:
    """The engine's side of a trial in progress. What the trial's code does is recorded in `state`."""

    case: PlannedCase
    state: TrialState
    context: Context
    """The context that the trial's code runs in, where `current_trial` is `state`."""
    caller: Caller
    errors: list[TrialError] = field(default_factory=list)
    call_failed: bool = False
    """Whether an error that gates came from a model call, and not from the user's code."""
    workdir: "TrialWorkdir | None" = None
    failed_answer: str | None = None
    """Why the subject's model gave no answer that could be graded."""
    user_failed: bool = False
    """Whether it was the simulated user, and not the subject, that cut the conversation short."""
    subject_process: "ProcessResult | None" = None
    secrets_at_start: int = field(init=False)

    def __post_init__(self) -> None:
        self.secrets_at_start = self.caller.mask.count

    def call(
        self, role: Role, name: str, input: Any, function: Callable[[], Any], perform: Performer = call_once
    ) -> TrialTask[CallResult]:
        """Calls the subject or an evaluator as a part of this trial."""
        return self.caller.call(role, name, input, function, self.state, self.context, perform)

    def add_call_error(self, failure: TrialError) -> None:
        """Notes the error of the call that has just ended, and whether a model call is to blame for it."""
        self.errors.append(failure)
        is_transient = isinstance(failure.error, TransientError | OutOfTime)
        is_the_models = self.state.has_failed_call or (is_transient and self.state.recordable_calls_of_try)
        if failure.gates and (is_the_models or self.user_failed):
            self.call_failed = True

    def evaluator_context(self, output: Any, actual: bool = True) -> EvaluatorContext:
        case = self.case
        index = (case.control or case.record).index
        return EvaluatorContext(output, case.case, index, case.params, TrialContext(self.state), actual)

    def finish(self, output: Any, scores: list[Grade]) -> Trial:
        """Returns the trial as it is stored, with secrets masked, and removes its folders."""
        state, mask = self.state, self.caller.mask
        finish_echo(state)
        if self.errors or state.logs:  # The trial may have set a key that we never saw being sent.
            mask.add_environment(os.environ)
        error = "\n".join(map(self._describe, self.errors)) if self.errors else None
        for grade in scores:
            if grade.comment:
                grade.comment = mask.quotation(grade.comment)
            if grade.label:
                grade.label = mask.quotation(grade.label)
            if grade.details is not None:
                grade.details = to_json(grade.details, mask)
        kept_files = KeptFiles(self.workdir)
        steps = kept_files.take_step_images(state.steps, output)
        output = kept_files.take_image(output)
        stored_output = to_json(output, mask)
        trial = Trial(
            case=state.case,
            attempt=state.attempt,
            output=stored_output,
            error=error and mask(error),
            scores=scores,
            seconds=round(state.seconds, 4),
            usage=state.stated_usage,
            retries=state.retries,
            logs=end_of(mask(state.logs)),
            fields=None if state.fields is None else to_json(state.fields, mask),
            call_failed=self.call_failed,
            thinking=end_of(mask(state.thinking)),
            failed_answer=self.failed_answer and mask(self.failed_answer),
            loss=None if stored_output is output else loss_in(output, stored_output),
        )
        # Stored messages have no roles, so their answer is kept beside them for a regrade.
        if trial.loss == "object" and (answer := last_message(output)) is not None and mask(answer) == answer:
            trial.answer = answer
        if self.errors:
            trial.traceback = mask(failures.trace(self.errors[0].error))
        if state.spans:
            self._store_spans(trial)
        if steps:
            trial.steps, loss = stored_steps(steps, mask)
            trial.loss = trial.loss or loss
        kept_files.store_in(trial, mask)
        if state.conversation:
            trial.conversation, loss = stored_turns(state.conversation.turns, mask)
            trial.loss = trial.loss or loss
        if state.recordings.record:
            calls = [
                (without_credentials(to_json(request, mask)), reply) for request, reply in state.kept_replies
            ]
            state.recordings.record(state.case, state.attempt, calls)
        if self.workdir:
            self._store_work(trial, self.workdir)
        return trial

    def _describe(self, failure: TrialError) -> str:
        message = failure.prefix + self.caller.describe(failure.error)
        if main_thread.is_thread_error(failure.error):
            message = f"{message.rstrip('.')}. {main_thread.ADVICE}"
        return failure.kind.with_message(message)

    def _store_spans(self, trial: Trial) -> None:
        state, mask = self.state, self.caller.mask
        trial.usage = state.usage
        trial.unseen = unseen_calls(state)
        trial.unstated_tokens = has_unstated_tokens(state)
        if not self.call_failed:  # which says as much already
            calls = state.calls_by(Role.SUBJECT)
            trial.uncounted_call = any(not call.usage and not call.during.was_retried for call in calls)
        trial.judge_usage = state.judge_usage
        trial.simulated_user_usage = total_usage(state.calls_by(Role.SIMULATED_USER))
        trial.retrievals = stored_retrievals(retrievals_in(state.spans), mask)
        trial.paid = state.paid
        trial.served = tuple(sorted(map(mask, state.served)))
        trial.replies = tuple(reply for _, reply in state.kept_replies)
        if mask.count != self.secrets_at_start:
            for reply in trial.replies:
                mask_reply_again(reply, mask)
        note_reuse(trial, state)
        transcript = write_transcript(state) if state.recordings.keeps_requests else ""
        if 0 < len(transcript) <= MAX_TRANSCRIPT:
            trial.requests = text_digest(transcript)
            trial.request_parts = (transcript,)

    def _store_work(self, trial: Trial, workdir: "TrialWorkdir") -> None:
        mask = self.caller.mask
        if self.subject_process:
            trial.exit_status = self.subject_process.status
            trial.stderr = end_of(mask(self.subject_process.stderr))
        trial.work, loss = workdir.changes.stored(workdir.workdir.digest, mask, trial.blobs)
        trial.loss = trial.loss or loss
        workdir.close()
