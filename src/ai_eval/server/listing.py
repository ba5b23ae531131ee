"""Describes runs for lists, from the store's summaries, without reading their cases."""

from dataclasses import dataclass
from datetime import datetime

from ai_eval.core.findings import is_below
from ai_eval.server.paging import PAGE_SIZE, Page, page_of
from ai_eval.server.workspace import Workspace
from ai_eval.store.run_index import RunIndex, RunListing
from ai_eval.store.summaries import Kind, SuiteSummary


@dataclass(frozen=True)
class Scores:
    """The means of one variant of one suite in one run."""

    run: str
    side: str
    suite: str
    variant: str | None
    started: datetime
    verdict: str | None
    commit: str | None
    branch: str | None
    models: list[str]
    means: dict[str, float | None]
    thresholds: dict[str, float]
    own_verdict: str | None
    """The verdict on this suite alone, where `verdict` is that on the whole run."""
    blamed: list[str]
    """The keys of the metrics that made the run red."""
    altered: bool
    """True if the run was uploaded and failed `ai-eval verify`."""

    @property
    def standing(self) -> str | None:
        """The word that pages mark this suite with. An altered run's verdict is not to be trusted."""
        return "altered" if self.altered else self.own_verdict

    def failing_metrics(self) -> list[str]:
        """Returns the keys of the metrics that are blamed, or under their thresholds."""
        return [
            key
            for key, mean in self.means.items()
            if key in self.blamed or (mean is not None and is_below(mean, self.thresholds[key]))
        ]

    def needs_a_look(self) -> bool:
        return self.own_verdict in ("fail", "error") or bool(self.failing_metrics())

    def worst_metric(self) -> str | None:
        """Returns the key of a blamed metric, or else of that which is least above its threshold."""
        if self.blamed:
            return self.blamed[0]
        margins = {key: mean - self.thresholds[key] for key, mean in self.means.items() if mean is not None}
        return min(margins, key=lambda key: margins[key], default=None)


@dataclass(frozen=True)
class ListedRun:
    """A run's state, progress and means."""

    id: str
    state: str
    """A verdict, `running`, `interrupted` or `shard`."""
    kind: Kind
    started: datetime
    seconds: float
    pull_request: int | None
    trials: int
    planned: int
    """The number of trials that it will have, not counting rechecks."""
    suites: list[Scores]
    altered: bool
    """True if it was uploaded and failed `ai-eval verify`."""
    waiting: str = ""
    """Which endpoint is down, while the calls of a run that was started here wait. Lists leave it empty."""


def scores_of(summary: SuiteSummary) -> Scores:
    return Scores(
        run=summary.run,
        side=summary.side,
        suite=summary.suite,
        variant=summary.variant,
        started=summary.started,
        verdict=summary.verdict,
        commit=summary.commit,
        branch=summary.branch,
        models=summary.served,
        means={metric.key: metric.mean for metric in summary.means},
        thresholds={metric.key: metric.threshold for metric in summary.means},
        own_verdict=summary.own_verdict or summary.verdict,
        blamed=summary.blamed,
        altered=summary.altered,
    )


def listed_run(entry: RunListing) -> ListedRun:
    suites = entry.suites
    return ListedRun(
        id=entry.id,
        state=entry.state,
        kind=suites[0].kind if suites else "run",
        started=entry.started,
        seconds=suites[0].seconds if suites else 0,
        pull_request=suites[0].pull_request if suites else None,
        trials=entry.trials,
        planned=sum(suite.planned for suite in suites),
        suites=list(map(scores_of, suites)),
        altered=any(suite.altered for suite in suites),
    )


def list_runs(workspace: Workspace, page: int, state: str, suite: str, search: str) -> Page[ListedRun]:
    with workspace.store() as store:
        entries, total = RunIndex(store).entries(
            (page - 1) * PAGE_SIZE,
            PAGE_SIZE,
            state=state or None,
            suite=suite or None,
            text=search.strip() or None,
        )
    return page_of(list(map(listed_run, entries)), total, page)
