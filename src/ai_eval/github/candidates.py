"""Finds the artifacts that may serve as a commit's baseline, and holds the rules for trusting them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice, tee
from pathlib import PurePosixPath

from ai_eval.github.client import PAGE_SIZE, ApiError
from ai_eval.github.context import TRUSTED_EVENTS, JobContext
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact, WorkflowRun

HISTORY_DEPTH = 1000
"""The number of commits that the search walks back from the base commit."""
_MAX_RUNS_WITHOUT_BASELINE = 10
"""After asking this many workflow runs in vain, the search lists all the artifacts instead."""


@dataclass(frozen=True)
class Candidate:
    """An artifact of the base commit or of one of its ancestors."""

    artifact: Artifact
    commits_since: list[str]
    """The commits of the base that came after the artifact's commit."""


def branch_matches(branch: str | None, patterns: tuple[str, ...]) -> bool:
    return branch is not None and any(fnmatchcase(branch, pattern) for pattern in patterns)


class CandidateSearch:
    """Searches for the artifacts called `name` that were uploaded for the commit `base` or an ancestor.

    `branches` are glob patterns for the branches that record baselines.
    """

    def __init__(
        self, context: JobContext, repository: Repository, *, name: str, branches: tuple[str, ...], base: str
    ) -> None:
        self.branch = context.target_branch or branches[0]
        """The branch whose baseline is wanted."""
        self._context = context
        self._repository = repository
        self._name = name
        self._branches = branches
        self._base = base
        self._history: Iterator[str] = islice(repository.history(base), HISTORY_DEPTH)
        self._known_runs: dict[int, WorkflowRun] = {}
        # The workflows that are known to record this baseline. Only their runs are asked or waited for.
        self._recording_workflows = {context.workflow_path} if context.workflow_path else set()

    def nearest_first(self) -> Iterator[Candidate]:
        """Yields the candidates, of the nearest commit first, and of one commit the newest first.

        A candidate must not be read until `is_trusted` has approved it.
        """
        listing = self._repository.artifacts(self._name)
        first_page = list(islice(listing, PAGE_SIZE))
        if len(first_page) < PAGE_SIZE:
            yield from self._ranked(first_page)
            return
        # There may be thousands more, in no promised order. So go from commits to their workflow runs.
        listed = list(filter(self._is_candidate, first_page))
        all_expired = all(artifact.expired for artifact in listed)
        seen = set()
        for candidate in self._from_workflow_runs(listed):
            seen.add(candidate.artifact.id)
            yield candidate
            if candidate.artifact.expired and all_expired:
                return  # The baselines of earlier commits have expired before this one.
        # Only the whole list can show that there is no baseline.
        yield from self._ranked(artifact for artifact in [*first_page, *listing] if artifact.id not in seen)

    def is_trusted(self, artifact: Artifact) -> bool:
        """Returns whether a trusted event started the uploading run, and if so remembers its workflow."""
        run_id = artifact.uploader.id
        try:
            run = self._known_runs.get(run_id) or self._repository.run(run_id)
        except ApiError as error:
            # GitHub deletes old runs too. An expired artifact is only reported, never read.
            if error.status == 404 and artifact.expired:
                return True
            raise
        if run.event not in TRUSTED_EVENTS:
            return False
        self._recording_workflows.add(run.workflow_path)
        return True

    def unfinished_runs(self) -> list[WorkflowRun]:
        """Returns the unfinished workflow runs that may yet upload the base commit's baseline."""
        return [
            run
            for run in self._repository.runs(head_sha=self._base)
            if run.status != "completed" and self._may_record(run)
        ]

    def _from_workflow_runs(self, listed: list[Artifact]) -> Iterator[Candidate]:
        """Yields the nearest candidates by asking workflow runs for them. It may give up at any point."""
        if listed:
            # The workflow that records baselines need not be this job's own. The check learns which it is.
            self.is_trusted(max(listed, key=lambda artifact: artifact.recency))
        asked_in_vain = 0
        for run, commits_since in self._nearest_runs({artifact.uploader.id for artifact in listed}):
            self._known_runs[run.id] = run
            artifacts = list(filter(self._is_candidate, self._repository.artifacts_of(run.id)))
            for artifact in artifacts:
                yield Candidate(artifact, commits_since)
            if not artifacts:
                asked_in_vain += 1
            if asked_in_vain == _MAX_RUNS_WITHOUT_BASELINE:
                return

    def _nearest_runs(self, uploader_ids: set[int]) -> Iterator[tuple[WorkflowRun, list[str]]]:
        """Yields the runs that may have recorded a baseline, nearest first, with the commits after each.

        `uploader_ids` are runs that are known to have uploaded a candidate.
        """
        at_base = list(self._repository.runs(head_sha=self._base))
        for run in _newest_first(at_base):
            if run.id in uploader_ids or self._may_record(run):
                yield run, []
        by_commit: dict[str, list[WorkflowRun]] = {}
        for run in _newest_first(self._runs_before(at_base)):
            if run.head_sha != self._base and self._may_record(run):
                by_commit.setdefault(run.head_sha, []).append(run)
        if not by_commit:
            return
        walked: list[str] = []
        for commit in self._ancestry():
            for run in by_commit.pop(commit, []):
                yield run, walked.copy()
            if not by_commit:
                return
            walked.append(commit)

    def _runs_before(self, at_base: list[WorkflowRun]) -> Iterator[WorkflowRun]:
        """Yields a page of each recording workflow's latest runs, up to the time of the base's own runs."""
        period = {}
        pushed = [run.created_at for run in at_base if run.event in TRUSTED_EVENTS and not run.from_fork]
        if pushed:
            period["created"] = f"<={max(pushed).isoformat(timespec='seconds')}"
        branches = sorted({self.branch, *self._branches})
        has_patterns = any(re.search(r"[*?[]", branch) for branch in branches)
        # GitHub filters by a branch's name, but not by a pattern.
        filters = [period] if has_patterns else [{**period, "branch": branch} for branch in branches]
        for workflow in sorted(self._recording_workflows):
            for query in filters:
                try:
                    runs = self._repository.runs_of(PurePosixPath(workflow).name, **query)
                    yield from islice(runs, PAGE_SIZE)
                except ApiError as error:
                    if error.status != 404:  # GitHub may not know a workflow that is new or renamed.
                        raise

    def _ranked(self, artifacts: Iterable[Artifact]) -> Iterator[Candidate]:
        """Yields those of the artifacts that are candidates, nearest first."""
        by_commit: dict[str, list[Artifact]] = {}
        for artifact in sorted(artifacts, key=lambda artifact: artifact.recency, reverse=True):
            if self._is_candidate(artifact):
                by_commit.setdefault(artifact.uploader.head_sha, []).append(artifact)
        for artifact in by_commit.pop(self._base, []):
            yield Candidate(artifact, [])
        if not by_commit:
            return
        walked: list[str] = []
        for commit in self._ancestry():
            for artifact in by_commit.pop(commit, []):
                yield Candidate(artifact, walked.copy())
            if not by_commit:
                return
            walked.append(commit)
        if len(walked) < HISTORY_DEPTH:
            return  # That was the whole history, so the remaining commits are not ancestors.
        # In a busy repository the baseline can be further back, so ask about each remaining commit.
        for commit, remaining in by_commit.items():
            usable = [
                artifact
                for artifact in remaining
                if not artifact.expired and artifact.uploader.head_branch == self.branch
            ]
            if usable and self._is_ancestor(commit):
                for artifact in usable:
                    yield Candidate(artifact, walked)

    def _ancestry(self) -> Iterator[str]:
        """Returns the base commit and its ancestors. No page of them is fetched twice."""
        self._history, commits = tee(self._history)
        return commits

    def _is_ancestor(self, commit: str) -> bool:
        try:
            return self._repository.merge_base(commit, self._base) == commit
        except ApiError as error:
            if error.status == 404:  # A force-push has removed the commit.
                return False
            raise

    def _is_candidate(self, artifact: Artifact) -> bool:
        """Returns whether another workflow run uploaded the artifact from a baseline branch, not a fork."""
        uploader = artifact.uploader
        return (
            artifact.name == self._name
            and uploader.repository_id is not None
            and uploader.head_repository_id == uploader.repository_id
            and uploader.id != self._context.run_id
            and self._is_baseline_branch(uploader.head_branch)
        )

    def _may_record(self, run: WorkflowRun) -> bool:
        """Returns whether another workflow run is of a kind that records this baseline."""
        return (
            run.event in TRUSTED_EVENTS
            and not run.from_fork
            and run.id != self._context.run_id
            and self._is_baseline_branch(run.head_branch)
            and (run.workflow_path in self._recording_workflows or self._context.workflow_path is None)
        )

    def _is_baseline_branch(self, branch: str | None) -> bool:
        is_target = branch is not None and branch == self._context.target_branch
        return is_target or branch_matches(branch, self._branches)


def _newest_first(runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
    """Sorts runs by the start of their latest attempt, since a re-run uploads its artifact anew."""
    return sorted(runs, key=lambda run: (run.run_started_at or run.created_at, run.id), reverse=True)
