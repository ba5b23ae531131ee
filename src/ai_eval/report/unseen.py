"""Keeps the report from taking a model call that we could not see for one that was not made."""

from collections.abc import Iterator

from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.core.unseen import Escape
from ai_eval.report.words import Sentence, say

_WARNINGS = {
    Escape.THREAD: (
        "While {} ran, a model was called from a thread that belongs to no one trial. Such calls go live, "
        "and are not counted. Use a thread or a task for each call, or a ThreadPoolExecutor."
    ),
    Escape.PROCESS: "{} ran a child process. Any model call in it went live, and is not counted.",
    Escape.FUNCTION: (
        "A recorded function in {} ran live, as it reads something that could change unnoticed, and makes no "
        "call that can be seen. To have it recorded, give it all that it reads as plain arguments."
    ),
}


def saw_every_call(run: Run) -> bool:
    """Returns whether a call of each subject was seen, with no sign of others. A regrade calls no subject."""
    trials = (trial for suite in run.suites for trial in suite.trials)
    return bool(run.source) or all(_has_seen_call(trial) and not trial.unseen for trial in trials)


def _has_seen_call(trial: Trial) -> bool:
    return trial.usage is not None or any(not reply.judge for reply in trial.replies)


def escape_warnings(run: Run) -> Iterator[Sentence]:
    """Yields where calls escaped to. A live run is told only of those that are known to have been made."""
    for suite in run.suites:
        escapes = {trial.unseen.where for trial in suite.trials if trial.unseen}
        for where, template in _WARNINGS.items():
            if where in escapes and (run.answers != "live" or where is Escape.THREAD):
                yield say(template, suite.title)
