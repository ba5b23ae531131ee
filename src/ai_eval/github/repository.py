"""Holds every call that ai-eval makes to GitHub's API."""

from collections.abc import Iterator
from urllib.parse import quote

from ai_eval.github.client import Client, DeniedError
from ai_eval.github.resources import (
    Account,
    Artifact,
    Comment,
    Commit,
    CommitComparison,
    IssueEvent,
    Pull,
    WorkflowRun,
)


class Repository:
    """One repository on GitHub, with a method for each API call. `name` is `owner/name`."""

    def __init__(self, client: Client, name: str) -> None:
        self.sleep = client.sleep
        self._client = client
        self._root = f"/repos/{name}"

    def artifacts(self, name: str) -> Iterator[Artifact]:
        """Yields the artifacts with that name. GitHub promises no order."""
        return self._client.pages(
            f"{self._root}/actions/artifacts", Artifact, list_key="artifacts", name=name
        )

    def artifacts_of(self, run_id: int) -> list[Artifact]:
        """Returns the artifacts of one workflow run, newest first."""
        path = f"{self._root}/actions/runs/{run_id}/artifacts"
        listed = self._client.pages(path, Artifact, list_key="artifacts")
        return sorted(listed, key=lambda artifact: artifact.recency, reverse=True)

    def download(self, artifact: Artifact, limit: int) -> bytes:
        return self._client.download(f"{self._root}/actions/artifacts/{artifact.id}/zip", limit)

    def run(self, run_id: int) -> WorkflowRun:
        return self._client.request("GET", f"{self._root}/actions/runs/{run_id}", WorkflowRun)

    def runs(self, **query: str) -> Iterator[WorkflowRun]:
        return self._client.pages(
            f"{self._root}/actions/runs", WorkflowRun, list_key="workflow_runs", **query
        )

    def runs_of(self, workflow_file: str, **query: str) -> Iterator[WorkflowRun]:
        """Yields the runs of the workflow with that file name, newest first."""
        path = f"{self._root}/actions/workflows/{quote(workflow_file)}/runs"
        return self._client.pages(path, WorkflowRun, list_key="workflow_runs", **query)

    def history(self, commit: str) -> Iterator[str]:
        """Yields the commit and then its ancestors, nearest first."""
        commits = self._client.pages(f"{self._root}/commits", Commit, sha=commit)
        return (ancestor.sha for ancestor in commits)

    def parents(self, commit: str) -> list[str]:
        found = self._client.request("GET", f"{self._root}/git/commits/{commit}", Commit)
        return [parent.sha for parent in found.parents]

    def merge_base(self, one: str, other: str) -> str:
        path = f"{self._root}/compare/{one}...{other}?per_page=1"
        return self._client.request("GET", path, CommitComparison).merge_base_commit.sha

    def pull(self, number: int) -> Pull:
        return self._client.request("GET", f"{self._root}/pulls/{number}", Pull)

    def open_pulls(self, owner: str, branch: str) -> Iterator[Pull]:
        return self._client.pages(f"{self._root}/pulls", Pull, state="open", head=f"{owner}:{branch}")

    def events(self, number: int) -> Iterator[IssueEvent]:
        return self._client.pages(f"{self._root}/issues/{number}/events", IssueEvent)

    def comments(self, number: int) -> Iterator[Comment]:
        return self._client.pages(f"{self._root}/issues/{number}/comments", Comment)

    def add_comment(self, number: int, body: str) -> Comment:
        return self._client.request("POST", f"{self._root}/issues/{number}/comments", Comment, {"body": body})

    def edit_comment(self, comment: Comment, body: str) -> Comment:
        path = f"{self._root}/issues/comments/{comment.id}"
        return self._client.request("PATCH", path, Comment, {"body": body})

    def token_owner(self) -> str | None:
        """Returns the login of a personal token's owner, or None for a workflow's or an app's token."""
        try:
            return self._client.request("GET", "/user", Account).login
        except DeniedError:
            return None
