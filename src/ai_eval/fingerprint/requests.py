"""The objects in a request as JSON values: all that could change the answer, and no credential.

When in doubt a value is taken in. That can cost a live call, where leaving it out could hide a change.
"""

import ast
import dataclasses
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any

from ai_eval.fingerprint.code import closure_of, defaults_of, names_changed_by, own_source, syntax_of
from ai_eval.fingerprint.libraries import is_library
from ai_eval.util.secrets import looks_secret
from ai_eval.util.urls import address_of
from ai_eval.util.values import digest, is_message, is_plain, simpler, to_json

# Credentials, and what affects how a request travels but not how it is answered.
_TRANSPORT = re.compile(
    r"(\w*[_-])?(api[_-]?key|timeout|max_retries|http_(async_)?client|proxy|(access|auth|ad|session)_token(_provider)?)"
    r"|((extra|default|request)_)?headers|auth|authorization|cookies|credentials|run_manager",
    re.IGNORECASE,
)
_DEEPEST_OBJECT = 3


def described(values: Mapping[Any, Any], depth: int = 0) -> dict[str, Any]:
    """Options by name, such as a call's keyword arguments."""
    kept = {
        name: each
        for name, each in values.items()
        if each is not None and not _TRANSPORT.fullmatch(str(name))
    }
    for name, value in kept.items():
        if name in ("model_kwargs", "client_kwargs", "default_query", "extra_query") and isinstance(
            value, Mapping
        ):
            kept[name] = described(value, depth)
        elif re.search("(url|base|endpoint)$", str(name)) and str(value).startswith(("http://", "https://")):
            kept[name] = address_of(str(value))
    plain: dict[str, Any] = to_json(kept, serializer=lambda value: _of_object(value, depth))
    return plain


def described_settings(values: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """An object's attributes, among which a key may go by any name."""
    return described({name: each for name, each in values.items() if not _is_credential(name, each)}, depth)


def _is_credential(name: str, value: Any) -> bool:
    return hasattr(value, "get_secret_value") or (looks_secret(name) and isinstance(value, str | None))


def _of_object(value: Any, depth: int) -> Any:
    if is_message(value):
        return of_message(value)
    if isinstance(value, type):
        # By its schema, since a class keeps its name when its fields change.
        if hasattr(value, "model_json_schema"):
            return value.model_json_schema()
        return {"class": value.__name__, "fields": str(getattr(value, "__annotations__", ""))}
    if isinstance(value, FunctionType | MethodType | functools.partial):
        return {"function": getattr(value, "__name__", "partial"), "code": code_of(value)}
    if hasattr(value, "get_secret_value"):
        return None
    if not hasattr(value, "__dict__") and not dataclasses.is_dataclass(value):
        return simpler(value)
    kind: type = type(value)
    about = {"type": kind.__name__}
    attributes = dict(vars(value) if hasattr(value, "__dict__") else simpler(value))
    if own_classes(kind):
        about["code"] = code_of_class(kind)
        attributes |= getattr(value, "__pydantic_private__", None) or {}
        attributes = {name: each for name, each in attributes.items() if name not in state_of(kind)}
    elif url := getattr(getattr(value, "_client", value), "base_url", None):
        attributes = {**({} if not hasattr(value, "with_structured_output") else attributes), "base_url": url}
    else:
        attributes = {name: each for name, each in attributes.items() if not name.startswith("_")}
    return {**about, **(described_settings(attributes, depth + 1) if depth < _DEEPEST_OBJECT else {})}


def own_classes(kind: type) -> list[type]:
    """Those of its ancestors, itself included, that the project defines."""
    return [each for each in kind.__mro__ if _is_own_class(each)]


@functools.cache
def _is_own_class(kind: type) -> bool:
    try:
        return not is_library(inspect.getfile(kind))
    except (TypeError, OSError):  # built in, or typed at a prompt
        return kind.__module__ == "__main__"


def _methods_of(kind: type) -> Iterator[FunctionType]:
    for own in own_classes(kind):
        for member in vars(own).values():
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if isinstance(function, FunctionType) and not is_library(
                (inner := inspect.unwrap(function)).__code__.co_filename
            ):
                yield inner


@functools.cache
def state_of(kind: type) -> set[str]:
    """The attributes that its methods change, such as a count of calls. Those are no settings."""
    methods = (each for each in _methods_of(kind) if each.__name__ not in ("__init__", "__post_init__"))
    # One that is simply assigned may be a setting all the same.
    changed = {name for method in methods for name in names_changed_by(method, assignments=False)}
    return {name.split(".")[1] for name in changed if name.startswith("self.")}


def code_of_class(kind: type) -> str:
    constants = {
        name: value
        for own in reversed(own_classes(kind))
        for name, value in vars(own).items()
        if not name.startswith("__") and name not in state_of(kind) and is_plain(value)
    }
    return digest([[_reach(method, set()) for method in _methods_of(kind)], described_settings(constants)])


def code_of(function: Any) -> str:
    """A digest of a function, of the project's functions that it calls, and of the values that they read."""
    return digest(_reach(function, set()))


def _reach(function: Any, seen: set[int]) -> Any:
    if isinstance(function, functools.partial):
        return [
            _reach(function.func, seen),
            described({**dict(enumerate(function.args)), **function.keywords}),
        ]
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(function, FunctionType) or id(function) in seen:
        return None
    if is_library(function.__code__.co_filename):
        return function.__qualname__
    seen.add(id(function))
    values: dict[str, Any] = {}
    for name, value in _read_by(function):
        if isinstance(value, FunctionType | functools.partial):
            values[name] = _reach(value, seen)
        elif is_plain(value) or _answers_requests(value):
            values |= described_settings({name.replace(".", "_"): value})
    defaults = {name: each for name, each in defaults_of(function).items() if is_plain(each)}
    return [
        own_source(function),
        values,
        described_settings(defaults),
    ]


def _answers_requests(value: Any) -> bool:
    kind = type(value)
    return not own_classes(kind) and any(
        hasattr(kind, each) for each in ("with_structured_output", "base_url")
    )


def _read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """What its names, and dotted names such as `prompts.SYSTEM`, stand for now."""
    if not (node := syntax_of(function)):
        return
    outer = {
        name: function.__globals__[name]
        for name in _names_in(function.__code__)
        if name in function.__globals__
    }
    outer |= closure_of(function)
    state = names_changed_by(function)
    for dotted in sorted(
        {ast.unparse(each) for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute)}
    ):
        root, *attributes = dotted.split(".")
        if root in outer and not any(f"{dotted}.".startswith(f"{name}.") for name in state):
            value = outer[root]
            for attribute in attributes:
                value = inspect.getattr_static(value, attribute, None)
            yield dotted, value


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if inspect.iscode(each)))


_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def of_message(message: Any) -> dict[str, Any]:
    """A LangChain message, without the ids and metadata that differ from run to run."""
    content = message.content
    if isinstance(content, list):
        content = [
            {key: value for key, value in block.items() if key != "id" or not str(value).startswith("lc_")}
            if isinstance(block, dict)
            else block
            for block in content
        ]
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    extras = {
        "name": message.name,
        "tool_calls": [{key: call.get(key) for key in ("id", "name", "args")} for call in calls],
        "tool_call_id": getattr(message, "tool_call_id", None),
        "failed": getattr(message, "status", None) == "error",
        **{
            key: value
            for key, value in message.additional_kwargs.items()
            if key not in ("parsed", "tool_calls")
        },
    }
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    return {"role": role, "content": content, **{key: value for key, value in extras.items() if value}}
