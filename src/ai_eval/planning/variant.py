"""Plans one variant of a suite: its subject, its cases and what grades them."""

import dataclasses
import re
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ai_eval.core.results import CaseRecord, suite_title
from ai_eval.core.rules import settings_with
from ai_eval.core.suite import Case, Chat, Suite
from ai_eval.engine.loops import await_if_needed
from ai_eval.evaluators.method import SubjectTraits
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.code import user_code
from ai_eval.models.catalog import Models
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.pairwise import pairwise_judge
from ai_eval.planning.rules import gates, rules_of, with_groups
from ai_eval.planning.scoring import Scoring
from ai_eval.subjects.chat import with_params
from ai_eval.subjects.kind import SubjectResources
from ai_eval.subjects.registry import kind_of
from ai_eval.subjects.users import user_of
from ai_eval.trial.conversation import User
from ai_eval.trial.plan import Grader, PlannedCase, PlannedSuite, Subject
from ai_eval.trial.snapshots import Snapshots
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.values import digest, pluralize
from ai_eval.workdirs.program import Programs

if TYPE_CHECKING:
    from ai_eval.workdirs.tree import Workdir

RecordedCases = list[tuple[Case[Any, Any], CaseRecord]]
"""The cases of a suite, each with the record of it that a run stores."""

_MAX_REPEATS_OF_A_PROBLEM = 3
_PARTICULARS = re.compile(r'(?<= )[-"\[{\d].*', re.DOTALL)
"""A message from its first quotation or number on. Problems that differ only there are of one kind."""


class VariantPlanner:
    """Plans one variant of a suite, and adds whatever is wrong with it to `problems`.

    `point` has the variant's value on each axis of the matrix. A `stand_in` is a task to call in place of the
    suite's subject, which is then not built.
    """

    def __init__(
        self,
        suite: Suite[Any, Any],
        point: dict[str, Any],
        context: PlanningContext,
        problems: Problems,
        stand_in: Any = None,
    ) -> None:
        self._suite = suite
        self._context = context
        self._problems = problems
        self._task = point.pop("task", suite.task)
        self._runnable = point.pop("runnable", suite.runnable)
        self._params = {**(suite.params or {}), **point}
        settings = context.project.settings
        self._rules = rules_of(suite)
        self._gate_settings = settings_with(settings.gate, self._rules)
        self.models = Models(
            endpoints=settings.endpoints,
            environ=context.environ,
            timeout=float(context.overrides.timeout or suite.timeout or settings.timeout),
            model=context.overrides.model,
            endpoint=context.overrides.endpoint,
            live=context.live,
            traced=context.traced,
            stored=context.stored,
            schema_refusers=context.schema_refusers,
        )
        if isinstance(self._task, Chat):
            self._choose_chat_models()
        uses_workdir = any(kind_of(task).uses_workdir(task, self._params) for task in (self._task, stand_in))
        self._programs = Programs(
            here=context.folder_of(suite),
            environ=context.environ,
            mask=context.mask,
            live=context.live,
            params=self._params,
            changes_files=uses_workdir,
            tokens=context.tokens,
        )
        if stand_in is not None:
            self._task = stand_in
            self._runnable = None
        self._kind = kind_of(self._task)
        self._spec = self._runnable if self._task is None else self._task
        self._resources = SubjectResources(
            params=self._params,
            models=self.models,
            programs=self._programs,
            environ=context.environ,
            mask=context.mask,
            timeout=self.models.timeout,
            live=context.live,
            await_if_needed=lambda value: await_if_needed(value, context.host),
        )

    def _choose_chat_models(self) -> None:
        """Settles this variant's chat model, and the one that its judges use unless they name their own."""
        overrides = self._context.overrides
        flags = {name: value for name in ("model", "endpoint") if (value := getattr(overrides, name))}
        # A flag takes the place of the param of its name.
        self._params = {name: value for name, value in self._params.items() if name not in flags}
        self._task = with_params(self._task, {**self._params, **flags})
        judge = self._task
        if isinstance(self._suite.task, Chat):
            # The judge stays the same across a matrix of models, so that their scores can be compared.
            judge = with_params(self._suite.task, {**(self._suite.params or {}), **flags})
        self.models.model = judge.model or None
        self.models.endpoint = judge.endpoint

    def plan(self, name: str | None, module: str | None, cases: RecordedCases) -> PlannedSuite | None:
        """Returns the plan of the variant called `name`, or None if its subject could not be built."""
        suite = self._suite
        context = self._context
        subject = self._build_subject()
        user = self._build_user()
        traits = SubjectTraits(self._kind.can_retrieve, holds_conversation=bool(suite.conversation))
        snapshots = context.snapshots_of(module, suite_title(suite.name, name))
        services = {
            "models": self.models,
            "snapshots": snapshots,
            "programs": self._programs,
            "subject": traits,
        }
        scoring = Scoring(suite, services, context, self._problems)
        planned_cases = self._plan_cases(cases, scoring, subject, user)
        if snapshots.file:
            snapshots.keep_only({record.id for _, record in cases})
            planned_cases = [_with_snapshot(case, snapshots) for case in planned_cases]
        metrics = scoring.metrics()
        workdir = None
        with self._problems.gathered(context.locate(suite, "workdir")):
            workdir = self._workdir(cases)
        pairwise = None
        if suite.pairwise:
            with self._problems.gathered(context.locate(suite, "pairwise")):
                pairwise = pairwise_judge(suite.pairwise, self.models)
        if subject is None:
            return None
        return PlannedSuite(
            name=context.mask(suite.name),
            variant=None if name is None else context.mask(name),
            module=module,
            line=suite._place.line if context.locate(suite).file == module else None,
            subject=subject,
            subject_digest=self._subject_digest(workdir),
            module_digest=suite._values_digest or context.digest_of(module),
            cases=planned_cases,
            graders=scoring.graders,
            metrics=metrics,
            pairwise=pairwise,
            snapshots=snapshots.file,
            repeats=self._repeats(),
            timeout=self.models.timeout,
            gate=gates(suite),
            rules=self._rules,
            critical_repeats=self._critical_repeats(planned_cases),
            workdir=workdir,
            user=user,
        )

    def _build_subject(self) -> Subject | None:
        """Returns the subject, or None after noting why there is none. This may run the user's factory."""
        context = self._context
        place = context.locate(self._suite, self._kind.key_to_blame(self._spec))
        with self._problems.gathered(), user_code(context.project, place, "the factory failed"):
            if (self._task is None) == (self._runnable is None):
                fix = "Give it `task` or `runnable`."
                raise EvalError(Problem("a suite needs exactly one subject", fix=fix))
            if context.overrides.replay and self._kind.replay_problem:
                raise EvalError(self._kind.replay_problem)
            if self._suite.conversation:
                return self._kind.build_for_conversation(self._spec, self._resources)
            return self._kind.build(self._spec, self._resources)
        return None

    def _build_user(self) -> User | None:
        """Returns who the subject talks to, if the suite's cases are conversations."""
        if self._suite.conversation:
            with self._problems.gathered(self._context.locate(self._suite, "conversation")):
                return user_of(self._suite.conversation, self.models)
        return None

    def _subject_digest(self, workdir: "Workdir | None") -> str:
        """Returns the digest that shows whether the subject changed between two runs."""
        # The same model at another address is the same subject.
        params = {name: value for name, value in self._params.items() if name != "endpoint"}
        parts = [self._kind.definition(self._spec), params]
        parts += self._kind.file_digests(self._spec, self._resources)
        if workdir:
            parts.append(workdir.digest)
        return fingerprint(parts)

    def _workdir(self, cases: RecordedCases) -> "Workdir | None":
        """Returns the workdir if the subject or a checker needs one. It is empty if the suite names none."""
        cases_with_files = [case for case, _ in cases if case.files]
        if not self._programs.used and not self._programs.changes_files:
            if self._suite.workdir is None and not cases_with_files:
                return None
            fix = "Use a `command`, or name `workdir` among the task's parameters."
            raise EvalError(Problem("nothing would use the workdir or a case's `files`", fix=fix))
        from ai_eval.workdirs.tree import check_files

        workdir = self._context.workdir_of(self._suite)
        for case in cases_with_files:
            with self._problems.gathered(self._context.place(case._place)):
                check_files(workdir.tree, case.files)
        return workdir

    def _plan_cases(
        self, cases: RecordedCases, scoring: Scoring, subject: Subject | None, user: User | None
    ) -> list[PlannedCase]:
        """Gives each case its params and graders, and checks that the subject can run it."""
        planned_cases = []
        problems_by_kind: dict[Problem, list[tuple[Problem, Case[Any, Any]]]] = {}
        for case, record in cases:
            record = with_groups(record, case, self._gate_settings, self._context.mask)
            try:
                graders, scoring_digest = scoring.for_case(case, record.index)
                if scoring_digest:
                    record = replace(record, scoring_digest=scoring_digest)
                record = _with_references(record, case, (*graders, *scoring.graders))
                params = {**self._params, **case.params} if case.params else self._params
                planned_case = PlannedCase(case, record, params, graders)
                planned_cases.append(planned_case)
                if user:
                    user.check(case.input)
                if subject:
                    subject.check(planned_case)
            except EvalError as error:
                for problem in error.problems:
                    kind = dataclasses.replace(problem, message=_PARTICULARS.sub("", problem.message))
                    problems_by_kind.setdefault(kind, []).append((problem, case))
        for problems in problems_by_kind.values():
            self._report(problems)
        return planned_cases

    def _report(self, problems: list[tuple[Problem, Case[Any, Any]]]) -> None:
        """Reports problems of one kind, each at its case, or only the first if there are many."""
        prefix = ""
        if len(problems) > _MAX_REPEATS_OF_A_PROBLEM:
            prefix = f"this and {pluralize(len(problems) - 1, 'other case')}: "
            problems = problems[:1]
        for problem, case in problems:
            self._problems.add(problem.at(self._context.place(case._place), prefix))

    def _repeats(self) -> int:
        """Returns how many trials each case gets."""
        overrides = self._context.overrides
        if overrides.repeats:
            return overrides.repeats
        repeats = int(self._suite.repeats or 1)
        # A baseline gets more trials, but a replay can't give more than were recorded.
        if overrides.record_baseline and not overrides.replay:
            return max(repeats, self._gate_settings.baseline_repeats)
        return repeats

    def _critical_repeats(self, cases: list[PlannedCase]) -> int:
        """Returns how many trials a critical case gets if the run is made to be a baseline, and else 0."""
        overrides = self._context.overrides
        settings = self._gate_settings
        is_baseline = overrides.record_baseline or (overrides.repeats or 1) >= max(
            2, settings.baseline_repeats
        )
        has_critical = any(case.record.critical for case in cases)
        return settings.critical_repeats if is_baseline and has_critical and not overrides.controls else 0


def _with_references(record: CaseRecord, case: Case[Any, Any], graders: tuple[Grader, ...]) -> CaseRecord:
    """Adds the file that `expected` names to the expected digest, so that a changed file shows as an edit."""
    for grader in graders:
        if grader.reference_digest:
            expected = digest([record.expected_digest, grader.reference_digest(case.expected)])
            return replace(record, expected_digest=expected)
    return record


def _with_snapshot(case: PlannedCase, snapshots: Snapshots) -> PlannedCase:
    """Adds the case's snapshot to its expected digest, so that a changed snapshot shows as an edit."""
    record = case.record
    if record.id not in snapshots.approved:
        return case
    expected = digest([record.expected_digest, snapshots.approved[record.id]])
    return replace(case, record=replace(record, expected_digest=expected))
