"""Fetches a suite's cases, and gives each its identity."""

import os
from collections.abc import AsyncIterable, Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ai_eval.core.results import CaseRecord
from ai_eval.core.suite import Case, Place, Suite
from ai_eval.engine.loops import await_if_needed
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.cases import validated_cases
from ai_eval.loading.code import user_code
from ai_eval.loading.columns import Columns, is_slip
from ai_eval.loading.datasets import cases_by_columns, read_dataset
from ai_eval.loading.schema import MAX_PROBLEMS
from ai_eval.planning.context import PlanningContext
from ai_eval.subjects.registry import kind_of
from ai_eval.trial.plan import fields_of
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest, quote_briefly, text_of, to_json


def cases_of(suite: Suite[Any, Any], context: PlanningContext) -> list[Case[Any, Any]]:
    place = context.locate(suite, "dataset")
    own_methods = context.project.settings.methods
    asked = _placeholders_of(suite)
    columns = Columns(suite.columns or {}, asked)
    if isinstance(suite.dataset, str | os.PathLike):
        path = Path(suite._place.file or "").parent / suite.dataset
        if not os.path.isfile(path):  # noqa: PTH113 - never raises
            fix = "The path is relative to the module."
            raise EvalError(Problem(f"there is no dataset at {context.project.shown(path)}", *place, fix))
        cases = read_dataset(path, context.project.shown(path), columns, own_methods)
        _check_placeholders(cases, asked, suite, context)
        if suite.workdir is not None or kind_of(suite.task).uses_workdir(suite.task, suite.params or {}):
            _take_files(cases, context)
    elif suite._line_of:
        if suite.columns:
            fix = "Remove it, or move the cases to a file."
            raise EvalError(
                Problem("`columns` does nothing without `dataset`", *context.locate(suite, "columns"), fix)
            )
        cases = list(suite.dataset)  # type: ignore[arg-type]
    else:
        with user_code(context.project, place, "the dataset failed"):
            entries = _fetch(suite.dataset, context)

        def locate(path: KeyPath) -> Place:
            entry = entries[int(path[0])]
            return context.place(entry._place) if isinstance(entry, Case) else place

        if suite.columns:
            cases = cases_by_columns(entries, columns, locate, own_methods)
        else:
            cases = validated_cases(entries, locate, own_methods)
    if not cases:
        raise EvalError(Problem(f"the dataset of '{suite.name}' is empty", *place, "Add a case."))
    return cases


def _take_files(cases: list[Case[Any, Any]], context: PlanningContext) -> None:
    """In any other suite, a dataset's column of that name is metadata."""
    for case in cases:
        if (files := (case.metadata or {}).get("files")) not in (None, ""):
            if not isinstance(files, Mapping) or not all(isinstance(each, str) for each in files.values()):
                fix = "Keep such cases in JSON or YAML. If it is metadata, give it another name."
                raise EvalError(Problem("`files` must map paths to texts", *context.place(case._place), fix))
            case.files = files


def _placeholders_of(suite: Suite[Any, Any]) -> list[str]:
    """The names in the prompts and requests of all the suite's variants."""
    matrix = suite.matrix or {}
    task_axis = matrix.get("task", ())
    if isinstance(task_axis, Mapping):
        task_axis = list(task_axis.values())
    param_sources = [matrix, suite.params or {}]
    templates = [kind_of(task).templates(task, param_sources) for task in (suite.task, *task_axis)]
    return sorted(placeholders(templates))


def _check_placeholders(
    cases: list[Case[Any, Any]], asked: Collection[str], suite: Suite[Any, Any], context: PlanningContext
) -> None:
    """A placeholder that nothing fills is sent as written. That is a slip if the dataset all but has it."""
    unfilled = set(asked) - {"input", *(suite.params or ()), *(suite.matrix or ())}
    given = [{*fields_of(case), *(case.params or ())} for case in cases] if unfilled else []
    names = set().union(*given)
    for name in sorted(unfilled & names):
        if lacking := next((case for case, own in zip(cases, given, strict=True) if name not in own), None):
            message = f"this case has no '{name}', which a placeholder asks for"
            raise EvalError(Problem(message, *context.place(lacking._place), "Add it, empty if need be."))
    for name in sorted(unfilled - names):
        if meant := sorted(each for each in map(str, names - set(asked)) if is_slip(name, each)):
            message = f"a placeholder asks for '{name}', and the dataset has no such column"
            raise EvalError(Problem(message, *context.locate(suite, "prompt"), f"Did you mean '{meant[0]}'?"))


def _fetch(dataset: Any, context: PlanningContext) -> list[Any]:
    async def collect(entries: AsyncIterable[Any]) -> list[Any]:
        return [entry async for entry in entries]

    entries = await_if_needed(dataset() if callable(dataset) else dataset, context.host)
    if isinstance(entries, AsyncIterable):
        entries = await_if_needed(collect(entries), context.host)
    if not isinstance(entries, Iterable) or isinstance(entries, str | Mapping):
        raise EvalError(f"the dataset must be a list of cases, not {quote_briefly(entries)}")
    return list(entries)


def records_of(cases: list[Case[Any, Any]], module: str | None, context: PlanningContext) -> list[CaseRecord]:
    mask = context.mask
    shown = cache(lambda file: file and context.project.shown(context.project.root / file))
    records: dict[str, CaseRecord] = {}
    problems: list[Problem] = []
    for index, case in enumerate(cases):
        input_digest = digest([case.input, case.files] if case.files else case.input)
        file = shown(case._place.file)
        record = CaseRecord(
            input_digest if case.id is None else mask(text_of(case.id)),
            to_json(case.input, mask),
            input_digest,
            index,
            label=case.label and mask(text_of(case.label)),
            file=None if file == module else file,
            line=case._place.line,
        )
        if case.metadata and case.metadata != case.input:  # evaluators and placeholders can read it
            record.metadata_digest = digest(case.metadata)
        if callable(case.expected):
            record.expected_digest = fingerprint(case.expected)
        elif case.expected is not None:
            record.expected = to_json(case.expected, mask)
            record.expected_digest = digest(case.expected)
        if (first := records.setdefault(record.id, record)) is not record:
            shared = f"input {quote_briefly(record.input)}" if case.id is None else f"id '{record.id}'"
            other = f" (the other is on line {first.line})" if first.line != record.line else ""
            problems.append(
                Problem(f"two cases have the {shared}{other}", file, record.line, "Give each its own `id`.")
            )
            if len(problems) >= MAX_PROBLEMS:
                break
    if problems:
        raise EvalError(*problems)
    return list(records.values())
