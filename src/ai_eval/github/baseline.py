"""Finding a baseline that can be trusted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

from msgspec.structs import replace

from ai_eval.core.run import Origin, Run
from ai_eval.github.artifacts import ExpiredError, OversizedError, fetch_run
from ai_eval.github.base_commit import base_commit
from ai_eval.github.client import ApiError, DeniedError
from ai_eval.github.context import TRUSTED_EVENTS, Context
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact, WorkflowRun
from ai_eval.util.errors import EvalError, NewerFormatError, Problem

PATIENCE = 600
HISTORY_DEPTH = 1000
_POLL_SECONDS = 20
_MAX_NARROWER = 5


@dataclass(frozen=True)
class BaselineQuery:
    """The baseline that a run asks for. No selectors stands for every module."""

    artifact_name: str
    branches: tuple[str, ...]
    selectors: tuple[str, ...] = ()


@dataclass
class Lookup:
    """A baseline or none, what the report should say of it, and the commits that came after it."""

    run: Run | None = None
    notes: list[str] = field(default_factory=list)
    commits_since: list[str] = field(default_factory=list)
    absence: str = ""


def unfit_reason(run: Run) -> str | None:
    """Why a run can't serve as a baseline."""
    trials = [trial for suite in run.suites for trial in suite.trials]
    if not run.finished:
        return "it was cut off"
    if run.selection.some_cases:
        return "it ran only some of the cases"
    if 2 * sum(trial.error is not None for trial in trials) > len(trials):
        return "most of its trials errored"
    return None


def on_branches(branch: str | None, patterns: tuple[str, ...]) -> bool:
    return branch is not None and any(fnmatchcase(branch, pattern) for pattern in patterns)


def find_baseline(
    context: Context, repository: Repository, wanted: BaselineQuery, log: Callable[[str], None]
) -> Lookup:
    """The nearest trusted baseline. Raises `EvalError` unless it is found, or known not to exist."""
    try:
        return _Search(context, repository, wanted, base_commit(context, repository), log).result()
    except ApiError as error:
        fix = "Re-run this job once GitHub's API answers again."
        if isinstance(error, DeniedError) or error.status == 404:
            fix = "Give the job a token with the permissions `actions: read` and `contents: read`."
        raise EvalError(Problem(f"The baseline could not be looked up: {error}", fix=fix)) from None


@dataclass
class _Search:
    context: Context
    repository: Repository
    wanted: BaselineQuery
    base: str
    log: Callable[[str], None]
    # The workflows that are known to record this baseline: only their runs are worth waiting for.
    workflows: set[str] = field(default_factory=set)

    def result(self) -> Lookup:
        found = self._nearest()
        if self.context.target_branch is None or self._is_exact(found):
            return found
        if recording := self._recording_runs():
            ended = self._wait_for(recording)
            found = self._nearest()
            if not ended and not self._is_exact(found):
                found.notes.append("The base commit's own run was still going after ten minutes.")
        if found.run and not self._is_exact(found):
            found.notes.insert(
                0,
                f"The baseline is not the base commit `{self.base[:7]}` but an earlier one, "
                "so a change shown here may come from a commit in between.",
            )
        return found

    def _is_exact(self, found: Lookup) -> bool:
        return found.run is not None and found.run.origin.commit == self.base

    def _nearest(self) -> Lookup:
        passed_over: list[str] = []
        narrower: list[Lookup] = []
        expired = None
        for artifact, commits_since in self._candidates():
            commit = artifact.uploader.head_sha
            if (artifact.expired and expired) or not self._is_trusted(artifact):
                continue
            try:
                run, job = fetch_run(self.repository, artifact)
            except ExpiredError:
                expired = expired or commit
                continue
            except EvalError as error:
                raise EvalError(self._unreadable(artifact, error)) from None
            if reason := unfit_reason(run):
                passed_over.append(f"A run at `{commit[:7]}` was passed over as a baseline: {reason}.")
                continue
            run = replace(run, origin=Origin(commit, artifact.uploader.head_branch))
            found = Lookup(run, passed_over[:1], commits_since)
            ours = set(self.wanted.selectors)
            if run.selection.everything or (ours and ours <= set(job.selectors)):
                return found
            # A one-off run of a few modules must not hide a full one; but the selectors may have changed.
            narrower.append(found)
            if len(narrower) == _MAX_NARROWER:
                break
        if narrower:
            narrower[0].notes.append("The baseline ran other selectors; a suite it lacks is not compared.")
            return narrower[0]
        absence = f"There is no baseline yet for `{self._branch}`"
        if expired:
            absence = f"The baseline of `{self._branch}` at `{expired[:7]}` has expired"
        return Lookup(notes=passed_over[:1], absence=absence)

    @property
    def _branch(self) -> str:
        return self.context.target_branch or self.wanted.branches[0]

    def _candidates(self) -> Iterator[tuple[Artifact, list[str]]]:
        """Artifacts of the base and its ancestors, nearest commit first and then newest first."""
        by_commit: dict[str, list[Artifact]] = {}
        for artifact in self.repository.artifacts(self.wanted.artifact_name):
            if self._may_be_ours(artifact):
                by_commit.setdefault(artifact.uploader.head_sha, []).append(artifact)
        yield from ((artifact, []) for artifact in by_commit.pop(self.base, []))
        if not by_commit:
            return
        walked: list[str] = []
        for commit in islice(self.repository.history(self.base), HISTORY_DEPTH):
            yield from ((artifact, walked.copy()) for artifact in by_commit.pop(commit, []))
            if not by_commit:
                return
            walked.append(commit)
        if len(walked) < HISTORY_DEPTH:
            return
        # In a busy repository the nearest one can be further back than it pays to walk.
        for commit, artifacts in by_commit.items():
            live = [
                each for each in artifacts if not each.expired and each.uploader.head_branch == self._branch
            ]
            if live and self._is_ancestor(commit):
                yield from ((artifact, walked) for artifact in live)

    def _is_ancestor(self, commit: str) -> bool:
        try:
            return self.repository.merge_base(commit, self.base) == commit
        except ApiError as error:
            if error.status == 404:  # A force-push has dropped it.
                return False
            raise

    def _may_be_ours(self, artifact: Artifact) -> bool:
        uploader = artifact.uploader
        return (
            artifact.name == self.wanted.artifact_name
            and uploader.repository_id is not None
            and uploader.head_repository_id == uploader.repository_id
            and uploader.id != self.context.run_id
            and self._on_wanted_branch(uploader.head_branch)
        )

    def _on_wanted_branch(self, branch: str | None) -> bool:
        is_target = branch is not None and branch == self.context.target_branch
        return is_target or on_branches(branch, self.wanted.branches)

    def _is_trusted(self, artifact: Artifact) -> bool:
        try:
            run = self.repository.run(artifact.uploader.id)
        except ApiError as error:
            if error.status == 404 and artifact.expired:  # Old runs are deleted too.
                return True
            raise
        if run.event in TRUSTED_EVENTS:
            self.workflows.add(run.workflow_path)
        return run.event in TRUSTED_EVENTS

    def _recording_runs(self) -> list[WorkflowRun]:
        workflows = self.workflows | {self.context.workflow_path or ""}
        return [
            run
            for run in self.repository.runs(head_sha=self.base)
            if run.status != "completed"
            and run.event in TRUSTED_EVENTS
            and not run.from_fork
            and self._on_wanted_branch(run.head_branch)
            and (run.workflow_path in workflows or self.context.workflow_path is None)
        ]

    def _wait_for(self, runs: list[WorkflowRun]) -> bool:
        self.log(f"Waiting up to ten minutes for the run that records the baseline of {self.base[:7]}.")
        waited = 0
        while runs and waited < PATIENCE:
            pause = min(waited + 1, _POLL_SECONDS, PATIENCE - waited)
            self.repository.sleep(pause)
            waited += pause
            runs = [run for run in runs if self._is_recording(run)]
        return not runs

    def _is_recording(self, run: WorkflowRun) -> bool:
        # Its other jobs may go on long after the upload.
        uploaded = {artifact.name for artifact in self.repository.artifacts_of(run.id)}
        return self.wanted.artifact_name not in uploaded and self.repository.run(run.id).status != "completed"

    def _unreadable(self, artifact: Artifact, error: EvalError) -> Problem:
        uploader = artifact.uploader
        way_out = (
            f"run the workflow on `{uploader.head_branch}` again, or delete the artifact `{artifact.name}` "
            f"of workflow run {uploader.id}; then re-run this job."
        )
        if isinstance(error, NewerFormatError):
            state, fix = "was written by a newer ai-eval", f"Upgrade ai-eval on this branch. Or {way_out}"
        elif isinstance(error, OversizedError):
            state, fix = (
                "is too large",
                f"Lower `baseline_repeats` or split the suites by `name`, and {way_out}",
            )
        else:
            state, fix = "is corrupt", f"To replace it, {way_out}"
        what = f"The baseline of `{uploader.head_branch}` at `{uploader.head_sha[:7]}`"
        return Problem(f"{what} {state}: {error.problems[0].message}", fix=fix)
