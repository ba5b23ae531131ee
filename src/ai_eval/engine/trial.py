"""One trial: call the subject, grade its output, and record what happened."""

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from ai_eval.core.context import TrialContext, TrialState, current_trial, total
from ai_eval.core.errors import CallError
from ai_eval.core.originals import Originals
from ai_eval.core.plan import SCORE, Graded, Grader, PlannedCase, PlannedSuite
from ai_eval.core.results import Grade, Trial
from ai_eval.core.values import to_json
from ai_eval.engine import failures
from ai_eval.engine.caller import Caller
from ai_eval.engine.grades import errored, grades_of, weighted
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.pool import Steps

MAX_STORED_LOG = 20_000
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

    def graded(self, output: Any) -> Graded:
        self.state.grading = True
        case = self.case
        return Graded(output, case.case, case.record.index, case.params, TrialContext(self.state))


@dataclass
class SuiteRunner:
    """Makes the trials of one suite."""

    suite: PlannedSuite
    caller: Caller
    context: Context
    new_state: Callable[[str, int], TrialState]
    originals: Originals | None = None
    _refusals: list[str] = field(default_factory=list)
    _has_worked: bool = False

    def _begin(self, case: PlannedCase, number: int) -> _Attempt:
        attempt = _Attempt(case, self.new_state(case.record.id, number), self.context.copy())
        attempt.context.run(current_trial.set, attempt.state)
        return attempt

    def trial(self, case: PlannedCase, number: int) -> Steps[Trial]:
        if len(self._refusals) >= HOPELESS_AFTER and not self._has_worked:
            return Trial(case.record.id, number, None, self._refusals[0], self._zeros(case))
        attempt = self._begin(case, number)
        state, handle = attempt.state, TrialContext(attempt.state)
        answer = yield from self.caller.call(
            self.suite.name, case.case.input, lambda: self.suite.subject(case, handle), state, attempt.context
        )
        state.seconds = answer.seconds
        if answer.error is not None:
            kind = "timeout" if isinstance(answer.error, OutOfTime) else "subject_error"
            attempt.errors.append((f"{kind}: ", answer.error, True))
            return self._record(attempt, None, self._zeros(case))
        scores = yield from self._scores(attempt, attempt.graded(answer.value))
        return self._record(attempt, answer.value, scores)

    def preference(self, case: PlannedCase, outputs: tuple[Any, Any]) -> Steps[Trial]:
        """The pairwise judge's view of this variant's output beside another's, as a trial with one grade."""
        judge, (ours, theirs) = self.suite.pairwise, outputs
        assert judge
        attempt = self._begin(case, 1)
        grader = Grader("pairwise", lambda graded: judge(graded, theirs), "", gate=False)
        return self._record(attempt, None, (yield from self._grade(attempt, grader, attempt.graded(ours))))

    def _scores(self, attempt: _Attempt, graded: Graded) -> Steps[list[Grade]]:
        entries = []
        for grader in attempt.case.scoring:
            (grade,) = yield from self._grade(attempt, grader, graded)
            entries.append((grader, grade))
        scores = [weighted(entries)] if entries else []
        for grader in self.suite.graders:
            taken = self._keys_taken(scores) if grader.bare else frozenset()
            scores += yield from self._grade(attempt, grader, graded, taken)
        return scores

    def _keys_taken(self, scores: list[Grade]) -> frozenset[str]:
        declared = frozenset(metric.key for metric in self.suite.metrics if metric.by is None)
        return declared.union(grade.key for grade in scores if not grade.unkeyed)

    def _grade(
        self, attempt: _Attempt, grader: Grader, graded: Graded, taken: frozenset[str] = frozenset()
    ) -> Steps[list[Grade]]:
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
        attempt.errors.append((f"scorer_error: {grader.key}: ", error, grader.gate))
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
            state.recordings.record(state.case, state.attempt, [(to_json(a, mask), b) for a, b in kept])
        logs = mask(state.logs)
        trial = Trial(
            state.case,
            state.attempt,
            to_json(output, mask),
            message,
            scores,
            seconds=round(state.seconds, 4),
            usage=state.usage,
            judge_usage=total(state.judge_calls),
            paid=state.paid,
            served=tuple(sorted(map(mask, state.served))),
            retries=state.retries,
            logs=logs if len(logs) <= MAX_STORED_LOG else "…" + logs[-MAX_STORED_LOG:],
            traceback=mask(failures.trace(errors[0][1])) if errors else "",
            fields=state.fields and to_json(state.fields, mask),
            replies=tuple(reply for _, reply in kept),
        )
        if self.originals:
            self.originals.keep(trial, output=output, fields=state.fields)
        return trial
