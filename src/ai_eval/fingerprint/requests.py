"""Describes the objects in a model request as JSON: all that could change the answer, and no credential.

A recorded reply is reused when this description is the same. So a doubtful value is included: that can
cost a live call, whereas leaving it out could hide a change.
"""

import ast
import dataclasses
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FunctionType, MethodType
from typing import Any

from ai_eval.fingerprint.code import closure_of, defaults_of, names_changed_by, source_digest_of, syntax_of
from ai_eval.fingerprint.libraries import is_library
from ai_eval.util.headers import can_change_reply
from ai_eval.util.secrets import looks_secret
from ai_eval.util.urls import url_as_in_format_1, url_without_credentials
from ai_eval.util.values import digest, is_message, is_plain, simplify_object, to_json

# The names of credentials, and of options that affect how a request travels but not how it is answered.
_TRANSPORT_OPTION = re.compile(
    r"(\w*[_-])?(api[_-]?key|timeout|max_retries|http_(async_)?client|proxy|(access|auth|ad|session)_token(_provider)?)"
    r"|((extra|default|request)_)?headers|auth|authorization|cookies|credentials|run_manager",
    re.IGNORECASE,
)
_HEADERS_OPTION = re.compile("((extra|default|request)_)?headers", re.IGNORECASE)
_URL_OPTION = re.compile("(url|base|endpoint)$")
_NESTED_OPTIONS = ("model_kwargs", "client_kwargs", "default_query", "extra_query")
MAX_OBJECT_DEPTH = 3
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_is_format_1: ContextVar[bool] = ContextVar("ai_eval_describes_as_format_1", default=False)


@contextmanager
def as_in_format_1(applies: bool) -> Iterator[None]:
    """Within this, descriptions lack what a cassette of format 1 lacks: headers and doubtful query values.

    They can't be removed afterwards, since they enter the digests of the functions that read them.
    """
    token = _is_format_1.set(applies)
    try:
        yield
    finally:
        _is_format_1.reset(token)


def describe_options(values: Mapping[Any, Any], depth: int = 0) -> dict[str, Any]:
    """Returns named options, such as a call's keyword arguments, as JSON without the transport options."""
    options: dict[Any, Any] = {}
    is_format_1 = _is_format_1.get()
    for name, value in values.items():
        if (
            not is_format_1
            and _HEADERS_OPTION.fullmatch(str(name))
            and (headers := _headers_that_count(value))
        ):
            options[f"{name}_digest"] = digest(to_json(headers))  # One of them may be a secret.
        if value is None or _TRANSPORT_OPTION.fullmatch(str(name)):
            continue
        if name in _NESTED_OPTIONS and isinstance(value, Mapping):
            options[name] = describe_options(value, depth)
        elif _URL_OPTION.search(str(name)) and str(value).startswith(("http://", "https://")):
            url = url_without_credentials(str(value))
            options[name] = url_as_in_format_1(url) if is_format_1 else url
        else:
            options[name] = value
    plain: dict[str, Any] = to_json(options, serializer=lambda value: _describe_object(value, depth))
    return plain


def _headers_that_count(headers: Any) -> Any:
    """Returns the headers that could change an answer, as a gateway's `x-model` does."""
    if not isinstance(headers, Mapping):
        return headers if is_plain(headers) else None
    return {name: value for name, value in headers.items() if can_change_reply(str(name))}


def describe_settings(values: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """Returns an object's attributes as JSON. Any that looks like a secret is left out too."""
    settings = {name: value for name, value in values.items() if not _is_credential(name, value)}
    return describe_options(settings, depth)


def _is_credential(name: str, value: Any) -> bool:
    return hasattr(value, "get_secret_value") or (looks_secret(name) and isinstance(value, str | None))


def _describe_object(value: Any, depth: int) -> Any:
    if is_message(value):
        return describe_message(value)
    if isinstance(value, type):
        # A class is described by its fields, since it keeps its name when they change.
        if hasattr(value, "model_json_schema"):
            return value.model_json_schema()
        return {"class": value.__name__, "fields": str(getattr(value, "__annotations__", ""))}
    if isinstance(value, FunctionType | MethodType | functools.partial):
        return {"function": getattr(value, "__name__", "partial"), "code": function_digest(value)}
    if hasattr(value, "get_secret_value"):
        return None
    if not hasattr(value, "__dict__") and not dataclasses.is_dataclass(value):
        return simplify_object(value)
    cls: type = type(value)
    description = {"type": cls.__name__}
    if own_classes(cls):
        description["code"] = class_digest(cls)
    if depth < MAX_OBJECT_DEPTH:
        description |= describe_settings(_settings_of(value, cls), depth + 1)
    return description


def _settings_of(value: Any, cls: type) -> dict[str, Any]:
    """Returns those of an object's attributes that could change an answer."""
    attributes = dict(vars(value) if hasattr(value, "__dict__") else simplify_object(value))
    if own_classes(cls):
        attributes |= getattr(value, "__pydantic_private__", None) or {}
        return {
            name: attribute for name, attribute in attributes.items() if name not in state_attributes(cls)
        }
    client = getattr(value, "_client", value)
    if base_url := getattr(client, "base_url", None):
        # A LangChain chat model holds options of the request. Of an SDK's client, only the address counts.
        is_chat_model = hasattr(value, "with_structured_output")
        return {**attributes, "base_url": base_url} if is_chat_model else {"base_url": base_url}
    return {name: attribute for name, attribute in attributes.items() if not name.startswith("_")}


def own_classes(cls: type) -> list[type]:
    """Returns the class and its base classes, as far as the project defines them and not a library."""
    return [base for base in cls.__mro__ if _is_own_class(base)]


@functools.cache
def _is_own_class(cls: type) -> bool:
    try:
        return not is_library(inspect.getfile(cls))
    except (TypeError, OSError):  # the class is built in, or was typed at an interactive prompt
        return cls.__module__ == "__main__"


def own_methods(cls: type) -> Iterator[FunctionType]:
    """Yields the methods and property getters that the project wrote for a class."""
    for base in own_classes(cls):
        for member in vars(base).values():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if isinstance(function, FunctionType):
                undecorated = inspect.unwrap(function)
                if not is_library(undecorated.__code__.co_filename):
                    yield undecorated


@functools.cache
def state_attributes(cls: type) -> set[str]:
    """Returns the attributes that a class's methods change, such as a count of calls. None is a setting."""
    changed: set[str] = set()
    for method in own_methods(cls):
        if method.__name__ not in ("__init__", "__post_init__"):
            # An attribute that is simply assigned may still be a setting.
            changed |= names_changed_by(method, attribute_assignments=False)
    return {name.split(".")[1] for name in changed if name.startswith("self.")}


def class_digest(cls: type) -> str:
    """Returns a digest of the methods and constants that the project wrote for a class."""
    constants = {}
    for base in reversed(own_classes(cls)):
        for name, value in vars(base).items():
            if not name.startswith("__") and name not in state_attributes(cls) and is_plain(value):
                constants[name] = value
    methods = [_describe_function(method, set()) for method in own_methods(cls)]
    return digest([methods, describe_settings(constants)])


def function_digest(function: Any) -> str:
    """Returns a digest of a function, the project's functions that it calls, and the values they read."""
    return digest(_describe_function(function, set()))


def _describe_function(function: Any, seen: set[int]) -> Any:
    """Returns what `function_digest` digests. `seen` has the ids of the functions described so far."""
    if isinstance(function, functools.partial):
        arguments: dict[Any, Any] = {**dict(enumerate(function.args)), **function.keywords}
        return [_describe_function(function.func, seen), describe_options(arguments)]
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(function, FunctionType) or id(function) in seen:
        return None
    if is_library(function.__code__.co_filename):
        return function.__qualname__
    seen.add(id(function))
    values: dict[str, Any] = {}
    for name, value in _values_read_by(function):
        if isinstance(value, FunctionType | functools.partial):
            values[name] = _describe_function(value, seen)
        elif is_plain(value) or _is_library_model_or_client(value):
            values |= describe_settings({name.replace(".", "_"): value})
    defaults = {name: value for name, value in defaults_of(function).items() if is_plain(value)}
    return [source_digest_of(function), values, describe_settings(defaults)]


def _is_library_model_or_client(value: Any) -> bool:
    cls = type(value)
    return not own_classes(cls) and (hasattr(cls, "with_structured_output") or hasattr(cls, "base_url"))


def _values_read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields each outer name that a function reads, such as `prompts.SYSTEM`, with its current value."""
    syntax = syntax_of(function)
    if syntax is None:
        return
    global_names = _names_used_by(function.__code__) & function.__globals__.keys()
    outer_values = {name: function.__globals__[name] for name in global_names} | closure_of(function)
    state = names_changed_by(function)
    names = {ast.unparse(node) for node in ast.walk(syntax) if isinstance(node, ast.Name | ast.Attribute)}
    for dotted_name in sorted(names):
        root, *attributes = dotted_name.split(".")
        if root not in outer_values:
            continue
        if any(dotted_name == name or dotted_name.startswith(f"{name}.") for name in state):
            continue
        value = outer_values[root]
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)
        yield dotted_name, value


def _names_used_by(code: CodeType) -> set[str]:
    """Returns the global and attribute names in a code object and in the functions nested in it."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if inspect.iscode(constant):
            names |= _names_used_by(constant)
    return names


def describe_message(message: Any) -> dict[str, Any]:
    """Returns a LangChain message as a dict, without the ids and metadata that differ from run to run."""
    content = message.content
    if isinstance(content, list):
        content = [_without_generated_id(block) for block in content]
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    extras = {
        "name": message.name,
        "tool_calls": [{key: call.get(key) for key in ("id", "name", "args")} for call in calls],
        "tool_call_id": getattr(message, "tool_call_id", None),
        "failed": getattr(message, "status", None) == "error",
    }
    for key, value in message.additional_kwargs.items():
        if key not in ("parsed", "tool_calls"):
            extras[key] = value
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    return {"role": role, "content": content, **{key: value for key, value in extras.items() if value}}


def _without_generated_id(block: Any) -> Any:
    """Returns a content block without the random id that LangChain gives it."""
    if isinstance(block, dict) and str(block.get("id")).startswith("lc_"):
        return {key: value for key, value in block.items() if key != "id"}
    return block
