"""The program that uploads an experiment with Braintrust's SDK.

It reads JSON lines from standard input: first the experiment, then its rows. It prints a JSON line
`[kind, text]` for each warning and for the experiment's URL.

It runs as a separate process because the SDK can't be stopped: it retries at length, joins its threads when
Python exits, prints tracebacks, and keeps one global state, which the project's own code may be using.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NoReturn

_BATCH_SIZE = 500
_MAX_FAILURES = 3


def _report(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)


def _give_up(warning: str) -> NoReturn:
    _report("warning", warning)
    os._exit(0)  # An ordinary exit would wait for the SDK's threads.


class _StepGuard:
    """Gives each step of the upload a time limit, and counts the steps that fail."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.failures = 0

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Reports an exception from the block as a warning. Ends the process if the block takes too long."""
        timeout_warning = f"{description} got no answer in {self._timeout:g} s"
        watchdog = threading.Timer(self._timeout, _give_up, [timeout_warning])
        watchdog.start()
        try:
            yield
        except Exception as error:
            self.failures += 1
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            _report("warning", f"{description} failed: {cause}")
        finally:
            watchdog.cancel()


def _upload(guard: _StepGuard) -> None:
    os.environ["BRAINTRUST_SYNC_FLUSH"] = "1"  # Otherwise rows that fail are dropped with no exception.
    import braintrust
    from braintrust.git_fields import GitMetadataSettings

    class WithoutContext(braintrust.SpanCustomizer):
        def on_span_export(self, data: Any) -> Any:
            """Drops what the SDK adds about the machine, such as a path that may name the user."""
            return {key: value for key, value in data.items() if key != "context"}

    braintrust.set_span_customizers([WithoutContext()])
    lines = map(json.loads, sys.stdin.buffer)
    with guard.step("creating the experiment"):
        experiment = braintrust.init(**next(lines), git_metadata_settings=GitMetadataSettings(collect="none"))
        _ = experiment.id  # `init` is lazy, and reading the id makes it send its request.
    if guard.failures:
        return
    sent = 0
    while rows := list(islice(lines, _BATCH_SIZE)):
        if guard.failures >= _MAX_FAILURES:
            _give_up(f"rows from {sent + 1:,} on were not sent")
        with guard.step(f"sending rows {sent + 1:,} to {sent + len(rows):,}"):
            for row in rows:
                # `experiment.log` can't be used, because it demands an output.
                experiment.start_span(set_current=False, **row).end()
            experiment.flush()
        sent += len(rows)
    with guard.step("the summary"):
        summary = experiment.summarize()
        _report("url", summary.experiment_url or "")
        if isinstance(summary.comparison, braintrust.SummarySkipped):
            _report("warning", f"there is no summary: {summary.comparison.reason}")


if __name__ == "__main__":
    _upload(_StepGuard(timeout=float(sys.argv[1])))
    os._exit(0)
