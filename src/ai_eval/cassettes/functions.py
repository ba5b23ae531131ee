"""Any function of the user's as a model call."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ai_eval.cassettes.describing import described
from ai_eval.core.calls import Codec, ModelCall, Receipt, is_watched
from ai_eval.core.tape import Request
from ai_eval.core.values import MAX_DEPTH
from ai_eval.planning.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


def recorded(function: Function) -> Function:
    """Make each call in a trial count as a model call, which can be recorded, replayed and reused.

    The function may be async or a generator, and must give JSON values or pydantic models. Its arguments and
    its own code are the request. Outside a trial it runs as it always did.
    """
    inner = inspect.unwrap(function)
    through: Callable[..., Any]
    if inspect.isasyncgenfunction(inner) or inspect.isgeneratorfunction(inner):
        codec = _CHUNKS
        through = ModelCall.astream if inspect.isasyncgenfunction(inner) else ModelCall.stream
    else:
        codec, through = _VALUE, ModelCall.amake if inspect.iscoroutinefunction(inner) else ModelCall.make
    code = functools.cache(lambda: fingerprint(getattr(function, "__func__", function)))

    @functools.wraps(function)
    def watched(*positional: Any, **named: Any) -> Any:
        if not is_watched():
            return function(*positional, **named)
        request = {**_arguments(function, positional, named), "code": code()}
        return through(ModelCall(request, codec), lambda: function(*positional, **named))

    return cast(Function, inspect.markcoroutinefunction(watched) if _marks(inner) else watched)  # type: ignore[attr-defined,unused-ignore]


def _marks(inner: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(inner) and hasattr(inspect, "markcoroutinefunction")


def _arguments(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> Request:
    signature = inspect.signature(function)
    arguments = dict(signature.bind(*positional, **named).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name, {})
    if owner := getattr(function, "__self__", None):
        arguments["self"] = getattr(owner, "_client", owner)  # a resource of a provider's SDK
    name = getattr(function, "__qualname__", type(function).__name__)
    return {
        **described(
            {key.replace("code", "code_") if key == "code" else key: arguments[key] for key in arguments}
        ),
        "function": name,
    }


def _encode(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        kind = f"{type(value).__module__}:{type(value).__qualname__}"
        return {"pydantic": kind, "fields": value.model_dump(mode="json", by_alias=True, exclude_unset=True)}
    _check_plain(value, 0)
    return {"value": value} if isinstance(value, dict) and {"pydantic", "value"} & value.keys() else value


def _check_plain(value: Any, depth: int) -> None:
    """Refuses what would come back as another type, and so change how the code after the call behaves."""
    if type(value) in (dict, list) and depth < MAX_DEPTH - 2:
        if type(value) is dict and not all(type(key) is str for key in value):
            raise TypeError("a key of a dict is not text")
        for item in value.values() if type(value) is dict else value:
            _check_plain(item, depth + 1)
    elif type(value) not in (str, int, float, bool, type(None)):
        raise TypeError(f"a {type(value).__name__} is neither JSON nor a pydantic model")


def _decode(value: Any) -> Any:
    if not isinstance(value, dict) or not {"pydantic", "value"} & value.keys():
        return value
    if "pydantic" not in value:
        return value["value"]
    from pydantic import BaseModel

    # Only a class that is loaded already: a recording must not be able to import anything.
    module, _, name = value["pydantic"].partition(":")
    kind = functools.reduce(getattr, name.split("."), sys.modules[module])
    if not isinstance(kind, type) or not issubclass(kind, BaseModel):
        raise TypeError(name)
    return kind.model_validate(value["fields"])


def _receipt(value: Any) -> Receipt:
    from ai_eval.models.endpoint import receipt_of

    try:
        return receipt_of(value.model_dump() if hasattr(value, "model_dump") else value)
    except (AttributeError, TypeError):  # it is no provider's reply, so it does not say
        return Receipt()


_VALUE = Codec(_encode, _decode, _receipt)
_CHUNKS = Codec(
    lambda chunks: {"chunks": list(map(_encode, chunks))},
    lambda value: list(map(_decode, value["chunks"] if isinstance(value, dict) else [value])),
    lambda chunks: _receipt(chunks[-1] if chunks else None),
)
