"""Module files to suites. A Python module and a data module build the same `Suite`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Chat, Command, Http, Place, Suite
from ai_eval.loading.cases import case_from
from ai_eval.loading.code import Siblings, import_file, resolve, user_code
from ai_eval.loading.describe import SUITE_OPTIONS
from ai_eval.loading.document import Document, read_document
from ai_eval.loading.project import Project
from ai_eval.loading.schema import problems_in
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.jsonpath import KeyPath

SUBJECT_KEYS = ("model", "task", "runnable", "http", "command")
_CHAT_KEYS = ("endpoint", "defaults", "prompt")


def load_module(path: Path, project: Project, siblings: Siblings) -> list[Suite[Any, Any]]:
    siblings.enter(path.parent)
    if path.suffix.lower() == ".py":
        return _python_suites(path, project)
    return [_data_suite(path, _read_data_module(path, project), project)]


def check_without_importing(paths: Sequence[Path], project: Project) -> None:
    """Validate data modules and compile Python ones. This needs none of the project's packages."""
    problems = Problems()
    for path in paths:
        with problems.gathered(), user_code(project, Place(project.shown(path)), "can't be compiled"):
            if path.suffix.lower() == ".py":
                compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
            else:
                _read_data_module(path, project)
    problems.raise_any()


def _python_suites(path: Path, project: Project) -> list[Suite[Any, Any]]:
    shown = project.shown(path)
    with user_code(project, Place(shown), "can't be loaded"):
        module = import_file(path, project)
    values = [
        each
        for value in vars(module).values()
        for each in (value if type(value) in (list, tuple) else [value])
    ]
    suites = list(dict.fromkeys(value for value in values if isinstance(value, Suite)))
    if not suites:
        raise EvalError(
            Problem("the module defines no suite", shown, 1, "Add `suite = Suite(...)` at its top level.")
        )
    for suite in suites:
        suite._module = suite._module or str(path)
    return suites


def _read_data_module(path: Path, project: Project) -> Document:
    shown = project.shown(path)
    document = read_document(path, shown)

    def locate(at: KeyPath) -> Place:
        return Place(shown, document.line_of(at) or 1)

    problems = problems_in(document.value, "suite", locate, project.settings.methods)
    if isinstance(document.value, dict):
        problems += _choices_not_made(document.value, locate)
    if problems:
        raise EvalError(*problems)
    return document


def _choices_not_made(module: dict[str, Any], locate: Callable[[KeyPath], Place]) -> list[Problem]:
    """The schema could say this with `oneOf`, but nobody could read its messages."""
    matrix = module["matrix"] if isinstance(module.get("matrix"), dict) else {}
    subjects = [key for key in SUBJECT_KEYS if key in module] or [
        key for key in ("runnable", "task", "model") if key in matrix
    ][:1]
    sources = [key for key in ("cases", "dataset") if key in module]
    problems = []
    for given, choices, what in (
        (subjects, SUBJECT_KEYS, "subject"),
        (sources, ("cases", "dataset"), "cases"),
    ):
        if not given:
            fix = f"Add one of: {', '.join(choices)}."
            problems.append(Problem(f"the module has no {what}", *locate(()), fix))
        elif len(given) > 1:
            message = f"`{given[0]}` and `{given[1]}` exclude each other"
            problems.append(Problem(message, *locate((given[1],)), "Keep one."))
    if subjects and "model" not in subjects:
        fix = "Remove it; a judge takes its own `model` and `endpoint`."
        unused = [key for key in _CHAT_KEYS if key in module]
        problems += [Problem(f"`{key}` does nothing without `model`", *locate((key,)), fix) for key in unused]
    if "env" in module and "command" not in module:
        fix = "Remove it; a checker takes its own `env`."
        problems.append(Problem("`env` does nothing without `command`", *locate(("env",)), fix))
    return problems


def _data_suite(path: Path, document: Document, project: Project) -> Suite[Any, Any]:
    module = document.value
    problems = Problems()

    def imported(reference: Any, *at: str) -> Any:
        place = Place(project.shown(path), document.line_of(at))
        with problems.gathered(), user_code(project, place, f"'{reference}' can't be loaded"):
            return resolve(str(reference))

    fields = {key: module[key] for key in SUITE_OPTIONS if key in module}
    matrix = fields.get("matrix", {})
    for key in ("task", "runnable"):
        if key in module:
            fields[key] = imported(module[key], key)
        if isinstance(axis := matrix.get(key), dict):
            matrix[key] = {name: imported(each, "matrix", key) for name, each in axis.items()}
        elif axis:
            matrix[key] = {str(each).rpartition(":")[2]: imported(each, "matrix", key) for each in axis}
    if "http" in module:
        fields["task"] = Http(**module["http"])
    elif "command" in module:
        fields["task"] = Command(module["command"], module.get("env"))
    elif not {"task", "runnable"} & {*module, *matrix}:
        fields["task"] = Chat(
            module.get("model", ""), **{key: module[key] for key in _CHAT_KEYS if key in module}
        )
    problems.raise_any()
    cases = [
        case_from(case, Place(str(path), document.line_of(("cases", index))))
        for index, case in enumerate(module.get("cases", ()))
    ]
    return Suite(
        module["name"],
        cases or module["dataset"],
        **fields,
        _place=Place(str(path), document.line_of(("name",))),
        _module=str(path),
        _line_of=document.line_of,
    )
