"""GitHub's objects as they appear in API replies and event payloads, with only the fields that we read."""

from datetime import UTC, datetime

from msgspec import Struct

from ai_eval.core.run import CommitId, Moment

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
"""Stands in for a missing time, so that the object sorts as the oldest."""


class Account(Struct, frozen=True):
    """A GitHub account. Its `type` is "Bot" for an app."""

    login: str
    type: str = "User"


class RepositoryRef(Struct, frozen=True):
    """A repository as another object refers to it."""

    id: int = 0
    full_name: str = ""


class Label(Struct, frozen=True):
    """A label on a pull request."""

    name: str


class PullBranch(Struct, frozen=True):
    """The head or the base of a pull request. `repo` is None if it was a fork that has been deleted."""

    sha: CommitId
    ref: str = ""
    repo: RepositoryRef | None = None


class Pull(Struct, frozen=True):
    """A pull request."""

    number: int
    head: PullBranch
    base: PullBranch
    labels: tuple[Label, ...] = ()
    created_at: Moment = LONG_AGO


class IssueEvent(Struct, frozen=True):
    """Something that happened to a pull request, such as the adding of a label."""

    event: str = ""
    created_at: Moment = LONG_AGO
    label: Label | None = None
    actor: Account | None = None


class Comment(Struct, frozen=True):
    """A comment in a pull request's conversation."""

    id: int
    user: Account | None = None
    body: str = ""


class WorkflowRun(Struct, frozen=True):
    """One run of a GitHub Actions workflow."""

    id: int
    event: str
    head_sha: CommitId
    head_branch: str | None = None
    status: str | None = None
    conclusion: str | None = None
    path: str = ""
    created_at: Moment = LONG_AGO
    run_started_at: Moment | None = None
    actor: Account | None = None
    repository: RepositoryRef | None = None
    head_repository: RepositoryRef | None = None

    @property
    def from_fork(self) -> bool:
        """Whether the code came from another repository. An unknown repository counts as a fork."""
        if self.repository is None or self.head_repository is None:
            return True
        return self.head_repository.id != self.repository.id

    @property
    def workflow_path(self) -> str:
        """The path of the workflow's file, without the `@ref` that may follow it."""
        return self.path.partition("@")[0]


class Uploader(Struct, frozen=True):
    """The workflow run that uploaded an artifact, as the artifact describes it."""

    id: int = 0
    repository_id: int | None = None
    head_repository_id: int | None = None
    head_branch: str | None = None
    head_sha: str = ""


class Artifact(Struct, frozen=True):
    """A zip file that a workflow run uploaded."""

    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    created_at: Moment | None = None
    workflow_run: Uploader | None = None

    @property
    def uploader(self) -> Uploader:
        return self.workflow_run or Uploader()

    @property
    def recency(self) -> tuple[datetime, int]:
        """A sort key that is greater for a newer artifact."""
        return self.created_at or LONG_AGO, self.id


class Commit(Struct, frozen=True):
    """A commit and its direct parents."""

    sha: CommitId
    parents: tuple["Commit", ...] = ()


class CommitComparison(Struct, frozen=True):
    """GitHub's comparison of two commits."""

    merge_base_commit: Commit
