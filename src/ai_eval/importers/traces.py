"""Cases from a LangSmith or Langfuse export, or from one of our runs."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.importers.messages import answer_in, as_input
from ai_eval.importers.writing import Imported, Names
from ai_eval.loading.document import parse_json
from ai_eval.loading.records import read_records
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import digest, pluralize, text_of

_COLUMNS = ("id", "name", "tags", "metadata", "input", "inputs", "output", "outputs", "expectedOutput")
_LISTS = ("data", "traces", "runs", "examples", "items", "observations")
_PREFIXED = re.compile(r"(input|output)s?[_.](.+)")


def import_traces(path: Path, target: Path) -> Imported:
    shown = str(path)
    records = read_records(path, shown, _COLUMNS)
    if isinstance(records.value, dict) and {"format", "suites"} <= records.value.keys():
        return import_run(Run.load(path), target)
    entries = _entries(records.value)
    if not all(isinstance(each, dict) for each in entries):
        entries = []
    traces = [_normalized(each, bool(records.header_line)) for each in entries]
    ids = {text_of(trace.get("id", trace.get("runid"))) for trace in traces}
    skipped: Counter[str] = Counter()
    cases, recorded = [], 0
    for trace in traces:
        if (parent := trace.get("parentrunid") or trace.get("parentobservationid")) and text_of(
            parent
        ) in ids:
            skipped["it is a step inside another run"] += 1
        elif trace.get("status") == "ARCHIVED":
            skipped["it is archived"] += 1
        elif trace.get("input") in (None, "", {}, []):
            skipped["it has no input"] += 1
        else:
            cases.append(_case(trace))
            recorded += cases[-1]["expected"] is not None and not _is_example(trace)
    if not cases:
        fix = (
            "Give a LangSmith or Langfuse export that includes inputs, or a file that `ai-eval --json` wrote."
        )
        raise EvalError(Problem("it holds no trace with an input", shown, fix=fix))
    imported = _dataset(cases, target, skipped)
    if recorded:
        message = "`expected` is what the program answered at the time, right or wrong"
        imported.notes.append(Problem(message, fix="Read it before you rely on it."))
    return imported


def import_run(run: Run, target: Path) -> Imported:
    if run.private:
        raise EvalError(Problem("the run is private, so it holds no inputs", fix="Import a run with them."))
    cases = [case for suite in {each.name: each for each in run.suites}.values() for case in _cases_of(suite)]
    if not cases:
        raise EvalError("the run has no cases")
    return _dataset(cases, target, Counter(), merge_repeats=False)


def _cases_of(suite: SuiteResult) -> Iterator[dict[str, Any]]:
    outputs = {trial.case: trial.output for trial in reversed(suite.trials) if trial.answered}
    for record in suite.cases:
        yield {
            "id": None if record.id == record.input_digest else record.id,
            "label": record.label,
            "input": record.input,
            "expected": record.expected,
            "tags": [suite.name],
            "metadata": {"output": outputs[record.id]} if record.id in outputs else None,
        }


def _dataset(
    cases: list[dict[str, Any]], target: Path, skipped: Counter[str], merge_repeats: bool = True
) -> Imported:
    names, inputs, kept = Names(), set(), []
    for case in cases:
        identity = digest(case["input"])
        if merge_repeats and identity in inputs:
            skipped["an earlier one has the same input"] += 1
            continue
        if case["id"] is not None or identity in inputs:
            case["id"] = names.unique(case["id"] or identity + "-again")
        inputs.add(identity)
        kept.append({key: value for key, value in case.items() if value is not None})
    notes = [Problem(f"passed over {pluralize(count, 'record')}: {why}") for why, count in skipped.items()]
    return Imported({target: kept}, len(kept), notes=notes)


def _entries(value: Any) -> list[Any]:
    """A list, a page of an API, a session's traces, or one trace."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    if isinstance(trace := value.get("trace"), dict) and trace.get("input") is not None:
        return [trace]
    if not value.keys() & {"input", "inputs"}:
        return next((value[key] for key in _LISTS if isinstance(value.get(key), list)), [])
    return [value]


def _decoded(value: Any) -> Any:
    """Exports hold JSON as text, and in a CSV file that may be encoded once more."""
    with suppress(EvalError):
        for _ in range(2):
            if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
                value = parse_json(value, "")
    return value


def _normalized(entry: dict[str, Any], from_table: bool) -> dict[str, Any]:
    """With one spelling of each key: the tools have `inputs` and `input`, camelCase and snake_case."""
    trace = {
        column_key(key): _decoded(value) for key, value in entry.items() if value != "" or not from_table
    }
    for side in ("input", "output"):
        if f"{side}s" in trace:
            trace[side] = trace[f"{side}s"]
    if from_table and not {"input", "inputs"} & {column_key(key) for key in entry}:
        # LangSmith's CSV of a dataset has a column for each key: input_question, output_answer.
        for key, value in entry.items():
            if (match := _PREFIXED.fullmatch(key)) and (value or match[1] == "input"):
                trace.setdefault(match[1], {})[match[2]] = _decoded(value)
                trace.setdefault("datasetid", "")
    return trace


def _is_example(trace: dict[str, Any]) -> bool:
    return "datasetid" in trace or "expectedoutput" in trace


def _case(trace: dict[str, Any]) -> dict[str, Any]:
    failed = trace.get("error") or trace.get("level") == "ERROR"
    output = trace.get("expectedoutput", None if failed else trace.get("output"))
    identity, tags, metadata = trace.get("id", trace.get("runid")), trace.get("tags"), trace.get("metadata")
    return {
        "id": text_of(identity) if identity not in (None, "") else None,
        "label": text_of(trace["name"]) if trace.get("name") else None,
        "input": as_input(trace["input"]),
        "expected": None if output == {} else answer_in(output),
        "tags": [text_of(tag) for tag in tags] if tags and isinstance(tags, list) else None,
        # A trace's metadata is about the call and its user. An example's was written for evaluation.
        "metadata": metadata if metadata and isinstance(metadata, dict) and _is_example(trace) else None,
    }
