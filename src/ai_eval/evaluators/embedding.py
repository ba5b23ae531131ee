"""The method that measures how near two texts are in meaning, with an embedding model."""

import math
from typing import Annotated, Any

from msgspec import Meta

from ai_eval.core.findings import is_below
from ai_eval.core.settings import Share
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import NonEmpty, failure, method, pass_or_fail, refusal
from ai_eval.models.catalog import Models
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.values import quote_briefly, text_of

_DEFAULT_MODEL = "text-embedding-3-small"


def _check(models: Models, model: str = _DEFAULT_MODEL, endpoint: str | None = None, **_: Any) -> None:
    models.embedding_model(model, endpoint)


def _check_value(value: Any) -> None:
    if not text_of(value).strip():
        raise refusal("the value is empty, so it has no meaning to compare with", "Give the text.")


def _cosine(left: list[float], right: list[float]) -> float:
    product = math.fsum(a * b for a, b in zip(left, right, strict=True))
    return product / math.hypot(*left) / math.hypot(*right)


@method(check=_check, check_value=_check_value)
def similarity(
    context: EvaluatorContext,
    value: Any = None,
    *,
    model: Annotated[NonEmpty, Meta(description="An embedding model.")] = _DEFAULT_MODEL,
    endpoint: Annotated[NonEmpty, Meta(description="By default the suite's.")] | None = None,
    min: Annotated[Share, Meta(description="Pass or fail at this similarity.")] | None = None,
    models: Models,
) -> Score:
    """The cosine similarity of the embeddings of the output and the value."""
    if context.output is None or not context.text.strip():
        return failure("the output is empty")  # endpoints refuse to embed an empty text
    embeddings = models.embedding_model(model, endpoint).embed([context.text, text_of(value)])
    cosine = round(_cosine(*embeddings), 9)
    comment = f"similarity {cosine:.4g} to {quote_briefly(value)}"
    if min is None:
        return Score("", max(cosine, 0.0), comment)
    return pass_or_fail(
        not is_below(cosine, min), f"{comment}, under {min:g}", f"{comment}, at least {min:g}"
    )
