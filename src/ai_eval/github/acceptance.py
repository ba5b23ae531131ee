"""The label that accepts an intended drop, for the one commit at which it was added."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from ai_eval.github.client import ApiError
from ai_eval.github.context import Context
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Label, Pull

LABEL = "eval-accept"
_OPENING = timedelta(minutes=1)
_RECENT_GROUPS = 100


@dataclass(frozen=True)
class Acceptance:
    accepted: bool = False
    note: str | None = None


def read_acceptance(context: Context, repository: Repository, commits_since: Collection[str]) -> Acceptance:
    """`commits_since` are the base's commits that the baseline lacks."""
    event = context.event
    try:
        if event.merge_group:
            return _of_merge_group(repository, event.merge_group.head_ref, commits_since)
        if event.pull_request:
            just_added = event.action == "labeled" and _is_ours(event.label)
            # A re-run replays the old payload, so the labels come from the API.
            pull = repository.pull(event.pull_request.number)
            return _of_commit(repository, pull, event.pull_request.head.sha, just_added)
    except ApiError as error:
        return Acceptance(note=f"The label `{LABEL}` could not be looked up, so it does not count: {error}.")
    return Acceptance()


def _is_ours(label: Label | None) -> bool:
    return label is not None and label.name.lower() == LABEL


def _of_commit(repository: Repository, pull: Pull, commit: str, just_added: bool = False) -> Acceptance:
    if not any(map(_is_ours, pull.labels)):
        return Acceptance()
    if just_added:
        return Acceptance(accepted=True)
    events = repository.events(pull.number)
    added = [event.created_at for event in events if event.event == "labeled" and _is_ours(event.label)]
    if added and _head_at(repository, pull, max(added)) == commit:
        return Acceptance(accepted=True)
    return Acceptance(
        note=f"The label `{LABEL}` was not added at commit `{commit[:7]}`, so it does not cover it. "
        "Remove it and add it again if it should."
    )


def _head_at(repository: Repository, pull: Pull, moment: datetime) -> str | None:
    """The pull request's head at that moment.

    A commit's own dates say nothing of when it was pushed; the workflow runs that pushes start do.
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
    # A pull request that is opened with the label has it a moment before its first run.
    return runs[0].head_sha if runs and runs[0].created_at - moment < _OPENING else None


def _of_merge_group(repository: Repository, ref: str, commits_since: Collection[str]) -> Acceptance:
    # A group holds the pull requests ahead of it too, and so any drop that was accepted for them.
    refs = [ref]
    if commits_since:
        recent = islice(repository.runs(event="merge_group"), _RECENT_GROUPS)
        refs += [run.head_branch or "" for run in recent if run.head_sha in commits_since]
    matches = (re.search(r"/pr-(\d+)-[0-9a-f]+$", each) for each in refs)
    for number in dict.fromkeys(int(match[1]) for match in matches if match):
        pull = repository.pull(number)
        if _of_commit(repository, pull, pull.head.sha).accepted:
            return Acceptance(True, f"Pull request {number} in this merge group has the label `{LABEL}`.")
    return Acceptance()
