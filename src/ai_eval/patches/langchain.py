"""Sends the calls of LangChain's chat and embedding models through `ModelCall`, wherever they sit.

A model that speaks HTTP is seen on the wire, and that call takes the place of this one. The wrappers are for
models that run in the process or speak another protocol, and for recordings of format 1.

LangChain's cache would be the official place to do this, but it is not asked for streams or for a model with
`cache=False`, and its key holds headers and misses a changed schema. So the methods that a provider
implements are wrapped instead. Outside a trial the wrappers only pass the call on.
"""

import functools
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.globals import get_llm_cache
from langchain_core.language_models.chat_models import BaseChatModel

from ai_eval.fingerprint.requests import as_in_format_1
from ai_eval.patches import langchain_formats as formats
from ai_eval.patches.langchain_callbacks import register_callback
from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.calls import Codec, ModelCall, is_outermost_call
from ai_eval.trial.state import current_trial

ModelMethod = Callable[..., Any]

# For each method of a chat model: the format of its result, and the way in which it is called.
_CHAT_METHODS: dict[str, tuple[Codec, ModelMethod]] = {
    "_generate": (formats.RESULT, ModelCall.make),
    "_agenerate": (formats.RESULT, ModelCall.amake),
    "_stream": (formats.CHUNKS, ModelCall.stream),
    "_astream": (formats.CHUNKS, ModelCall.astream),
    "_stream_chat_model_events": (formats.EVENTS, ModelCall.stream),
    "_astream_chat_model_events": (formats.EVENTS, ModelCall.astream),
}
_EMBEDDING_METHODS = ("embed_query", "embed_documents", "aembed_query", "aembed_documents")


def patch_langchain(undo: ExitStack) -> None:
    """Wraps every chat and embedding model, those defined later too, until `undo` is closed."""
    for name in ("_generate_with_cache", "_agenerate_with_cache"):
        replace_attribute(undo, BaseChatModel, name, _without_cache(getattr(BaseChatModel, name)))
    _wrap_subclasses(undo, BaseChatModel, _CHAT_METHODS, _wrap_chat_method)
    _wrap_subclasses(undo, Embeddings, _EMBEDDING_METHODS, _wrap_embedding_method)
    register_callback(undo)


def _wrap_subclasses(
    undo: ExitStack, base: Any, names: Collection[str], wrap: Callable[[str, ModelMethod], ModelMethod]
) -> None:
    wrapped_classes: set[type] = set()

    def wrap_class(subclass: Any) -> None:
        if subclass in wrapped_classes:
            return
        wrapped_classes.add(subclass)
        for name in names:
            # A mixin's methods are wrapped too, but not LangChain's defaults, which it compares by identity.
            owner = next((parent for parent in subclass.__mro__ if name in vars(parent)), base)
            if owner is subclass or not issubclass(owner, base):
                replace_attribute(undo, subclass, name, wrap(name, getattr(subclass, name)))
        for child in subclass.__subclasses__():
            wrap_class(child)

    def on_new_subclass(subclass: type, /, **options: Any) -> None:
        super(base, subclass).__init_subclass__(**options)
        wrap_class(subclass)

    replace_attribute(undo, base, "__init_subclass__", classmethod(on_new_subclass))
    for subclass in base.__subclasses__():
        wrap_class(subclass)


def _wrap_chat_method(name: str, method: ModelMethod) -> ModelMethod:
    codec, call_through = _CHAT_METHODS[name]

    @functools.wraps(method)
    def wrapper(model: BaseChatModel, *positional: Any, **named: Any) -> Any:
        trial = current_trial.get()
        if trial is None:
            return method(model, *positional, **named)
        trial.current_try.has_wrapped_call = True
        if not is_outermost_call():
            return call_through(ModelCall({}, codec), lambda: method(model, *positional, **named))
        with as_in_format_1(trial.recordings.replays_format_1):
            request = formats.chat_request(model, name, positional, named)
        call = ModelCall(request, codec, defers_to_wire=True)
        return call_through(call, lambda: method(model, *positional, **named))

    return wrapper


def _wrap_embedding_method(name: str, method: ModelMethod) -> ModelMethod:
    call_through: ModelMethod = ModelCall.amake if name.startswith("a") else ModelCall.make

    @functools.wraps(method)
    def wrapper(model: Embeddings, *positional: Any, **named: Any) -> Any:
        trial = current_trial.get()
        if trial is None or not is_outermost_call():
            return method(model, *positional, **named)
        with as_in_format_1(trial.recordings.replays_format_1):
            request = formats.embedding_request(model, name, positional, named)
        call = ModelCall(request, formats.VECTORS, defers_to_wire=True)
        return call_through(call, lambda: method(model, *positional, **named))

    return wrapper


def _without_cache(method: ModelMethod) -> ModelMethod:
    """Keeps the user's cache from answering within a trial, since a repeat must be a fresh call."""

    @functools.wraps(method)
    def wrapper(model: BaseChatModel, *positional: Any, **named: Any) -> Any:
        if is_outermost_call() and model.cache is not False and (model.cache or get_llm_cache()):
            model = model.model_copy(update={"cache": False})
        return method(model, *positional, **named)

    return wrapper
