"""Keeps a resumed run resumable while its endpoint is down, which would else finish it with errors."""

from collections.abc import Callable, Sequence

from msgspec import Struct, field

from ai_eval.engine.trial import SuiteRunner
from ai_eval.runner.observer import FinishedTrial


class HeldErrors(Struct):
    """Holds a suite's errored trials back from `keep` until one of its trials shows that calls can work."""

    runners: Sequence[SuiteRunner]
    keep: Callable[[list[FinishedTrial]], None]
    _held: dict[int, list[FinishedTrial]] = field(default_factory=dict)

    def sift(self, trials: list[FinishedTrial]) -> None:
        """Takes finished trials, and passes on those that are to be kept."""
        kept = []
        for index, trial in trials:
            if not self.runners[index].shut_out_by:
                kept += [*self._held.pop(index, ()), (index, trial)]
            elif trial.error:
                self._held.setdefault(index, []).append((index, trial))
            else:
                kept.append((index, trial))
        if kept:
            self.keep(kept)

    def reason_to_stop(self) -> str:
        """Returns why trials are still held, or "". It quotes no error, since a private run keeps it too."""
        if not self._held:
            return ""
        failure = self.runners[min(self._held)].shut_out_by
        cause = f"HTTP {failure.status}" if failure and failure.status else "no connection"
        return f"its endpoint still fails ({cause})"
