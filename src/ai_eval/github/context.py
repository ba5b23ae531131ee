"""Reads the facts about the current job from GitHub's environment variables and the event's payload."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from ai_eval.core.run import CommitId, Origin
from ai_eval.github.resources import Label, Pull, WorkflowRun
from ai_eval.util.errors import EvalError, Problem

# Only someone who can write to the repository can cause these, and they run a branch's own code.
TRUSTED_EVENTS = ("push", "schedule", "workflow_dispatch")
_REQUIRED_VARIABLES = ("GITHUB_REPOSITORY", "GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_SHA")


class MergeGroup(Struct, frozen=True):
    """An entry of a merge queue."""

    base_sha: CommitId
    base_ref: str
    head_ref: str


class _EventRepository(Struct, frozen=True):
    default_branch: str | None = None


class Event(Struct, frozen=True):
    """The fields that we read from the payload of the event that started the workflow."""

    action: str | None = None
    label: Label | None = None
    pull_request: Pull | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    repository: _EventRepository = _EventRepository()


@dataclass(frozen=True)
class JobContext:
    """The facts about the GitHub Actions job that this process runs in."""

    repository: str
    """The repository as `owner/name`."""
    event_name: str
    event: Event
    commit: str
    ref: str
    run_id: int
    workflow_path: str | None
    api_url: str
    server_url: str
    workspace: Path
    temp: Path
    output_file: Path | None
    summary_file: Path | None
    token: str = field(repr=False)

    @property
    def branch(self) -> str | None:
        """The branch that is checked out, or None for a tag or a pull request."""
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/heads/") else None

    @property
    def target_branch(self) -> str | None:
        """The branch that a pull request or a merge group would go into."""
        if self.event.merge_group:
            return self.event.merge_group.base_ref.removeprefix("refs/heads/")
        return self.event.pull_request.base.ref if self.event.pull_request else None

    @property
    def default_branch(self) -> str:
        if self.event.repository.default_branch:
            return self.event.repository.default_branch
        # A schedule's payload may lack the repository, but a schedule always runs on the default branch.
        if self.event_name == "schedule" and self.branch:
            return self.branch
        return "main"

    @property
    def records_baseline(self) -> bool:
        """Whether this job is trusted to record a baseline for its branch."""
        return self.event_name in TRUSTED_EVENTS and self.branch is not None

    @property
    def origin(self) -> Origin:
        """The commit and the branch that the run is attributed to. For a pull request, that is its head."""
        if pull := self.event.pull_request:
            return Origin(pull.head.sha, pull.head.ref, pull.number)
        return Origin(self.commit, self.branch)

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    def run_url(self, run_id: int) -> str:
        return f"{self.repository_url}/actions/runs/{run_id}"


def read_context(environment: Mapping[str, str]) -> JobContext:
    """Returns the job's context, or raises `EvalError` outside GitHub Actions."""

    def path(name: str) -> Path | None:
        return Path(environment[name]).absolute() if environment.get(name) else None

    if missing := [name for name in _REQUIRED_VARIABLES if not environment.get(name)]:
        message = f"`ai-eval github` runs inside GitHub Actions, and needs {', '.join(missing)}"
        raise EvalError(Problem(message, fix="Elsewhere, use `ai-eval run` with `--baseline`."))
    repository = _checked_variable(environment, "GITHUB_REPOSITORY", r"[\w.-]+/[\w.-]+")
    workflow = environment.get("GITHUB_WORKFLOW_REF", "").removeprefix(f"{repository}/")
    return JobContext(
        repository=repository,
        event_name=environment["GITHUB_EVENT_NAME"],
        event=_read_event(environment["GITHUB_EVENT_PATH"]),
        commit=_checked_variable(environment, "GITHUB_SHA", r"[0-9a-f]{40,64}"),
        ref=environment.get("GITHUB_REF", ""),
        run_id=int(_checked_variable(environment, "GITHUB_RUN_ID", r"[0-9]{0,20}") or 0),
        workflow_path=workflow.partition("@")[0] or None,
        api_url=(environment.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/"),
        server_url=(environment.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/"),
        workspace=path("GITHUB_WORKSPACE") or Path.cwd(),
        temp=path("RUNNER_TEMP") or Path(tempfile.gettempdir()),
        output_file=path("GITHUB_OUTPUT"),
        summary_file=path("GITHUB_STEP_SUMMARY"),
        token=environment.get("GITHUB_TOKEN", "").strip(),
    )


def _checked_variable(environment: Mapping[str, str], name: str, pattern: str) -> str:
    value = environment.get(name, "")
    if not re.fullmatch(pattern, value):
        raise EvalError(Problem(f"{name} is {value!r}, which no runner would set", fix="Do not override it."))
    return value


def _read_event(path: str) -> Event:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=Event)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        fix = "GITHUB_EVENT_PATH must name the file that the runner wrote."
        raise EvalError(Problem(f"the event's payload can't be read ({error})", path, fix=fix)) from None
