"""Decides whether the description of a function's call holds everything that the function reads.

Only then may a recorded reply stand for the call. This is an allow-list, which mirrors what `requests.py`
describes: a value that is not known to be in the description makes the call untrusted.
"""

import ast
import builtins
import dataclasses
import dis
import functools
import inspect
import logging
import re
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

from ai_eval.fingerprint.code import closure_of, defaults_of, names_changed_by, syntax_of
from ai_eval.fingerprint.libraries import is_library
from ai_eval.fingerprint.requests import (
    MAX_OBJECT_DEPTH,
    describe_options,
    describe_settings,
    own_classes,
    own_methods,
    state_attributes,
)
from ai_eval.util.values import MAX_DEPTH, is_message, to_json

# What these give depends on nothing that a pull request could edit.
_PURE_MODULES = frozenset(
    "base64 collections copy functools hashlib html itertools json math random re string textwrap typing "
    "unicodedata".split()
)
_PURE_FUNCTIONS = frozenset(
    "asyncio.gather asyncio.sleep asyncio.wait_for time.monotonic time.perf_counter time.sleep".split()
)
_PURE_BUILTINS = frozenset(
    "abs aiter all anext any bool bytes chr dict divmod enumerate filter float format frozenset int "
    "isinstance iter len list map max min next ord print range repr reversed round set slice sorted str sum "
    "tuple zip".split()
)
_PROVIDER_SDKS = ("openai", "anthropic", "groq")
_KEY_NAME = re.compile(r"(\w*_)?(api_?key|(access|auth)_token)", re.IGNORECASE)
_SCALARS = (str, int, float, bool, type(None))
_COLLECTING_METHODS = ("append", "extend", "add")

transparent_wrappers: "WeakSet[Any]" = WeakSet()
"""Our own wrappers, which change nothing about the function that each wraps."""


def is_described(function: Any, arguments: Mapping[str, Any]) -> bool:
    """Returns whether a call's request holds all that decides its result.

    `arguments` are by name, and hold a method's object or a callable object as `self`.
    """
    is_method = isinstance(function, MethodType)
    if is_method and _is_plain_sdk_client(function.__self__):
        # An SDK's own options, such as `timeout`, are known to be left out rightly.
        options = {name: value for name, value in arguments.items() if name in describe_options({name: 0})}
        check = _Check()
        return all(check.is_value_described(value, 0) for value in options.values()) and check.hides_nothing
    code: Any = function if is_method or inspect.isfunction(function) else type(function).__call__
    check = _Check()
    if not check.is_function_described(code):
        return False
    defaults = defaults_of(getattr(code, "__func__", code))
    for name, value in arguments.items():
        if value is None and defaults.get(name) is not None:
            return False  # None is left out of the request, as if the default applied.
        if not _is_kept(name, value, describe_options) or not check.is_value_described(value, 0):
            return False
    return check.hides_nothing


class _Check:
    """One walk through a call's values and code."""

    def __init__(self) -> None:
        self._seen_functions: set[FunctionType] = set()
        self._attributes_read: set[str] = set()
        self._attributes_left_out: set[str] = set()

    @property
    def hides_nothing(self) -> bool:
        """Whether no code that was walked reads an attribute that is missing from the description."""
        return self._attributes_read.isdisjoint(self._attributes_left_out)

    def is_value_described(self, value: Any, depth: int, nesting: int = 0) -> bool:
        """Returns whether an argument is described whole. `depth` counts the objects around it."""
        if type(value) in _SCALARS or is_message(value) or _is_plain_sdk_client(value):
            return True
        if type(value) in (list, tuple, dict):
            items = [*value, *value.values()] if type(value) is dict else value
            return nesting < MAX_DEPTH // 3 and all(
                self.is_value_described(item, depth, nesting + 1) for item in items
            )
        if isinstance(value, FunctionType):
            return self.is_function_described(value)
        if isinstance(value, type):  # A pydantic class is described by its schema, which has no validator.
            return hasattr(value, "model_json_schema") and not any(own_methods(value))
        return depth < MAX_OBJECT_DEPTH and self._is_object_described(value, depth)

    def _is_object_described(self, value: Any, depth: int) -> bool:
        cls: type = type(value)
        is_wholly_own = own_classes(cls) == list(cls.__mro__[:-1])
        is_sdk_reply = cls.__module__.partition(".")[0] in _PROVIDER_SDKS and hasattr(cls, "model_fields")
        if not (is_wholly_own or is_sdk_reply) or not hasattr(value, "__dict__"):
            return False
        left_out = set(state_attributes(cls))
        for name, attribute in vars(value).items():
            is_kept = _is_kept(name, attribute, describe_settings)
            if not is_kept or not self.is_value_described(attribute, depth + 1):
                left_out.add(name)
        for base in own_classes(cls):
            for name, member in vars(base).items():
                is_method = isinstance(member, FunctionType | property | staticmethod | classmethod)
                if (not is_method and not _is_constant(name, member) and not name.startswith("__")) or (
                    is_method and not self._is_method_described(member)
                ):
                    left_out.add(name)
        left_out -= {"__init__", "__post_init__"}  # What they read has become attributes.
        self._attributes_left_out |= left_out
        # These show their attributes, or run their methods, without any code that names them.
        if is_sdk_reply or dataclasses.is_dataclass(value):
            return left_out.isdisjoint([*vars(value), "__str__", "__format__", "__call__"])
        return not any(name.startswith("__") for name in left_out)

    def _is_method_described(self, member: Any) -> bool:
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if getattr(function, "__name__", "") in ("__init__", "__post_init__"):
            return False
        if self.is_function_described(function):
            return True
        self._seen_functions.clear()  # A function that failed must fail again for its next reader.
        return False

    def is_function_described(self, function: Any) -> bool:
        """Returns whether `function_digest` covers a function's code and every outer name that it reads."""
        function = getattr(function, "__func__", function)
        if isinstance(function, FunctionType) and function in transparent_wrappers:
            function = vars(function)["__wrapped__"]
        # A decorator's own code, and what it keeps, such as a cache, are in no digest.
        if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
            return False
        if function in self._seen_functions:
            return True
        self._seen_functions.add(function)
        syntax = None if is_library(function.__code__.co_filename) else syntax_of(function)
        if syntax is None:
            return False
        reads = _reads_of(syntax)
        self._attributes_read |= reads.attributes
        if not reads.imports <= _PURE_MODULES or any(name.endswith("__") for name in reads.attributes):
            return False
        if not all(_is_constant(name, value) for name, value in defaults_of(function).items()):
            return False
        outer_names = _global_names(function.__code__) | set(function.__code__.co_freevars)
        values = vars(builtins) | function.__globals__ | closure_of(function)
        state = names_changed_by(function)
        for path in reads.paths:
            if path[0] not in outer_names:
                continue
            is_state = any(".".join(path[:length]) in state for length in range(1, len(path) + 1))
            if is_state or path[0] not in values or not self._is_path_described(path, values[path[0]]):
                return False
        return True

    def _is_path_described(self, path: tuple[str, ...], value: Any) -> bool:
        """Returns whether a dotted name, such as `prompts.SYSTEM.format`, leads to a described value."""
        if path[0] in _PURE_BUILTINS and value is getattr(builtins, path[0]):
            return True
        if isinstance(value, ModuleType) and value.__name__ in (*_PURE_MODULES, "logging"):
            return True
        is_in_module = True
        for length in range(1, len(path) + 1):
            if length > 1:
                is_in_module &= isinstance(value, ModuleType)
                value = inspect.getattr_static(value, path[length - 1], _UNKNOWN)
            if _is_constant("_".join(path[:length]), value) or _is_pure(value):
                return True
            if _is_plain_sdk_client(value) and hasattr(type(value), "base_url"):
                return True
            if hasattr(type(value), "with_structured_output") and not own_classes(type(value)):
                return True  # A LangChain chat model, which is described by its settings.
        # A method reads its object, which is not described.
        return is_in_module and isinstance(value, FunctionType) and self.is_function_described(value)


_UNKNOWN = object()


def _is_pure(value: Any) -> bool:
    if isinstance(value, logging.Logger) or (isinstance(value, type) and issubclass(value, BaseException)):
        return True
    if not inspect.isroutine(value) and not isinstance(value, type):
        return False
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    if package in _PURE_MODULES:
        # What a closure or a bound method holds could be a prompt, as in `string.Template(...).substitute`.
        return not isinstance(value, MethodType) and not getattr(value, "__closure__", None)
    return f"{package}.{value.__name__}" in _PURE_FUNCTIONS


def _is_constant(name: str, value: Any) -> bool:
    """Returns whether a global, a default or a class's attribute is plain, and is in the description."""
    return _is_data(value) and _is_kept(name, value, describe_settings)


def _is_data(value: Any, nesting: int = 0) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict) and nesting < MAX_DEPTH // 3:
        items = [*value, *value.values()] if type(value) is dict else value
        return all(_is_data(item, nesting + 1) for item in items)
    return type(value) in _SCALARS


def _is_kept(name: str, value: Any, describe: Any) -> bool:
    """Returns whether `describe` keeps a value of this name whole, or leaves out no more than a key."""
    if value is None or _KEY_NAME.fullmatch(name):
        return True
    if not _is_data(value):
        return name in describe({name: 0})
    return bool(describe({name: value}) == {name: to_json(value)})


def _is_plain_sdk_client(value: Any) -> bool:
    """Returns whether the value is an SDK's client, or a part of one, that its address says all about."""
    if type(value).__module__.partition(".")[0] not in _PROVIDER_SDKS:
        return False
    client = value if hasattr(type(value), "base_url") else getattr(value, "_client", None)
    if not hasattr(type(client), "base_url"):
        return False
    return not getattr(client, "_custom_headers", None) and not getattr(client, "_custom_query", None)


@dataclasses.dataclass
class _Reads:
    """What a function's body reads."""

    paths: set[tuple[str, ...]] = dataclasses.field(default_factory=set)
    """Each name with the attributes that follow it."""
    attributes: set[str] = dataclasses.field(default_factory=set)
    imports: set[str] = dataclasses.field(default_factory=set)


@functools.lru_cache(maxsize=1024)
def _reads_of(syntax: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> _Reads:
    reads = _Reads()
    pending: list[ast.AST] = [syntax.body] if isinstance(syntax, ast.Lambda) else list(syntax.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            reads.imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            reads.imports.add("." * node.level + (node.module or ""))
        elif path := _path_of(node):
            if isinstance(node.ctx, ast.Load):  # type: ignore[attr-defined]
                reads.paths.add(path)
                reads.attributes.update(path[1:])
        else:
            if isinstance(node, ast.Attribute):
                reads.attributes.add(node.attr)
            pending += _parts_read(node)
    return reads


def _parts_read(node: ast.AST) -> Iterator[ast.AST]:
    """Yields a node's children. Of a statement such as `CALLS.append(x)`, only `x` is read."""
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(call, ast.Call) and (path := _path_of(call.func)) and path[-1] in _COLLECTING_METHODS:
        yield from (*call.args, *call.keywords)
    else:
        yield from ast.iter_child_nodes(node)


def _path_of(node: ast.AST) -> tuple[str, ...]:
    """Returns the parts of a dotted name, or nothing for any other node."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (start := _path_of(node.value)):
        return (*start, node.attr)
    return ()


@functools.lru_cache(maxsize=1024)
def _global_names(code: Any) -> set[str]:
    """Returns the global and built-in names that a code object, or one nested in it, loads."""

    names = {
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    return names.union(*map(_global_names, filter(inspect.iscode, code.co_consts)))
