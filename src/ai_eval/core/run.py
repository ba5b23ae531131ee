"""A run, and the JSON document that holds it."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ai_eval.core.results import Amount, Count, Edit, SuiteResult, Usage
from ai_eval.core.settings import GateSettings, ReportSettings
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import decode_document, read_file, write_file
from ai_eval.util.values import Serializer

FORMAT = 1


Verdict = Literal["pass", "fail", "error"]
Answers = Literal["live", "record", "replay", "reuse"]

RunId = Annotated[str, Meta(pattern=r"^[0-9A-Za-z-]{1,64}(?![\s\S])")]
Moment = Annotated[datetime, Meta(tz=True)]


class Origin(Struct, frozen=True, omit_defaults=True):
    """The code that a run measured."""

    commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}(?![\s\S])")] | None = None
    branch: str | None = None
    pull_request: Count | None = None


class BaselineRef(Struct, frozen=True):
    id: str
    started: Moment
    origin: Origin


class Selection(Struct, frozen=True, omit_defaults=True):
    """How much of the project ran, which decides what counts as gone."""

    everything: Annotated[bool, Meta(description="--all")] = False
    cases: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    shard: Annotated[tuple[Count, Count] | None, Meta(description="I and N of --shard I/N.")] = None

    @property
    def some_cases(self) -> bool:
        return bool(self.cases or self.tags or self.shard)


class Run(Struct, kw_only=True, omit_defaults=True, dict=True):
    """All trials of one invocation, with their assessment and verdict."""

    format: Literal[1]
    id: RunId
    verdict: Annotated[Verdict | None, Meta(description="Null in a shard, which decides nothing.")]
    started: Moment
    seconds: Amount = 0.0
    finished: Annotated[bool, Meta(description="False when it was cut off.")] = True
    stopped: Annotated[str, Meta(description="Why we cut it off, if we did.")] = ""
    answers: Annotated[Answers, Meta(description="Where model calls got their replies.")] = "live"
    origin: Origin = Origin()
    selection: Selection = Selection()
    plan_digest: Annotated[str, Meta(description="Equal in shards of one run, and on a resume.")] = ""
    gate: GateSettings
    report: ReportSettings
    fail: Annotated[bool, Meta(description="The config's `fail`.")] = True
    baseline: BaselineRef | None = None
    rechecked: Annotated[bool, Meta(description="False: cases were compared as they stand.")] = False
    excuse: Annotated[
        Literal["accepted", "baseline"] | None,
        Meta(description="Why a regression would not fail it: it was accepted, or this is main's own run."),
    ] = None
    errors: Annotated[Count, Meta(description="Errored trials that count against max_errors.")] = 0
    lost_suites: list[str] = []
    edits: list[Edit] = []
    notes: Annotated[list[str], Meta(description="Sentences for the report, such as on the baseline.")] = []
    private: Annotated[bool, Meta(description="Case text and replies were left out.")] = False
    source: Annotated[RunId | None, Meta(description="For a regrade, the run whose outputs it graded.")] = (
        None
    )
    controls: Annotated[bool, Meta(description="A grade says whether an evaluator was right.")] = False
    regrading: Annotated[Usage | None, Meta(description="What it took to regrade the baseline.")] = None
    suites: list[SuiteResult]

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """The run document, as plain JSON values."""
        document: dict[str, Any] = msgspec.json.decode(encode_run(self))
        return document

    def save(
        self, path: str | os.PathLike[str], *, indent: int | None = None, serializer: Serializer | None = None
    ) -> None:
        """Write the run document.

        `serializer` is like the `default` of `json.dumps`, for inputs, expected values, outputs and fields
        that are not JSON. Only a run that `ai_eval.run` has just made still has those objects.
        """
        run, originals = self, getattr(self, "_originals", None)
        if serializer and originals:
            run = originals.serialized(self, serializer)
        data = encode_run(run)
        write_file(Path(path), msgspec.json.format(data, indent=indent) if indent else data)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Run":
        """Read a run document, or raise `EvalError`."""
        return decode_run(read_file(Path(path)), str(path))


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def check_complete(run: Run, role: str) -> None:
    """For a run whose trials another is to build on."""
    if run.controls:
        raise EvalError(Problem(f"{role} {run.id} is a run of controls", fix="Name a run of the subject."))
    if not run.finished or run.selection.shard:
        state = "is one shard of a run" if run.finished else "did not finish"
        fix = "Join the shards with `ai-eval merge`." if run.finished else "Finish it with --resume."
        raise EvalError(Problem(f"{role} {run.id} {state}", fix=fix))


def encode_run(run: Run) -> bytes:
    return msgspec.json.encode(run)


def decode_run(data: bytes, source: str) -> Run:
    """Validate a run document from anywhere; `source` names it in errors."""
    try:
        run = decode_document(data, source, Run, FORMAT)
        for suite in run.suites:
            _check_references(suite)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        fix = "Give a file that `ai-eval --json` wrote."
        raise EvalError(Problem(f"it is not a run document ({error})", source, fix=fix)) from None
    return run


def _check_references(suite: SuiteResult) -> None:
    named = {each.case for part in (suite.trials, suite.preferences, suite.findings) for each in part}
    if named.union(suite.regressed) - {case.id for case in suite.cases}:
        raise ValueError("a result names a case that the suite lacks")
    if {finding.metric for finding in suite.findings} - {metric.key for metric in suite.metrics}:
        raise ValueError("a finding names a metric that the suite lacks")
