"""Decides what grades each case of a variant, and which metrics come of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ai_eval.core.results import SCORE, Metric
from ai_eval.core.suite import Case, EvaluatorLike, Suite
from ai_eval.evaluators.text import contains
from ai_eval.loading.code import user_code
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.graders import Bound, bind, predicate
from ai_eval.trial.plan import Grader
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import digest, quote_briefly


class _List:
    """A bound `scoring` list."""

    def __init__(self, entries: list[Bound]) -> None:
        self.entries = entries
        self.graders = tuple(entry.grader for entry in entries)
        parts = sorted(digest([each.digest, float(each.weight), each.threshold]) for each in self.graders)
        self.digest = digest(parts) if parts else ""


class Scoring:
    def __init__(
        self, suite: Suite[Any, Any], given: Mapping[str, Any], context: PlanningContext, problems: Problems
    ) -> None:
        self._suite = suite
        self._given = given
        self._context = context
        self._problems = problems
        self._evaluators = self._with_distinct_keys(self._bind(suite.evaluators or (), ("evaluators",)))
        self._shared = self._list(suite.scoring or (), ("scoring",))
        self._by_expected = _List([bind(contains(), given, {})])
        self._by_predicate = _List([predicate()])
        self._has_score = False
        self.graders = tuple(entry.grader for entry in self._evaluators)

    def _bind(
        self, entries: Sequence[EvaluatorLike], path: KeyPath, case: Case[Any, Any] | None = None
    ) -> list[Bound]:
        context, bound = self._context, []
        for position, entry in enumerate(entries):
            inline = case is None or (self._suite._line_of and isinstance(self._suite.dataset, list))
            place = (
                context.locate(self._suite, *path, position)
                if inline or not case
                else context.place(case._place)
            )
            with (
                self._problems.gathered(),
                user_code(context.project, place, "the evaluator can't be loaded"),
            ):
                bound.append(bind(entry, self._given, context.project.settings.methods))
        return bound

    def _list(
        self, entries: Sequence[EvaluatorLike], path: KeyPath, case: Case[Any, Any] | None = None
    ) -> _List:
        bound = self._bind(entries, path, case)
        place = self._context.place(case._place) if case else self._context.locate(self._suite, *path)
        if bound and len(bound) == len(entries) and not any(entry.grader.weight for entry in bound):
            self._problems.add(
                Problem("every weight in `scoring` is 0", *place, "Give one a weight above 0.")
            )
        if any(entry.grader.each_step for entry in bound):
            fix = "Move that entry to `evaluators`."
            self._problems.add(Problem("an entry of `scoring` can't have `each_step`", *place, fix))
        if not all(entry.grader.gate for entry in bound):
            fix = "Move that entry to `evaluators`, or give it a weight of 0."
            self._problems.add(Problem("an entry of `scoring` can't have `gate = false`", *place, fix))
        return _List([replace(entry, grader=replace(entry.grader, bare=False)) for entry in bound])

    def _with_distinct_keys(self, entries: list[Bound]) -> list[Bound]:
        """Bare functions may share a name, as lambdas do; any other repeated key is refused."""
        seen = Counter(entry.grader.key for entry in entries if not entry.grader.bare)
        for key in [key for key, count in seen.items() if count > 1]:
            self._refuse_key(key)
        distinct = []
        for entry in entries:
            grader = entry.grader
            if grader.bare:
                seen[grader.key] += 1
                if seen[grader.key] > 1:
                    grader = replace(grader, key=f"{grader.key}-{seen[grader.key]}")
            distinct.append(replace(entry, grader=grader))
        return distinct

    def _refuse_key(self, key: str) -> None:
        place = self._context.locate(self._suite, "evaluators")
        self._problems.add(
            Problem(f"two evaluators have the key '{key}'", *place, "Give each its own `key`.")
        )

    def for_case(self, case: Case[Any, Any], index: int) -> tuple[tuple[Grader, ...], str]:
        """The case's `scoring` and its digest. Raises `EvalError` if the case can't be graded."""
        scoring = self._shared
        if case.scoring:
            scoring = self._list(case.scoring, ("cases", index, "scoring"), case)
        elif not self._suite.scoring and not self._suite.evaluators:
            scoring = self._implied_by(case.expected)
        self._has_score |= bool(scoring.entries)
        for entry in (*scoring.entries, *self._evaluators):
            if entry.check_case:
                try:
                    entry.check_case(case)
                except EvalError as error:
                    prefix = f"{entry.grader.key}: "
                    raise EvalError(*(each.at((None, None), prefix) for each in error.problems)) from None
        return scoring.graders, scoring.digest

    def _implied_by(self, expected: Any) -> _List:
        if callable(expected):
            return self._by_predicate
        if isinstance(expected, str):
            return self._by_expected
        if expected is not None:
            fix = "Quote it to look for it in the output, or add a method under `evaluators`."
            raise EvalError(Problem(f"`expected` is {quote_briefly(expected)}, which is not text", fix=fix))
        if self._suite.gate:
            fix = "Give it an `expected` or a `scoring`, or give the suite `evaluators` or `gate = false`."
            raise EvalError(Problem("nothing grades this case", fix=fix))
        return self._shared

    def metrics(self) -> list[Metric]:
        """Call it after `for_case` has seen every case."""

        def threshold(own: float | None = None, default: float | None = None) -> float:
            flag, config = self._context.overrides.threshold, self._context.project.settings.threshold
            choices = (flag, own, self._suite.threshold, default, config)
            return float(next(each for each in choices if each is not None))

        metrics = [Metric(SCORE, None, 0, threshold())] if self._has_score else []
        for each in self.graders:
            if self._has_score and each.key == SCORE:
                self._refuse_key(SCORE)
            bar = threshold(each.threshold, each.default_threshold)
            metrics.append(
                Metric(each.key, None, 0, bar, each.gate, each.digest, each.key if each.bare else None)
            )
        return metrics
