"""What of a run may go to Braintrust. Its SDK runs in a process of its own: see `braintrust_upload`."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ai_eval.core.results import CaseRecord, SuiteResult, Trial
from ai_eval.core.run import Run
from ai_eval.core.settings import BraintrustSettings
from ai_eval.report.words import name
from ai_eval.util.secrets import Masker
from ai_eval.util.values import text_of

KEY = "BRAINTRUST_API_KEY"
PATIENCE = 30.0
"""Seconds for each step: logging in, a batch of rows, the summary."""
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class UploadResult:
    warnings: list[str]
    url: str | None = None


def send(
    run: Run,
    project: str,
    settings: BraintrustSettings,
    environ: Mapping[str, str],
    patience: float = PATIENCE,
) -> UploadResult:
    """One experiment, with a row for each trial that enters a mean. Failures come back as warnings."""
    if obstacle := _obstacle(run, environ):
        return UploadResult([f"nothing was sent, as {obstacle}"])
    experiment: dict[str, Any] = {"project": project, "experiment": run.id}
    if "metadata" in settings.send:
        about = {"verdict": run.verdict, "baseline": run.baseline and run.baseline.id, "seconds": run.seconds}
        experiment["metadata"] = _cut_object(about, settings.max_bytes)
    rows = (row for suite in run.suites for row in _rows(suite, settings))
    try:
        upload = subprocess.run(
            # -P: a file of the project's, such as braintrust.py, must not stand in for a package.
            [sys.executable, "-P", "-m", "ai_eval.exports.braintrust_upload", str(patience)],
            input=msgspec.json.Encoder().encode_lines([experiment, *rows]),
            env=environ,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        return UploadResult([f"the upload could not start: {error.strerror}"])
    told = [json.loads(line) for line in upload.stdout.splitlines() if line.startswith(b'["')]
    warnings = [text for kind, text in told if kind == "warning"]
    if upload.returncode:
        last_words = upload.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        warnings.append(f"the upload ended with status {upload.returncode}: {last_words}")
    mask = Masker(environ)  # before the cut, which could leave half a key
    lines = [name(mask(warning), limit=300).text for warning in warnings[:_MOST_WARNINGS]]
    return UploadResult(lines, next((text for kind, text in told if kind == "url"), None))


def _obstacle(run: Run, environ: Mapping[str, str]) -> str | None:
    if not run.finished:
        return "the run did not finish"
    if run.selection.shard:
        return "this is one shard. Give --braintrust to `ai-eval merge`"
    if not environ.get(KEY, "").strip():
        return f"{KEY} is not set"
    if not importlib.util.find_spec("braintrust"):
        return "its SDK is not installed. Install ai-eval with the `braintrust` extra"
    return None


def _rows(suite: SuiteResult, settings: BraintrustSettings) -> Iterator[dict[str, Any]]:
    cases = {case.id: case for case in suite.cases}
    for trial in suite.trials:
        if trial.attempt > suite.rounds_of(trial.case):
            continue  # only suspects get these, so they would drag Braintrust's means below ours
        case = cases[trial.case]
        row: dict[str, Any] = {
            "name": f"{suite.title}/{case.id}",
            # Braintrust lines experiments up by their inputs, so there must be one.
            "input": f"{suite.title}/{case.id}",
            "scores": {f"{suite.title}/{grade.key}": grade.grade for grade in trial.scores},
        }
        if trial.error:
            row["error"] = trial.error.partition(":")[0]  # the message may quote the case
        for field, value in (("input", case.input), ("output", trial.output), ("expected", case.expected)):
            if field in settings.send and value is not None:
                row[field] = _cut(value, settings.max_bytes)
        if "metadata" in settings.send:
            row["metadata"] = _cut_object(_metadata(case, trial), settings.max_bytes)
        yield row


def _metadata(case: CaseRecord, trial: Trial) -> dict[str, Any]:
    about = {
        "attempt": trial.attempt,
        "label": case.label,
        "seconds": trial.seconds,
        "usage": msgspec.to_builtins(trial.usage),
        "models": list(trial.served),
        "fields": trial.fields,
    }
    return {key: value for key, value in about.items() if value}


def _cut(value: Any, limit: int) -> Any:
    """The value if it fits, else as much of its text as does, in whole characters."""
    data = text_of(value).encode()
    return value if len(data) <= limit else data[: limit - len("…".encode())].decode(errors="ignore") + "…"


def _cut_object(value: dict[str, Any], limit: int) -> dict[str, Any]:
    cut = _cut(value, limit)
    return cut if isinstance(cut, dict) else {"truncated": cut}
