"""Makes one trial: calls the subject, has its output graded, and returns the trial to store."""

from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from ai_eval.core.errors import CallError, ErrorKind
from ai_eval.core.failures import Failure, Remedy
from ai_eval.core.trial import Grade, Trial
from ai_eval.engine.caller import Caller, call_once
from ai_eval.engine.controls import grade_evaluators
from ai_eval.engine.conversation import ConversationHolder, place_of_failure
from ai_eval.engine.failed_answers import reason_for_failed_answer
from ai_eval.engine.grading import error_grades, failed_answer_grades, grade_output, run_grader
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.originals import Originals
from ai_eval.engine.pool import CallResult, TrialTask
from ai_eval.engine.running import RunningTrial, TrialError
from ai_eval.trial.plan import Grader, PlannedCase, PlannedSuite
from ai_eval.trial.spans import Role
from ai_eval.trial.state import TrialContext, TrialState, current_trial
from ai_eval.trial.steps import derive_steps

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import WorkdirManager

# A suite is given up after this many trials met a wrong key, model or address before any call worked.
GIVE_UP_AFTER = 3
_RECURRING = (Remedy.STOP_UNLESS_WORKED, Remedy.RECONNECT)
_OF_THE_ENDPOINT = (*_RECURRING, Remedy.WAIT, Remedy.STOP)


class SuiteRunner(Struct):
    """Makes the trials of one suite."""

    suite: PlannedSuite
    caller: Caller
    context: Context
    """The context that each trial gets a copy of."""
    new_state: Callable[[str, int], TrialState]
    """Makes the record for a case's id and an attempt."""
    originals: Originals | None = None
    workdirs: "WorkdirManager | None" = None
    _recurring_errors: list[str] = field(default_factory=list)
    _has_worked: bool = False
    _empty_account_error: str | None = None
    _endpoint_failure: Failure | None = None
    _has_live_answer: bool = False

    @property
    def shut_out_by(self) -> Failure | None:
        """The failure of an endpoint or its key that has kept every live trial so far from working."""
        return None if self._has_live_answer else self._endpoint_failure

    @property
    def reason_to_give_up(self) -> str | None:
        """The error that every further trial would meet, if there is one."""
        if self._empty_account_error:
            return self._empty_account_error
        if self._has_worked or len(self._recurring_errors) < GIVE_UP_AFTER:
            return None
        return self._recurring_errors[0]

    def note_endpoint_works(self) -> None:
        """Forgets the failures so far, since a call that was made elsewhere has worked."""
        self._has_worked = True
        self._has_live_answer = True
        self._empty_account_error = None

    def trial(self, case: PlannedCase, attempt: int) -> TrialTask[Trial]:
        """Makes one attempt at a case."""
        if reason := self.reason_to_give_up:
            return Trial(
                case.record.id, attempt, None, reason, error_grades(self.suite, case), loss="uncalled"
            )
        trial = self.begin(case, attempt)
        answer = yield from self._call_subject(trial)
        place = place_of_failure(trial)
        if not trial.user_failed and (reason := reason_for_failed_answer(answer, trial.state)):
            reason = trial.failed_answer = place + reason
            output = answer.value if answer.error is None else None
            return self.finish(trial, output or "", failed_answer_grades(self.suite, case, reason))
        if answer.error is not None:
            kind = ErrorKind.TIMEOUT if isinstance(answer.error, OutOfTime) else ErrorKind.SUBJECT
            if trial.user_failed:
                kind = ErrorKind.SIMULATED_USER
            trial.add_call_error(TrialError(kind, answer.error, place, failure=answer.failure))
            return self.finish(trial, None, error_grades(self.suite, case))
        context = trial.evaluator_context(answer.value, actual=not case.control)
        scores = yield from grade_output(self.suite, trial, context)
        if case.control:
            try:
                scores = grade_evaluators(scores, case.control, self.suite.metrics)
            except CallError as error:
                trial.errors.append(TrialError(ErrorKind.SCORER, error))
                scores = error_grades(self.suite, case)
        return self.finish(trial, answer.value, scores)

    def preference(self, case: PlannedCase, outputs: tuple[Any, Any]) -> TrialTask[Trial]:
        """Has the pairwise judge compare this variant's output with another's, as a trial with one grade."""
        judge = self.suite.pairwise
        assert judge
        own_output, other_output = outputs
        trial = self.begin(case, 1, with_workdir=False)
        grader = Grader("pairwise", lambda context: judge(context, other_output), digest="", gate=False)
        scores = yield from run_grader(trial, grader, trial.evaluator_context(own_output))
        return self.finish(trial, None, scores)

    def begin(self, case: PlannedCase, attempt: int, with_workdir: bool = True) -> RunningTrial:
        """Starts a trial, with an empty record and a context of its own."""
        trial = RunningTrial(case, self.new_state(case.record.id, attempt), self.context.copy(), self.caller)
        trial.state.variant = self.suite.variant
        trial.context.run(current_trial.set, trial.state)
        if with_workdir and self.workdirs and self.suite.workdir:
            trial.workdir = self.workdirs.open_for_trial(self.suite.workdir, case.case.files)
            trial.state.folders = trial.workdir
        return trial

    def finish(self, trial: RunningTrial, output: Any, scores: list[Grade]) -> Trial:
        """Ends a trial, and returns it as it is stored."""
        finished = trial.finish(output, scores)
        remedies = []
        for error in trial.errors:
            if error.gates and error.failure:
                remedies.append(error.failure.remedy)
                if error.failure.remedy in _OF_THE_ENDPOINT:
                    self._endpoint_failure = error.failure
        if not finished.error and (finished.paid is None or finished.paid.calls):
            self._has_live_answer = True
        if Remedy.STOP in remedies:
            self._empty_account_error = finished.error
        elif finished.error and any(remedy in _RECURRING for remedy in remedies):
            self._recurring_errors.append(finished.error)
        else:
            self._has_worked = True
        if self.originals:
            self.originals.keep(finished, output=output, fields=trial.state.fields)
        return finished

    def _call_subject(self, trial: RunningTrial) -> TrialTask[CallResult]:
        case, state = trial.case, trial.state
        subject = self.suite.subject
        if case.control:
            subject = case.control.subject
            state.shown_case = case.control.case
        holder = ConversationHolder(trial, self.suite.user) if self.suite.user else None
        answer = yield from trial.call(
            Role.SUBJECT,
            self.suite.name,
            case.case.input,
            lambda: subject(case, TrialContext(state)),
            holder.hold if holder else call_once,
        )
        state.seconds = answer.seconds
        # Text holds no steps, so most trials skip this. Steps that the subject reported come first.
        may_have_steps = state.spans or holder or type(answer.value) is not str
        if may_have_steps and not state.current_try.step_count:
            state.add_steps(holder.steps() if holder else derive_steps(state.spans_of_try, answer.value))
        if trial.workdir:
            trial.subject_process = trial.workdir.last
            try:
                trial.workdir.finish()
            except CallError as error:
                answer.error = answer.error or error
        return answer
