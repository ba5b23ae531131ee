"""The `workflow_run` job that comments for a pull request whose own token could not.

It holds a token that can write, so it loads no project code and believes nothing that was uploaded.
"""

from dataclasses import replace

from ai_eval.github.artifacts import ArtifactNames, Contents, ExpiredError, JobRecord, fetch
from ai_eval.github.client import ApiError
from ai_eval.github.comment import REPORT_LIMIT, PullComment, Stamp
from ai_eval.github.context import Context
from ai_eval.github.publish import Report
from ai_eval.github.repository import Repository
from ai_eval.github.resources import WorkflowRun
from ai_eval.util.errors import EvalError, Problem

_DEPENDABOT = "dependabot[bot]"
_CAVEAT = (
    "> These figures are the fork's own: its code produced them, and nothing here has checked them. "
    "This comment sets no status."
)


def follow_up(context: Context, repository: Repository, names: ArtifactNames) -> str:
    """Comment if that is called for. Gives a line for the log."""
    source = context.event.workflow_run
    if source is None or source.event != "pull_request":
        message = "On `workflow_run` ai-eval runs no evals; it only comments for a `pull_request` run"
        raise EvalError(
            Problem(message, fix="Give this job the `if` of the workflow in docs/action-forks.md.")
        )
    if not source.from_fork and not (source.actor and source.actor.login == _DEPENDABOT):
        return "That run could write its own comment, so there is nothing to do."
    try:
        return _comment(context, repository, names, source)
    except ApiError as error:
        fix = "The job needs the permissions `actions: read` and `pull-requests: write`."
        raise EvalError(Problem(f"The comment could not be written: {error}", fix=fix)) from None


def _comment(context: Context, repository: Repository, names: ArtifactNames, source: WorkflowRun) -> str:
    numbers = _pulls_of(repository, source)
    if not numbers:
        return "No open pull request is at that run's commit any more, so there is nothing to do."
    contents = _result_of(repository, names, source)
    if contents is None:
        return f"That run uploaded no {names.run}, so there is nothing to do."
    # The upload may choose among the pull requests of its own branch, and no others.
    number = next((each for each in numbers if each == contents.job.pull), numbers[0])
    contents = Contents(contents.run, replace(contents.job, pull=number))
    stamp = Stamp(source.head_sha, source.id, int((source.run_started_at or source.created_at).timestamp()))
    report = Report(context, names, contents, stamp).comment(REPORT_LIMIT - len(_CAVEAT) - 4)
    if source.from_fork:
        headline, _, rest = report.partition("\n")
        report = f"{headline}\n\n{_CAVEAT}\n\n{rest.lstrip()}"
    written = PullComment(repository, number, names).write(report, stamp)
    return f"Commented on pull request {number}." if written else "The comment reports a newer run."


def _pulls_of(repository: Repository, source: WorkflowRun) -> list[int]:
    # The payload's own list of pull requests is empty for a fork.
    head = source.head_repository
    if head is None or source.head_branch is None:
        return []
    return [
        pull.number
        for pull in repository.open_pulls(head.full_name.partition("/")[0], source.head_branch)
        if pull.head.sha == source.head_sha and pull.head.repo and pull.head.repo.id == head.id
    ]


def _result_of(repository: Repository, names: ArtifactNames, source: WorkflowRun) -> Contents | None:
    artifact = next((each for each in repository.artifacts_of(source.id) if each.name == names.run), None)
    if artifact is None and source.conclusion in ("success", "skipped"):
        return None
    cause = "nothing was uploaded"
    try:
        if artifact:
            return fetch(repository, artifact)
    except ExpiredError:
        cause = "its artifact has expired"
    except EvalError as error:
        cause = error.problems[0].message
    problem = Problem(f"The workflow run left no readable result: {cause}", fix="See its log.")
    return Contents(None, JobRecord(problems=(problem,)))
