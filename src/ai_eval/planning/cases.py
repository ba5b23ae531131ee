"""Fetches a suite's cases, and makes the record that identifies each of them from run to run."""

import os
from collections.abc import AsyncIterable, Callable, Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ai_eval.core.results import CaseRecord
from ai_eval.core.suite import Case, Chat, Place, Suite
from ai_eval.engine.loops import await_if_needed
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.cases import validated_cases
from ai_eval.loading.code import user_code
from ai_eval.loading.columns import Columns, is_misspelling
from ai_eval.loading.datasets import cases_by_columns, read_dataset
from ai_eval.loading.missing import case_without_missing, is_data_frame, records_of_frame, without_missing
from ai_eval.loading.schema import MAX_PROBLEMS
from ai_eval.planning.context import PlanningContext
from ai_eval.subjects.registry import kind_of
from ai_eval.trial.plan import fields_of
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.images import image_as_data_url
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.missing import is_missing
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest, quote_briefly, text_of, to_json

_CASE_KEYS = ("id", "input", "expected", "label", "name", "tags", "metadata", "params", "scoring", "files")


def cases_of(suite: Suite[Any, Any], context: PlanningContext) -> list[Case[Any, Any]]:
    """Returns the suite's validated cases: from a file, from its data module, or from Python."""
    _check_turns_are_held(suite, context)
    if isinstance(suite.dataset, str | os.PathLike):
        cases = _cases_from_file(suite, suite.dataset, context)
    elif suite.header:
        place = context.locate(suite, "header")
        raise EvalError(Problem("`header` does nothing unless `dataset` names a file", *place, "Remove it."))
    elif suite._line_of:  # The cases are written in a data module, and were validated with it.
        if suite.columns:
            place = context.locate(suite, "columns")
            fix = "Remove it, or move the cases to a file."
            raise EvalError(Problem("`columns` does nothing without `dataset`", *place, fix))
        cases = list(suite.dataset)  # type: ignore[arg-type]
    else:
        cases = _cases_from_python(suite, context)
    cases = [case_without_missing(case) for case in cases]
    if not cases:
        place = context.locate(suite, "dataset")
        raise EvalError(Problem(f"the dataset of '{suite.name}' is empty", *place, "Add a case."))
    return cases


def _cases_from_file(
    suite: Suite[Any, Any], file: str | os.PathLike[str], context: PlanningContext
) -> list[Case[Any, Any]]:
    path = Path(suite._place.file or "").parent / file
    shown = context.project.shown(path)
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it never raises
        place = context.locate(suite, "dataset")
        fix = "The path is relative to the module."
        raise EvalError(Problem(f"there is no dataset at {shown}", *place, fix))
    placeholder_names = _placeholders_of(suite)
    columns = _columns_of(suite, placeholder_names)
    cases = read_dataset(path, shown, columns, context.project.settings.methods, suite.header)
    _check_placeholders(cases, placeholder_names, suite, context)
    # In a suite with no workdir, a column named `files` is only metadata.
    if suite.workdir is not None or kind_of(suite.task).uses_workdir(suite.task, suite.params or {}):
        _use_files_column(cases, context)
    return cases


def _cases_from_python(suite: Suite[Any, Any], context: PlanningContext) -> list[Case[Any, Any]]:
    place = context.locate(suite, "dataset")
    with user_code(context.project, place, "the dataset failed"):
        entries, is_table = _fetch(suite.dataset, context)

    def locate(path: KeyPath) -> Place:
        entry = entries[int(path[0])]
        return context.place(entry._place) if isinstance(entry, Case) else place

    project_methods = context.project.settings.methods
    names = _placeholders_of(suite)
    renamed = suite.columns or {}
    parts = {*_CASE_KEYS, *renamed.values()}
    texts = set(names) - parts
    for index, entry in enumerate(entries):
        if isinstance(entry, Case):
            entries[index] = case_without_missing(entry)
        elif isinstance(entry, Mapping):
            entries[index] = without_missing(entry, parts, texts)
            if is_table:  # An empty cell fills its placeholder with nothing, as in a CSV file.
                entries[index] |= {name: "" for name in texts if entry.get(name, "") is None}
            elif is_missing(entry.get("input")):
                message = f"the input of case {index + 1} is an empty cell"
                raise EvalError(Problem(message, *place, "Fill it in, or drop the row."))
    if not suite.columns and not is_table:
        return validated_cases(entries, locate, project_methods)
    cases = cases_by_columns(entries, _columns_of(suite, names), locate, project_methods)
    if is_table:
        _check_placeholders(cases, names, suite, context)
    return cases


def _columns_of(suite: Suite[Any, Any], placeholder_names: Collection[str]) -> Columns:
    return Columns(suite.columns or {}, placeholder_names, is_conversation=bool(suite.conversation))


def _check_turns_are_held(suite: Suite[Any, Any], context: PlanningContext) -> None:
    """Refuses to send a chat model a column of `turns`, such as MT-bench's, as one message."""
    if suite.conversation is not None or not isinstance(suite.task, Chat):
        return
    names = {name.lower() for name in _placeholders_of(suite)}
    sends_input = suite.task.prompt is None or "input" in names
    input_column = (suite.columns or {}).get("input", "")
    if sends_input and input_column.lower() == "turns":
        fix = "Add `conversation: true` to hold them one by one, or `conversation: false` if that is meant."
        place = context.locate(suite, "columns")
        raise EvalError(Problem("each case's `turns` would be sent as one message", *place, fix))


def _use_files_column(cases: list[Case[Any, Any]], context: PlanningContext) -> None:
    """Makes each case's `files` column the files that are added to its workdir."""
    for case in cases:
        files = (case.metadata or {}).get("files")
        if files in (None, ""):
            continue
        if not isinstance(files, Mapping) or not all(isinstance(text, str) for text in files.values()):
            fix = "Keep such cases in JSON or YAML. If it is metadata, give it another name."
            raise EvalError(Problem("`files` must map paths to texts", *context.place(case._place), fix))
        case.files = files


def _placeholders_of(suite: Suite[Any, Any]) -> list[str]:
    """Returns the placeholders' names in the prompts and requests of all the suite's variants."""
    matrix = suite.matrix or {}
    task_axis = matrix.get("task", ())
    if isinstance(task_axis, Mapping):
        task_axis = list(task_axis.values())
    param_sources = [matrix, suite.params or {}]
    names: set[str] = set()
    for task in (suite.task, *task_axis):
        kind = kind_of(task)
        named = placeholders(kind.templates(task, param_sources))
        names |= named - kind.filled_by_conversation if suite.conversation else named
    return sorted(names)


def _check_placeholders(
    cases: list[Case[Any, Any]], names: Collection[str], suite: Suite[Any, Any], context: PlanningContext
) -> None:
    """Refuses a placeholder that only some cases fill, or whose name looks like a misspelled column.

    Any other placeholder that nothing fills is sent as written, since a prompt may well contain braces.
    """
    for_cases_to_fill = set(names) - {"input", *(suite.params or ()), *(suite.matrix or ())}
    if not for_cases_to_fill:
        return
    fields_by_case = [{*fields_of(case), *(case.params or ())} for case in cases]
    all_fields = set().union(*fields_by_case)
    for name in sorted(for_cases_to_fill & all_fields):
        for case, fields in zip(cases, fields_by_case, strict=True):
            if name not in fields:
                message = f"this case has no '{name}', which a placeholder asks for"
                raise EvalError(Problem(message, *context.place(case._place), "Add it, empty if need be."))
    unused_fields = sorted(map(str, all_fields - set(names)))
    for name in sorted(for_cases_to_fill - all_fields):
        for field in unused_fields:
            if is_misspelling(name, field):
                message = f"a placeholder asks for '{name}', and the dataset has no such column"
                raise EvalError(
                    Problem(message, *context.locate(suite, "prompt"), f"Did you mean '{field}'?")
                )


def _fetch(dataset: Any, context: PlanningContext) -> tuple[list[Any], bool]:
    """Returns the entries of a dataset, and whether they are the rows of a DataFrame.

    The dataset is an iterable, or a function that gives one. Either may be async.
    """

    async def collect(entries: AsyncIterable[Any]) -> list[Any]:
        return [entry async for entry in entries]

    entries = await_if_needed(dataset() if callable(dataset) else dataset, context.host)
    if is_data_frame(entries):
        return records_of_frame(entries), True
    if isinstance(entries, AsyncIterable):
        entries = await_if_needed(collect(entries), context.host)
    if not isinstance(entries, Iterable) or isinstance(entries, str | Mapping):
        raise EvalError(f"the dataset must be a list of cases, not {quote_briefly(entries)}")
    return list(entries), False


def _stored_value(value: Any, mask: Callable[[str], str]) -> Any:
    """Returns a case's value as JSON, with the bytes of an image file as a data URL, which pages can draw."""

    def serialize(item: Any) -> Any:
        plain = to_json(item)
        # Base64 would hide a secret in the file from the mask.
        if isinstance(item, bytes | bytearray) and mask(plain) == plain:
            return image_as_data_url(item) or plain
        return plain

    return to_json(value, mask, serialize)


def records_of(cases: list[Case[Any, Any]], module: str | None, context: PlanningContext) -> list[CaseRecord]:
    """Returns what a run stores of each case. Raises `EvalError` if two cases have one identity."""
    mask = context.mask

    @cache
    def shown_path(file: str | None) -> str | None:
        return context.project.shown(context.project.root / file) if file else None

    records: dict[str, CaseRecord] = {}
    problems: list[Problem] = []
    for index, case in enumerate(cases):
        input_digest = digest([case.input, case.files] if case.files else case.input)
        file = shown_path(case._place.file)
        record = CaseRecord(
            id=input_digest if case.id is None else mask(text_of(case.id)),
            input=_stored_value(case.input, mask),
            input_digest=input_digest,
            index=index,
            label=mask(text_of(case.label)) if case.label else case.label,
            file=None if file == module else file,
            line=case._place.line,
        )
        # Evaluators and placeholders can read the metadata, so a change to it is an edit to the case.
        if case.metadata and case.metadata != case.input:
            record.metadata_digest = digest(case.metadata)
        if callable(case.expected):
            record.expected_digest = fingerprint(case.expected)
        elif case.expected is not None:
            record.expected = _stored_value(case.expected, mask)
            record.expected_digest = digest(case.expected)
        first = records.setdefault(record.id, record)
        if first is not record:
            identity = f"input {quote_briefly(record.input)}" if case.id is None else f"id '{record.id}'"
            hint = f" (the other is on line {first.line})" if first.line != record.line else ""
            problems.append(
                Problem(f"two cases have the {identity}{hint}", file, record.line, "Give each its own `id`.")
            )
            if len(problems) >= MAX_PROBLEMS:
                break
    if problems:
        raise EvalError(*problems)
    return list(records.values())
