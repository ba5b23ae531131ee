"""One trial: call the subject, grade its output, and record what happened."""

from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from ai_eval.core.context import TrialContext, TrialState, current_trial, total
from ai_eval.core.errors import CallError
from ai_eval.core.plan import SCORE, Graded, Grader, PlannedCase, PlannedSuite
from ai_eval.core.results import Grade, Trial
from ai_eval.core.secrets import Masker
from ai_eval.core.values import to_json
from ai_eval.engine import failures
from ai_eval.engine.grades import errored, grades_of, weighted
from ai_eval.engine.loops import OutOfTime
from ai_eval.engine.pool import Call, Outcome, Steps

MAX_STORED_LOG = 20_000
MAX_STORED_ERROR = 2_000
# A suite is given up after this many trials met a wrong key, model or address before any trial worked.
HOPELESS_AFTER = 3

Wrapper = Callable[[str, Any, Callable[[], Any]], Callable[[], Any]]
"""Gets a call's name, its input and the call, and gives the call to make in its place."""


@dataclass
class SuiteRunner:
    """Makes the trials of one suite."""

    suite: PlannedSuite
    retries: int
    mask: Masker
    context: Context
    wrap: Wrapper
    _refusals: list[str] = field(default_factory=list)
    _has_worked: bool = False

    def trial(self, case: PlannedCase, attempt: int) -> Steps[Trial]:
        state = TrialState(case.record.id, attempt)
        if len(self._refusals) >= HOPELESS_AFTER and not self._has_worked:
            return Trial(state.case, attempt, None, self._refusals[0], self._zeros(case))
        context = self.context.copy()
        context.run(current_trial.set, state)
        handle = TrialContext(state)
        call = self.wrap(self.suite.name, case.case.input, lambda: self.suite.subject(case, handle))
        answer = yield from self._call(call, state, context)
        state.seconds = answer.seconds
        if answer.error is not None:
            kind = "timeout" if isinstance(answer.error, OutOfTime) else "subject_error"
            return self._record(state, None, self._zeros(case), [(f"{kind}: ", answer.error, True)])

        state.grading = True
        graded = Graded(answer.value, case.case, case.record.index, case.params, handle)
        errors: list[tuple[str, BaseException, bool]] = []
        entries = []
        for grader in case.scoring:
            (grade,) = yield from self._grade(grader, graded, state, context, errors, set())
            entries.append((grader, grade))
        scores = [weighted(entries)] if entries else []
        for grader in self.suite.graders:
            taken = self._keys_of_others(grader, scores) if grader.bare else set()
            scores += yield from self._grade(grader, graded, state, context, errors, taken)
        return self._record(state, answer.value, scores, errors)

    def _keys_of_others(self, grader: Grader, scores: list[Grade]) -> set[str]:
        declared = {metric.key for metric in self.suite.metrics if metric.by is None}
        return declared.union(grade.key for grade in scores if not grade.unkeyed)

    def _grade(
        self,
        grader: Grader,
        graded: Graded,
        state: TrialState,
        context: Context,
        errors: list[tuple[str, BaseException, bool]],
        taken: set[str],
    ) -> Steps[list[Grade]]:
        call = self.wrap(grader.key, graded.output, lambda: grader.grade(graded))
        outcome = yield from self._call(call, state, context)
        error = outcome.error
        if error is None:
            try:
                grades = grades_of(outcome.value, grader)
                if clash := taken.intersection(grade.key for grade in grades):
                    raise CallError(f"another evaluator already has the key '{min(clash)}'")
                return grades
            except CallError as refused:
                error = refused
        errors.append((f"scorer_error: {grader.key}: ", error, grader.gate))
        return [errored(grader, self._describe(error))]

    def _call(self, function: Callable[[], Any], state: TrialState, context: Context) -> Steps[Outcome]:
        call = Call(function, self.suite.timeout, context)
        tried: list[BaseException] = []
        while (outcome := (yield call)).error is not None:
            wait = failures.wait_before_retry(outcome.error, tried, self.retries)
            if wait is None:
                break
            tried.append(outcome.error)
            state.retries += 1
            state.log(f"ai-eval: trying again in {wait:.1f} s: {self._describe(outcome.error)}\n")
            yield wait
        return outcome

    def _zeros(self, case: PlannedCase) -> list[Grade]:
        scoring = [Grade(SCORE, 0.0, None, error=True)] if case.scoring else []
        return scoring + [errored(grader) for grader in self.suite.graders]

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, OutOfTime):
            return f"no answer within the time limit of {self.suite.timeout:g} s"
        return self.mask(failures.describe(error))[:MAX_STORED_ERROR]

    def _record(
        self,
        state: TrialState,
        output: Any,
        scores: list[Grade],
        errors: list[tuple[str, BaseException, bool]],
    ) -> Trial:
        mask = self.mask
        for grade in scores:
            grade.comment = grade.comment and mask(grade.comment)
            grade.label = grade.label and mask(grade.label)
            grade.details = None if grade.details is None else to_json(grade.details, mask)
        message = "\n".join(prefix + self._describe(error) for prefix, error, _ in errors) or None
        if message and any(gates and failures.will_recur(error) for _, error, gates in errors):
            self._refusals.append(message)
        else:
            self._has_worked = True
        logs = mask(state.logs)
        return Trial(
            state.case,
            state.attempt,
            to_json(output, mask),
            message,
            scores,
            seconds=round(state.seconds, 4),
            usage=state.usage,
            judge_usage=total(state.judge_calls),
            served=tuple(sorted(map(mask, state.served))),
            retries=state.retries,
            logs=logs if len(logs) <= MAX_STORED_LOG else "…" + logs[-MAX_STORED_LOG:],
            traceback=mask(failures.trace(errors[0][1])) if errors else "",
            fields=state.fields and to_json(state.fields, mask),
        )
