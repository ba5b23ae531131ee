"""The records of a run's suites, and what no longer agrees with them.

Stored runs depend on what each digest takes in, and on its order. Ids and times are left out, so the same
results give the same digest. A field that a later release adds may enter a digest only when it is set.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from ai_eval.core.privacy import as_private
from ai_eval.core.results import SuiteResult, Usage
from ai_eval.core.run import Run
from ai_eval.integrity.canonical import canonical
from ai_eval.integrity.record_format import Record, RecordError, check_record, digest_of

_PARTS = {
    "suiteId": "its name",
    "caseSetDigest": "its set of cases",
    "subject": "its subject or commit",
    "scores": "a metric",
    "trialsDigest": "a trial or its grade",
    "assessmentDigest": "its comparison or findings",
    "textDigest": "the text of a case or trial",
    "verdict": "the run's verdict",
    "runDigest": "the run's settings, baseline or list of suites",
}


def seal(run: Run) -> None:
    """Give each suite of an assessed run its record."""
    timestamp = run.started.isoformat()
    for suite, fields in zip(run.suites, _fields(run), strict=True):
        fields["runnerVersion"] = _version()
        suite.record = {**fields, "timestamp": timestamp, "digest": digest_of(fields)}


def find_alterations(run: Run) -> Iterator[str]:
    """Each way in which the run and its records disagree."""
    if not run.suites:
        yield "the run has no suite, and so no record"
    # A run is made private after it is sealed, so it may lack all of the text, but not some of it.
    bare = as_private(run).suites if run.private else None
    for index, (suite, fields) in enumerate(zip(run.suites, _fields(run), strict=True)):
        if suite.record is None:
            yield f"{suite.title}: it has no record"
            continue
        try:
            check_record(suite.record)
        except RecordError as error:
            yield f"{suite.title}: {error}"
            continue
        found, recorded = ({**each["metrics"], **each} for each in (fields, suite.record))
        if bare and found["textDigest"] == _sha256(_texts(bare[index])):
            del found["textDigest"]
        for part, words in _PARTS.items():
            if part in found and canonical(found[part]) != canonical(recorded.get(part)):
                yield f"{suite.title}: {words} differs from the record"


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("ai-eval-action")


def _fields(run: Run) -> Iterator[Record]:
    of_run = hashlib.sha256(canonical(to_builtins(_grounds(run)))).hexdigest()
    for suite in run.suites:
        cases = (
            (case.id, case.input_digest, case.expected_digest, case.scoring_digest) for case in suite.cases
        )
        yield {
            "suiteId": suite.title,
            "caseSetDigest": _sha256(sorted(cases)),
            "subject": {
                "revision": run.origin.commit or "unknown",
                "digest": _sha256([suite.subject_digest]),
            },
            "metrics": {
                # Through JSON's types, so that a run equals its own document.
                "scores": json.loads(json.dumps(to_builtins(suite.metrics))),
                "verdict": run.verdict,
                "trialsDigest": _sha256(_trials(suite)),
                "assessmentDigest": _sha256(_assessment(suite)),
                "textDigest": _sha256(_texts(suite)),
                "runDigest": of_run,
            },
        }


def _grounds(run: Run) -> list[Any]:
    gate = run.gate
    return [
        [suite.identity for suite in run.suites],
        [gate.regression_threshold, gate.regression_rate, gate.mean_drop, gate.recheck, str(gate.max_errors)],
        run.baseline and [run.baseline.id, run.baseline.origin.commit],
        [run.finished, run.fail, run.selection, run.rechecked, run.excuse, run.errors, run.lost_suites],
        [run.answers, run.edits],
        *_if_set(run.source, run.controls, _spent(run.regrading)),
    ]


def _if_set(*later_fields: Any) -> list[Any]:
    return [later_fields] if any(later_fields) else []


def _trials(suite: SuiteResult) -> Iterator[Any]:
    yield len(suite.trials)
    for trial in chain(suite.trials, suite.preferences):
        grades = [
            (each.key, _number(each.grade), each.passed, each.error, each.flagged) for each in trial.scores
        ]
        kind = trial.error and trial.error.partition(":")[0]
        usage = _spent(trial.usage), _spent(trial.judge_usage), _spent(trial.paid)
        yield trial.case, trial.attempt, kind, grades, trial.served, usage
        yield from _if_set(trial.loss, trial.exit_status is not None and str(trial.exit_status))
        for each in trial.scores:
            if each.steps or each.labelled:
                yield each.key, [*map(_number, each.steps)], each.labelled


def _number(value: float | None) -> float | None:
    """As it is once it has been stored and read, when 1 has become 1.0."""
    return None if value is None else float(value)


def _spent(usage: Usage | None) -> Any:
    return usage and (usage.calls, usage.input_tokens, usage.output_tokens, _number(usage.cost))


def _assessment(suite: SuiteResult) -> Iterator[Any]:
    yield (
        suite.gate,
        suite.repeats,
        suite.rounds,
        suite.replayed,
        suite.regressed,
        suite.comparison and to_builtins(replace(suite.comparison, not_regraded="")),
    )
    for each in suite.findings:
        yield each.case, each.metric, each.status, [*map(float, each.after)], [*map(float, each.before)]


def _texts(suite: SuiteResult) -> Iterator[Any]:
    for case in suite.cases:
        yield case.input, case.expected, case.label
    for trial in chain(suite.trials, suite.preferences):
        replies = [(reply.digest, reply.value) for reply in trial.replies]
        told = [(grade.comment, grade.label, grade.details) for grade in trial.scores]
        yield trial.output, trial.error, trial.fields, trial.logs, trial.traceback, told, replies
        if trial.steps or trial.stderr or trial.work:
            yield to_builtins([trial.steps, trial.stderr, trial.work])
    for finding in suite.findings:
        yield finding.output_before
    yield from _if_set(suite.comparison and suite.comparison.not_regraded)


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def _sha256(rows: Iterable[Any]) -> str:
    """Of the rows as JSON, each followed by a comma. Python's encoder is far faster than RFC 8785's."""
    rows, sha = iter(rows), hashlib.sha256()
    while some := list(islice(rows, 200)):
        sha.update(_encode(some)[1:-1].encode() + b",")
    return sha.hexdigest()
