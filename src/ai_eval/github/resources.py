"""The fields that we read of GitHub's objects, in API replies and in event payloads alike."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from ai_eval.core.run import Moment

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}(?![\s\S])")]
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class RepositoryRef(Struct, frozen=True):
    id: int = 0
    full_name: str = ""


class Label(Struct, frozen=True):
    name: str


class Tip(Struct, frozen=True):
    """One side of a pull request. Its repository is null once a fork is deleted."""

    sha: Sha
    ref: str = ""
    repo: RepositoryRef | None = None


class Pull(Struct, frozen=True):
    number: int
    head: Tip
    base: Tip
    labels: tuple[Label, ...] = ()
    created_at: Moment = LONG_AGO


class IssueEvent(Struct, frozen=True):
    event: str = ""
    created_at: Moment = LONG_AGO
    label: Label | None = None
    actor: User | None = None


class Comment(Struct, frozen=True):
    id: int
    user: User | None = None
    body: str = ""


class WorkflowRun(Struct, frozen=True):
    id: int
    event: str
    head_sha: Sha
    head_branch: str | None = None
    status: str | None = None
    conclusion: str | None = None
    path: str = ""
    created_at: Moment = LONG_AGO
    run_started_at: Moment | None = None
    actor: User | None = None
    repository: RepositoryRef | None = None
    head_repository: RepositoryRef | None = None

    @property
    def from_fork(self) -> bool:
        return not (self.repository and self.head_repository) or self.head_repository.id != self.repository.id

    @property
    def workflow_path(self) -> str:
        return self.path.partition("@")[0]


class Uploader(Struct, frozen=True):
    """What an artifact says of the workflow run that uploaded it."""

    id: int = 0
    repository_id: int | None = None
    head_repository_id: int | None = None
    head_branch: str | None = None
    head_sha: str = ""


class Artifact(Struct, frozen=True):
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
        return self.created_at or LONG_AGO, self.id


class Commit(Struct, frozen=True):
    sha: Sha
    parents: tuple["Commit", ...] = ()


class CommitComparison(Struct, frozen=True):
    merge_base_commit: Commit
