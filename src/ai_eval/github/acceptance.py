"""Reads the label with which a reviewer accepts an intended drop in scores.

The label covers only the commit that was the pull request's head when the label was added.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from ai_eval.github.client import ApiError
from ai_eval.github.context import JobContext
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Label, Pull

LABEL = "eval-accept"
_MAX_DELAY_OF_FIRST_RUN = timedelta(minutes=1)
_MAX_MERGE_GROUP_RUNS = 100


@dataclass(frozen=True)
class Acceptance:
    """Whether the label covers this run, and what the report should say about that."""

    accepted: bool = False
    note: str | None = None


def read_acceptance(
    context: JobContext, repository: Repository, commits_since: Collection[str]
) -> Acceptance:
    """Looks up whether the label covers this job's pull request or merge group.

    `commits_since` are the commits of the base that came after the baseline.
    """
    event = context.event
    try:
        if event.merge_group:
            return _merge_group_acceptance(repository, event.merge_group.head_ref, commits_since)
        if event.pull_request:
            just_added = event.action == "labeled" and _is_accept_label(event.label)
            # A re-run gets the payload of the first run, so the current labels must come from the API.
            pull = repository.pull(event.pull_request.number)
            return _commit_acceptance(repository, pull, event.pull_request.head.sha, just_added)
    except ApiError as error:
        return Acceptance(note=f"The label `{LABEL}` could not be looked up, so it does not count: {error}.")
    return Acceptance()


def _is_accept_label(label: Label | None) -> bool:
    return label is not None and label.name.lower() == LABEL


def _commit_acceptance(
    repository: Repository, pull: Pull, commit: str, just_added: bool = False
) -> Acceptance:
    if not any(map(_is_accept_label, pull.labels)):
        return Acceptance()
    if just_added:
        return Acceptance(accepted=True)
    times_added = [
        event.created_at
        for event in repository.events(pull.number)
        if event.event == "labeled" and _is_accept_label(event.label)
    ]
    if times_added and _head_commit_at(repository, pull, max(times_added)) == commit:
        return Acceptance(accepted=True)
    return Acceptance(
        note=f"The label `{LABEL}` was not added at commit `{commit[:7]}`, so it does not cover it. "
        "Remove it and add it again if it should."
    )


def _head_commit_at(repository: Repository, pull: Pull, moment: datetime) -> str | None:
    """Returns the commit that was the pull request's head at that moment, or None if that is unknown.

    A commit's dates don't say when it was pushed, so this goes by the workflow runs that the pushes started.
    """
    runs = [
        run
        for run in repository.runs(event="pull_request", branch=pull.head.ref)
        if run.head_repository and pull.head.repo and run.head_repository.id == pull.head.repo.id
        if run.created_at >= pull.created_at
    ]
    runs.sort(key=lambda run: (run.created_at, run.id))
    if earlier := [run for run in runs if run.created_at < moment]:
        return earlier[-1].head_sha
    # If a pull request is opened with the label, the label is slightly older than the first run.
    if runs and runs[0].created_at - moment < _MAX_DELAY_OF_FIRST_RUN:
        return runs[0].head_sha
    return None


def _merge_group_acceptance(repository: Repository, ref: str, commits_since: Collection[str]) -> Acceptance:
    """Accepts a merge group if the label covers any pull request in it.

    A group includes the pull requests that are ahead of it in the queue, and so also their accepted drops.
    """
    group_refs = [ref]
    if commits_since:
        recent_runs = islice(repository.runs(event="merge_group"), _MAX_MERGE_GROUP_RUNS)
        group_refs += [run.head_branch or "" for run in recent_runs if run.head_sha in commits_since]
    matches = (re.search(r"/pr-(\d+)-[0-9a-f]+$", group_ref) for group_ref in group_refs)
    distinct_numbers = dict.fromkeys(int(match[1]) for match in matches if match)
    for number in distinct_numbers:
        pull = repository.pull(number)
        if _commit_acceptance(repository, pull, pull.head.sha).accepted:
            note = f"Pull request {number} in this merge group has the label `{LABEL}`."
            return Acceptance(accepted=True, note=note)
    return Acceptance()
