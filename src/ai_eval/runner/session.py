"""Loads and plans a request's suites, and keeps the project set up while their trials run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ai_eval.core.run import Run, Selection
from ai_eval.core.suite import Suite
from ai_eval.engine.originals import Originals
from ai_eval.loading.env_file import read_env_file
from ai_eval.loading.modules import load_module
from ai_eval.loading.project import Project, open_project
from ai_eval.patches.env_file import default_variables
from ai_eval.patches.import_path import Siblings, add_to_path, project_imports
from ai_eval.patches.keys import placeholder_keys
from ai_eval.patches.process import working_directory_restored
from ai_eval.patches.sent_credentials import collecting_credentials
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.planner import Planner
from ai_eval.planning.rules import unused_names
from ai_eval.planning.selection import select_cases
from ai_eval.runner.hooks import call_hook, check_references, tracing_callbacks
from ai_eval.runner.plan import RunPlan
from ai_eval.runner.request import RunRequest
from ai_eval.store.endpoints import stored_endpoints
from ai_eval.store.folder import archive_folder, data_folder
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.secrets import Masker


def ignore_warning(warning: str) -> None:
    """Drops a warning, for callers that print nothing."""


def chosen_modules(project: Project, selectors: Sequence[str]) -> list[Path]:
    """Returns the modules that the selectors match, or all modules if there is no selector."""
    modules = project.select(selectors) if selectors else project.modules()
    if not modules:
        fix = "Name one like `router.eval.py` or `router.eval.yaml`, or run `ai-eval init`."
        raise EvalError(Problem("there is no eval module in this project", fix=fix))
    return modules


def requested_modules(project: Project, request: RunRequest) -> list[Path]:
    """Returns the modules that the request runs. A typo in a selector is caught beside --all too."""
    selected = chosen_modules(project, request.selectors)
    return project.modules() if request.all and request.selectors else selected


class Session(ExitStack):
    """The project, as one request uses it. Leaving the session undoes all that `plan` set up.

    A session that is not `live` only validates: it needs no key, and its plan can make no trial.
    """

    def __init__(self, request: RunRequest, warn: Callable[[str], None], *, live: bool = True) -> None:
        super().__init__()
        self.request = request
        self._warn = warn
        self._live = live
        self._sent_credentials: set[str] = set()
        project = request.confinement.project if request.confinement else open_project(Path.cwd(), os.environ)
        self.project = project.with_settings(**request.settings)
        self._data_folder = data_folder(self.project.root)
        self.enter_context(working_directory_restored())
        self._file_variables: dict[str, str] = {}

    def plan(self, selection: Selection, choose_modules: Callable[[], Sequence[Path]]) -> RunPlan:
        """Plans the request's own suites, or else those of the chosen modules. Call it once."""
        if not self.request.confinement:
            self._file_variables = read_env_file(self.project)
            self.enter_context(default_variables(self._file_variables))
        if self.request.suites is not None:
            return self._plan_suites(self.request.suites, selection)
        with collecting_credentials(self._sent_credentials):
            plan = self._plan_modules(choose_modules(), selection)
        plan.mask.add(self._sent_credentials)  # Factories run after the masker is built.
        return plan

    def plan_request(self) -> RunPlan:
        """Plans the suites and cases that the request selects."""
        return self.plan(self.request.selection, lambda: requested_modules(self.project, self.request))

    def modules_of(self, run: Run) -> list[Path]:
        """Returns the modules that an earlier run's suites came from."""
        names = dict.fromkeys(suite.module for suite in run.suites)
        return [self.project.root / name for name in names if name]

    def _plan_suites(self, suites: Sequence[Suite[Any, Any]], selection: Selection) -> RunPlan:
        if not self.request.confinement:
            self._extend_import_path()
            self.enter_context(self._placeholder_keys())
        context = self._planning_context(traced=False)
        planner = Planner(context)
        for suite in suites:
            planner.add(suite)
        planned = planner.finish()
        if not planned:
            raise EvalError("there is no suite to run")
        return self._run_plan(select_cases(planned, selection), context.mask)

    def _plan_modules(self, modules: Sequence[Path], selection: Selection) -> RunPlan:
        request = self.request
        self._extend_import_path()
        until_after_teardown = self.enter_context(ExitStack())
        self.enter_context(self._between_hooks())
        until_after_teardown.enter_context(self._placeholder_keys())

        problems = Problems()
        siblings = Siblings()
        suites_by_module = {}
        for path in modules:
            with problems.gathered():
                suites_by_module[path] = load_module(path, self.project, siblings)
        check_references(self.project, problems)
        callbacks = []
        with problems.gathered():
            callbacks = tracing_callbacks(self.project, self._live)

        # The masker is built only now, because a module may put keys in the environment as it loads.
        context = self._planning_context(traced=bool(callbacks))
        planner = Planner(context, problems)
        for path, suites in suites_by_module.items():
            siblings.enter(path.parent)
            for suite in suites:
                planner.add(suite)
        archive = archive_folder(self._data_folder)
        planned = planner.finish()
        if not self._live and not request.controls:
            self._check_gate_names(modules, planned)
        return self._run_plan(select_cases(planned, selection), context.mask, callbacks, archive)

    def _check_gate_names(self, modules: Sequence[Path], planned: list[PlannedSuite]) -> None:
        """Refuses a slice key or critical tag of the config that no case has. Only all modules can tell."""
        cases = [case.case for suite in planned for case in suite.cases]
        problems = list(unused_names(self.project.settings.gate, cases, "the config's [gate]"))
        if problems and set(modules) >= set(self.project.modules()):
            raise EvalError(*problems)

    def _placeholder_keys(self) -> AbstractContextManager[None]:
        """Gives placeholders for missing keys, if the run may get by with no live call."""
        request = self.request
        needs_keys = self._live and not (request.replay or request.reuse or request.skip_subjects)
        return nullcontext() if needs_keys else placeholder_keys()

    def _extend_import_path(self) -> None:
        self.enter_context(project_imports())
        for folder in reversed(self.project.settings.pythonpath):
            add_to_path(self.project.root / folder)

    @contextmanager
    def _between_hooks(self) -> Iterator[None]:
        """Calls `setup` on entering and `teardown` on leaving, and masks the secrets in any error between."""
        try:
            call_hook(self.project, "setup")
            yield
        except EvalError as error:
            raise error.cleaned(self._masker()) from None
        finally:
            try:
                call_hook(self.project, "teardown")
            except EvalError as error:
                self._warn(f"warning: {error.cleaned(self._masker())}")

    def _masker(self) -> Masker:
        mask = self.project.masker(os.environ, [*self.request.secrets, *self._sent_credentials])
        mask.add_environment(self._file_variables)  # Some may have lost to the real environment.
        return mask

    def _planning_context(self, *, traced: bool) -> PlanningContext:
        request = self.request
        if confinement := request.confinement:
            mask = confinement.mask
            endpoints = confinement.endpoints
        else:
            mask = self._masker()
            needs_keys = self._live and not request.replay
            endpoints = stored_endpoints(self._data_folder, os.environ, mask, keys=needs_keys)
        return PlanningContext(
            project=self.project,
            environ={} if confinement else os.environ,
            mask=mask,
            overrides=request,
            live=self._live,
            traced=traced,
            host=request.host,
            stored=endpoints,
            tokens=request.secrets,
        )

    def _run_plan(
        self,
        suites: list[PlannedSuite],
        mask: Masker,
        callbacks: Sequence[Any] = (),
        archive: Path | None = None,
    ) -> RunPlan:
        request = self.request
        return RunPlan(
            suites=suites,
            settings=self.project.settings,
            mask=mask,
            jobs=request.jobs,
            callbacks=list(callbacks),
            host=request.host,
            originals=_originals_of(suites, mask) if request.keep_originals else None,
            archive=archive,
            root=self.project.root,
        )


def _originals_of(suites: list[PlannedSuite], mask: Masker) -> Originals:
    originals = Originals(mask)
    for suite in suites:
        for case in suite.cases:
            originals.keep(case.record, input=case.case.input, expected=case.case.expected)
    return originals
