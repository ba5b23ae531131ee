"""Plans suites one by one, and keeps every problem that it meets for the end."""

from collections.abc import Iterator
from typing import Any

from ai_eval.core.suite import Place, Suite
from ai_eval.loading.describe import describe_suite
from ai_eval.loading.schema import validate
from ai_eval.planning.cases import cases_of, records_of
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.matrix import variants
from ai_eval.planning.variant import RecordedCases, VariantPlanner
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem, Problems


class Planner:
    def __init__(self, context: PlanningContext, problems: Problems | None = None) -> None:
        self.problems = problems or Problems()
        self._context = context
        self._planned: list[PlannedSuite] = []
        self._by_name: dict[str, Suite[Any, Any]] = {}
        self._uses_models = False

    def add(self, suite: Suite[Any, Any]) -> None:
        context = self._context
        place = context.locate(suite)
        with self.problems.gathered(place):
            if not suite._line_of:
                validate(describe_suite(suite), "suite", lambda _: place, context.project.settings.methods)
            if (other := self._by_name.get(suite.name)) is suite:
                return
            if other:
                file, line = context.locate(other)
                raise EvalError(
                    Problem(f"the name '{suite.name}' is taken at {file}:{line}", fix="Rename one.")
                )
            self._by_name[suite.name] = suite
            self._planned += self._variants(suite)

    def finish(self) -> list[PlannedSuite]:
        """The plan, or an `EvalError` with every problem."""
        self.problems.raise_any()
        overrides = self._context.overrides
        if overrides.controls:
            if not self._planned:
                raise EvalError(Problem("none of these suites has `controls`", fix="Add some to one."))
        elif (overrides.model or overrides.endpoint) and not self._uses_models:
            message = "--model and --endpoint would change nothing: these suites build their own models"
            raise EvalError(Problem(message, fix="They apply to `model:`, to `chat(...)` and to judges."))
        return self._planned

    def _variants(self, suite: Suite[Any, Any]) -> Iterator[PlannedSuite]:
        context = self._context
        module = context.place(Place(suite._module or suite._place.file)).file
        cases: RecordedCases = []
        with self.problems.gathered(context.locate(suite, "dataset")):
            fetched = cases_of(suite, context)
            cases = list(zip(fetched, records_of(fetched, module, context), strict=True))
        matrix = dict(suite.matrix or {})
        for name in ("model", "endpoint"):
            if name in matrix and (flag := getattr(context.overrides, name)):
                matrix[name] = [flag]
        if suite.pairwise and not suite.matrix:
            place = context.locate(suite, "pairwise")
            self.problems.add(Problem("`pairwise` has no variants to compare", *place, "Add a `matrix`."))
        with self.problems.gathered(context.locate(suite, "matrix")):
            points = variants(matrix)
            if suite.controls and (context.overrides.controls or not context.live):  # --check covers them
                from ai_eval.planning.controls import plan_controls

                controls = plan_controls(suite, points[0][1], module, cases, context, self.problems)
                yield from [controls] if controls and context.overrides.controls else []
            stand_in = _never_called if context.overrides.skip_subjects else None
            for variant, point in () if context.overrides.controls else points:
                planner = VariantPlanner(suite, point, context, self.problems, stand_in)
                if planned := planner.plan(variant, module, cases):
                    yield planned
                self._uses_models |= planner.models.used


def _never_called(input: Any) -> None:
    """Stands in for a skipped subject, which then needs no key, no program and no call of its factory."""
    raise AssertionError("this run has only stored outputs")
