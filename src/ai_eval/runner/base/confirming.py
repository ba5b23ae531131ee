"""Makes the trials on the base that the gate asks for, and stores them in the run.

Whatever keeps the base from being trusted is stored too, as a suite's `on_base.problem`. The gate then
excuses nothing in that suite.
"""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.results import OnBase, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial, group_by_case
from ai_eval.gate.renames import find_renames, with_ids_of
from ai_eval.loading.project import Project
from ai_eval.runner.base.checkout import BaseError, Checkout, WorkingTree
from ai_eval.runner.base.endpoints import endpoint_under_test
from ai_eval.runner.base.messages import Answer, Batch
from ai_eval.runner.base.process import BaseProcess, base_root
from ai_eval.runner.base.shared import check_same_dependencies, check_same_surroundings
from ai_eval.runner.request import RunRequest
from ai_eval.runner.scheduler import Scheduler
from ai_eval.store.folder import data_folder
from ai_eval.trial.volatile import differ_only_in_volatile_text
from ai_eval.util.errors import EvalError

_LONGEST_DETAIL = 300


class BaseRunner(ExitStack):
    """The base of one run. It is checked out and started when the first trial is asked of it."""

    def __init__(
        self, request: RunRequest, project: Project, environ: Mapping[str, str], working_folder: Path
    ) -> None:
        """`environ` and `working_folder` are from before the project's code ran, which may change both."""
        super().__init__()
        assert request.baseline
        self._request = request
        self._baseline = request.baseline
        self._project = project
        self._environ = environ
        self._working_folder = working_folder
        self._process: BaseProcess | None = None
        self._positions: dict[int, int] = {}
        """Each suite's position on the base, by its position here."""
        self._ids: dict[int, dict[str, str]] = {}
        """For each suite's position, the id on the base of each case that is the same there."""

    def make_trials(self, needed: Mapping[int, Mapping[str, int]], scheduler: Scheduler) -> bool:
        """Gives these cases this many trials on the base. Returns False if the run was cut off first."""
        run = scheduler.run
        try:
            if self._process is None:
                self._start(scheduler)  # The gate asks again, now that it knows what the base has.
            else:
                self._make_batch(self._process, needed, scheduler)
        except InterruptedError:
            return False
        except BaseError as error:
            if scheduler.stop.is_set():  # Ctrl-C has ended git too, and a resumed run should try again.
                return False
            detail = self._project.masker(self._environ, self._request.secrets)(error.detail)
            for suite in run.suites:
                _distrust(suite, error.reason, detail.partition("\n")[0][:_LONGEST_DETAIL])
        return not scheduler.stop.is_set() and not run.stopped

    def _start(self, scheduler: Scheduler) -> None:
        request = self._request
        run = scheduler.run
        if (request.model or request.endpoint) and not request.against:
            raise BaseError("`--model` and `--endpoint` would change the base too")
        commit = self._find_commit()
        if run.base_commit != commit:
            for suite in run.suites:
                suite.on_base = None
        run.base_commit = commit
        tree = WorkingTree.around(self._project.root, self._environ)
        checkout = self.enter_context(closing(Checkout(tree, commit)))
        checkout.fill(request.base.fetch_config)
        changed = checkout.changed_files()
        check_same_dependencies(checkout, changed)
        check_same_surroundings(checkout, changed, request.base.workflow)
        root = base_root(checkout, self._project.root)
        if request.against:
            checkout.share_keys(self._project.root, self._project.settings.env_file)

        for observer in scheduler.observers:
            observer.confirming(commit)
        folder = data_folder(self._project.root)
        process = BaseProcess(checkout, root, self._working_folder, folder, request.secrets)
        self.enter_context(closing(process))
        modules = list(dict.fromkeys(suite.module or "" for suite in run.suites))
        if not all((root / module).is_file() for module in modules):
            modules = []  # One of them may have been moved.
        flags = {name: getattr(request, name) for name in ("model", "endpoint", "jobs", "timeout")}
        answer = process.start(modules, self._project.settings, scheduler.stop, whole_run=False, **flags)
        self._process = process
        self._line_up(answer, scheduler)

    def _find_commit(self) -> str:
        origin = self._baseline.origin
        find_commit = self._request.base.find_commit
        try:
            commit = find_commit() if find_commit else origin.commit
        except EvalError as error:
            raise BaseError("the base commit could not be found", str(error)) from None
        if not commit:
            raise BaseError("the baseline names no commit")
        if commit == origin.commit and origin.uncommitted:
            raise BaseError("the baseline measured uncommitted edits, which its commit lacks")
        return commit

    def _line_up(self, answer: Answer, scheduler: Scheduler) -> None:
        """Notes for each suite which of its cases and metrics the base has too."""
        assert answer.run
        positions = {suite.identity: index for index, suite in enumerate(answer.run.suites)}
        plan = scheduler.get_plan()
        for index, suite in enumerate(scheduler.run.suites):
            if suite.identity not in positions:
                _distrust(suite, "the base has no such suite")
                continue
            self._positions[index] = positions[suite.identity]
            theirs = answer.run.suites[positions[suite.identity]]
            self._ids[index] = _ids_on_base(suite, theirs)
            suite.on_base = replace(
                suite.on_base or OnBase(), cases=list(self._ids[index]), metrics=theirs.metrics
            )
            unfit = answer.unfit_suites.get(self._positions[index])
            if reason := unfit or endpoint_under_test(plan.suites[index], plan.settings):
                _distrust(suite, reason)

    def _make_batch(
        self, process: BaseProcess, needed: Mapping[int, Mapping[str, int]], scheduler: Scheduler
    ) -> None:
        run = scheduler.run
        budget = scheduler.budget
        if budget.exceeded:
            run.stopped = budget.exceeded
            return
        batch = Batch({}, {}, run.spent)
        for index, attempts in needed.items():
            ids = self._ids[index]
            position = self._positions[index]
            batch.attempts[position] = {ids[case]: count for case, count in attempts.items()}
            made = _on_base(run.suites[index]).trials
            batch.made[position] = [(ids[trial.case], trial.attempt) for trial in made if trial.case in ids]
        answer = process.ask(batch, scheduler.stop)
        made_at = {each.position: each.trials for each in answer.made}
        if not any(made_at.values()):
            raise BaseError("the base made none of the trials that it was asked for")
        for index in needed:
            suite = run.suites[index]
            own_ids = {theirs: own for own, theirs in self._ids[index].items()}
            trials = [replace(each, case=own_ids[each.case]) for each in made_at[self._positions[index]]]
            for trial in trials:
                budget.add(trial.spent)
            stored = _on_base(suite).trials
            stored += map(_without_bulk, trials)
            stored.sort(key=lambda trial: (trial.case, trial.attempt))
            if reason := answer.unfit_suites.get(self._positions[index]):
                _distrust(suite, reason)
            elif self._asks_differently(run, suite, trials):
                reason = "the base asks the model something else than the same commit did in the baseline"
                _distrust(suite, f"{reason}, so a variable or a file outside git has changed")

    def _asks_differently(self, run: Run, suite: SuiteResult, trials: list[Trial]) -> bool:
        """Tells whether a case now starts with another request than in every trial of the baseline."""
        old = next((old for old in self._baseline.suites if old.identity == suite.identity), None)
        if (
            old is None
            or run.base_commit != self._baseline.origin.commit
            or self._baseline.format != run.format
        ):
            return False
        before = group_by_case(with_ids_of(suite.cases, old).trials)
        return any(_starts_differently(trial, before[trial.case]) for trial in trials)


def _starts_differently(trial: Trial, earlier: list[Trial]) -> bool:
    """Only the first request is compared, since later ones depend on the model's replies."""
    asked = [reply for reply in trial.replies if not reply.judge]
    firsts = [each.replies[0] for each in earlier if each.replies and not each.replies[0].judge]
    if not asked or len({reply.digest for reply in firsts}) != 1:
        return False
    # Calls that run at the same time may be stored in any order.
    return not any(
        reply.digest == firsts[0].digest or differ_only_in_volatile_text(reply.outline, firsts[0].outline)
        for reply in asked
    )


def _on_base(suite: SuiteResult) -> OnBase:
    suite.on_base = suite.on_base or OnBase()
    return suite.on_base


def _distrust(suite: SuiteResult, problem: str, detail: str = "") -> None:
    on_base = _on_base(suite)
    if not on_base.problem:
        on_base.problem = problem
        on_base.detail = detail


def _ids_on_base(suite: SuiteResult, theirs: SuiteResult) -> dict[str, str]:
    renamed = find_renames(theirs.cases, suite.cases)
    by_id = {case.id: case for case in theirs.cases}
    ids = {}
    for case in suite.cases:
        other = by_id.get(renamed.get(case.id, case.id))
        if (
            other
            and other.is_same_as(case)
            and (other.scoring_digest, other.metadata_digest) == (case.scoring_digest, case.metadata_digest)
        ):
            ids[case.id] = other.id
    return ids


def _without_bulk(trial: Trial) -> Trial:
    """The base's trials are never reused or regraded, so they keep only what explains their grades."""
    trial = replace(trial, requests="", request_parts=())
    return replace(trial, replies=(), steps=(), work=None, logs="", stderr="", traceback="", fields=None)
