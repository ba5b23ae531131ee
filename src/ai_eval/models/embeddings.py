"""An embedding model at an OpenAI-compatible endpoint."""

import math
from typing import TYPE_CHECKING, Any

import msgspec

from ai_eval.core.errors import TransientError
from ai_eval.replies.loose import dig
from ai_eval.util.values import quote_briefly

if TYPE_CHECKING:
    from ai_eval.models.http import JsonClient


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class EmbeddingModel:
    """Turns texts into vectors."""

    def __init__(self, client: "JsonClient", model: str) -> None:
        self._client = client
        self.model = model

    def embed(self, texts: list[str]) -> list[list[float]]:
        """Returns one vector for each text. They are all of one length, and none of them is zero."""
        from ai_eval.models.endpoint import call_endpoint

        request = {"model": self.model, "input": texts}
        vectors: list[list[float]] = call_endpoint(
            self._client, request, lambda body, _: _read_vectors(body, len(texts))
        )
        return vectors


def _read_vectors(body: Any, count: int) -> list[list[float]]:
    try:
        data = msgspec.convert(dig(body, "data"), list[_Embedding])
    except msgspec.ValidationError as error:
        raise TransientError(
            f"the reply holds no embeddings ({error}): {quote_briefly(body, 10_000)}"
        ) from None
    vectors = [item.embedding for item in sorted(data, key=lambda item: item.index)]
    if len(vectors) != count or len({len(vector) for vector in vectors}) != 1:
        raise TransientError(f"the reply does not hold {count} embeddings of one length")
    if not all(0 < math.hypot(*vector) < math.inf for vector in vectors):
        raise TransientError("the reply holds an embedding that is zero or not finite")
    return vectors
