"""Builds a dataset from a LangSmith or Langfuse export, or from an ai-eval run."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, load_run
from ai_eval.importers.messages import extract_input, extract_reply, extract_tools, unwrap_answer
from ai_eval.importers.writing import ImportResult, UniqueNames
from ai_eval.loading.document import parse_json
from ai_eval.loading.records import read_records
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import digest, pluralize, text_of

_COLUMNS = ("id", "name", "tags", "metadata", "input", "inputs", "output", "outputs", "expectedOutput")
# The keys under which an API response holds its list of traces.
_LIST_KEYS = ("data", "traces", "runs", "examples", "items", "observations")
_PREFIXED_COLUMN = re.compile(r"(?P<side>input|output)s?[_.](?P<key>.+)")


def import_traces(path: Path, target: Path) -> ImportResult:
    """Converts the export at `path` to a dataset that is to be written to `target`."""
    records = read_records(path, str(path), _COLUMNS)
    if isinstance(records.value, dict) and {"format", "suites"} <= records.value.keys():
        return import_run(load_run(path), target)
    entries = _find_entries(records.value)
    if not all(isinstance(entry, dict) for entry in entries):
        entries = []
    traces = [_normalize(entry, from_table=bool(records.header_line)) for entry in entries]
    trace_ids = {text_of(_trace_id(trace)) for trace in traces}
    skipped: Counter[str] = Counter()
    cases = []
    has_unreviewed_answers = False
    for trace in traces:
        if reason := _reason_to_skip(trace, trace_ids):
            skipped[reason] += 1
            continue
        case = _case_from_trace(trace)
        cases.append(case)
        if (case["expected"] is not None or "scoring" in case) and not _is_example(trace):
            has_unreviewed_answers = True
    if not cases:
        fix = (
            "Give a LangSmith or Langfuse export that includes inputs, or a file that `ai-eval --json` wrote."
        )
        raise EvalError(Problem("it holds no trace with an input", str(path), fix=fix))
    imported = _build_dataset(cases, target, skipped)
    if has_unreviewed_answers:
        message = "`expected` is what the program answered at the time, right or wrong"
        imported.notes.append(Problem(message, fix="Read it before you rely on it."))
    return imported


def import_run(run: Run, target: Path) -> ImportResult:
    """Converts the cases of a run to a dataset that is to be written to `target`."""
    if run.private:
        raise EvalError(Problem("the run is private, so it holds no inputs", fix="Import a run with them."))
    # The variants of a suite have the same cases, so one variant is enough.
    suites_by_name = {suite.name: suite for suite in run.suites}
    cases = [case for suite in suites_by_name.values() for case in _cases_from_suite(suite)]
    if not cases:
        raise EvalError("the run has no cases")
    return _build_dataset(cases, target, skipped=Counter(), merge_repeats=False)


def _cases_from_suite(suite: SuiteResult) -> Iterator[dict[str, Any]]:
    first_outputs = {trial.case: trial.output for trial in reversed(suite.trials) if trial.answered}
    for case in suite.cases:
        yield {
            "id": None if case.id == case.input_digest else case.id,
            "label": case.label,
            "input": case.input,
            "expected": case.expected,
            "tags": [suite.name],
            "metadata": {"output": first_outputs[case.id]} if case.id in first_outputs else None,
        }


def _build_dataset(
    cases: list[dict[str, Any]], target: Path, skipped: Counter[str], merge_repeats: bool = True
) -> ImportResult:
    """Makes the cases' ids unique, and adds a note for each reason that is counted in `skipped`.

    With `merge_repeats`, only the first of several cases with the same input is kept.
    """
    ids = UniqueNames()
    seen_inputs = set()
    kept = []
    for case in cases:
        input_digest = digest(case["input"])
        is_repeat = input_digest in seen_inputs
        if is_repeat and merge_repeats:
            skipped["an earlier one has the same input"] += 1
            continue
        # A case with no id is known by the digest of its input, so a repeat needs an id.
        if case["id"] is not None or is_repeat:
            case["id"] = ids.unique(case["id"] or input_digest + "-again")
        seen_inputs.add(input_digest)
        kept.append({key: value for key, value in case.items() if value is not None})
    notes = [Problem(f"passed over {pluralize(count, 'record')}: {why}") for why, count in skipped.items()]
    return ImportResult(files={target: kept}, cases=len(kept), notes=notes)


def _find_entries(export: Any) -> list[Any]:
    """Returns the traces of an export, which is a list, an API response, a session or a single trace."""
    if isinstance(export, list):
        return export
    if not isinstance(export, dict):
        return []
    trace = export.get("trace")
    if isinstance(trace, dict) and trace.get("input") is not None:
        return [trace]
    if "input" in export or "inputs" in export:
        return [export]
    return next((export[key] for key in _LIST_KEYS if isinstance(export.get(key), list)), [])


def _decode_json(value: Any) -> Any:
    """Parses a value that is JSON in a string. A CSV export may have encoded it twice."""
    with suppress(EvalError):
        for _ in range(2):
            if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
                value = parse_json(value, "")
    return value


def _normalize(entry: dict[str, Any], from_table: bool) -> dict[str, Any]:
    """Gives each key one spelling. The tools write `inputs` or `input`, in camelCase or snake_case."""
    trace = {
        column_key(key): _decode_json(value) for key, value in entry.items() if value != "" or not from_table
    }
    for side in ("input", "output"):
        if f"{side}s" in trace:
            trace[side] = trace[f"{side}s"]
    if from_table and not any(column_key(column) in ("input", "inputs") for column in entry):
        # LangSmith's CSV of a dataset has a column for each key, such as input_question and output_answer.
        for column, cell in entry.items():
            match = _PREFIXED_COLUMN.fullmatch(column)
            if match and (cell or match["side"] == "input"):
                fields = trace.setdefault(match["side"], {})
                fields[match["key"]] = _decode_json(cell)
                trace.setdefault("datasetid", "")  # This marks the row as an example.
    return trace


def _trace_id(trace: dict[str, Any]) -> Any:
    return trace.get("id", trace.get("runid"))


def _reason_to_skip(trace: dict[str, Any], trace_ids: set[str]) -> str | None:
    parent_id = trace.get("parentrunid") or trace.get("parentobservationid")
    if parent_id and text_of(parent_id) in trace_ids:
        return "it is a step inside another run"
    if trace.get("status") == "ARCHIVED":
        return "it is archived"
    if trace.get("input") in (None, "", {}, []):
        return "it has no input"
    return None


def _is_example(trace: dict[str, Any]) -> bool:
    """Returns whether the record is an item of a dataset, as opposed to a call that was traced."""
    return "datasetid" in trace or "expectedoutput" in trace


def _what_is_expected(output: Any) -> dict[str, Any]:
    """Returns a case's `expected`, or its own `scoring` if the model asked for tools."""
    reply = extract_reply(output)
    if reply is None:
        return {"expected": None if output == {} else unwrap_answer(output)}
    if reply.answer and not reply.tool_requests:
        return {"expected": reply.answer}
    calls = [{"name": call.name, "args": call.args} for call in reply.tool_requests]
    return {"expected": None, "scoring": [{"method": "tool_calls", "value": calls}]}


def _case_from_trace(trace: dict[str, Any]) -> dict[str, Any]:
    failed = trace.get("error") or trace.get("level") == "ERROR"
    actual_output = None if failed else trace.get("output")
    expected = trace.get("expectedoutput", actual_output)
    trace_id = _trace_id(trace)
    tags = trace.get("tags")
    # A traced call's metadata is about the call and its user. Only an example's was written for evaluation.
    metadata = trace.get("metadata") if _is_example(trace) else None
    return {
        "id": None if trace_id in (None, "") else text_of(trace_id),
        "label": text_of(trace["name"]) if trace.get("name") else None,
        "input": extract_input(trace["input"]),
        **_what_is_expected(expected),
        "params": {"tools": tools} if (tools := extract_tools(trace["input"])) else None,
        "tags": [text_of(tag) for tag in tags] if tags and isinstance(tags, list) else None,
        "metadata": metadata if metadata and isinstance(metadata, dict) else None,
    }
