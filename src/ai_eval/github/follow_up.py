"""The follow-up job, which comments on a pull request whose own job had a read-only token.

It runs on the `workflow_run` event with a token that can write. So it loads no project code, and it treats
everything that the pull request's job uploaded as untrusted.
"""

from dataclasses import replace

from ai_eval.github.artifacts import (
    ArtifactContents,
    ArtifactExpiredError,
    ArtifactNames,
    JobRecord,
    fetch_contents,
)
from ai_eval.github.client import ApiError
from ai_eval.github.comment import REPORT_LIMIT, PullComment, RunStamp
from ai_eval.github.context import JobContext
from ai_eval.github.publish import JobReport
from ai_eval.github.repository import Repository
from ai_eval.github.resources import WorkflowRun
from ai_eval.util.errors import EvalError, Problem

_DEPENDABOT = "dependabot[bot]"
_FORK_CAVEAT = (
    "> These figures are the fork's own: its code produced them, and nothing here has checked them. "
    "This comment sets no status."
)


def follow_up(context: JobContext, repository: Repository, names: ArtifactNames) -> str:
    """Writes the comment for the workflow run that has just ended, if it needs one. Returns a log line."""
    workflow_run = context.event.workflow_run
    if workflow_run is None or workflow_run.event != "pull_request":
        message = "On `workflow_run` ai-eval runs no evals; it only comments for a `pull_request` run"
        raise EvalError(
            Problem(message, fix="Give this job the `if` of the workflow in docs/guides/action-forks.md.")
        )
    from_dependabot = workflow_run.actor is not None and workflow_run.actor.login == _DEPENDABOT
    if not workflow_run.from_fork and not from_dependabot:
        return "That run could write its own comment, so there is nothing to do."
    try:
        return _write_comment(context, repository, names, workflow_run)
    except ApiError as error:
        fix = "The job needs the permissions `actions: read` and `pull-requests: write`."
        raise EvalError(Problem(f"The comment could not be written: {error}", fix=fix)) from None


def _write_comment(
    context: JobContext, repository: Repository, names: ArtifactNames, workflow_run: WorkflowRun
) -> str:
    numbers = _open_pull_numbers(repository, workflow_run)
    if not numbers:
        return "No open pull request is at that run's commit any more, so there is nothing to do."
    contents = _fetch_result(repository, names, workflow_run)
    if contents is None:
        return f"That run uploaded no {names.run}, so there is nothing to do."
    # The upload is untrusted, so the pull request that it names counts only if GitHub lists it too.
    claimed = contents.job.pull
    number = claimed if claimed is not None and claimed in numbers else numbers[0]
    contents = ArtifactContents(contents.run, replace(contents.job, pull=number))
    started = workflow_run.run_started_at or workflow_run.created_at
    stamp = RunStamp(workflow_run.head_sha, run_id=workflow_run.id, started=int(started.timestamp()))
    caveat = f"\n\n{_FORK_CAVEAT}\n\n"
    report = JobReport(context, names, contents, stamp).comment(REPORT_LIMIT - len(caveat))
    if workflow_run.from_fork:
        headline, _, rest = report.partition("\n")
        report = headline + caveat + rest.lstrip()
    written = PullComment(repository, number, names).write(report, stamp)
    return f"Commented on pull request {number}." if written else "The comment reports a newer run."


def _open_pull_numbers(repository: Repository, workflow_run: WorkflowRun) -> list[int]:
    """Returns the open pull requests whose head is the run's commit. For a fork, the payload lists none."""
    head = workflow_run.head_repository
    if head is None or workflow_run.head_branch is None:
        return []
    owner = head.full_name.partition("/")[0]
    return [
        pull.number
        for pull in repository.open_pulls(owner, workflow_run.head_branch)
        if pull.head.sha == workflow_run.head_sha and pull.head.repo and pull.head.repo.id == head.id
    ]


def _fetch_result(
    repository: Repository, names: ArtifactNames, workflow_run: WorkflowRun
) -> ArtifactContents | None:
    """Returns what the comment should report, or None if the run neither failed nor uploaded a result."""
    artifacts = repository.artifacts_of(workflow_run.id)
    artifact = next((artifact for artifact in artifacts if artifact.name == names.run), None)
    if artifact is None:
        if workflow_run.conclusion in ("success", "skipped"):
            return None
        return _unreadable_result("nothing was uploaded")
    try:
        return fetch_contents(repository, artifact)
    except ArtifactExpiredError:
        return _unreadable_result("its artifact has expired")
    except EvalError as error:
        return _unreadable_result(error.problems[0].message)


def _unreadable_result(cause: str) -> ArtifactContents:
    problem = Problem(f"The workflow run left no readable result: {cause}", fix="See its log.")
    return ArtifactContents(None, JobRecord(problems=(problem,)))
