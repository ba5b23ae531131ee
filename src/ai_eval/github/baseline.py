"""Finds a run's baseline among the artifacts that trusted workflow runs have uploaded."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ai_eval.core.run import Origin, Run
from ai_eval.github.artifacts import ArtifactExpiredError, ArtifactTooLargeError, fetch_run
from ai_eval.github.base_commit import base_commit
from ai_eval.github.candidates import CandidateSearch
from ai_eval.github.client import ApiError, DeniedError
from ai_eval.github.context import JobContext
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact, WorkflowRun
from ai_eval.util.errors import EvalError, NewerFormatError, Problem

_MAX_WAIT_SECONDS = 600
_MAX_POLL_SECONDS = 20
_MAX_PARTIAL_BASELINES = 5


@dataclass(frozen=True)
class BaselineQuery:
    """Describes the baseline that a run needs."""

    artifact_name: str
    branches: tuple[str, ...]
    """Glob patterns for the branches that record baselines."""
    selectors: tuple[str, ...] = ()
    """The run's selectors. If there are none, it runs every module."""


@dataclass
class BaselineLookup:
    """The result of a search for a baseline."""

    run: Run | None = None
    notes: list[str] = field(default_factory=list)
    """Sentences about the search, for the report."""
    commits_since: list[str] = field(default_factory=list)
    """The commits of the base that came after the baseline's commit."""
    why_missing: str = ""
    """The reason why there is no baseline, if `run` is None."""


def unfit_reason(run: Run) -> str | None:
    """Returns the reason why a run can't serve as a baseline, or None if it can."""
    trials = [trial for suite in run.suites for trial in suite.trials]
    if not run.finished:
        return "it was cut off"
    if run.selection.some_cases:
        return "it ran only some of the cases"
    errored = sum(trial.error is not None for trial in trials)
    if errored > len(trials) / 2:
        return "most of its trials errored"
    return None


def find_baseline(
    context: JobContext, repository: Repository, query: BaselineQuery, log: Callable[[str], None]
) -> BaselineLookup:
    """Returns the trusted baseline that is nearest to the base commit, or the reason why none exists.

    Raises `EvalError` if the search fails, so that a failure is never taken for a missing baseline.
    """
    try:
        base = base_commit(context, repository)
        candidates = CandidateSearch(
            context, repository, name=query.artifact_name, branches=query.branches, base=base
        )
        return _BaselineSearch(context, repository, query, base, log, candidates).find()
    except ApiError as error:
        fix = "Re-run this job once GitHub's API answers again."
        if isinstance(error, DeniedError) or error.status == 404:
            fix = "Give the job a token with the permissions `actions: read` and `contents: read`."
        raise EvalError(Problem(f"The baseline could not be looked up: {error}", fix=fix)) from None


@dataclass
class _BaselineSearch:
    """One search for the baseline of the commit `base`."""

    context: JobContext
    repository: Repository
    query: BaselineQuery
    base: str
    log: Callable[[str], None]
    candidates: CandidateSearch

    def find(self) -> BaselineLookup:
        """Returns the nearest baseline. A pull request or merge group waits if one is being recorded."""
        found = self._nearest()
        if self.context.target_branch is None or self._is_at_base(found):
            return found
        if recording_runs := self.candidates.unfinished_runs():
            ended_in_time = self._wait_for(recording_runs)
            found = self._nearest()
            if not ended_in_time and not self._is_at_base(found):
                found.notes.append("The base commit's own run was still going after ten minutes.")
        if found.run and not self._is_at_base(found):
            found.notes.insert(
                0,
                f"The baseline is not the base commit `{self.base[:7]}` but an earlier one, "
                "so a change shown here may come from a commit in between.",
            )
        return found

    def _is_at_base(self, found: BaselineLookup) -> bool:
        return found.run is not None and found.run.origin.commit == self.base

    def _nearest(self) -> BaselineLookup:
        """Returns the nearest baseline that has been uploaded so far."""
        notes: list[str] = []
        partial_baselines: list[BaselineLookup] = []
        expired_commit = None
        for candidate in self.candidates.nearest_first():
            artifact = candidate.artifact
            commit = artifact.uploader.head_sha
            if artifact.expired and expired_commit:
                continue  # Only the nearest expired baseline is reported.
            if not self.candidates.is_trusted(artifact):
                continue
            try:
                run, job = fetch_run(self.repository, artifact)
            except ArtifactExpiredError:
                expired_commit = expired_commit or commit
                continue
            except EvalError as error:
                raise EvalError(_unreadable_baseline(artifact, error)) from None
            if reason := unfit_reason(run):
                if not notes:
                    notes.append(f"A run at `{commit[:7]}` was passed over as a baseline: {reason}.")
                continue
            run = replace(run, origin=Origin(commit, artifact.uploader.head_branch))
            found = BaselineLookup(run, notes=notes.copy(), commits_since=candidate.commits_since)
            if run.selection.everything or self._covers_selectors(job.selectors):
                return found
            # Keep looking, so that a one-off run of a few modules does not hide a full baseline.
            # If there is no full one, the workflow's selectors have probably changed, and this one is used.
            partial_baselines.append(found)
            if len(partial_baselines) == _MAX_PARTIAL_BASELINES:
                break
        if partial_baselines:
            nearest = partial_baselines[0]
            nearest.notes.append("The baseline ran other selectors; a suite it lacks is not compared.")
            return nearest
        if expired_commit:
            why_missing = f"The baseline of `{self.candidates.branch}` at `{expired_commit[:7]}` has expired"
        else:
            why_missing = f"There is no baseline yet for `{self.candidates.branch}`"
        return BaselineLookup(notes=notes, why_missing=why_missing)

    def _covers_selectors(self, baseline_selectors: tuple[str, ...]) -> bool:
        """Returns whether this run has selectors, and the baseline ran all of them."""
        return bool(self.query.selectors) and set(self.query.selectors) <= set(baseline_selectors)

    def _wait_for(self, runs: list[WorkflowRun]) -> bool:
        """Waits until none of the runs is still recording. Returns False if the time runs out first."""
        self.log(f"Waiting up to ten minutes for the run that records the baseline of {self.base[:7]}.")
        waited = 0
        while runs and waited < _MAX_WAIT_SECONDS:
            # Each pause is twice the last one, up to the limit.
            pause = min(waited + 1, _MAX_POLL_SECONDS, _MAX_WAIT_SECONDS - waited)
            self.repository.sleep(pause)
            waited += pause
            runs = [run for run in runs if self._is_recording(run)]
        return not runs

    def _is_recording(self, run: WorkflowRun) -> bool:
        # Look for the artifact first, because the run's other jobs may go on long after the upload.
        uploaded = {artifact.name for artifact in self.repository.artifacts_of(run.id)}
        return self.query.artifact_name not in uploaded and self.repository.run(run.id).status != "completed"


def _unreadable_baseline(artifact: Artifact, error: EvalError) -> Problem:
    """Explains why a baseline can't be read, and how to replace it."""
    uploader = artifact.uploader
    how_to_replace = (
        f"run the workflow on `{uploader.head_branch}` again, or delete the artifact `{artifact.name}` "
        f"of workflow run {uploader.id}; then re-run this job."
    )
    if isinstance(error, NewerFormatError):
        fault = "was written by a newer ai-eval"
        fix = f"Upgrade ai-eval on this branch. Or {how_to_replace}"
    elif isinstance(error, ArtifactTooLargeError):
        fault = "is too large"
        fix = f"Lower `baseline_repeats` or split the suites by `name`, and {how_to_replace}"
    else:
        fault = "is corrupt"
        fix = f"To replace it, {how_to_replace}"
    baseline = f"The baseline of `{uploader.head_branch}` at `{uploader.head_sha[:7]}`"
    return Problem(f"{baseline} {fault}: {error.problems[0].message}", fix=fix)
