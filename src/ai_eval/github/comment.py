"""Creates and updates the single comment that each use of the Action keeps on a pull request.

The comment starts with a hidden marker, which names the use of the Action and the run that it reports.
"""

import re
from dataclasses import dataclass

from ai_eval.github.artifacts import ArtifactNames
from ai_eval.github.client import ATTEMPTS, ApiError, UnavailableError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Comment

# GitHub allows 65,536 characters in a comment. The difference is room for the marker.
REPORT_LIMIT = 64_500
WORKFLOW_BOT = "github-actions[bot]"


@dataclass(frozen=True)
class RunStamp:
    """Identifies the workflow run that a comment reports. `started` is in seconds since 1970."""

    commit: str
    run_id: int
    started: int


@dataclass(frozen=True)
class PullComment:
    """The comment of one use of the Action on the pull request with the number `pull`."""

    repository: Repository
    pull: int
    names: ArtifactNames

    def write(self, report: str, stamp: RunStamp) -> bool:
        """Creates or updates the comment. Returns False, and leaves it, if it already reports a newer run."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return self._write_once(report, stamp)
            except _RetryWriteError:
                self.repository.sleep(2**attempt)
        try:
            return self._write_once(report, stamp)
        except _RetryWriteError as error:
            raise error.cause from None

    def _write_once(self, report: str, stamp: RunStamp) -> bool:
        existing = self._find_existing()
        if existing is None:
            self._create(report, stamp)
            return True
        comment, existing_stamp = existing
        if self._is_newer(existing_stamp, than=stamp):
            return False
        self._update(comment, report, stamp)
        return True

    def _create(self, report: str, stamp: RunStamp) -> None:
        try:
            comment = self.repository.add_comment(self.pull, self._body(report, stamp, app=None))
            # An app's token can't ask GitHub who owns it. So the app's login goes into the marker,
            # by which a later run recognizes the comment.
            if app := _app_author(comment):
                self.repository.edit_comment(comment, self._body(report, stamp, app))
        except UnavailableError as error:  # The comment may have been created all the same.
            raise _RetryWriteError(error) from None

    def _update(self, comment: Comment, report: str, stamp: RunStamp) -> None:
        try:
            self.repository.edit_comment(comment, self._body(report, stamp, _app_author(comment)))
        except ApiError as error:
            if error.status == 404:  # Someone has deleted the comment since it was found.
                raise _RetryWriteError(error) from None
            raise

    def _body(self, report: str, stamp: RunStamp, app: str | None) -> str:
        fields = f"commit={stamp.commit} run={stamp.run_id} started={stamp.started}"
        if app:
            fields += f" by={app}"
        return f"<!-- ai-eval{self.names.suffix} {fields} -->\n{report}"

    def _find_existing(self) -> tuple[Comment, RunStamp] | None:
        """Returns the comment of an earlier run. Anyone can copy a marker, so the author counts too."""
        marker = re.compile(
            rf"<!-- ai-eval{re.escape(self.names.suffix)} commit=(?P<commit>\w+) "
            r"run=(?P<run>\d{1,20}) started=(?P<started>\d{1,20})(?: by=(?P<app>\S+))? -->"
        )
        marked = [
            (comment, comment.user.login, match)
            for comment in self.repository.comments(self.pull)
            if comment.user and (match := marker.match(comment.body))
        ]
        if not marked:
            return None
        own_login = self.repository.token_owner() or WORKFLOW_BOT
        for comment, author, match in marked:
            signed_by_its_app = match["app"] is not None and match["app"] == _app_author(comment)
            if author == own_login or signed_by_its_app:
                return comment, RunStamp(
                    match["commit"], run_id=int(match["run"]), started=int(match["started"])
                )
        return None

    def _is_newer(self, stamp: RunStamp, than: RunStamp) -> bool:
        """Compares two runs. Of two commits, the pull request's current head counts as the newer one."""
        if stamp.commit == than.commit:
            return stamp.started > than.started
        head = self.repository.pull(self.pull).head.sha
        if head in (stamp.commit, than.commit):
            return stamp.commit == head
        return stamp.run_id > than.run_id


class _RetryWriteError(Exception):
    """A write failed in such a way that the comment must be looked up again before the next attempt."""

    def __init__(self, cause: ApiError) -> None:
        self.cause = cause


def _app_author(comment: Comment) -> str | None:
    """Returns the login of the GitHub App that wrote the comment, unless that is the workflow's own bot."""
    user = comment.user
    if user and user.type == "Bot" and user.login != WORKFLOW_BOT:
        return user.login
    return None
