"""People's votes. A pairwise judge's are part of the run that it judged."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ai_eval.store.database import Store

Choice = Literal["left", "right", "tie"]


@dataclass(frozen=True)
class Vote:
    """Its sides are named as `Summary.side` names them."""

    suite: str
    case: str
    left: str
    right: str
    choice: Choice


@dataclass(frozen=True)
class Votes:
    store: Store

    def cast(self, ballot: str, vote: Vote) -> None:
        """A ballot counts once. Nothing is kept if one of the runs has gone."""
        now = datetime.now(UTC).isoformat()
        (left, at), (right, to) = vote.left.split("."), vote.right.split(".")
        self.store.rows(
            """INSERT OR IGNORE INTO votes SELECT ?, ?, ?, a.number, ?, b.number, ?, ?, ?
            FROM runs a, runs b WHERE a.id = ? AND b.id = ?""",
            (ballot, vote.suite, vote.case, int(at), int(to), vote.choice, now, left, right),
        )

    def of_ballot(self, ballot: str) -> Vote | None:
        return next(iter(self._where("ballot", ballot)), None)

    def of_suite(self, suite: str) -> list[Vote]:
        return self._where("suite", suite)

    def latest_suite(self) -> str | None:
        """The one with the latest vote, else the latest that a judge has seen."""
        rows = self.store.rows("SELECT suite FROM votes ORDER BY rowid DESC LIMIT 1") or self.store.rows(
            "SELECT suite FROM summaries ORDER BY judged DESC, run DESC LIMIT 1"
        )
        return rows[0][0] if rows else None

    def _where(self, column: Literal["ballot", "suite"], value: str) -> list[Vote]:
        rows = self.store.rows(
            f"""SELECT suite, case_id, a.id || '.' || left_position, b.id || '.' || right_position, choice
            FROM votes JOIN runs a ON a.number = left_run JOIN runs b ON b.number = right_run
            WHERE {column} = ?""",
            (value,),
        )
        return [Vote(*row) for row in rows]
