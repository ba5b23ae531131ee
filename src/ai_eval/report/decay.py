"""Tells the reader when a metric has sunk under its recent best, in steps that each passed."""

from collections.abc import Iterator

from ai_eval.core.history import PastMean
from ai_eval.core.run import Run
from ai_eval.report.words import Sentence, percent, say

_MOST_NOTES = 3


def decay_notes(run: Run) -> Iterator[Sentence]:
    """Yields a note for each of the metrics that have sunk furthest."""
    decayed = [
        (suite, key, history.decay)
        for suite in run.suites
        for key, history in suite.history.items()
        if history.decay
    ]
    decayed.sort(key=lambda each: each[2].now - each[2].best.mean)
    for suite, key, decay in decayed[:_MOST_NOTES]:
        yield say(
            f"{{}} in {{}} is at {percent(decay.now)}, clearly under its recent best of "
            f"{percent(decay.best.mean)} at {{}}. It has been lower since {{}}. This decides nothing.",
            key,
            suite.title,
            _place(decay.best),
            _place(decay.since),
        )


def _place(past: PastMean) -> Sentence:
    day = past.started.date().isoformat()
    return say(f"{{}} ({day})", past.commit[:7]) if past.commit else say(f"the run of {day}")
