"""Any function of the user's as a model call."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ai_eval.fingerprint.requests import code_of, described
from ai_eval.recording.cassette import FUNCTION
from ai_eval.trial.calls import Codec, ModelCall, ReportedUsage, digest_once_per_run, is_outermost_call
from ai_eval.trial.recordings import Request
from ai_eval.util.values import MAX_DEPTH

Function = TypeVar("Function", bound=Callable[..., Any])


def recorded(function: Function) -> Function:
    """Make each call in a trial count as a model call, which can be recorded, replayed and reused.

    The function may be async or a generator, and must give JSON values or pydantic models. Its arguments, its
    code and the values that it reads are the request. Outside a trial it runs as it always did.
    """
    inner = inspect.unwrap(getattr(function, "func", function))
    through: Callable[..., Any]
    if inspect.isasyncgenfunction(inner) or inspect.isgeneratorfunction(inner):
        codec = _CHUNKS
        through = ModelCall.astream if inspect.isasyncgenfunction(inner) else ModelCall.stream
    else:
        codec, through = _VALUE, ModelCall.amake if inspect.iscoroutinefunction(inner) else ModelCall.make

    @functools.wraps(function)
    def watched(*positional: Any, **named: Any) -> Any:
        if not is_outermost_call():
            return function(*positional, **named)
        request = _request(function, positional, named)
        return through(ModelCall(request, codec), lambda: function(*positional, **named))

    @functools.wraps(function)
    async def awaited(*positional: Any, **named: Any) -> Any:
        return await watched(*positional, **named)

    return cast(Function, awaited if inspect.iscoroutinefunction(inner) else watched)


def _request(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> Request:
    if isinstance(function, functools.partial):
        return _request(function.func, (*function.args, *positional), {**function.keywords, **named})
    signature = inspect.signature(function)
    arguments = dict(signature.bind(*positional, **named).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name, {})
    if not inspect.isfunction(function):
        arguments["self"] = getattr(function, "__self__", function)
    title = getattr(function, "__qualname__", type(function).__name__)
    about = {
        "name": title,
        "code": digest_once_per_run(getattr(function, "__func__", function), lambda: code_of(function)),
    }
    return {**described(arguments), FUNCTION: about}


def _encode(value: Any, depth: int = 0) -> Any:
    """Refuses what would come back as another type, and so change how the code after the call behaves."""
    if depth > MAX_DEPTH // 3:
        raise TypeError("it is nested too deeply")
    if hasattr(value, "model_dump"):
        return _encode_model(value, depth)
    if type(value) is list:
        return [_encode(item, depth + 1) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        items = {key: _encode(item, depth + 1) for key, item in value.items()}
        return {"$dict": items} if any(key.startswith("$") for key in items) else items
    if type(value) not in (str, int, float, bool, type(None)):
        raise TypeError(f"a {type(value).__name__} is neither JSON nor a pydantic model")
    return value


def _encode_model(model: Any, depth: int) -> dict[str, Any]:
    kind = type(model).__pydantic_generic_metadata__["origin"] or type(model)
    if "<locals>" in kind.__qualname__:
        raise TypeError(
            f"the class {kind.__name__} is defined inside a function, where a replay can't find it"
        )
    name = f"{kind.__module__}:{kind.__qualname__}"
    try:
        # Field by field, and never validated: an SDK accepts replies that its own types would refuse.
        fields = {key: _encode(value, depth + 1) for key, value in model if key in model.model_fields_set}
    except TypeError:  # it holds a date, say, which only validation brings back
        return {"$class": name, "json": model.model_dump(mode="json", by_alias=True, exclude_unset=True)}
    return {"$class": name, "fields": fields}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decode, value))
    if not isinstance(value, dict):
        return value
    if "$class" not in value:
        return {key: _decode(item) for key, item in value.get("$dict", value).items()}
    from pydantic import BaseModel

    # Only a class that is loaded already: a recording must not be able to import anything.
    module, _, name = value["$class"].partition(":")
    kind = functools.reduce(getattr, name.split("."), sys.modules[module])
    if not isinstance(kind, type) or not issubclass(kind, BaseModel):
        raise TypeError(name)
    if "json" in value:
        return kind.model_validate(value["json"])
    fields = {key: _decode(item) for key, item in value["fields"].items()}
    return vars(BaseModel)["model_construct"].__func__(kind, **fields)


def _receipt(value: Any) -> ReportedUsage:
    from ai_eval.models.endpoint import receipt_of

    try:
        return receipt_of(value.model_dump(warnings=False) if hasattr(value, "model_dump") else value)
    except (AttributeError, TypeError):  # it is no provider's reply, so it does not say
        return ReportedUsage()


_VALUE = Codec(_encode, _decode, _receipt)
_CHUNKS = Codec(
    lambda chunks: {"chunks": list(map(_encode, chunks))},
    lambda value: list(map(_decode, value["chunks"] if isinstance(value, dict) else [value])),
    lambda chunks: _receipt(chunks[-1] if chunks else None),
)
