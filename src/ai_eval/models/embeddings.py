"""An embedding model at an OpenAI-compatible endpoint."""

import math
from typing import TYPE_CHECKING, Any

import msgspec

from ai_eval.core.context import current_trial
from ai_eval.core.errors import EvalError, Problem, TransientError
from ai_eval.core.results import Count, Usage
from ai_eval.core.values import brief
from ai_eval.models.catalog import Models, _is_provider
from ai_eval.models.reply import served_by

if TYPE_CHECKING:
    from ai_eval.models.http import JsonClient


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Tokens(msgspec.Struct):
    prompt_tokens: Count | None = None


class _Reply(msgspec.Struct):
    data: list[_Embedding]
    usage: _Tokens | None = None
    model: Any = None


class EmbeddingModel:
    def __init__(self, client: "JsonClient", model: str) -> None:
        self._client = client
        self.model = model

    def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector a text, all of one length, and none of them zero."""
        body = self._client.send({"model": self.model, "input": texts})
        try:
            reply = msgspec.convert(body, _Reply)
        except msgspec.ValidationError as error:
            raise TransientError(f"the reply holds no embeddings ({error}): {brief(body, 10_000)}") from None
        if trial := current_trial.get():
            tokens = reply.usage.prompt_tokens if reply.usage else 0
            trial.count_call(Usage(1, tokens or 0), served_by(reply.model or self.model, None))
        vectors = [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
        if len(vectors) != len(texts) or len({len(each) for each in vectors}) != 1:
            raise TransientError(f"the reply does not hold {len(texts)} embeddings of one length")
        if not all(0 < math.hypot(*each) < math.inf for each in vectors):
            raise TransientError("the reply holds an embedding that is zero or not finite")
        return vectors


def embedding_model(models: Models, model: str, endpoint: str | None) -> EmbeddingModel:
    """Found as a judge's model is, and built once a variant. Raises `EvalError`."""
    chat = models.judge(model, endpoint)
    if _is_provider(chat):
        fix = "Name an OpenAI-compatible `endpoint` that serves it."
        raise EvalError(Problem(f"there is no endpoint for the embedding model '{model}'", fix=fix))
    models.used = True
    key = f"embeddings at {chat.endpoint}"
    with models._lock:
        if key not in models._built:
            models._built[key] = models.client(chat.endpoint, "embeddings")
        return EmbeddingModel(models._built[key], model.removeprefix("openai:"))
