"""The votes that people cast on the dashboard. A pairwise judge's grades are stored with their run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ai_eval.store.database import Store

VotedSide = Literal["left", "right", "tie"]


@dataclass(frozen=True)
class Vote:
    """A choice between two outputs for one case. `left` and `right` are values of `SuiteSummary.side`."""

    suite: str
    case: str
    left: str
    right: str
    choice: VotedSide


@dataclass(frozen=True)
class Votes:
    """The table of votes."""

    store: Store

    def cast(self, ballot: str, vote: Vote) -> None:
        """Stores the vote, unless its ballot was used before or one of its runs has been removed."""
        now = datetime.now(UTC).isoformat()
        left_run, left_position = vote.left.split(".")
        right_run, right_position = vote.right.split(".")
        self.store.rows(
            """INSERT OR IGNORE INTO votes SELECT ?, ?, ?, a.number, ?, b.number, ?, ?, ?
            FROM runs a, runs b WHERE a.id = ? AND b.id = ?""",
            (
                ballot,
                vote.suite,
                vote.case,
                int(left_position),
                int(right_position),
                vote.choice,
                now,
                left_run,
                right_run,
            ),
        )

    def of_ballot(self, ballot: str) -> Vote | None:
        return next(iter(self._where("ballot", ballot)), None)

    def of_suite(self, suite: str) -> list[Vote]:
        return self._where("suite", suite)

    def latest_suite(self) -> str | None:
        """Returns the suite with the latest vote, or else the latest suite that a judge has compared."""
        rows = self.store.rows("SELECT suite FROM votes ORDER BY rowid DESC LIMIT 1")
        if not rows:
            rows = self.store.rows("SELECT suite FROM summaries ORDER BY judged DESC, run DESC LIMIT 1")
        return rows[0][0] if rows else None

    def _where(self, column: Literal["ballot", "suite"], value: str) -> list[Vote]:
        rows = self.store.rows(
            f"""SELECT suite, case_id, a.id || '.' || left_position, b.id || '.' || right_position, choice
            FROM votes JOIN runs a ON a.number = left_run JOIN runs b ON b.number = right_run
            WHERE {column} = ?""",
            (value,),
        )
        return [Vote(*row) for row in rows]
