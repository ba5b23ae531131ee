"""Decides what grades each case of a variant, and which metrics come of it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ai_eval.core.findings import Metric
from ai_eval.core.suite import Case, EvaluatorLike, Suite
from ai_eval.core.trial import SCORE
from ai_eval.evaluators.text import contains
from ai_eval.loading.code import user_code
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.graders import BoundEvaluator, bind_evaluator, bind_predicate
from ai_eval.planning.rules import gates
from ai_eval.trial.plan import Grader
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import digest, quote_briefly


class _ScoringList:
    """The entries of one `scoring` list, whose weighted mean is the metric `score`."""

    def __init__(self, entries: list[BoundEvaluator]) -> None:
        self.entries = entries
        self.graders = tuple(entry.grader for entry in entries)
        # The parts are sorted, so that reordering the list is no edit.
        parts = sorted(
            digest([grader.digest, float(grader.weight), grader.threshold]) for grader in self.graders
        )
        self.digest = digest(parts) if parts else ""


class Scoring:
    """The graders of one variant. Whatever is wrong with them is added to `problems`."""

    def __init__(
        self,
        suite: Suite[Any, Any],
        services: Mapping[str, Any],
        context: PlanningContext,
        problems: Problems,
    ) -> None:
        self._suite = suite
        self._services = services
        self._context = context
        self._problems = problems
        self._evaluators = self._with_distinct_keys(self._bind(suite.evaluators or (), ("evaluators",)))
        self._suite_scoring = self._bind_scoring(suite.scoring or (), ("scoring",))
        self._contains_expected = _ScoringList([bind_evaluator(contains(), services, {})])
        self._calls_expected = _ScoringList([bind_predicate()])
        self._has_score = False
        self.graders = tuple(entry.grader for entry in self._evaluators)

    def _bind(
        self, entries: Sequence[EvaluatorLike], path: KeyPath, case: Case[Any, Any] | None = None
    ) -> list[BoundEvaluator]:
        """Binds the entries at `path` in the suite, leaving out those that have a problem."""
        context = self._context
        has_inline_cases = self._suite._line_of is not None and isinstance(self._suite.dataset, list)
        bound = []
        for position, entry in enumerate(entries):
            if case is None or has_inline_cases:
                place = context.locate(self._suite, *path, position)
            else:
                place = context.place(case._place)
            with (
                self._problems.gathered(),
                user_code(context.project, place, "the evaluator can't be loaded"),
            ):
                bound.append(bind_evaluator(entry, self._services, context.project.settings.methods))
        return bound

    def _bind_scoring(
        self, entries: Sequence[EvaluatorLike], path: KeyPath, case: Case[Any, Any] | None = None
    ) -> _ScoringList:
        """Binds the `scoring` list of the suite, or that of `case`."""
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
        return _ScoringList([replace(entry, grader=replace(entry.grader, bare=False)) for entry in bound])

    def _with_distinct_keys(self, entries: list[BoundEvaluator]) -> list[BoundEvaluator]:
        """Numbers bare functions that share a name, as lambdas do. Any other repeated key is refused."""
        seen = Counter(entry.grader.key for entry in entries if not entry.grader.bare)
        for key, count in seen.items():
            if count > 1:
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
        """Returns the case's `scoring` graders and their digest. Raises `EvalError` if it can't be graded."""
        scoring = self._suite_scoring
        if case.scoring:
            scoring = self._bind_scoring(case.scoring, ("cases", index, "scoring"), case)
        elif not self._suite.scoring and not self._suite.evaluators:
            scoring = self._implied_by(case)
        self._has_score |= bool(scoring.entries)
        for entry in (*scoring.entries, *self._evaluators):
            if entry.check_case:
                try:
                    entry.check_case(case)
                except EvalError as error:
                    prefix = f"{entry.grader.key}: "
                    raise EvalError(
                        *(problem.at((None, None), prefix) for problem in error.problems)
                    ) from None
        return scoring.graders, scoring.digest

    def _implied_by(self, case: Case[Any, Any]) -> _ScoringList:
        """Returns how a case is graded when neither it nor its suite names an evaluator."""
        expected = case.expected
        if callable(expected):
            return self._calls_expected
        if isinstance(expected, str):
            return self._contains_expected
        if expected is not None:
            fix = "Quote it to look for it in the output, or add a method under `evaluators`."
            raise EvalError(Problem(f"`expected` is {quote_briefly(expected)}, which is not text", fix=fix))
        if gates(self._suite):
            fix = "Give it an `expected` or a `scoring`, or give the suite `evaluators` or `gate = false`."
            if case.metadata and isinstance(self._suite.dataset, str | os.PathLike):
                columns = quote_briefly(list(case.metadata), 200)
                fix += f" If one of {columns} holds the answer, add `columns: {{expected: NAME}}`."
            raise EvalError(Problem("nothing grades this case", fix=fix))
        return self._suite_scoring

    def metrics(self) -> list[Metric]:
        """Returns the variant's metrics, with no values yet. Call it after `for_case` has seen every case."""
        metrics = []
        if self._has_score:
            metrics.append(Metric(key=SCORE, mean=None, n=0, threshold=self._threshold()))
        for grader in self.graders:
            if self._has_score and grader.key == SCORE:
                self._refuse_key(SCORE)
            metric = Metric(
                key=grader.key,
                mean=None,
                n=0,
                threshold=self._threshold(grader.threshold, grader.default_threshold),
                gate=grader.gate,
                evaluator_digest=grader.digest,
                by=grader.key if grader.bare else None,
            )
            metrics.append(metric)
        return metrics

    def _threshold(self, of_evaluator: float | None = None, of_method: float | None = None) -> float:
        """Returns the threshold that applies: the first of these candidates that is set."""
        candidates = (
            self._context.overrides.threshold,
            of_evaluator,
            self._suite.threshold,
            of_method,
            self._context.project.settings.threshold,
        )
        return float(next(threshold for threshold in candidates if threshold is not None))
