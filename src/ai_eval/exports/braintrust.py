"""Sends a run to Braintrust, with only the fields that the settings allow.

Braintrust's SDK runs in a separate process. `braintrust_upload` says why.
"""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.settings import BraintrustSettings
from ai_eval.core.trial import Trial
from ai_eval.report.words import name
from ai_eval.util.secrets import Masker
from ai_eval.util.values import text_of

_KEY_VARIABLE = "BRAINTRUST_API_KEY"
_STEP_TIMEOUT = 30.0
_MAX_WARNINGS = 5


@dataclass(frozen=True)
class UploadResult:
    """What went wrong in an upload, and the URL of the experiment if one was created."""

    warnings: list[str]
    url: str | None = None


def send(
    run: Run,
    project: str,
    settings: BraintrustSettings,
    environ: Mapping[str, str],
    step_timeout: float = _STEP_TIMEOUT,
) -> UploadResult:
    """Uploads the run as one experiment, with a row for each trial that counts toward a mean.

    A failure is returned as a warning, never raised. `step_timeout` is the number of seconds that each step
    may take: creating the experiment, sending a batch of rows, and fetching the summary.
    """
    if reason := _reason_not_to_send(run, environ):
        return UploadResult([f"nothing was sent, as {reason}"])
    experiment: dict[str, Any] = {"project": project, "experiment": run.id}
    if "metadata" in settings.send:
        baseline_id = run.baseline.id if run.baseline else None
        metadata = {"verdict": run.verdict, "baseline": baseline_id, "seconds": run.seconds}
        experiment["metadata"] = _truncate_object(metadata, settings.max_bytes)
    rows = (row for suite in run.suites for row in _rows(suite, settings))
    try:
        upload = subprocess.run(
            # With -P, a project file such as braintrust.py is not imported in place of the package.
            [sys.executable, "-P", "-m", "ai_eval.exports.braintrust_upload", str(step_timeout)],
            input=msgspec.json.Encoder().encode_lines([experiment, *rows]),
            env=environ,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        return UploadResult([f"the upload could not start: {error.strerror}"])
    return _read_result(upload, Masker(environ))


def _read_result(upload: subprocess.CompletedProcess[bytes], mask: Masker) -> UploadResult:
    """Reads the `[kind, text]` lines that the upload printed, and skips whatever the SDK printed."""
    messages = [json.loads(line) for line in upload.stdout.splitlines() if line.startswith(b'["')]
    url = next((text for kind, text in messages if kind == "url"), None)
    warnings = [text for kind, text in messages if kind == "warning"]
    if upload.returncode:
        last_error_line = upload.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        warnings.append(f"the upload ended with status {upload.returncode}: {last_error_line}")
    # Mask before shortening, because half of a key would no longer be recognized.
    shortened = [name(mask(warning), limit=300).text for warning in warnings[:_MAX_WARNINGS]]
    return UploadResult(shortened, url)


def _reason_not_to_send(run: Run, environ: Mapping[str, str]) -> str | None:
    if not run.finished:
        return "the run did not finish"
    if run.selection.shard:
        return "this is one shard. Give --braintrust to `ai-eval merge`"
    if not environ.get(_KEY_VARIABLE, "").strip():
        return f"{_KEY_VARIABLE} is not set"
    if not importlib.util.find_spec("braintrust"):
        return "its SDK is not installed. Install ai-eval with the `braintrust` extra"
    return None


def _rows(suite: SuiteResult, settings: BraintrustSettings) -> Iterator[dict[str, Any]]:
    cases = {case.id: case for case in suite.cases}
    for trial in suite.trials:
        if trial.attempt > suite.rounds_of(trial.case):
            continue  # Only suspect cases get extra attempts, which would pull Braintrust's means below ours.
        case = cases[trial.case]
        row: dict[str, Any] = {
            "name": f"{suite.title}/{case.id}",
            # Braintrust matches the rows of two experiments by their input, so each row needs one.
            "input": f"{suite.title}/{case.id}",
            "scores": {f"{suite.title}/{grade.key}": grade.grade for grade in trial.scores},
        }
        if trial.error_kind:
            row["error"] = trial.error_kind.value  # The message is left out because it may quote the case.
        for field, value in (("input", case.input), ("output", trial.output), ("expected", case.expected)):
            if field in settings.send and value is not None:
                row[field] = _truncate(value, settings.max_bytes)
        if "metadata" in settings.send:
            row["metadata"] = _truncate_object(_row_metadata(case, trial), settings.max_bytes)
        yield row


def _row_metadata(case: CaseRecord, trial: Trial) -> dict[str, Any]:
    metadata = {
        "attempt": trial.attempt,
        "label": case.label,
        "seconds": trial.seconds,
        "usage": msgspec.to_builtins(trial.usage),
        "models": list(trial.served),
        "fields": trial.fields,
    }
    return {key: value for key, value in metadata.items() if value}


def _truncate(value: Any, max_bytes: int) -> Any:
    """Returns the value if it fits in `max_bytes`, or else the start of its text with an ellipsis."""
    data = text_of(value).encode()
    if len(data) <= max_bytes:
        return value
    start = data[: max_bytes - len("…".encode())]
    return start.decode(errors="ignore") + "…"  # This drops a character that was cut in half.


def _truncate_object(value: dict[str, Any], max_bytes: int) -> dict[str, Any]:
    """Truncates a value that Braintrust requires to be an object."""
    truncated = _truncate(value, max_bytes)
    return truncated if isinstance(truncated, dict) else {"truncated": truncated}
