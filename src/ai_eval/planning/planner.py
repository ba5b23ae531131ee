"""Plans the suites of a run one by one, and reports all of their problems together at the end."""

from collections.abc import Iterator
from typing import Any

from ai_eval.core.suite import Place, Suite
from ai_eval.loading.describe import describe_suite
from ai_eval.loading.schema import validate
from ai_eval.planning.cases import cases_of, records_of
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.matrix import variants
from ai_eval.planning.rules import rules_of, unused_names
from ai_eval.planning.variant import RecordedCases, VariantPlanner
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem, Problems


class Planner:
    """Builds the plan of a run. Call `add` with each suite, and then `finish`."""

    def __init__(self, context: PlanningContext, problems: Problems | None = None) -> None:
        self.problems = problems or Problems()
        self._context = context
        self._planned: list[PlannedSuite] = []
        self._suites_by_name: dict[str, Suite[Any, Any]] = {}
        self._uses_models = False

    def add(self, suite: Suite[Any, Any]) -> None:
        """Plans the suite's variants. Its problems are kept for `finish` to raise."""
        context = self._context
        place = context.locate(suite)
        with self.problems.gathered(place):
            if not suite._line_of:  # A data module was validated when it was loaded.
                validate(describe_suite(suite), "suite", lambda _: place, context.project.settings.methods)
            other = self._suites_by_name.get(suite.name)
            if other is suite:  # One module imported it from another.
                return
            if other:
                file, line = context.locate(other)
                raise EvalError(
                    Problem(f"the name '{suite.name}' is taken at {file}:{line}", fix="Rename one.")
                )
            self._suites_by_name[suite.name] = suite
            self._planned += self._plan_suite(suite)

    def finish(self) -> list[PlannedSuite]:
        """Returns the planned variants, or raises an `EvalError` with every problem that was found."""
        self.problems.raise_any()
        overrides = self._context.overrides
        if overrides.controls:
            if not self._planned:
                raise EvalError(Problem("none of these suites has `controls`", fix="Add some to one."))
        elif (overrides.model or overrides.endpoint) and not self._uses_models:
            message = "--model and --endpoint would change nothing: these suites build their own models"
            raise EvalError(Problem(message, fix="They apply to `model:`, to `chat(...)` and to judges."))
        return self._planned

    def _plan_suite(self, suite: Suite[Any, Any]) -> Iterator[PlannedSuite]:
        """Yields the suite's variants, or with `--controls` the one variant that holds its controls."""
        context = self._context
        overrides = context.overrides
        module = context.place(Place(suite._module or suite._place.file)).file
        cases: RecordedCases = []
        with self.problems.gathered(context.locate(suite, "dataset")):
            fetched = cases_of(suite, context)
            cases = list(zip(fetched, records_of(fetched, module, context), strict=True))
        # A live run goes on, so that a change which removes the last such case is still judged.
        if cases and not context.live and (rules := rules_of(suite)):
            for problem in unused_names(rules, [case for case, _ in cases], "`gate`"):
                self.problems.add(problem.at(context.locate(suite, "gate")))
        if suite.pairwise and not suite.matrix:
            place = context.locate(suite, "pairwise")
            self.problems.add(Problem("`pairwise` has no variants to compare", *place, "Add a `matrix`."))
        with self.problems.gathered(context.locate(suite, "matrix")):
            points = variants(self._matrix_of(suite))
            # `--check` plans the controls too, only to find their problems.
            if suite.controls and (overrides.controls or not context.live):
                from ai_eval.planning.controls import plan_controls

                _, first_point = points[0]
                controls = plan_controls(suite, first_point, module, cases, context, self.problems)
                if controls and overrides.controls:
                    yield controls
            if overrides.controls:
                return
            stand_in = _never_called if overrides.skip_subjects else None
            for variant, point in points:
                planner = VariantPlanner(suite, point, context, self.problems, stand_in)
                if planned := planner.plan(variant, module, cases):
                    yield planned
                self._uses_models |= planner.models.used

    def _matrix_of(self, suite: Suite[Any, Any]) -> dict[str, Any]:
        """Returns the suite's matrix, in which `--model` and `--endpoint` replace the axis of their name."""
        matrix = dict(suite.matrix or {})
        for name in ("model", "endpoint"):
            flag = getattr(self._context.overrides, name)
            if flag and name in matrix:
                matrix[name] = [flag]
        return matrix


def _never_called(input: Any) -> None:
    """Stands in for a skipped subject, which then needs no key, no program and no call of its factory."""
    raise AssertionError("this run has only stored outputs")
