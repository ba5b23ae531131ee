"""The objects in a request as JSON values: all that could change the answer, and no credential."""

import dataclasses
import re
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from ai_eval.core.values import is_message, simpler, to_json
from ai_eval.models.urls import address_of
from ai_eval.planning.fingerprint import fingerprint

# Names of credentials, and of what affects how a request travels but not how it is answered.
_LEFT_OUT = re.compile(
    r"(^|_)(api_?key|key_id|secret|secret_key|access_key|password|token|credentials?|auth|headers|cookies"
    r"|timeout|max_retries|proxy|organization|client|run_manager)(_provider)?$",
    re.IGNORECASE,
)
_DEEPEST_OBJECT = 3


def described(values: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """Options by name, such as a call's keyword arguments or a model's fields."""
    kept = {name: value for name, value in values.items() if value is not None and not _LEFT_OUT.search(name)}
    for name, value in kept.items():
        if name in ("model_kwargs", "client_kwargs") and isinstance(value, Mapping):
            kept[name] = described(value, depth)
        elif re.search("(url|base|endpoint)$", name) and str(value).startswith(("http://", "https://")):
            kept[name] = address_of(str(value))
    plain: dict[str, Any] = to_json(kept, serializer=lambda value: _of_object(value, depth))
    return plain


def _of_object(value: Any, depth: int) -> Any:
    if is_message(value):
        return of_message(value)
    if isinstance(value, type):
        # By its schema, since a class keeps its name when its fields change.
        return value.model_json_schema() if hasattr(value, "model_json_schema") else _of_class(value)
    if isinstance(value, FunctionType):
        return {"function": value.__name__, "code": fingerprint(value)}
    if hasattr(value, "get_secret_value"):
        return None
    if not hasattr(value, "__dict__") and not dataclasses.is_dataclass(value):
        return simpler(value)
    attributes = vars(value) if hasattr(value, "__dict__") else simpler(value)
    public = {name: each for name, each in attributes.items() if not name.startswith("_")}
    if url := getattr(value, "base_url", None):
        public = {"base_url": url}  # a provider's client
    return {"type": type(value).__name__, **(described(public, depth + 1) if depth < _DEEPEST_OBJECT else {})}


def _of_class(kind: type) -> dict[str, Any]:
    return {"class": kind.__name__, "fields": str(getattr(kind, "__annotations__", ""))}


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
