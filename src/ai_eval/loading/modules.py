"""Loads the suites in a module file. A Python module and a data module build the same `Suite`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place, Suite
from ai_eval.loading.cases import case_from
from ai_eval.loading.code import import_file, resolve, user_code
from ai_eval.loading.describe import SUITE_OPTIONS
from ai_eval.loading.document import ParsedDocument, read_document
from ai_eval.loading.project import Project
from ai_eval.loading.schema import Locate, problems_in
from ai_eval.patches.import_path import Siblings
from ai_eval.subjects.registry import SUBJECT_KINDS
from ai_eval.util.errors import EvalError, Problem, Problems
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.values import digest

_CASE_KEYS = ("cases", "dataset")


def load_module(path: Path, project: Project, siblings: Siblings) -> list[Suite[Any, Any]]:
    """Returns the module's suites. This imports the project's code that the module names."""
    siblings.enter(path.parent)
    if path.suffix.lower() == ".py":
        return _python_suites(path, project)
    return [_data_suite(path, _read_data_module(path, project), project)]


def check_without_importing(paths: Sequence[Path], project: Project) -> None:
    """Validates data modules and compiles Python ones. This needs none of the project's packages."""
    problems = Problems()
    for path in paths:
        with problems.gathered(), user_code(project, Place(project.shown(path)), "can't be compiled"):
            if path.suffix.lower() == ".py":
                compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
            else:
                _read_data_module(path, project)
    problems.raise_any()


def _python_suites(path: Path, project: Project) -> list[Suite[Any, Any]]:
    """Returns the suites at the module's top level, including those in a list or a tuple there."""
    shown = project.shown(path)
    with user_code(project, Place(shown), "can't be loaded"):
        module = import_file(path, project)
    values: list[Any] = []
    for value in vars(module).values():
        if type(value) in (list, tuple):
            values.extend(value)
        else:
            values.append(value)
    suites = list(dict.fromkeys(value for value in values if isinstance(value, Suite)))
    if not suites:
        raise EvalError(
            Problem("the module defines no suite", shown, 1, "Add `suite = Suite(...)` at its top level.")
        )
    for suite in suites:
        suite._module = suite._module or str(path)
    return suites


def _read_data_module(path: Path, project: Project) -> ParsedDocument:
    """Parses and validates a YAML, TOML or JSON module, and imports nothing."""
    shown = project.shown(path)
    document = read_document(path, shown)

    def locate(key_path: KeyPath) -> Place:
        return Place(shown, document.line_of(key_path) or 1)

    problems = problems_in(document.value, "suite", locate, project.settings.methods)
    if isinstance(document.value, dict):
        problems += _conflicting_or_missing_keys(document.value, locate)
    if problems:
        raise EvalError(*problems)
    return document


def _subject_keys_in(module: dict[str, Any]) -> list[str]:
    """Returns the keys by which the module gives its subject. A valid module has exactly one."""
    keys = [key for key in SUBJECT_KINDS if key in module]
    if keys or not isinstance(module.get("matrix"), dict):
        return keys
    axes = [key for key, kind in SUBJECT_KINDS.items() if kind.can_be_matrix_axis and key in module["matrix"]]
    # `model` comes first in the table, and beside an axis of functions it is only one of their params.
    return axes[-1:]


def _conflicting_or_missing_keys(module: dict[str, Any], locate: Locate) -> list[Problem]:
    """Checks which keys go together. The schema could use `oneOf`, but its messages would be unreadable."""
    subject_keys = _subject_keys_in(module)
    case_keys = [key for key in _CASE_KEYS if key in module]
    problems = [
        *_unless_exactly_one(subject_keys, SUBJECT_KINDS, "subject", locate),
        *_unless_exactly_one(case_keys, _CASE_KEYS, "cases", locate),
    ]
    # A module with no subject most likely lacks its `model`, so its `prompt` is not a second problem.
    intended_keys = subject_keys or ["model"]
    for kind in SUBJECT_KINDS.values():
        for option in kind.option_keys:
            if option in module and kind.key not in intended_keys:
                message = f"`{option}` does nothing without `{kind.key}`"
                problems.append(Problem(message, *locate((option,)), kind.misplaced_option_fix))
    return problems


def _unless_exactly_one(keys: list[str], choices: Iterable[str], what: str, locate: Locate) -> list[Problem]:
    """Returns a problem unless `keys`, which are those of the `choices` that a module has, is just one."""
    if not keys:
        return [Problem(f"the module has no {what}", *locate(()), f"Add one of: {', '.join(choices)}.")]
    if len(keys) > 1:
        return [Problem(f"`{keys[0]}` and `{keys[1]}` exclude each other", *locate((keys[1],)), "Keep one.")]
    return []


def _import_references(path: Path, document: ParsedDocument, project: Project) -> None:
    """Replaces each `package.module:name` that gives a subject, in the matrix too, by what it names."""
    module = document.value
    matrix = module.get("matrix", {})
    problems = Problems()

    def imported(reference: Any, *key_path: str) -> Any:
        place = Place(project.shown(path), document.line_of(key_path))
        with problems.gathered(), user_code(project, place, f"'{reference}' can't be loaded"):
            return resolve(str(reference))

    for key, kind in SUBJECT_KINDS.items():
        if not kind.is_reference:
            continue
        if key in module:
            module[key] = imported(module[key], key)
        axis = matrix.get(key)
        if isinstance(axis, dict):
            matrix[key] = {name: imported(reference, "matrix", key) for name, reference in axis.items()}
        elif axis:
            matrix[key] = {
                str(reference).rpartition(":")[2]: imported(reference, "matrix", key) for reference in axis
            }
    problems.raise_any()


def _data_suite(path: Path, document: ParsedDocument, project: Project) -> Suite[Any, Any]:
    """Returns the suite that a valid data module describes."""
    values_digest = digest(repr(document.value))  # Unlike JSON's digest, `repr` sees the order of keys.
    _import_references(path, document, project)
    module = document.value
    fields = {key: module[key] for key in SUITE_OPTIONS if key in module}
    kind = SUBJECT_KINDS[_subject_keys_in(module)[0]]
    if kind.is_reference:
        fields[kind.key] = module.get(kind.key)
    else:
        fields["task"] = kind.from_module(module)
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
        _values_digest=values_digest,
    )
