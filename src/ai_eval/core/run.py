"""A run, and the JSON document that holds it."""

import io
import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Protocol

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ai_eval.core.blobs import Blobs, fill_in_repeats, without_repeats
from ai_eval.core.expenses import PriceTable
from ai_eval.core.fields import Amount, Count, Public, Unsealed, stored_fields
from ai_eval.core.findings import Edit, Finding
from ai_eval.core.results import CaseRecord, OnBase, SuiteResult
from ai_eval.core.settings import GateSettings, ReportSettings
from ai_eval.core.trial import Trial, Usage
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import open_file, write_file
from ai_eval.util.json_pieces import Layout, Readable, encode_in_pieces, read_document
from ai_eval.util.spill import SpillFile
from ai_eval.util.values import Serializer

FORMAT: Final = 2
"""Format 2 holds the model calls that are seen on the wire, which a reader of format 1 would not expect."""

Verdict = Literal["pass", "fail", "error"]
Answers = Literal["live", "record", "replay", "reuse"]

RunId = Annotated[str, Meta(pattern=r"^[0-9A-Za-z-]{1,64}(?![\s\S])")]
CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}(?![\s\S])")]
Moment = Annotated[datetime, Meta(tz=True)]
CaseOfSuite = tuple[str, str | None, str]
"""A suite's name, its variant, and the id of one of its cases."""


class Origin(Struct, frozen=True, omit_defaults=True):
    """The code that a run measured."""

    commit: Public[CommitId | None] = None
    branch: Public[str | None] = None
    pull_request: Public[Count | None] = None
    uncommitted: Annotated[
        Public[bool], Meta(description="Tracked files were edited. It is noted only with confirm_on_base.")
    ] = False


class BaselineRef(Struct, frozen=True, omit_defaults=True):
    """The run that another run was compared with."""

    id: Public[str]
    started: Public[Moment]
    origin: Public[Origin]


class Selection(Struct, frozen=True, omit_defaults=True):
    """The part of the project that ran. A case or suite outside it does not count as removed."""

    everything: Annotated[Public[bool], Meta(description="The run was made with --all.")] = False
    cases: Public[tuple[str, ...]] = ()
    tags: Public[tuple[str, ...]] = ()
    shard: Annotated[Public[tuple[Count, Count] | None], Meta(description="I and N of --shard I/N.")] = None
    failed: Annotated[
        Public[tuple[CaseOfSuite, ...]],
        Meta(description="With --failed: suite, variant and case. `cases` then has the same ids."),
    ] = ()

    @property
    def some_cases(self) -> bool:
        """Whether only some of each suite's cases were selected."""
        return bool(self.cases or self.tags or self.shard)


class _Originals(Protocol):
    """The Python objects behind a run's JSON values. `ai_eval.run` attaches them to the run it returns."""

    def serialized(self, run: "Run", serializer: Serializer) -> "Run": ...


class Run(Struct, kw_only=True, omit_defaults=True, dict=True):
    """All trials of one invocation, with their assessment and verdict."""

    format: Public[Literal[1, 2]]
    id: Public[RunId]
    verdict: Annotated[Public[Verdict | None], Meta(description="Null in a shard, which decides nothing.")]
    started: Public[Moment]
    seconds: Public[Amount] = 0.0
    finished: Annotated[Public[bool], Meta(description="False if the run was cut off.")] = True
    stopped: Annotated[Public[str], Meta(description="Why ai-eval stopped the run early.")] = ""
    answers: Annotated[Public[Answers], Meta(description="Where model calls got their replies.")] = "live"
    origin: Public[Origin] = Origin()
    selection: Public[Selection] = Selection()
    plan_digest: Annotated[
        Public[str], Meta(description="A digest of the plan, which must match to join shards or to resume.")
    ] = ""
    gate: Public[GateSettings]
    report: Public[ReportSettings]
    fail: Annotated[Public[bool], Meta(description="The config's `fail`.")] = True
    baseline: Public[BaselineRef | None] = None
    rechecked: Annotated[Public[bool], Meta(description="Suspect cases could be run again.")] = False
    excuse: Annotated[
        Public[Literal["accepted", "baseline"] | None],
        Meta(description="Why a regression does not fail the run: it was accepted, or this is a baseline."),
    ] = None
    errors: Annotated[Public[Count], Meta(description="Errored trials that count against max_errors.")] = 0
    lost_suites: Public[list[str]] = []
    edits: Public[list[Edit]] = []
    notes: Annotated[Public[list[str]], Meta(description="Sentences for the report to show.")] = []
    private: Annotated[Public[bool], Meta(description="Case text and replies were left out.")] = False
    source: Annotated[
        Public[RunId | None], Meta(description="For a regrade, the run whose outputs it graded.")
    ] = None
    controls: Annotated[
        Public[bool], Meta(description="The run tests the evaluators against controls, not the subject.")
    ] = False
    regrading: Annotated[Public[Usage | None], Meta(description="The usage of regrading the baseline.")] = (
        None
    )
    mostly_errors: Annotated[
        Public[bool], Meta(description="Most trials errored, though max_errors was not exceeded.")
    ] = False
    shard_baseline: Annotated[
        Public[RunId | None], Meta(description="In a shard, the baseline that it was given.")
    ] = None
    base_commit: Annotated[
        Public[CommitId | None], Meta(description="The commit whose code made the suites' `on_base` trials.")
    ] = None
    measuring_baseline: Annotated[
        Public[Usage | None], Meta(description="The usage of measuring the commit that --against names.")
    ] = None
    prices: Annotated[
        Public[Unsealed[PriceTable]], Meta(description="The config's [prices], for input and for output.")
    ] = {}
    shards: Annotated[
        Public[Unsealed[Count]], Meta(description="How many shards were joined into this run, if any.")
    ] = 0
    suites: Public[list[SuiteResult]]

    @property
    def spent(self) -> Usage:
        """The usage that counts toward `max_cost`: that of the run's live calls, on the base too."""
        total = self.measuring_baseline or Usage()
        for suite in self.suites:
            on_base = suite.on_base.trials if suite.on_base else ()
            total = sum((trial.spent for trial in (*suite.trials, *suite.preferences, *on_base)), total)
        return total

    @property
    def is_whole(self) -> bool:
        """Whether the run finished, and measured its subjects on all of their cases."""
        return self.finished and not self.selection.some_cases and not self.controls

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """Returns the run document as plain JSON values."""
        document: dict[str, Any] = msgspec.json.decode(encode_run(self))
        return document

    def save(
        self, path: str | os.PathLike[str], *, indent: int | None = None, serializer: Serializer | None = None
    ) -> None:
        """Writes the run document.

        `serializer` is like the `default` of `json.dumps`, for inputs, expected values, outputs and fields
        that are not JSON. Only a run that `ai_eval.run` has just made still has those objects.
        """
        originals: _Originals | None = getattr(self, "_originals", None)
        run = originals.serialized(self, serializer) if serializer and originals else self
        write_file(Path(path), run_pieces(run, indent=indent or 0))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Run":
        """Reads a run document, or raises `EvalError`."""
        return load_run(path, SpillFile(for_library=True))


PIECES: Layout = {
    Run: {"suites": SuiteResult},
    SuiteResult: {
        "cases": CaseRecord,
        "trials": Trial,
        "findings": Finding,
        "preferences": Trial,
        "on_base": OnBase,
    },
    OnBase: {"trials": Trial},
}


def check_complete(run: Run, role: str) -> None:
    """Raises `EvalError` unless another run can build on this one's trials. `role` names it in errors."""
    if run.controls:
        raise EvalError(Problem(f"{role} {run.id} is a run of controls", fix="Name a run of the subject."))
    if not run.finished:
        raise EvalError(Problem(f"{role} {run.id} did not finish", fix="Finish it with --resume."))
    if run.selection.shard:
        fix = "Join the shards with `ai-eval merge`."
        raise EvalError(Problem(f"{role} {run.id} is one shard of a run", fix=fix))


def blobs_in(run: Run) -> Iterator[Blobs]:
    """Yields the blobs of each trial and each finding that has any."""
    for suite in run.suites:
        yield from (trial.blobs for trial in suite.trials if trial.blobs)
        yield from (trial.blobs for trial in (suite.on_base.trials if suite.on_base else ()) if trial.blobs)
        yield from (finding.image_before for finding in suite.findings if finding.image_before)


def _with_each_blob_once(suite: SuiteResult, held: set[str]) -> SuiteResult:
    def shortened(trials: list[Trial]) -> list[Trial]:
        return [replace(trial, blobs=without_repeats(trial.blobs, held)) for trial in trials]

    return replace(
        suite,
        trials=shortened(suite.trials),
        on_base=suite.on_base and replace(suite.on_base, trials=shortened(suite.on_base.trials)),
        findings=[
            replace(each, image_before=without_repeats(each.image_before, held)) for each in suite.findings
        ],
    )


def encode_run(run: Run) -> bytes:
    """Returns the run document as JSON."""
    return b"".join(run_pieces(run))


def run_pieces(run: Run, held_elsewhere: Iterable[str] = (), indent: int = 0) -> Iterator[bytes]:
    """Returns the run document in pieces. It has each blob's bytes once, unless they are held elsewhere."""
    if any(blobs_in(run)):
        held = set(held_elsewhere)
        run = replace(run, suites=[_with_each_blob_once(suite, held) for suite in run.suites])
    stored = replace(run, gate=_stored_table(run.gate), report=_stored_table(run.report))
    return encode_in_pieces(stored, PIECES, batched=[CaseRecord], indent=indent)


def _stored_table(table: Struct) -> Any:
    """Returns a table of settings as it is stored.

    The settings of the first release are always written. A later one is written only when it is set, so
    that a stored run which lacks it stays the same when it is read and written again.
    """
    return {
        field.name: getattr(table, field.name)
        for field in stored_fields(type(table))
        if not field.is_later or getattr(table, field.name) != field.default
    }


def load_run(path: str | os.PathLike[str], spill: SpillFile | None = None) -> Run:
    """Returns the run in a file, or raises `EvalError`."""
    with open_file(Path(path)) as file:
        return read_run(file, str(path), spill)


def decode_run(data: bytes, source: str) -> Run:
    """Returns the run in a document that may come from anywhere. `source` names it in errors."""
    return read_run(io.BytesIO(data), source)


def read_run(file: Readable, source: str, spill: SpillFile | None = None, size: int | None = None) -> Run:
    """Does what `decode_run` does, from a file. `spill` and `size` are as `read_document` takes them."""
    try:
        run = read_document(file, source, Run, FORMAT, PIECES, spill or SpillFile(), size)
        for suite in run.suites:
            _check_references(suite)
        fill_in_repeats(blobs_in(run))
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        fix = "Give a file that `ai-eval --json` wrote."
        raise EvalError(Problem(f"it is not a run document ({error})", source, fix=fix)) from None
    return run


def _check_references(suite: SuiteResult) -> None:
    """Raises `ValueError` if a result refers to a case or metric that the suite does not have."""
    named_cases = {trial.case for trial in suite.trials + suite.preferences}
    named_cases.update(finding.case for finding in suite.findings)
    named_cases.update(suite.regressed, suite.drifted)
    if named_cases - {case.id for case in suite.cases}:
        raise ValueError("a result names a case that the suite lacks")
    if {finding.metric for finding in suite.findings} - {metric.key for metric in suite.metrics}:
        raise ValueError("a finding names a metric that the suite lacks")
