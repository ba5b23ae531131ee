"""Gives each suite of a run its record, and finds where a run no longer agrees with its records.

Stored runs depend on what each digest takes in, and in which order. The fields of the first release are
therefore listed here by hand, and these lists never change. Fields that were added later follow them
automatically, and only when they are set. Ids and times are left out, so that the same results give the
same digest.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import to_builtins

from ai_eval.core.errors import without_message
from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Usage
from ai_eval.integrity.canonical import canonical_json
from ai_eval.integrity.later_fields import find_later_fields, without_later_fields
from ai_eval.integrity.privacy import as_private, without_private_fields
from ai_eval.integrity.record_format import RecordError, ResultRecord, check_record, record_digest
from ai_eval.trial.transcript_store import has_altered_transcript
from ai_eval.util.spill import Spilled
from ai_eval.util.version import VERSION

# The parts of a record that are compared with the run, and what a message calls each of them.
_PART_NAMES = {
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
_ROWS_PER_BATCH = 200
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def seal(run: Run) -> None:
    """Gives each suite of an assessed run its record."""
    timestamp = run.started.isoformat()
    for suite, fields in zip(run.suites, _record_fields(run), strict=True):
        fields["runnerVersion"] = VERSION
        suite.record = {**fields, "timestamp": timestamp, "digest": record_digest(fields)}


def find_alterations(run: Run) -> Iterator[str]:
    """Yields a message for each way in which the run and its records disagree."""
    if not run.suites:
        yield "the run has no suite, and so no record"
    # A run is made private after it is sealed, so a private run may lack all of its text, but not some of it.
    without_text = list(_record_fields(as_private(run))) if run.private else None
    for index, (suite, fields) in enumerate(zip(run.suites, _record_fields(run), strict=True)):
        if suite.record is None:
            yield f"{suite.title}: it has no record"
            continue
        try:
            check_record(suite.record)
        except RecordError as error:
            yield f"{suite.title}: {error}"
            continue
        # A record covers the digests of the requests, as the layout of their text depends on timing.
        if has_altered_transcript(suite.trials):
            yield f"{suite.title}: the text of a request differs from the record"
        actual = _parts(fields)
        recorded = _parts(suite.record)
        if without_text and actual["textDigest"] == _parts(without_text[index])["textDigest"]:
            del actual["textDigest"]
        for part, name in _PART_NAMES.items():
            if part in actual and canonical_json(actual[part]) != canonical_json(recorded.get(part)):
                yield f"{suite.title}: {name} differs from the record"


def _parts(record: ResultRecord) -> dict[str, Any]:
    return {**record["metrics"], **record}


def _record_fields(run: Run) -> Iterator[ResultRecord]:
    """Yields, for each suite, the fields of its record that follow from the run."""
    later_in_run = find_later_fields(run, skip=["suites"])
    run_rows = _run_rows(run)
    if later_in_run.public:
        run_rows.append(_encode(later_in_run.public))  # as text, since RFC 8785 refuses very large integers
    run_digest = hashlib.sha256(canonical_json(to_builtins(run_rows))).hexdigest()
    for suite in run.suites:
        later = find_later_fields(suite)
        later_in_trials = [row for row in later.public if row[0][0] in ("trials", "preferences")]
        later_elsewhere = [row for row in later.public if row[0][0] not in ("trials", "preferences")]
        case_texts = ((case.input, case.expected, case.label) for case in suite.cases)
        text_rows = chain(_text_rows(suite), later.private, _row_if_set(later_in_run.private))
        cases = [
            (case.id, case.input_digest, case.expected_digest, case.scoring_digest) for case in suite.cases
        ]
        yield {
            "suiteId": suite.title,
            "caseSetDigest": _digest_rows(sorted(cases)),
            "subject": {
                "revision": run.origin.commit or "unknown",
                "digest": _digest_rows([suite.subject_digest]),
            },
            "metrics": {
                # The round trip turns tuples into lists, so that a run equals its own document.
                "scores": json.loads(json.dumps(to_builtins(without_private_fields(suite.metrics)))),
                "verdict": run.verdict,
                "trialsDigest": _digest_rows(chain(_trial_rows(suite), later_in_trials)),
                "assessmentDigest": _digest_rows(chain(_assessment_rows(suite), later_elsewhere)),
                "textDigest": _digest_rows(case_texts, long_rows=text_rows),
                "runDigest": run_digest,
            },
        }


def _run_rows(run: Run) -> list[Any]:
    gate = run.gate
    baseline = [run.baseline.id, run.baseline.origin.commit] if run.baseline else None
    selection = without_later_fields(run.selection)
    return [
        [suite.identity for suite in run.suites],
        [gate.regression_threshold, gate.regression_rate, gate.mean_drop, gate.recheck, str(gate.max_errors)],
        baseline,
        [run.finished, run.fail, selection, run.rechecked, run.excuse, run.errors, run.lost_suites],
        [run.answers, without_later_fields(run.edits)],
        *_row_if_set(run.source, run.controls, _usage_row(run.regrading)),
    ]


def _trial_rows(suite: SuiteResult) -> Iterator[Any]:
    yield len(suite.trials)
    for trial in chain(suite.trials, suite.preferences):
        grades = [
            (grade.key, _as_float(grade.grade), grade.passed, grade.error, grade.flagged)
            for grade in trial.scores
        ]
        usage = _usage_row(trial.usage), _usage_row(trial.judge_usage), _usage_row(trial.paid)
        yield trial.case, trial.attempt, without_message(trial.error), grades, trial.served, usage
        exit_status = False if trial.exit_status is None else str(trial.exit_status)
        yield from _row_if_set(trial.loss, exit_status)
        for grade in trial.scores:
            if grade.steps or grade.labelled:
                yield grade.key, list(map(_as_float, grade.steps)), grade.labelled


def _assessment_rows(suite: SuiteResult) -> Iterator[Any]:
    comparison = to_builtins(without_later_fields(without_private_fields(suite.comparison)))
    yield suite.gate, suite.repeats, suite.rounds, suite.replayed, suite.regressed, comparison
    for finding in suite.findings:
        after = list(map(float, finding.after))
        before = list(map(float, finding.before))
        yield finding.case, finding.metric, finding.status, after, before


def _text_rows(suite: SuiteResult) -> Iterator[Any]:
    for trial in chain(suite.trials, suite.preferences):
        replies = [(reply.digest, reply.value) for reply in trial.replies]
        grade_texts = [(grade.comment, grade.label, grade.details) for grade in trial.scores]
        yield trial.output, trial.error, trial.fields, trial.logs, trial.traceback, grade_texts, replies
        if trial.steps or trial.stderr or trial.work:
            work_done = without_later_fields([trial.steps, trial.stderr, trial.work])
            yield to_builtins(work_done, enc_hook=Spilled.load)
    for finding in suite.findings:
        yield finding.output_before
    if suite.comparison:
        yield from _row_if_set(suite.comparison.not_regraded)


def _row_if_set(*values: Any) -> list[Any]:
    """Returns one row of the values, or no row if all of them are empty."""
    return [values] if any(values) else []


def _as_float(value: float | None) -> float | None:
    """Returns a number as it is once it has been stored and read again, when 1 has become 1.0."""
    return None if value is None else float(value)


def _usage_row(usage: Usage | None) -> Any:
    if usage is None:
        return None
    return usage.calls, usage.input_tokens, usage.output_tokens, _as_float(usage.cost)


def _digest_rows(rows: Iterable[Any], long_rows: Iterable[Any] = ()) -> str:
    """Returns the SHA-256 of the rows as JSON, each followed by a comma.

    Python's own encoder is used, because it is far faster than RFC 8785's. Batches are faster still, but
    each is copied several times, so the `long_rows` that follow, such as outputs, are taken one by one.
    """
    remaining = iter(rows)
    sha = hashlib.sha256()
    while batch := list(islice(remaining, _ROWS_PER_BATCH)):
        sha.update(_encode(batch)[1:-1].encode() + b",")
    for row in long_rows:
        sha.update(_encode(row).encode() + b",")
    return sha.hexdigest()
