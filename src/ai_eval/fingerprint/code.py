"""Digests of what defines an evaluator. Layout, comments, docstrings and Python's version do not count."""

import ast
import copy
import functools
import linecache
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType
from typing import Any

from ai_eval.core.suite import Chat, Evaluator
from ai_eval.fingerprint.libraries import is_library
from ai_eval.util.values import digest, is_plain, to_json

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_MUTATORS = frozenset(
    "append appendleft add clear extend insert pop popleft remove setdefault update".split()
)
_CONSTANTS = (str, int, float, bool, bytes, tuple, frozenset, re.Pattern, type(None))


def fingerprint(value: Any) -> str:
    return digest(value if type(value) is str else _definition(value, frozenset()))


def _definition(value: Any, within: frozenset[int]) -> Any:
    return to_json(value, serializer=lambda each: _of_object(each, within))


def _of_object(value: Any, within: frozenset[int]) -> Any:
    if id(value) in within or len(within) > 20:
        return None
    within |= {id(value)}
    if isinstance(value, Evaluator):
        return _definition([value.method, value.options], within)
    if isinstance(value, Chat):  # the same model at another address is the same judge
        return _definition([value.model, value.prompt, value.defaults], within)
    if isinstance(value, functools.partial):
        return _definition([value.func, value.args, value.keywords], within)
    if isinstance(value, MethodType):
        return _definition([value.__func__, _constants(getattr(value.__self__, "__dict__", {}))], within)
    if isinstance(value, FunctionType):
        return _of_function(value, within)
    if hasattr(value, "with_structured_output"):
        return getattr(value, "model_name", None) or str(getattr(value, "model", type(value).__name__))
    if isinstance(call := getattr(type(value), "__call__", None), FunctionType):  # noqa: B004
        return _definition([call, _constants(getattr(value, "__dict__", {}))], within)
    return getattr(value, "__qualname__", None) or to_json(value)


def _constants(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """What configures an object. Its lists and the like are left out: they tend to be state."""
    return {name: each for name, each in values.items() if isinstance(each, (*_CONSTANTS, FunctionType))}


def _of_function(function: FunctionType, within: frozenset[int]) -> Any:
    given = {**defaults_of(function), **closure_of(function)}
    if is_library(function.__code__.co_filename):  # an upgrade of a library is no edit to the evals
        return [function.__qualname__, _definition(_constants(given), within)]
    state = names_changed_by(function)
    settings = {**_constants(given), **{name: each for name, each in given.items() if is_plain(each)}}
    settings = {name: each for name, each in settings.items() if name not in state}
    return [_with_what_it_uses(function.__code__, _text_of(function)), _definition(settings, within)]


def defaults_of(function: FunctionType) -> dict[str, Any]:
    names = reversed(function.__code__.co_varnames[: function.__code__.co_argcount])
    return dict(zip(names, reversed(function.__defaults__ or ()), strict=False)) | (
        function.__kwdefaults__ or {}
    )


def closure_of(function: FunctionType) -> dict[str, Any]:
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            closure[name] = cell.cell_contents
    return closure


def _text_of(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def syntax_of(function: FunctionType) -> _Function | None:
    code = function.__code__
    return _node_of(code, _parsed(_text_of(function)).functions.get(code.co_firstlineno, []))


def own_source(function: FunctionType) -> str:
    """A digest of this function alone."""
    return _own_source(function.__code__, syntax_of(function))


@functools.lru_cache(maxsize=1024)
def _own_source(code: CodeType, node: _Function | None) -> str:
    if node is None:  # no source, as at a prompt: the bytecode is the next best thing
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        return digest([code.co_code.hex(), code.co_names, constants])
    unnamed = copy.copy(node)
    unnamed.name = ""  # type: ignore[union-attr]
    return digest(_shape(unnamed))


def names_changed_by(function: FunctionType, assignments: bool = True) -> frozenset[str]:
    """The names, dotted ones too, that it rebinds or whose value it changes: state, and not settings."""
    return _changed_in(syntax_of(function), assignments)


@functools.lru_cache(maxsize=1024)
def _changed_in(syntax: _Function | None, assignments: bool) -> frozenset[str]:
    changed: set[str] = set()
    for node in ast.walk(syntax) if syntax else ():
        if isinstance(node, ast.Nonlocal | ast.Global):
            changed.update(node.names)
        elif isinstance(node, ast.AugAssign):
            changed.add(ast.unparse(node.target))
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.update([ast.unparse(node)] if assignments or isinstance(node, ast.Subscript) else [])
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
            changed.add(ast.unparse(node.value))
    return frozenset(name.partition("[")[0] for name in changed)


@dataclass
class _File:
    functions: dict[int, list[_Function]] = field(default_factory=dict)
    top_level: dict[str, list[ast.stmt]] = field(default_factory=dict)


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> _File:
    file = _File()
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return file
    for node in ast.walk(tree):
        if isinstance(node, _Function):
            first = getattr(node, "decorator_list", None) or [node]
            file.functions.setdefault(first[0].lineno, []).append(node)
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            file.top_level.setdefault(statement.name, []).append(statement)
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and not _builds_cases(statement):
            for name in _names(statement, ast.Store):
                file.top_level.setdefault(name, []).append(statement)
    return file


def _builds_cases(statement: ast.stmt) -> bool:
    return not {"Suite", "Case"}.isdisjoint(_names(statement, ast.Load))


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


@functools.lru_cache(maxsize=1024)
def _with_what_it_uses(code: CodeType, text: str) -> str:
    """A digest of the function and of the definitions in its file that it uses."""
    file = _parsed(text)
    if (node := _node_of(code, file.functions.get(code.co_firstlineno, []))) is None:
        return _own_source(code, None)
    used: dict[str, list[ast.stmt]] = {}
    pending = _global_names(node) - set(code.co_freevars)
    while pending:
        name = pending.pop()
        used[name] = [each for each in file.top_level.get(name, []) if each is not node]
        pending |= {found for each in used[name] for found in _global_names(each)} - used.keys()
    shapes = {name: [_shape(each) for each in statements] for name, statements in used.items() if statements}
    return digest([_own_source(code, node), shapes])


def _global_names(node: ast.AST) -> set[str]:
    parameters = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    return _names(node, ast.Load) - _names(node, ast.Store) - parameters


def _node_of(code: CodeType, candidates: list[_Function]) -> _Function | None:
    """Of several lambdas on one line, the innermost whose body holds the code's instructions."""
    named = [each for each in candidates if getattr(each, "name", "<lambda>") == code.co_name]
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]

    def holds(node: _Function) -> bool:
        body = node.body if isinstance(node, ast.Lambda) else node
        end = (body.end_lineno or 0, body.end_col_offset or 0)
        return max(spans, default=end) >= (body.lineno, body.col_offset) and all(
            span <= end for span in spans
        )

    fitting = [each for each in named if holds(each)] if len(named) > 1 else named
    first = min(spans, default=(0, 0))
    inner = [each for each in fitting if (each.lineno, each.col_offset) < first]
    return inner[-1] if inner else next(iter(fitting), None)


_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


def _shape(node: Any) -> Any:
    if isinstance(node, list):
        return [_shape(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = {name: _shape(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    return [type(node).__name__, {name: part for name, part in parts.items() if part not in ([], "None")}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
