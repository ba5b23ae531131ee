"""The one comment that each use of the Action keeps on a pull request."""

import re
from dataclasses import dataclass

from ai_eval.github.artifacts import ArtifactNames
from ai_eval.github.client import ATTEMPTS, ApiError, UnavailableError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Comment

# GitHub takes 65,536 characters; the rest is room for the marker.
REPORT_LIMIT = 64_500
WORKFLOW_BOT = "github-actions[bot]"


@dataclass(frozen=True)
class Stamp:
    """Which run a comment reports. `started` is in seconds since 1970."""

    commit: str
    run_id: int
    started: int


@dataclass(frozen=True)
class PullComment:
    repository: Repository
    pull: int
    names: ArtifactNames

    def write(self, report: str, stamp: Stamp) -> bool:
        """Create or update the comment. False when it already reports a newer run."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return self._write_once(report, stamp)
            except _LookAgainError:
                self.repository.sleep(2**attempt)
        try:
            return self._write_once(report, stamp)
        except _LookAgainError as again:
            raise again.cause from None

    def _write_once(self, report: str, stamp: Stamp) -> bool:
        found = self._find()
        if found and self._is_newer(found[1], stamp):
            return False
        try:
            if found:
                comment = found[0]
                self.repository.edit_comment(comment, self._body(report, stamp, _app_of(comment)))
            else:
                comment = self.repository.add_comment(self.pull, self._body(report, stamp, None))
                if app := _app_of(comment):
                    self.repository.edit_comment(comment, self._body(report, stamp, app))
        except ApiError as error:
            deleted_meanwhile = found and error.status == 404
            may_have_landed = not found and isinstance(error, UnavailableError)
            if deleted_meanwhile or may_have_landed:
                raise _LookAgainError(error) from None
            raise
        return True

    def _body(self, report: str, stamp: Stamp, app: str | None) -> str:
        # An app's token can't ask whose it is, so its comment is signed with the author that GitHub gave it.
        signature = f" by={app}" if app else ""
        fields = f"commit={stamp.commit} run={stamp.run_id} started={stamp.started}{signature}"
        return f"<!-- ai-eval{self.names.key} {fields} -->\n{report}"

    def _find(self) -> tuple[Comment, Stamp] | None:
        marker = re.compile(
            rf"<!-- ai-eval{re.escape(self.names.key)} "
            r"commit=(\w+) run=(\d{1,20}) started=(\d{1,20})(?: by=(\S+))? -->"
        )
        marked = [
            (comment, comment.user.login, match)
            for comment in self.repository.comments(self.pull)
            if comment.user and (match := marker.match(comment.body))
        ]
        owner = self.repository.token_owner() if marked else None
        for comment, author, match in marked:
            if author == (owner or WORKFLOW_BOT) or (match[4] and match[4] == _app_of(comment)):
                return comment, Stamp(match[1], int(match[2]), int(match[3]))
        return None

    def _is_newer(self, theirs: Stamp, ours: Stamp) -> bool:
        if theirs.commit == ours.commit:
            return theirs.started > ours.started
        head = self.repository.pull(self.pull).head.sha
        return (theirs.commit == head, theirs.run_id) > (ours.commit == head, ours.run_id)


class _LookAgainError(Exception):
    def __init__(self, cause: ApiError) -> None:
        self.cause = cause


def _app_of(comment: Comment) -> str | None:
    user = comment.user
    return user.login if user and user.type == "Bot" and user.login != WORKFLOW_BOT else None
