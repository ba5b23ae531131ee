"""Shows a run as it goes: a live dashboard on a terminal, plain lines elsewhere."""

import importlib
import sys
import time
from collections import Counter
from enum import IntEnum

from msgspec import Struct, field

from ai_eval.cli.output import say
from ai_eval.core.findings import is_below
from ai_eval.core.run import Run
from ai_eval.core.trial import Trial
from ai_eval.engine.outages import Pause
from ai_eval.patches.import_path import project_may_hide
from ai_eval.report.words import name
from ai_eval.runner.observer import FinishedTrial, Observer, describe_pause
from ai_eval.util.values import pluralize

_SECONDS_BETWEEN_LINES = 15


class Outcome(IntEnum):
    """How a trial went. A case counts by its worst trial."""

    PASSED = 1
    FAILED = 2
    ERRORED = 3


class ModuleProgress(Struct):
    """The counts of one module. `total` and `done` are of trials."""

    title: str
    total: int = 0
    done: int = 0
    retries: int = 0
    rechecks: int = 0
    cases: Counter[Outcome] = field(default_factory=Counter)

    def counts(self) -> list[tuple[str, str]]:
        """Returns the text and the colour of each count to show."""
        passed, failed, errored = (self.cases[outcome] for outcome in Outcome)
        counts = [
            (f"{pluralize(passed, 'case')} passed", "green"),
            (f"{failed:,} failed", "red" if failed else "dim"),
        ]
        if errored:
            counts.append((f"{errored:,} errored", "red"))
        if self.retries:
            counts.append((pluralize(self.retries, "retry", "retries"), "yellow"))
        if self.rechecks:
            counts.append((pluralize(self.rechecks, "recheck"), "cyan"))
        return counts


class Progress(Observer):
    """Keeps the tallies; a subclass shows them."""

    _was_idle = False

    def began(self, run: Run) -> None:
        self.run = run
        self.pauses: list[Pause] = []
        self.tallies = {
            suite.module: ModuleProgress(name(suite.module or suite.name).text) for suite in run.suites
        }
        self._worst_outcomes: list[dict[str, Outcome]] = [{} for _ in run.suites]
        self._thresholds = [
            {metric.key: metric.threshold for metric in suite.metrics} for suite in run.suites
        ]
        # An evaluator function names its metrics only as it grades. They all take the suite's threshold.
        self._default_thresholds = [
            next((metric.threshold for metric in suite.metrics if metric.by), 0.0) for suite in run.suites
        ]

    def scheduled(self, trials: dict[int, int], rechecking: bool) -> None:
        for index, count in trials.items():
            tally = self.tallies[self.run.suites[index].module]
            tally.total += count
            if rechecking:
                tally.rechecks += count

    def finished(self, trials: list[FinishedTrial]) -> None:
        for index, trial in trials:
            tally = self.tallies[self.run.suites[index].module]
            tally.retries += trial.retries
            tally.done += 1
            earlier = self._worst_outcomes[index].get(trial.case)
            worst = max(self._outcome_of(index, trial), earlier or Outcome.PASSED)
            self._worst_outcomes[index][trial.case] = worst
            tally.cases[worst] += 1
            if earlier:
                tally.cases[earlier] -= 1

    def idle(self) -> None:
        """Imports the report, which takes longer than printing it, while the run waits anyway."""
        if self._was_idle:
            return
        self._was_idle = True
        # The project's folders come first on `sys.path` until the run ends.
        if not project_may_hide({"rich", *sys.stdlib_module_names}):
            importlib.import_module("ai_eval.report.terminal")

    def paused(self, pauses: list[Pause]) -> None:
        self.pauses = pauses

    def _outcome_of(self, index: int, trial: Trial) -> Outcome:
        if trial.error:
            return Outcome.ERRORED
        return Outcome.FAILED if self._fails(index, trial) else Outcome.PASSED

    def _fails(self, index: int, trial: Trial) -> bool:
        thresholds = self._thresholds[index]
        default = self._default_thresholds[index]
        return any(
            score.flagged or not score.grade or is_below(score.grade, thresholds.get(score.key, default))
            for score in trial.scores
            if score.grade is not None
        )

    def close(self) -> None:
        """Clears the display. It is called however the run ends."""


class PlainProgress(Progress):
    """Prints a line when a module finishes, and at intervals before that."""

    def began(self, run: Run) -> None:
        super().began(run)
        self._printed_counts: dict[str, int] = {}
        self._last_line = time.monotonic()

    def scheduled(self, trials: dict[int, int], rechecking: bool) -> None:
        first_recheck = rechecking and not any(tally.rechecks for tally in self.tallies.values())
        is_first = not any(tally.total for tally in self.tallies.values())
        super().scheduled(trials, rechecking)
        if is_first and not rechecking:
            cases = sum(len(suite.cases) for suite in self.run.suites)
            size = pluralize(cases, "case")
            if (planned := sum(trials.values())) != cases:
                size += f" ({pluralize(planned, 'trial')})"
            say(f"Run {self.run.id}: {size} in {pluralize(len(self.tallies), 'module')}")
        elif first_recheck:
            say("Rechecking what is in doubt")

    def finished(self, trials: list[FinishedTrial]) -> None:
        super().finished(trials)
        overdue = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        for tally in self.tallies.values():
            if overdue or (tally.done == tally.total and not tally.rechecks):
                self._print_if_changed(tally)

    def paused(self, pauses: list[Pause]) -> None:
        shown = {pause.endpoint for pause in self.pauses}
        super().paused(pauses)
        overdue = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        for pause in pauses:
            if overdue or pause.endpoint not in shown:
                self._last_line = time.monotonic()
                say(describe_pause(pause))

    def confirming(self, commit: str) -> None:
        say(f"Checking for drift on the base commit, {commit[:7]}")

    def ended(self, run: Run) -> None:
        for tally in self.tallies.values():
            self._print_if_changed(tally)

    def _print_if_changed(self, tally: ModuleProgress) -> None:
        if self._printed_counts.get(tally.title, 0) != tally.done:
            self._printed_counts[tally.title] = tally.done
            self._last_line = time.monotonic()
            counts = ", ".join(text for text, _ in tally.counts())
            say(f"{tally.title}: {counts} ({tally.done:,}/{tally.total:,} trials)")
