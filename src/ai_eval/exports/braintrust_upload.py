"""Drives Braintrust's SDK. Reads JSON lines: the experiment, then its rows. Writes `[kind, text]` lines.

This is a process of its own because the SDK can't be stopped: it retries at length, joins its threads when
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

_BATCH = 500
_MOST_FAILURES = 3


def _tell(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)


def _give_up(warning: str) -> NoReturn:
    _tell("warning", warning)
    os._exit(0)


class _Steps:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.failures = 0

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        watchdog = threading.Timer(
            self._patience, _give_up, [f"{doing} got no answer in {self._patience:g} s"]
        )
        watchdog.start()
        try:
            yield
        except Exception as error:
            self.failures += 1
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            _tell("warning", f"{doing} failed: {cause}")
        finally:
            watchdog.cancel()


def _upload(steps: _Steps) -> None:
    os.environ["BRAINTRUST_SYNC_FLUSH"] = "1"  # or rows that fail are dropped with no exception
    import braintrust
    from braintrust.git_fields import GitMetadataSettings

    class WithoutContext(braintrust.SpanCustomizer):
        def on_span_export(self, data: Any) -> Any:
            """The SDK adds the path of this file, which may name the user, and the kind of machine."""
            return {key: value for key, value in data.items() if key != "context"}

    braintrust.set_span_customizers([WithoutContext()])
    lines = map(json.loads, sys.stdin.buffer)
    with steps.step("creating the experiment"):
        experiment = braintrust.init(**next(lines), git_metadata_settings=GitMetadataSettings(collect="none"))
        _ = experiment.id  # `init` is lazy
    if steps.failures:
        return
    sent = 0
    while rows := list(islice(lines, _BATCH)):
        if steps.failures >= _MOST_FAILURES:
            _give_up(f"rows from {sent + 1:,} on were not sent")
        with steps.step(f"sending rows {sent + 1:,} to {sent + len(rows):,}"):
            for row in rows:
                # Not `experiment.log`, which demands an output.
                experiment.start_span(set_current=False, **row).end()
            experiment.flush()
        sent += len(rows)
    with steps.step("the summary"):
        summary = experiment.summarize()
        _tell("url", summary.experiment_url or "")
        if isinstance(summary.comparison, braintrust.SummarySkipped):
            _tell("warning", f"there is no summary: {summary.comparison.reason}")


if __name__ == "__main__":
    _upload(_Steps(float(sys.argv[1])))
    os._exit(0)
