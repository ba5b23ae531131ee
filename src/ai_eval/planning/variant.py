"""Plans one variant of a suite: its subject, its cases and what grades them."""

import dataclasses
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ai_eval.core.results import CaseRecord
from ai_eval.core.suite import Case, Chat, Command, Http, Suite
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.code import user_code
from ai_eval.models.catalog import Models
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.pairwise import pairwise_judge
from ai_eval.planning.scoring import Scoring
from ai_eval.planning.subjects import build_subject, changes_files, overridden
from ai_eval.subjects.command import CommandSubject
from ai_eval.trial.plan import PlannedCase, PlannedSuite, Subject
from ai_eval.trial.snapshots import Snapshots
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.values import digest, pluralize
from ai_eval.workdirs.program import Programs

if TYPE_CHECKING:
    from ai_eval.workdirs.tree import Workdir

RecordedCases = list[tuple[Case[Any, Any], CaseRecord]]


class VariantPlanner:
    """`point` is the variant's place in the matrix. What is wrong goes to `problems`.

    A `stand_in` is a task to call in place of the subject, which is then not built.
    """

    def __init__(
        self,
        suite: Suite[Any, Any],
        point: dict[str, Any],
        context: PlanningContext,
        problems: Problems,
        stand_in: Any = None,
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
        has_files = any(changes_files(each, self._params) for each in (self._task, stand_in))
        here = context.folder_of(suite)
        self._programs = Programs(
            here, context.environ, context.mask, context.live, self._params, has_files, context.tokens
        )
        if stand_in is not None:
            self._task, self._runnable = stand_in, None

    def plan(self, name: str | None, module: str | None, cases: RecordedCases) -> PlannedSuite | None:
        suite, context = self._suite, self._context
        subject = self._subject()
        snapshots = context.snapshots_of(module, suite.name if name is None else f"{suite.name} [{name}]")
        given = {"models": self.models, "snapshots": snapshots, "programs": self._programs}
        scoring = Scoring(suite, given, context, self._problems)
        planned_cases = self._cases(cases, scoring, subject)
        if snapshots.file:
            snapshots.keep_only({record.id for _, record in cases})
            planned_cases = [_with_snapshot(case, snapshots) for case in planned_cases]
        metrics = scoring.metrics()
        pairwise = workdir = None
        with self._problems.gathered(context.locate(suite, "workdir")):
            workdir = self._workdir(cases)
        with self._problems.gathered(context.locate(suite, "pairwise")):
            pairwise = pairwise_judge(suite.pairwise, self.models) if suite.pairwise else None
        if subject is None:
            return None
        code = self._task if self._task is not None else self._runnable if callable(self._runnable) else None
        params = {key: value for key, value in self._params.items() if key != "endpoint"}
        scripts = subject.program.scripts() if isinstance(subject, CommandSubject) else []
        return PlannedSuite(
            name=context.mask(suite.name),
            variant=name and context.mask(name),
            module=module,
            line=suite._place.line if context.locate(suite).file == module else None,
            subject=subject,
            subject_digest=fingerprint([code, params, *scripts, *([workdir.digest] if workdir else [])]),
            module_digest=context.digest_of(module),
            cases=planned_cases,
            graders=scoring.graders,
            metrics=metrics,
            pairwise=pairwise,
            snapshots=snapshots.file,
            repeats=self._repeats(),
            timeout=self.models.timeout,
            gate=suite.gate,
            workdir=workdir,
        )

    def _workdir(self, cases: RecordedCases) -> "Workdir | None":
        """An empty one, if something needs a folder and the suite names none."""
        with_files = [case for case, _ in cases if case.files]
        if not self._programs.used and not self._programs.changes_files:
            if self._suite.workdir is None and not with_files:
                return None
            fix = "Use a `command`, or name `workdir` among the task's parameters."
            raise EvalError(Problem("nothing would use the workdir or a case's `files`", fix=fix))
        from ai_eval.workdirs.tree import check_files

        workdir = self._context.workdir_of(self._suite)
        for case in with_files:
            with self._problems.gathered(self._context.place(case._place)):
                check_files(workdir.tree, case.files)
        return workdir

    def _subject(self) -> Subject | None:
        task, context = self._task, self._context
        key = "runnable" if task is None else "http" if isinstance(task, Http) else "task"
        if isinstance(task, Command):
            key = "command"
        if isinstance(task, Chat):
            key = "endpoint" if task.endpoint else "model"
        place = context.locate(self._suite, key)
        with self._problems.gathered(), user_code(context.project, place, "the factory failed"):
            return build_subject(task, self._runnable, self._programs, self.models, context)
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
            others = f"this and {pluralize(len(sharing) - 1, 'other case')}: " if len(sharing) > 3 else ""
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
