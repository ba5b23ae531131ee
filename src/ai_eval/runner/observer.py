"""How a caller follows a run as it happens."""

from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.engine.outages import Pause
from ai_eval.report.words import name

FinishedTrial = tuple[int, Trial]
"""A trial, after the position of its suite in the run."""


def describe_pause(pause: Pause) -> str:
    """Returns the line that says why nothing is moving."""
    return f"{name(pause.endpoint).text} is down; its calls have waited {pause.waited} of {pause.limit:g} s"


class Observer:
    """Is told of a run's progress, always on the thread that called `complete`."""

    def began(self, run: Run) -> None:
        """The run is about to make its first trial. An exception from here prevents the run."""

    def scheduled(self, trials: dict[int, int], rechecking: bool) -> None:
        """A batch starts, with this many trials for each suite's position."""

    def finished(self, trials: list[FinishedTrial]) -> None:
        """These trials have just finished."""

    def idle(self) -> None:
        """No trial has finished for a moment, so work that is done now is likely to delay none."""

    def revised(self, trials: list[FinishedTrial]) -> None:
        """These trials, which had finished, held a secret that was learnt later and is now masked."""

    def paused(self, pauses: list[Pause]) -> None:
        """Calls are waiting for these endpoints. It is told each second, and with none once they go on."""

    def confirming(self, commit: str) -> None:
        """The run is about to be red, and first runs the code of this commit, its base."""

    def ended(self, run: Run) -> None:
        """The run has its verdict, or was cut off."""
