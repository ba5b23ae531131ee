"""The table that sets the variants of a suite side by side."""

from collections.abc import Iterator
from statistics import median

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Usage
from ai_eval.gate.variants import Contest, contests, families, preference
from ai_eval.report.panels import Cell, Panel, PanelColumn, Table
from ai_eval.report.rows import change_text
from ai_eval.report.words import compact, dollars, duration, name, percent, say

_SCORE_COLUMNS = [
    PanelColumn("Variant", wraps=True),
    PanelColumn("Metric", wraps=True),
    PanelColumn("Score", numeric=True),
    PanelColumn("Against the first", numeric=True, wraps=True),
    PanelColumn("Won–tied–lost", numeric=True),
]
_COST_COLUMNS = [PanelColumn(heading, numeric=True) for heading in ("Latency", "Tokens", "Cost")]
_LEGEND = "Wins, ties and losses count cases. Latency is a trial's median; tokens and cost are its mean."


def variant_panels(run: Run) -> list[Panel]:
    """Returns a table for each suite that has variants. A shard has none, since it holds only some cases."""
    if run.selection.shard:
        return []
    panels = []
    for variants in families(run.suites):
        table = Table(_SCORE_COLUMNS + _COST_COLUMNS, list(_rows(variants)), split_at=len(_SCORE_COLUMNS))
        title = say("The variants of {}", variants[0].name)
        panels.append(Panel(table, title, footnote=_LEGEND, below_dumps=True))
    return panels


def _rows(variants: list[SuiteResult]) -> Iterator[list[Cell]]:
    """Yields a row for each metric of each variant. Only a variant's first row has its costs."""
    against_first = contests(variants)
    for suite in variants:
        scores = [
            (metric.key, _score(metric.mean), *_contest_cells(against_first.get((suite.variant, metric.key))))
            for metric in suite.metrics
        ]
        if suite.preferences:
            scores.append(_pairwise_judge_cells(suite))
        costs = _cost_cells(suite)
        for key, *figures in scores or [("none", "–", "", "")]:
            yield [name(suite.variant or "", quiet=True), name(key, quiet=True), *figures, *costs]
            costs = [""] * len(_COST_COLUMNS)


def _score(mean: float | None) -> str:
    return "–" if mean is None else percent(mean)


def _contest_cells(contest: Contest | None) -> tuple[str, str]:
    """Returns the change against the first variant, and the wins, ties and losses."""
    if not contest:
        return "", ""
    return change_text(contest.change), f"{contest.wins:,}–{contest.ties:,}–{contest.losses:,}"


def _pairwise_judge_cells(suite: SuiteResult) -> tuple[str, str, str, str]:
    contest = preference(suite)
    change, tally = _contest_cells(contest)
    if errors := sum(trial.error is not None for trial in suite.preferences):
        tally += f", {errors:,} errored"
    return "pairwise judge", _score(contest.change.after if contest else None), change, tally


def _cost_cells(suite: SuiteResult) -> list[str]:
    """Returns the subject's latency, tokens and cost. A judge costs the same whichever variant is chosen."""
    trials = [
        trial for trial in suite.trials if trial.answered and trial.attempt <= suite.rounds_of(trial.case)
    ]
    if not trials:
        return ["–"] * len(_COST_COLUMNS)
    usage = sum((trial.usage for trial in trials if trial.usage), Usage())
    latency = duration(median(trial.seconds for trial in trials))
    tokens = compact(round(usage.tokens / len(trials))) if usage.tokens else "–"
    if usage.cost is None:
        return [latency, tokens, "unknown" if usage.calls else "–"]
    return [latency, tokens, dollars(usage.cost / len(trials))]
