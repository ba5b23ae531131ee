"""The stored summaries of each suite of a run, so that lists and charts need not read its trials."""

import sqlite3
from collections import Counter
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from ai_eval.core.findings import is_below
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, Verdict
from ai_eval.gate.blame import blamed_metrics
from ai_eval.gate.causes import Cause, causes, verdict_of

Kind = Literal["run", "controls", "regrade"]
ALTERED = "This run was altered before it was uploaded: `ai-eval verify` on its file says how."
"""The note that a run gets when its upload does not match its records."""


class Mean(Struct, frozen=True):
    """One metric's mean, with its threshold."""

    key: str
    mean: float | None
    threshold: float


class SuiteSummary(Struct, frozen=True):
    """One variant of one suite in one run."""

    run: str
    position: int
    suite: str
    variant: str | None
    started: datetime
    seconds: float
    verdict: str | None
    commit: str | None
    branch: str | None
    pull_request: int | None
    cases: int
    planned: int
    """The number of trials before any recheck."""
    subject_digest: str
    served: list[str]
    """Up to three of the models that the provider said had answered."""
    means: list[Mean]
    kind: Kind = "run"
    own_verdict: str | None = None
    """The verdict on this suite alone, where `verdict` is that on the whole run."""
    blamed: list[str] = []
    """The keys of the metrics that made the run red."""
    altered: bool = False

    @property
    def side(self) -> str:
        """The name of this variant and run in a comparison or a vote."""
        return f"{self.run}.{self.position}"


class Tally(Struct, frozen=True, omit_defaults=True):
    """How each case did. Errors are no evidence, and are left out."""

    steady: list[str] = []
    """The cases that passed every trial."""
    others: dict[str, tuple[int, int]] = {}
    """The number of passes and of trials, for each other case."""
    preferred: dict[str, float] = {}
    """The pairwise judge's grade, against the first variant."""


def write_summaries(database: sqlite3.Connection, number: int, run: Run) -> None:
    """Stores a summary and a tally for each suite of the run, whose row has this number."""
    deciding = [cause for cause in causes(run) if not cause.excused] if run.verdict else []
    for position, suite in enumerate(run.suites):
        tally = _tally(suite) if run.finished else Tally()
        summary = _summary(run, position, suite, deciding)
        row = (
            number,
            position,
            suite.name,
            run.is_whole,
            bool(tally.preferred),
            run.origin.branch,
            run.origin.commit,
            msgspec.json.encode(summary),
            msgspec.json.encode(tally),
        )
        database.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _summary(run: Run, position: int, suite: SuiteResult, deciding: list[Cause]) -> SuiteSummary:
    own_causes = [cause for cause in deciding if _concerns(cause, suite)]
    own_verdict: Verdict | None = verdict_of(own_causes) if deciding else run.verdict
    blamed = blamed_metrics(run, suite, deciding)
    return SuiteSummary(
        run=run.id,
        position=position,
        suite=suite.name,
        variant=suite.variant,
        started=run.started,
        seconds=run.seconds,
        verdict=run.verdict,
        commit=run.origin.commit,
        branch=run.origin.branch,
        pull_request=run.origin.pull_request,
        cases=len(suite.cases),
        planned=len(suite.cases) * suite.repeats,
        subject_digest=suite.subject_digest,
        served=sorted({model for trial in suite.trials for model in trial.served})[:3],
        means=[Mean(metric.key, metric.mean, metric.threshold) for metric in suite.metrics],
        kind=_kind(run),
        own_verdict=own_verdict,
        blamed=[metric.key for metric in suite.metrics if metric.key in blamed],
        altered=ALTERED in run.notes,
    )


def _concerns(cause: Cause, suite: SuiteResult) -> bool:
    """Tells whether the suite has a part in one cause of its run's verdict."""
    if cause.suite:
        return cause.suite is suite
    if cause.kind in ("errors", "mostly_errors"):
        return suite.gate and any(trial.error for trial in suite.trials)
    return cause.kind != "gone"


def _kind(run: Run) -> Kind:
    if run.controls:
        return "controls"
    return "regrade" if run.source else "run"


def _tally(suite: SuiteResult) -> Tally:
    thresholds = {metric.key: metric.threshold for metric in suite.metrics}
    trials: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    for trial in suite.trials:
        passes = [
            not (score.flagged or is_below(score.grade, thresholds.get(score.key, 0)))
            for score in trial.scores
            if score.grade is not None
        ]
        if passes and not trial.error:
            trials[trial.case] += 1
            if not all(passes):
                failures[trial.case] += 1
    return Tally(
        steady=[id for id in trials if id not in failures],
        others={id: (trials[id] - failed, trials[id]) for id, failed in failures.items()},
        preferred={
            trial.case: score.grade
            for trial in suite.preferences
            for score in trial.scores
            if score.grade is not None and not score.error
        },
    )
