"""Finds the base commit, which is the commit that the checked-out code is a change to."""

from ai_eval.github.context import JobContext
from ai_eval.github.repository import Repository
from ai_eval.util.git import Git


def base_commit(context: JobContext, repository: Repository) -> str:
    """Returns the commit where the search for a baseline starts. On a branch, that is the job's commit."""
    if context.event.merge_group:
        return context.event.merge_group.base_sha
    pull = context.event.pull_request
    if pull is None:
        return context.commit
    checked_out = Git().ask("rev-parse", "HEAD")
    if checked_out == pull.head.sha:
        # The workflow checked out the branch itself, which lacks what its base has gained since.
        return repository.merge_base(pull.base.sha, pull.head.sha)
    # A container may have no git, or one that refuses a checkout that another user owns.
    parents = _parents_of_head() if checked_out else repository.parents(context.commit)
    if len(parents) == 2 and (checked_out == context.commit or parents[1] == pull.head.sha):
        return parents[0]
    return pull.base.sha  # The payload's base can be out of date, so it is the last resort.


def _parents_of_head() -> list[str]:
    # A shallow clone hides the parents from `git log`, but not from the commit's own text.
    header = Git().ask("cat-file", "-p", "HEAD").partition("\n\n")[0]
    return [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
