"""The `recorded` decorator, which makes any function of the user's count as a model call."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ai_eval.core.unseen import Escape
from ai_eval.fingerprint.requests import as_in_format_1, describe_options, function_digest
from ai_eval.fingerprint.trust import is_described, transparent_wrappers
from ai_eval.recording.cassette import FUNCTION
from ai_eval.replies.formats import guess_reply
from ai_eval.replies.loose import as_object, as_text
from ai_eval.replies.openai_chat import read_tokens
from ai_eval.replies.reply import ModelReply
from ai_eval.trial.call_styles import CallStyles
from ai_eval.trial.calls import (
    Codec,
    ModelCall,
    add_unrecordable_call,
    digest_once_per_run,
    is_outermost_call,
)
from ai_eval.trial.recordings import Request
from ai_eval.trial.spans import outermost_calls
from ai_eval.trial.state import TrialState
from ai_eval.trial.unseen import EscapeSpan, calling_trial
from ai_eval.util.values import MAX_DEPTH

Function = TypeVar("Function", bound=Callable[..., Any])


def recorded(function: Function) -> Function:
    """Makes each call in a trial count as a model call, which can be recorded, replayed and reused.

    The function may be async or a generator, and must give JSON values or pydantic models. Calls that are
    seen on the wire within it take its place. Otherwise its arguments, its code and the values that it reads
    are the request; if those can't all be described, it always runs. Outside a trial it is left alone.
    """
    inner = inspect.unwrap(getattr(function, "func", function))
    # Stored digests of a wrapped evaluator or subject hold the names `function`, `through` and `watched`.
    through: Callable[..., Any]
    if inspect.isasyncgenfunction(inner):
        codec, through = _CHUNKS, CallStyles.astream
    elif inspect.isgeneratorfunction(inner):
        codec, through = _CHUNKS, CallStyles.stream
    else:
        codec, through = _VALUE, CallStyles.amake if inspect.iscoroutinefunction(inner) else CallStyles.make

    @functools.wraps(function)
    def watched(*positional: Any, **named: Any) -> Any:
        trial = calling_trial()
        if trial is None or not is_outermost_call():
            return function(*positional, **named)
        trial.current_try.has_wrapped_call = True
        is_format_1 = trial.recordings.replays_format_1
        with as_in_format_1(is_format_1):
            request = _request(function, positional, named, is_format_1)
        call = ModelCall(request, codec, defers_to_wire=True) if request else _UndescribedCall(trial, codec)
        return through(call, lambda: function(*positional, **named))

    @functools.wraps(function)
    async def async_wrapper(*positional: Any, **named: Any) -> Any:
        return await watched(*positional, **named)

    decorated = async_wrapper if inspect.iscoroutinefunction(inner) else watched
    transparent_wrappers.add(decorated)
    return cast(Function, decorated)


class _UndescribedCall(CallStyles):
    """A call that no recording may answer. It counts as a model call only if none is seen within it."""

    def __init__(self, trial: TrialState, codec: Codec) -> None:
        self._trial = trial
        self._codec = codec
        self._earlier_span_count = len(trial.spans)

    def finish(self, result: Any, *, partial: bool = False, encoded: Any = None) -> None:
        trial = self._trial
        if not outermost_calls(trial.spans[self._earlier_span_count :]):
            assert self._codec.read
            add_unrecordable_call(trial, self._codec.read(result))
            trial.spans.append(EscapeSpan(trial.current_try, Escape.FUNCTION))


def _request(
    function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any], is_format_1: bool
) -> Request | None:
    """Describes a call by its arguments and the function's name and code, or not at all if it reads more.

    A cassette of format 1 holds every call by that description, and nothing that was seen on the wire.
    """
    if isinstance(function, functools.partial):
        return _request(
            function.func, (*function.args, *positional), {**function.keywords, **named}, is_format_1
        )
    signature = inspect.signature(function)
    arguments = dict(signature.bind(*positional, **named).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name, {})
    if not inspect.isfunction(function):
        arguments["self"] = getattr(function, "__self__", function)
    if is_format_1:
        code = digest_once_per_run(getattr(function, "__func__", function), lambda: function_digest(function))
    elif is_described(function, arguments):
        # The digest is taken at each call, as other code may have changed a value that the function reads.
        code = function_digest(function)
    else:
        return None
    function_name = getattr(function, "__qualname__", type(function).__name__)
    identity = {"name": function_name, "code": code}
    return {**describe_options(arguments), FUNCTION: identity}


def _encode(value: Any, depth: int = 0) -> Any:
    """Returns the value as JSON values.

    Raises `TypeError` for what would be replayed as another type, and so change the code after the call.
    """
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
    model_class = type(model).__pydantic_generic_metadata__["origin"] or type(model)
    if "<locals>" in model_class.__qualname__:
        raise TypeError(
            f"the class {model_class.__name__} is defined inside a function, where a replay can't find it"
        )
    name = f"{model_class.__module__}:{model_class.__qualname__}"
    try:
        # Field by field, and never validated: an SDK accepts replies that its own types would refuse.
        fields = {key: _encode(value, depth + 1) for key, value in model if key in model.model_fields_set}
    except TypeError:  # It holds a date, say, which only validation brings back.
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
    model_class = functools.reduce(getattr, name.split("."), sys.modules[module])
    if not isinstance(model_class, type) or not issubclass(model_class, BaseModel):
        raise TypeError(name)
    if "json" in value:
        return model_class.model_validate(value["json"])
    fields = {key: _decode(item) for key, item in value["fields"].items()}
    return vars(BaseModel)["model_construct"].__func__(model_class, **fields)


def _read_reply(value: Any) -> ModelReply:
    """Reads a provider's reply. Of any other value, such as a stream's last chunk, only `usage` is read."""
    body = as_object(value.model_dump(warnings=False) if hasattr(value, "model_dump") else value)
    return guess_reply(body) or ModelReply(
        tokens=read_tokens(body.get("usage")),
        model=as_text(body.get("model")),
        fingerprint=as_text(body.get("system_fingerprint")),
    )


_VALUE = Codec(encode=_encode, decode=_decode, read=_read_reply)
_CHUNKS = Codec(
    encode=lambda chunks: {"chunks": list(map(_encode, chunks))},
    decode=lambda value: list(map(_decode, value["chunks"] if isinstance(value, dict) else [value])),
    read=lambda chunks: _read_reply(chunks[-1] if chunks else None),
)
