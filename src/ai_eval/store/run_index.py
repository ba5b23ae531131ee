"""Answers questions about many runs at once, from their summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from ai_eval.store.database import Store, run_state
from ai_eval.store.summaries import SuiteSummary, Tally, write_summaries

_SUMMARY = msgspec.json.Decoder(SuiteSummary)
_IS_REGRADE = "json_extract(CAST(summary AS TEXT), '$.kind') = 'regrade'"
_IS_ALTERED = """(SELECT json_extract(CAST(summary AS TEXT), '$.altered') FROM summaries
    WHERE run = number AND position = 0)"""
_MATCHING = f"""FROM runs
    WHERE (:state IS NULL OR :state = iif(finished, iif({_IS_ALTERED}, 'altered', verdict), 'unfinished'))
    AND (:suite IS NULL OR number IN (SELECT run FROM summaries WHERE suite = :suite))
    AND (:text IS NULL OR instr(id, :text) OR number IN (
        SELECT run FROM summaries WHERE instr(lower(branch), lower(:text)) OR instr(revision, :text) = 1))"""


@dataclass(frozen=True)
class RunListing:
    """A run, as the dashboard lists it."""

    id: str
    started: datetime
    state: str
    trials: int
    suites: list[SuiteSummary]


@dataclass(frozen=True)
class RunIndex:
    """The queries behind the dashboard's lists and charts. None of them reads a trial."""

    store: Store

    def catch_up(self) -> None:
        """Summarises the runs that an older release stored with no summary, or without a suite's verdict."""
        query = """SELECT number, id FROM runs WHERE NOT EXISTS (SELECT 1 FROM summaries WHERE run = number
            AND (NOT finished OR json_type(CAST(summary AS TEXT), '$.own_verdict') NOT NULL))"""
        for number, id in self.store.rows(query):
            if run := self.store.get(id):
                with self.store.transaction() as database:
                    write_summaries(database, number, run)

    def entries(
        self, offset: int, limit: int, *, state: str | None, suite: str | None, text: str | None
    ) -> tuple[list[RunListing], int]:
        """Returns a page of the matching runs, the newest first, and how many match in all."""
        values = {"state": state, "suite": suite, "text": text, "limit": limit, "offset": offset}
        ((total,),) = self.store.rows(f"SELECT count(*) {_MATCHING}", values)
        ids = self.store.rows(
            f"SELECT id {_MATCHING} ORDER BY started DESC, number DESC LIMIT :limit OFFSET :offset", values
        )
        return [entry for (id,) in ids if (entry := self.entry(id))], total

    def entry(self, id: str) -> RunListing | None:
        # Asked first: a run that ends meanwhile is then seen as finished, and never as interrupted.
        is_running = self.store.is_claimed(id)
        rows = self.store.rows(
            """SELECT number, started, finished, verdict, (SELECT count(*) FROM trials WHERE run = number)
            FROM runs WHERE id = ?""",
            (id,),
        )
        if not rows:
            return None
        number, started, finished, verdict, trials = rows[0]
        state = run_state(finished, verdict, is_running)
        suites = self._summaries("run = ? ORDER BY position", (number,))
        return RunListing(id, datetime.fromisoformat(started), state, trials, suites)

    def latest(self) -> list[tuple[list[SuiteSummary], int]]:
        """Returns the variants in each suite's newest run of all its cases, and its number of runs."""
        rows = self.store.rows(
            "SELECT suite, count(DISTINCT run) FROM summaries GROUP BY suite ORDER BY suite"
        )
        newest = f"""suite = :suite AND run = (
            SELECT run FROM summaries JOIN runs ON run = number WHERE suite = :suite
            ORDER BY whole DESC, {_IS_REGRADE}, started DESC LIMIT 1) ORDER BY position"""
        latest = [(self._summaries(newest, {"suite": suite}), runs) for suite, runs in rows]
        return [(variants, runs) for variants, runs in latest if variants]  # A run may be pruned meanwhile.

    def recent(self, limit: int) -> list[SuiteSummary]:
        """Returns the summaries of finished runs, the newest first."""
        return self._summaries("finished ORDER BY started DESC, run DESC, position LIMIT ?", (limit,))

    def suite_names(self) -> list[str]:
        return [name for (name,) in self.store.rows("SELECT DISTINCT suite FROM summaries ORDER BY suite")]

    def branches(self, suite: str) -> list[str]:
        """Returns the branches that the suite ran on, those with the most runs first."""
        rows = self.store.rows(
            """SELECT branch FROM summaries WHERE suite = ? AND whole AND branch NOT NULL
            GROUP BY branch ORDER BY count(*) DESC, branch LIMIT 100""",
            (suite,),
        )
        return [branch for (branch,) in rows]

    def history(
        self, suite: str, runs: int, branch: str | None = None, judged: bool = False, regrades: bool = True
    ) -> list[SuiteSummary]:
        """Returns the summaries of a suite's newest runs of all its cases, the oldest first."""
        return self._summaries(
            f"""suite = :suite AND run IN (
                SELECT run FROM summaries JOIN runs ON run = number
                WHERE suite = :suite AND whole AND judged >= :judged AND (:branch IS NULL OR branch = :branch)
                    AND (:regrades OR NOT {_IS_REGRADE})
                GROUP BY run ORDER BY started DESC, run DESC LIMIT :runs)
            ORDER BY started, run, position""",
            {"suite": suite, "runs": runs, "branch": branch, "judged": judged, "regrades": regrades},
        )

    def tally(self, summary: SuiteSummary) -> Tally:
        rows = self.store.rows(
            "SELECT tally FROM summaries JOIN runs ON run = number WHERE id = ? AND position = ?",
            (summary.run, summary.position),
        )
        return msgspec.json.decode(rows[0][0], type=Tally) if rows else Tally()

    def stamp(self, id: str) -> tuple[Any, ...] | None:
        """Returns a cache key for a finished run, which differs if its id is used again; else None."""
        rows = self.store.rows(
            "SELECT id, number, started, length(document) FROM runs WHERE id = ? AND finished", (id,)
        )
        return rows[0] if rows else None

    def _summaries(self, condition: str, values: Sequence[Any] | dict[str, Any]) -> list[SuiteSummary]:
        rows = self.store.rows(
            f"SELECT summary FROM summaries JOIN runs ON run = number WHERE {condition}", values
        )
        return [_SUMMARY.decode(summary) for (summary,) in rows]
