"""The variants of a suite, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from ai_eval.core.results import SuiteResult, Usage
from ai_eval.core.run import Run
from ai_eval.gate.variants import Contest, contests, families, preference
from ai_eval.report.rows import change_text
from ai_eval.report.words import Name, Sentence, compact, dollars, duration, name, percent, say

HEADINGS = ("Variant", "Metric", "Score", "Against the first", "Won–tied–lost", "Latency", "Tokens", "Cost")
LEGEND = "Wins, ties and losses count cases. Latency is a trial's median; tokens and cost are its mean."


@dataclass(frozen=True)
class VariantRow:
    variant: Name
    metric: Name
    figures: list[str]
    """Our own text, for the headings from `Score` on."""


@dataclass(frozen=True)
class SideBySide:
    title: Sentence
    rows: list[VariantRow]


def side_by_side(run: Run) -> list[SideBySide]:
    if run.selection.shard:
        return []
    return [
        SideBySide(say("The variants of {}", variants[0].name), list(_rows(variants)))
        for variants in families(run.suites)
    ]


def _rows(variants: list[SuiteResult]) -> Iterator[VariantRow]:
    against_first = contests(variants)
    for suite in variants:
        scores = [
            (metric.key, metric.mean, against_first.get((suite.variant, metric.key)))
            for metric in suite.metrics
        ]
        lines = [(key, _score(mean), *_outcome(contest)) for key, mean, contest in scores]
        if suite.preferences:
            judged = preference(suite)
            errors = sum(trial.error is not None for trial in suite.preferences)
            change, record = _outcome(judged)
            note = f", {errors:,} errored" if errors else ""
            lines.append(
                ("pairwise judge", _score(judged.change.after if judged else None), change, record + note)
            )
        for position, (key, *figures) in enumerate(lines or [("none", "–", "", "")]):
            variant = name(suite.variant or "", quiet=True)
            yield VariantRow(
                variant, name(key, quiet=True), figures + ([""] * 3 if position else _costs(suite))
            )


def _score(mean: float | None) -> str:
    return "–" if mean is None else percent(mean)


def _outcome(contest: Contest | None) -> tuple[str, str]:
    if not contest:
        return "", ""
    return change_text(contest.change), f"{contest.wins:,}–{contest.ties:,}–{contest.losses:,}"


def _costs(suite: SuiteResult) -> list[str]:
    """Of the subject alone: a judge costs the same whichever variant is chosen."""
    trials = [
        trial for trial in suite.trials if trial.answered and trial.attempt <= suite.rounds_of(trial.case)
    ]
    if not trials:
        return ["–"] * 3
    used = sum((trial.usage for trial in trials if trial.usage), Usage())
    return [
        duration(median(trial.seconds for trial in trials)),
        compact(round(used.tokens / len(trials))) if used.tokens else "–",
        ("unknown" if used.calls else "–") if used.cost is None else dollars(used.cost / len(trials)),
    ]
