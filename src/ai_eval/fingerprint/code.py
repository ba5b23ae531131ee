"""Digests of the code and settings that define an evaluator or a subject.

Layout, comments, docstrings and Python's version do not count. Stored runs hold these digests, so what
goes into them must not change.
"""

import ast
import copy
import functools
import linecache
import re
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from msgspec import Struct, field

from ai_eval.core.suite import Chat, Evaluator
from ai_eval.fingerprint.libraries import is_library
from ai_eval.util.values import digest, is_plain, to_json

_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_MUTATING_METHODS = frozenset(
    "append appendleft add clear extend insert pop popleft remove setdefault update".split()
)
_SETTING_TYPES = (str, int, float, bool, bytes, tuple, frozenset, re.Pattern, type(None), FunctionType)
_IGNORED_SYNTAX_FIELDS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")
_MAX_OBJECT_DEPTH = 20
_STORED_NAMES = {f"CallStyles.{name}": f"ModelCall.{name}" for name in ("make", "amake", "stream", "astream")}
"""Our own functions that stored digests know by an earlier name."""


def fingerprint(value: Any) -> str:
    """Returns a digest of a value in which each function counts by its code and its settings."""
    return digest(value if type(value) is str else _definition(value, frozenset()))


def module_digest(source: bytes) -> str:
    """Returns a digest of a module's syntax. Its docstrings and annotations count, as a tool's are sent."""
    nodes = []
    for node in ast.walk(ast.parse(source)):
        # Newer versions of Python add fields, which are empty in code that older ones can read.
        parts = [(name, _outline(value)) for name, value in ast.iter_fields(node) if value not in ([], None)]
        nodes.append([type(node).__name__, parts])
    return digest(nodes)


def _outline(value: Any) -> Any:
    """Returns a field of a syntax node, with a mark in place of each node within it."""
    if isinstance(value, list):
        return list(map(_outline, value))
    return 0 if isinstance(value, ast.AST) else ascii(value)


def _definition(value: Any, parents: frozenset[int]) -> Any:
    """Returns what defines a value, as JSON. `parents` holds the ids of the objects that contain it."""
    return to_json(value, serializer=lambda item: _object_definition(item, parents))


def _object_definition(value: Any, parents: frozenset[int]) -> Any:
    if id(value) in parents or len(parents) > _MAX_OBJECT_DEPTH:
        return None
    parents |= {id(value)}
    if isinstance(value, Evaluator):
        return _definition([value.method, value.options], parents)
    if isinstance(value, Chat):  # the same model at another address is the same judge
        return _definition([value.model, value.prompt, value.defaults], parents)
    if isinstance(value, functools.partial):
        return _definition([value.func, value.args, value.keywords], parents)
    if isinstance(value, MethodType):
        return _definition([value.__func__, _settings_in(getattr(value.__self__, "__dict__", {}))], parents)
    if isinstance(value, FunctionType):
        return _function_definition(value, parents)
    if hasattr(value, "with_structured_output"):  # a LangChain chat model
        return getattr(value, "model_name", None) or str(getattr(value, "model", type(value).__name__))
    call_method = getattr(type(value), "__call__", None)  # noqa: B004
    if isinstance(call_method, FunctionType):
        return _definition([call_method, _settings_in(getattr(value, "__dict__", {}))], parents)
    return getattr(value, "__qualname__", None) or to_json(value)


def _settings_in(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Returns the constants and functions among the values. Lists and the like tend to be state instead."""
    return {name: value for name, value in values.items() if isinstance(value, _SETTING_TYPES)}


def _function_definition(function: FunctionType, parents: frozenset[int]) -> Any:
    bound_values = defaults_of(function) | closure_of(function)
    if is_library(function.__code__.co_filename):  # an upgrade of a library is not an edit to the evals
        name = _STORED_NAMES.get(function.__qualname__, function.__qualname__)
        return [name, _definition(_settings_in(bound_values), parents)]
    state = names_changed_by(function)
    settings = {
        name: value
        for name, value in bound_values.items()
        if name not in state and (isinstance(value, _SETTING_TYPES) or is_plain(value))
    }
    source_digest = _digest_with_dependencies(function.__code__, _file_text(function))
    return [source_digest, _definition(settings, parents)]


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """Returns the default values of a function's parameters, by name."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    # The defaults belong to the last parameters.
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Returns the values that a function takes from the functions around it, by name."""
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is not assigned yet
            closure[name] = cell.cell_contents
    return closure


def _file_text(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def syntax_of(function: FunctionType) -> _FunctionNode | None:
    """Returns a function's syntax tree, or None if its source can't be found."""
    return _find_node(function.__code__, _parse_file(_file_text(function)))


def source_digest_of(function: FunctionType) -> str:
    """Returns a digest of a function's own source, without its name and without what it uses."""
    return _source_digest(function.__code__, syntax_of(function))


@functools.lru_cache(maxsize=1024)
def _source_digest(code: CodeType, node: _FunctionNode | None) -> str:
    if node is None:  # there is no source, as at an interactive prompt, so the bytecode has to do
        constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
        return digest([code.co_code.hex(), code.co_names, constants])
    unnamed = copy.copy(node)
    unnamed.name = ""  # type: ignore[union-attr]
    return digest(_syntax_as_json(unnamed))


def names_changed_by(function: FunctionType, attribute_assignments: bool = True) -> frozenset[str]:
    """Returns the names, dotted ones too, that a function rebinds or mutates. They are state, not settings.

    Without `attribute_assignments`, a plain `a.b = c` does not count as a change.
    """
    return _names_changed_in(syntax_of(function), attribute_assignments)


@functools.lru_cache(maxsize=1024)
def _names_changed_in(syntax: _FunctionNode | None, attribute_assignments: bool) -> frozenset[str]:
    if syntax is None:
        return frozenset()
    changed: set[str] = set()
    for node in ast.walk(syntax):
        if isinstance(node, ast.Nonlocal | ast.Global):
            changed.update(node.names)
        elif isinstance(node, ast.AugAssign):
            changed.add(ast.unparse(node.target))
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            if attribute_assignments or isinstance(node, ast.Subscript):
                changed.add(ast.unparse(node))
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATING_METHODS:
            changed.add(ast.unparse(node.value))
    return frozenset(name.partition("[")[0] for name in changed)


class _ParsedFile(Struct):
    """The definitions in one Python file."""

    functions_by_line: dict[int, list[_FunctionNode]] = field(default_factory=dict)
    top_level: dict[str, list[ast.stmt]] = field(default_factory=dict)
    """For each global name, the statements that define it."""


@functools.lru_cache(maxsize=32)
def _parse_file(text: str) -> _ParsedFile:
    file = _ParsedFile()
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return file
    for node in ast.walk(tree):
        if isinstance(node, _FunctionNode):
            # Python gives the line of the first decorator as a function's first line.
            decorators = getattr(node, "decorator_list", None)
            line = decorators[0].lineno if decorators else node.lineno
            file.functions_by_line.setdefault(line, []).append(node)
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            file.top_level.setdefault(statement.name, []).append(statement)
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and not _builds_cases(statement):
            for name in _names_in(statement, ast.Store):
                file.top_level.setdefault(name, []).append(statement)
    return file


def _builds_cases(statement: ast.stmt) -> bool:
    """Returns whether a statement makes a suite or a case. Editing a case does not edit an evaluator."""
    names = _names_in(statement, ast.Load)
    return "Suite" in names or "Case" in names


def _names_in(root: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Returns the names that are read (`ast.Load`) or assigned (`ast.Store`) under a node."""
    return {node.id for node in ast.walk(root) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


@functools.lru_cache(maxsize=1024)
def _digest_with_dependencies(code: CodeType, file_text: str) -> str:
    """Returns a digest of a function and of the definitions in its file that it uses, directly or not."""
    file = _parse_file(file_text)
    node = _find_node(code, file)
    if node is None:
        return _source_digest(code, None)
    used: dict[str, list[ast.stmt]] = {}
    pending = _global_names(node) - set(code.co_freevars)
    while pending:
        name = pending.pop()
        used[name] = [statement for statement in file.top_level.get(name, []) if statement is not node]
        for statement in used[name]:
            pending |= _global_names(statement) - used.keys()
    dependencies = {name: _syntax_as_json(statements) for name, statements in used.items() if statements}
    return digest([_source_digest(code, node), dependencies])


def _global_names(root: ast.AST) -> set[str]:
    """Returns the names that are read under a node, but neither assigned nor taken as parameters there."""
    parameters = {node.arg for node in ast.walk(root) if isinstance(node, ast.arg)}
    return _names_in(root, ast.Load) - _names_in(root, ast.Store) - parameters


def _find_node(code: CodeType, file: _ParsedFile) -> _FunctionNode | None:
    """Returns the node that a code object was compiled from.

    Of several lambdas on one line, that is the innermost one whose body holds the code's instructions.
    """
    on_line = file.functions_by_line.get(code.co_firstlineno, [])
    candidates = [node for node in on_line if getattr(node, "name", "<lambda>") == code.co_name]
    positions = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    if len(candidates) > 1 and positions:
        candidates = [node for node in candidates if _body_contains(node, max(positions))]
    first_position = min(positions, default=(0, 0))
    enclosing = [node for node in candidates if (node.lineno, node.col_offset) < first_position]
    if enclosing:
        return enclosing[-1]
    return candidates[0] if candidates else None


def _body_contains(node: _FunctionNode, position: tuple[int, int]) -> bool:
    body = node.body if isinstance(node, ast.Lambda) else node
    start = (body.lineno, body.col_offset)
    end = (body.end_lineno or 0, body.end_col_offset or 0)
    return start <= position <= end


def _syntax_as_json(node: Any) -> Any:
    """Returns a syntax tree without docstrings, annotations and empty parts, which vary with Python."""
    if isinstance(node, list):
        return [_syntax_as_json(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = {}
    for name, value in ast.iter_fields(node):
        if name not in _IGNORED_SYNTAX_FIELDS:
            part = _syntax_as_json(value)
            if part not in ([], "None"):
                parts[name] = part
    return [type(node).__name__, parts]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
