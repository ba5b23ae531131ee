"""Plans one variant of a suite: its subject, its cases and what grades them."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from ai_eval.core.errors import EvalError, Problem, Problems
from ai_eval.core.plan import PlannedCase, PlannedSuite, Subject
from ai_eval.core.results import CaseRecord
from ai_eval.core.snapshots import Snapshots
from ai_eval.core.suite import Case, Chat, Http, Suite
from ai_eval.core.values import counted, digest
from ai_eval.loading.code import user_code
from ai_eval.models.catalog import Models
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.fingerprint import fingerprint
from ai_eval.planning.pairwise import pairwise_judge
from ai_eval.planning.scoring import Scoring
from ai_eval.planning.subjects import build_subject, overridden

RecordedCases = list[tuple[Case[Any, Any], CaseRecord]]


class VariantPlanner:
    """`point` is the variant's place in the matrix. What is wrong goes to `problems`."""

    def __init__(
        self, suite: Suite[Any, Any], point: dict[str, Any], context: PlanningContext, problems: Problems
    ) -> None:
        self._suite, self._context, self._problems = suite, context, problems
        self._task, self._runnable = point.pop("task", suite.task), point.pop("runnable", suite.runnable)
        self._params = {**(suite.params or {}), **point}
        settings, flags = context.project.settings, context.overrides
        self.models = Models(
            settings.endpoints,
            context.environ,
            float(suite.timeout or settings.timeout),
            flags.model,
            flags.endpoint,
            context.live,
            context.traced,
            context.stored,
        )
        if isinstance(self._task, Chat):
            self._task = judge = overridden(self._task, self._params, context)
            # A judge stays the same across a matrix of models, so that their scores can be compared.
            if isinstance(suite.task, Chat):
                judge = overridden(suite.task, dict(suite.params or {}), context)
            self.models.model, self.models.endpoint = judge.model or None, judge.endpoint

    def plan(self, name: str | None, module: str | None, cases: RecordedCases) -> PlannedSuite | None:
        suite, context = self._suite, self._context
        subject = self._subject()
        snapshots = context.snapshots_of(module, suite.name if name is None else f"{suite.name} [{name}]")
        scoring = Scoring(suite, {"models": self.models, "snapshots": snapshots}, context, self._problems)
        planned_cases = self._cases(cases, scoring, subject)
        if snapshots.file:
            snapshots.keep_only({record.id for _, record in cases})
            planned_cases = [_with_snapshot(case, snapshots) for case in planned_cases]
        metrics = scoring.metrics()
        pairwise = None
        with self._problems.gathered(context.locate(suite, "pairwise")):
            pairwise = pairwise_judge(suite.pairwise, self.models) if suite.pairwise else None
        if subject is None:
            return None
        code = self._task if self._task is not None else self._runnable if callable(self._runnable) else None
        params = {key: value for key, value in self._params.items() if key != "endpoint"}
        return PlannedSuite(
            name=context.mask(suite.name),
            variant=name and context.mask(name),
            module=module,
            line=suite._place.line if context.locate(suite).file == module else None,
            subject=subject,
            subject_digest=fingerprint([code, params]),
            cases=planned_cases,
            graders=scoring.graders,
            metrics=metrics,
            pairwise=pairwise,
            snapshots=snapshots.file,
            repeats=self._repeats(),
            timeout=self.models.timeout,
            gate=suite.gate,
        )

    def _subject(self) -> Subject | None:
        task, context = self._task, self._context
        key = "runnable" if task is None else "http" if isinstance(task, Http) else "task"
        if isinstance(task, Chat):
            key = "endpoint" if task.endpoint else "model"
        place = context.locate(self._suite, key)
        with self._problems.gathered(), user_code(context.project, place, "the factory failed"):
            return build_subject(task, self._runnable, self._params, self.models, context)
        return None

    def _cases(self, cases: RecordedCases, scoring: Scoring, subject: Subject | None) -> list[PlannedCase]:
        planned_cases = []
        failed: dict[Problem, list[Case[Any, Any]]] = {}
        for case, record in cases:
            try:
                graders, scored_by = scoring.for_case(case, record.index)
                record = replace(record, scoring_digest=scored_by) if scored_by else record
                params = {**self._params, **case.params} if case.params else self._params
                planned_cases.append(PlannedCase(case, record, params, graders))
                if subject:
                    subject.check(planned_cases[-1])
            except EvalError as error:
                for problem in error.problems:
                    failed.setdefault(problem, []).append(case)
        for problem, sharing in failed.items():  # a problem that many cases share is told once
            others = f"this and {counted(len(sharing) - 1, 'other case')}: " if len(sharing) > 3 else ""
            for case in sharing[:1] if others else sharing:
                self._problems.add(problem.at(self._context.place(case._place), others))
        return planned_cases

    def _repeats(self) -> int:
        flags, own = self._context.overrides, int(self._suite.repeats or 1)
        # A cassette holds no more attempts than were recorded.
        is_baseline = flags.record_baseline and not flags.replay
        least = self._context.project.settings.gate.baseline_repeats if is_baseline else 1
        return flags.repeats or max(own, least)


def _with_snapshot(case: PlannedCase, snapshots: Snapshots) -> PlannedCase:
    """A snapshot is an expected value, so a PR that changes one is seen to."""
    record = case.record
    if record.id not in snapshots.approved:
        return case
    expected = digest([record.expected_digest, snapshots.approved[record.id]])
    return dataclasses.replace(case, record=replace(record, expected_digest=expected))
