"""One trial: call the subject, grade its output, and record what happened."""

import dataclasses
from collections.abc import Callable, Collection
from contextvars import Context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ai_eval.core.errors import CallError, TransientError
from ai_eval.core.results import LOSSES, NOT_REGRADED, SCORE, Grade, Trial, Usage
from ai_eval.engine import failures
from ai_eval.engine.caller import Caller
from ai_eval.engine.controls import judged
from ai_eval.engine.grades import errored, grades_of, weighted
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.originals import Originals
from ai_eval.engine.pool import TrialTask
from ai_eval.engine.storing import end_of, loss_in, stored_steps
from ai_eval.trial.plan import EvaluatorContext, Grader, PlannedCase, PlannedSuite
from ai_eval.trial.state import TrialContext, TrialState, current_trial, total
from ai_eval.trial.steps import steps_in
from ai_eval.util.secrets import without_credentials
from ai_eval.util.values import safe_copy, to_json

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir, WorkdirManager
    from ai_eval.workdirs.process import Ended

# A suite is given up after this many trials met a wrong key, model or address before any call worked.
HOPELESS_AFTER = 3


@dataclass
class _Attempt:
    """A trial in the making."""

    case: PlannedCase
    state: TrialState
    context: Context
    # Each with its prefix, and with whether it can decide the verdict.
    errors: list[tuple[str, BaseException, bool]] = field(default_factory=list)
    call_failed: bool = False
    bench: "TrialWorkdir | None" = None
    ended: "Ended | None" = None

    def fail(self, prefix: str, error: BaseException, gates: bool) -> None:
        self.errors.append((prefix, error, gates))
        take = self.state.take
        is_the_calls = take.has_failed_call or (
            bool(take.entries) and isinstance(error, TransientError | OutOfTime)
        )
        self.call_failed |= gates and is_the_calls

    def graded(self, output: Any, actual: bool = True) -> EvaluatorContext:
        self.state.grading = True
        case = self.case
        index = (case.control or case.record).index
        return EvaluatorContext(output, case.case, index, case.params, TrialContext(self.state), actual)


@dataclass(frozen=True)
class RegradeJob:
    """A stored trial to grade again: with the evaluators of these keys, or with all."""

    trial: Trial
    keys: Collection[str] | None = None


@dataclass
class SuiteRunner:
    """Makes the trials of one suite."""

    suite: PlannedSuite
    caller: Caller
    context: Context
    new_state: Callable[[str, int], TrialState]
    originals: Originals | None = None
    workshop: "WorkdirManager | None" = None
    _refusals: list[str] = field(default_factory=list)
    _has_worked: bool = False

    @property
    def _is_hopeless(self) -> bool:
        return len(self._refusals) >= HOPELESS_AFTER and not self._has_worked

    def _begin(self, case: PlannedCase, number: int) -> _Attempt:
        attempt = _Attempt(case, self.new_state(case.record.id, number), self.context.copy())
        attempt.context.run(current_trial.set, attempt.state)
        return attempt

    def _begin_at_bench(self, case: PlannedCase, number: int) -> _Attempt:
        attempt = self._begin(case, number)
        if self.workshop and self.suite.workdir:
            attempt.bench = attempt.state.bench = self.workshop.bench(self.suite.workdir, case.case.files)
        return attempt

    def trial(self, case: PlannedCase, number: int) -> TrialTask[Trial]:
        if self.suite.stored is not None:
            return (yield from self.regraded(case, RegradeJob(self.suite.stored[case.record.id, number])))
        if self._is_hopeless:
            return Trial(case.record.id, number, None, self._refusals[0], self._zeros(case), loss="uncalled")
        attempt = self._begin_at_bench(case, number)
        state, handle, subject = attempt.state, TrialContext(attempt.state), self.suite.subject
        if case.control:
            subject, state.known_as = case.control.subject, case.control.case
        answer = yield from self.caller.call(
            self.suite.name, case.case.input, lambda: subject(case, handle), state, attempt.context
        )
        state.seconds = answer.seconds
        if not state.steps and (state.messages or type(answer.value) is not str):
            state.steps = steps_in(state.messages, answer.value)
        if attempt.bench:
            attempt.ended = attempt.bench.last
            try:
                attempt.bench.finish()
            except CallError as error:
                answer.error = answer.error or error
        if answer.error is not None:
            kind = "timeout" if isinstance(answer.error, OutOfTime) else "subject_error"
            attempt.fail(f"{kind}: ", answer.error, gates=True)
            return self._record(attempt, None, self._zeros(case))
        scores = yield from self._scores(attempt, attempt.graded(answer.value, not case.control))
        if case.control:
            try:
                scores = judged(scores, case.control, self.suite.metrics)
            except CallError as error:
                attempt.errors.append(("scorer_error: ", error, True))
                scores = self._zeros(case)
        return self._record(attempt, answer.value, scores)

    def regraded(self, case: PlannedCase, again: RegradeJob) -> TrialTask[Trial]:
        """What the subject did stays as stored. A trial that is not stored whole is an error."""
        old = again.trial
        kept = tuple(reply for reply in old.replies if not reply.judge)
        free = replace(old, judge_usage=None, paid=old.usage and Usage(), retries=0, replies=kept)
        if not old.answered:
            return replace(free, scores=self._zeros(case))
        if self._is_hopeless:
            return replace(free, scores=self._zeros(case), error=self._refusals[0])
        attempt = self._begin_at_bench(case, old.attempt)
        state = attempt.state
        state.recordings = dataclasses.replace(state.recordings, record=None)
        state.seconds, state.stated_usage, state.steps = old.seconds, old.usage, list(old.steps)
        try:
            if old.loss:
                raise CallError(LOSSES[old.loss])
            if attempt.bench:
                attempt.bench.restore(old.work)
        except CallError as error:
            attempt.errors.append((f"scorer_error: {NOT_REGRADED}", error, True))
            scores = self._zeros(case)
        else:
            scores = yield from self._scores(
                attempt, attempt.graded(safe_copy(old.output), False), again.keys
            )
        state.steps = []  # they are stored already
        new = self._record(attempt, None, scores)
        paid = sum(state.paid_calls, Usage()) if old.usage else new.paid
        made = replace(free, scores=scores, error=new.error, traceback=new.traceback, retries=new.retries)
        logs = end_of(old.logs + new.logs)
        return replace(made, judge_usage=new.judge_usage, paid=paid, logs=logs, replies=kept + new.replies)

    def preference(self, case: PlannedCase, outputs: tuple[Any, Any]) -> TrialTask[Trial]:
        """The pairwise judge's view of this variant's output beside another's, as a trial with one grade."""
        judge, (ours, theirs) = self.suite.pairwise, outputs
        assert judge
        attempt = self._begin(case, 1)
        grader = Grader("pairwise", lambda graded: judge(graded, theirs), "", gate=False)
        return self._record(attempt, None, (yield from self._grade(attempt, grader, attempt.graded(ours))))

    def _scores(
        self, attempt: _Attempt, graded: EvaluatorContext, keys: Collection[str] | None = None
    ) -> TrialTask[list[Grade]]:
        """With `keys`, only those evaluators grade. One before them still runs if it could build for them."""
        graders = self.suite.graders
        wanted = [place for place, grader in enumerate(graders) if keys is None or grader.key in keys]
        prepares = bool(attempt.bench and wanted)
        entries = []
        for grader in attempt.case.scoring:
            if keys is None or SCORE in keys:
                (grade,) = yield from self._grade(attempt, grader, graded)
                entries.append((grader, grade))
            elif prepares and grader.may_write:
                yield from self._grade(attempt, grader, graded)
        scores = [weighted(entries)] if entries else []
        for place, grader in enumerate(graders):
            if place in wanted:
                taken = self._keys_taken(scores) if grader.bare else frozenset()
                scores += yield from self._grade(attempt, grader, graded, taken)
                if grader.each_step and not scores[-1].error:
                    scores[-1] = yield from self._with_steps(attempt, grader, graded, scores[-1])
            elif prepares and grader.may_write and place < wanted[-1]:
                yield from self._grade(attempt, grader, graded)
        return scores

    def _with_steps(
        self, attempt: _Attempt, grader: Grader, graded: EvaluatorContext, final: Grade
    ) -> TrialTask[Grade]:
        grades: list[float | None] = []
        for step in attempt.state.steps:
            if step.output is None:
                grades.append(None)
            elif type(step.output) is str and type(graded.output) is str and step.output == graded.output:
                grades.append(final.grade)  # a judge is not paid twice, nor let differ from itself
            else:
                (grade,) = yield from self._grade(attempt, grader, attempt.graded(step.output, False))
                if grade.error:
                    return replace(grade, comment=f"step {len(grades) + 1}: {grade.comment}")
                grades.append(grade.grade)
        return replace(final, steps=tuple(grades))

    def _keys_taken(self, scores: list[Grade]) -> frozenset[str]:
        declared = frozenset(metric.key for metric in self.suite.metrics if metric.by is None)
        return declared.union(grade.key for grade in scores if not grade.unkeyed)

    def _grade(
        self, attempt: _Attempt, grader: Grader, graded: EvaluatorContext, taken: frozenset[str] = frozenset()
    ) -> TrialTask[list[Grade]]:
        outcome = yield from self.caller.call(
            grader.key, graded.output, lambda: grader.grade(graded), attempt.state, attempt.context
        )
        error = outcome.error
        if error is None:
            try:
                grades = grades_of(outcome.value, grader)
                if clash := taken.intersection(grade.key for grade in grades):
                    raise CallError(f"another evaluator already has the key '{min(clash)}'")
                return grades
            except CallError as refused:
                error = refused
        attempt.fail(f"scorer_error: {grader.key}: ", error, grader.gate)
        return [errored(grader, self.caller.describe(error))]

    def _zeros(self, case: PlannedCase) -> list[Grade]:
        scoring = [Grade(SCORE, 0.0, None, error=True)] if case.scoring else []
        return scoring + [errored(grader) for grader in self.suite.graders]

    def _record(self, attempt: _Attempt, output: Any, scores: list[Grade]) -> Trial:
        state, errors, mask = attempt.state, attempt.errors, self.caller.mask
        for grade in scores:
            grade.comment = grade.comment and mask(grade.comment)
            grade.label = grade.label and mask(grade.label)
            grade.details = None if grade.details is None else to_json(grade.details, mask)
        message = "\n".join(prefix + self.caller.describe(error) for prefix, error, _ in errors) or None
        if message and any(gates and failures.will_recur(error) for _, error, gates in errors):
            self._refusals.append(message)
        else:
            self._has_worked = True
        kept = [(entry.request, entry.reply) for entry in state.entries if entry.reply]
        if state.recordings.record:
            state.recordings.record(
                state.case, state.attempt, [(without_credentials(to_json(a, mask)), b) for a, b in kept]
            )
        stored = to_json(output, mask)
        trial = Trial(
            state.case,
            state.attempt,
            stored,
            message,
            scores,
            seconds=round(state.seconds, 4),
            usage=state.usage,
            judge_usage=total(state.judge_calls),
            paid=state.paid,
            served=tuple(sorted(map(mask, state.served))),
            retries=state.retries,
            logs=end_of(mask(state.logs)),
            traceback=mask(failures.trace(errors[0][1])) if errors else "",
            fields=state.fields and to_json(state.fields, mask),
            replies=tuple(reply for _, reply in kept),
            call_failed=attempt.call_failed,
            loss=None if stored is output else loss_in(output, stored),
        )
        if state.steps or attempt.bench:
            self._record_path(attempt, trial)
        if self.originals:
            self.originals.keep(trial, output=output, fields=state.fields)
        return trial

    def _record_path(self, attempt: _Attempt, trial: Trial) -> None:
        mask = self.caller.mask
        trial.steps, loss = stored_steps(attempt.state.steps, mask)
        trial.loss = trial.loss or loss
        if ended := attempt.ended:
            trial.exit_status, trial.stderr = ended.status, end_of(mask(ended.stderr))
        if bench := attempt.bench:
            trial.work, loss = bench.changes.stored(bench.workdir.digest, mask)
            trial.loss = trial.loss or loss
            bench.close()
