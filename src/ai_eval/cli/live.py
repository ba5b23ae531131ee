"""Shows a run's progress on a terminal, with a bar for each module."""

import sys
import time

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ai_eval.cli.progress import ModuleProgress, Progress
from ai_eval.core.run import Run
from ai_eval.report.terminal import console_on
from ai_eval.report.words import duration
from ai_eval.runner.observer import describe_pause


class LiveProgress(Progress):
    """Redraws the bars in place, and clears them when the run ends."""

    _live: Live | None = None
    _is_confirming = False

    def began(self, run: Run) -> None:
        super().began(run)
        self._started = time.monotonic()
        self._console = console_on(sys.stdout)
        self._live = Live(
            console=self._console,
            get_renderable=self._draw,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def confirming(self, commit: str) -> None:
        self._is_confirming = True

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _draw(self) -> RenderableType:
        tallies = list(self.tallies.values())
        unfinished = [tally for tally in tallies if tally.done < tally.total]
        room = max(1, self._console.height - 3 - len(self.pauses))
        # With more modules than lines, the running ones come first.
        shown = tallies
        if len(tallies) > room:
            shown = sorted(unfinished, key=lambda tally: tally.done == 0)[:room]
        table = Table.grid(padding=(0, 1))
        table.add_column(no_wrap=True, max_width=max(12, self._console.width // 3))
        for tally in shown:
            table.add_row(
                Text(tally.title), self._bar(tally), f"{tally.done:,}/{tally.total:,} trials", _counts(tally)
            )
        activity = "Rechecking what is in doubt" if any(tally.rechecks for tally in tallies) else "Running"
        if self._is_confirming:
            activity = "Checking for drift on the base commit"
        done = f"{len(tallies) - len(unfinished)}/{len(tallies)} modules done"
        heading = Text(f"{activity} · {done} · {duration(time.monotonic() - self._started)}", "bold")
        return Group(heading, *(Text(describe_pause(pause), "yellow") for pause in self.pauses), table)

    def _bar(self, tally: ModuleProgress) -> ProgressBar:
        colour = "cyan" if tally.rechecks else "blue"
        width = max(8, min(30, self._console.width // 6))
        return ProgressBar(
            max(1, tally.total), tally.done, width, complete_style=colour, finished_style="dim"
        )


def _counts(tally: ModuleProgress) -> Text:
    return Text(" · ", "dim").join(Text(text, f"not dim {colour}") for text, colour in tally.counts())
