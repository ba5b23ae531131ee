"""Plans suites one by one, and keeps every problem that it meets for the end."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ai_eval.core.errors import EvalError, Problem, Problems
from ai_eval.core.plan import PlannedCase, PlannedSuite
from ai_eval.core.results import CaseRecord
from ai_eval.core.suite import Case, Chat, Place, Suite
from ai_eval.core.values import counted
from ai_eval.loading.code import user_code
from ai_eval.loading.describe import describe_suite
from ai_eval.loading.schema import validate
from ai_eval.models.catalog import Models
from ai_eval.planning.cases import cases_of, records_of
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.fingerprint import fingerprint
from ai_eval.planning.scoring import Scoring
from ai_eval.planning.subjects import build_subject, overridden
from ai_eval.planning.variants import variants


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
        if (overrides.model or overrides.endpoint) and not self._uses_models:
            message = "--model and --endpoint would change nothing: these suites build their own models"
            raise EvalError(Problem(message, fix="They apply to `model:`, to `chat(...)` and to judges."))
        return self._planned

    def _variants(self, suite: Suite[Any, Any]) -> Iterator[PlannedSuite]:
        context = self._context
        module = context.place(Place(suite._module or suite._place.file)).file
        cases: list[tuple[Case[Any, Any], CaseRecord]] = []
        with self.problems.gathered(context.locate(suite, "dataset")):
            fetched = cases_of(suite, context)
            cases = list(zip(fetched, records_of(fetched, module, context), strict=True))
        matrix = dict(suite.matrix or {})
        for name in ("model", "endpoint"):
            if name in matrix and (flag := getattr(context.overrides, name)):
                matrix[name] = [flag]
        with self.problems.gathered(context.locate(suite, "matrix")):
            for variant, point in variants(matrix):
                if planned := self._variant(suite, variant, point, module, cases):
                    yield planned

    def _variant(
        self,
        suite: Suite[Any, Any],
        variant: str | None,
        point: dict[str, Any],
        module: str | None,
        cases: list[tuple[Case[Any, Any], CaseRecord]],
    ) -> PlannedSuite | None:
        context, settings = self._context, self._context.project.settings
        task, runnable = point.pop("task", suite.task), point.pop("runnable", suite.runnable)
        params = {**(suite.params or {}), **point}
        timeout = float(suite.timeout or settings.timeout)
        flags = context.overrides
        models = Models(
            settings.endpoints,
            context.environ,
            timeout,
            flags.model,
            flags.endpoint,
            context.live,
            context.traced,
        )
        if isinstance(task, Chat):
            task = overridden(task, params, context)
            # A judge stays the same across a matrix of models, so that their scores can be compared.
            judging = (
                overridden(suite.task, dict(suite.params or {}), context)
                if isinstance(suite.task, Chat)
                else task
            )
            models.model, models.endpoint = judging.model or None, judging.endpoint

        subject = None
        key = (
            "runnable"
            if task is None
            else ("endpoint" if task.endpoint else "model")
            if isinstance(task, Chat)
            else "task"
        )
        with (
            self.problems.gathered(),
            user_code(context.project, context.locate(suite, key), "the factory failed"),
        ):
            subject = build_subject(task, runnable, params, models, context)
        scoring = Scoring(suite, models, context, self.problems)

        planned_cases = []
        failed: dict[Problem, list[Case[Any, Any]]] = {}
        for case, record in cases:
            try:
                graders, digest = scoring.for_case(case, record.index)
                record = replace(record, scoring_digest=digest) if digest else record
                planned = PlannedCase(
                    case, record, {**params, **case.params} if case.params else params, graders
                )
                if subject:
                    subject.check(planned)
                planned_cases.append(planned)
            except EvalError as error:
                for problem in error.problems:
                    failed.setdefault(problem, []).append(case)
        self._report(failed)
        metrics = scoring.metrics()
        self._uses_models |= models.used
        if subject is None:
            return None

        repeats = flags.repeats or int(suite.repeats or 1)
        if flags.record_baseline and not flags.repeats:
            repeats = max(repeats, settings.gate.baseline_repeats)
        code = task if task is not None else runnable if callable(runnable) else None
        return PlannedSuite(
            name=context.mask(suite.name),
            variant=variant and context.mask(variant),
            module=module,
            line=suite._place.line if context.locate(suite).file == module else None,
            subject=subject,
            subject_digest=fingerprint([code, {k: v for k, v in params.items() if k != "endpoint"}]),
            cases=planned_cases,
            graders=scoring.graders,
            metrics=metrics,
            repeats=repeats,
            timeout=timeout,
            gate=suite.gate,
        )

    def _report(self, failed: dict[Problem, list[Case[Any, Any]]]) -> None:
        """A problem that many cases share is told once."""
        for problem, cases in failed.items():
            for case in cases if len(cases) <= 3 else cases[:1]:
                others = f"this and {counted(len(cases) - 1, 'other case')}: " if len(cases) > 3 else ""
                self.problems.add(problem.at(self._context.place(case._place), others))
