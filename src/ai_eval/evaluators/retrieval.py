"""The methods that grade what a subject retrieved, against the ids of the relevant documents."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct

from ai_eval.core.errors import CallError
from ai_eval.core.retrieval import Document, Retrieval, ranking_of
from ai_eval.core.suite import Score
from ai_eval.core.trial import NOT_REGRADED
from ai_eval.evaluators.method import Method, SubjectTraits, join_first, method, refusal
from ai_eval.evaluators.structured import expected_as_json
from ai_eval.trial.plan import EvaluatorContext, fields_of
from ai_eval.trial.retrieval import id_text, retrievals_in
from ai_eval.trial.state import current_trial
from ai_eval.util.values import quote_briefly, to_json

_Relevant = Annotated[
    Any, Meta(description="The relevant ids, or a mapping from each to how relevant it is.")
]
_K = Annotated[int, Meta(ge=1, description="How many of the first documents count; by default all.")]
_FIX = "Write it like [faq-7, faq-9]."


def _retrievals() -> list[Retrieval]:
    """Returns the current trial's searches. Raises `CallError` if none was recorded."""
    trial = current_trial.get()
    assert trial
    if retrievals := retrievals_in(trial.spans):
        return retrievals
    raise CallError(
        "no retrieval was recorded. Use a LangChain retriever, or call trial.retrieved([...]), "
        "with an empty list if nothing was looked up"
    )


def _whole_documents() -> list[Document]:
    """Returns the current trial's ranking. Raises `CallError` if it was not stored whole."""
    retrievals = _retrievals()
    if any(retrieval.texts_altered or retrieval.ids_masked for retrieval in retrievals):
        raise CallError(f"{NOT_REGRADED}its documents were cut short, or a secret in them was masked")
    return ranking_of(retrievals)


def retrieved_documents() -> list[dict[str, Any]]:
    """Returns what was retrieved, as a user's evaluator gets it."""
    return [{"id": next(iter(each.ids), None), "text": each.text} for each in _whole_documents()]


def context_for_judge(context: EvaluatorContext) -> Any:
    """Returns the case's own `context`, or else the retrieved texts.

    Their ids are left out, since made-up ones would keep a judge's recordings from matching.
    """
    given = {**context.params, **fields_of(context.case)}.get("context")
    if given is not None:
        return given
    documents = _whole_documents()
    if not documents:
        return "(no document was found)"
    texts = dict.fromkeys(document.text for document in documents if document.text.strip())
    if not texts:
        raise CallError("the retrieved documents have no `text`, so the judge would have no context")
    return "\n\n".join(f"Document {number}:\n{text}" for number, text in enumerate(texts, 1))


def _gains_by_id(value: Any) -> dict[str, float]:
    """Returns how relevant each relevant id is, and refuses a value of another shape."""
    if isinstance(value, str):
        value = expected_as_json(value)
    if isinstance(value, str):  # A cell of a table, such as `a, b` or `['a', 'b']`.
        cell = value.strip()
        is_list = cell.startswith("[") and cell.endswith("]")
        pieces = re.split(r"[,;|\n]", cell[1:-1] if is_list else cell)
        value = [piece.strip().strip("'\"") for piece in pieces]
    elif hasattr(value, "tolist") or isinstance(value, set | frozenset):
        value = to_json(value)
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [(id, 1) for id in (value if isinstance(value, list | tuple) else [value])]
    gains = {}
    for id, given_gain in pairs:
        gain = to_json(given_gain)
        if type(to_json(id)) not in (str, int, float) or not isinstance(gain, int | float):
            raise refusal(f"{quote_briefly(value)} is not a list of documents' ids", _FIX)
        if gain > 0 and id_text(id):
            gains[id_text(id)] = float(gain)
    if not gains:
        raise refusal("no document is named as relevant, so there is nothing to find", _FIX)
    return gains


class _GradedRanking(Struct, frozen=True):
    """The first `k` documents that were retrieved, beside those that are relevant."""

    documents: list[Document]
    relevant: dict[str, float]
    ranks: dict[str, int]
    """The rank, from 1, at which each relevant id was first found."""
    k: int | None

    @classmethod
    def of(cls, value: Any, k: int | None) -> "_GradedRanking":
        retrievals = _retrievals()
        if any(retrieval.ids_masked for retrieval in retrievals):
            raise CallError(f"{NOT_REGRADED}a secret was masked in a document's id")
        documents = ranking_of(retrievals)
        if documents and not any(document.ids for document in documents):
            raise CallError("the retrieved documents have no ids. Give each an `id`")
        k = None if k is None else int(k)
        relevant = _gains_by_id(value)
        ranks: dict[str, int] = {}
        for rank, document in enumerate(documents[:k], 1):
            # A repeat keeps its place, as it took one in the prompt, but it earns nothing.
            if new_ids := [id for id in document.ids if id in relevant and id not in ranks]:
                ranks[new_ids[0]] = rank
        return cls(documents[:k], relevant, ranks, k)

    def score(self, grade: float) -> Score:
        """Returns the grade, with a comment that says what was found and what was missed."""
        found = [f"{id} at {rank}" for id, rank in self.ranks.items()]
        missed = [id for id in self.relevant if id not in self.ranks]
        parts = [f"{verb} {join_first(ids)}" for verb, ids in (("missed", missed), ("found", found)) if ids]
        among = f"the first {self.k}" if self.k else f"{len(self.documents):,} retrieved"
        return Score("", grade, f"among {among}: {'; '.join(parts)}")


def _check(subject: SubjectTraits, **_: Any) -> None:
    if not subject.can_retrieve:
        fix = "Make the subject a `task` or a `runnable`."
        raise refusal("only a subject in Python can record what it retrieved", fix)


def _retrieval_method(grade: Callable[..., Score]) -> Method:
    return method(check=_check, check_value=_gains_by_id, reads_output=False)(grade)


@_retrieval_method
def recall_at_k(
    context: EvaluatorContext, value: _Relevant = None, *, k: _K | None = None, subject: SubjectTraits
) -> Score:
    """The share of the relevant documents that are among the first k retrieved."""
    ranking = _GradedRanking.of(value, k)
    return ranking.score(len(ranking.ranks) / len(ranking.relevant))


@_retrieval_method
def precision_at_k(
    context: EvaluatorContext, value: _Relevant = None, *, k: _K | None = None, subject: SubjectTraits
) -> Score:
    """The share of the first k places that a relevant document fills."""
    ranking = _GradedRanking.of(value, k)
    return ranking.score(len(ranking.ranks) / (ranking.k or len(ranking.documents) or 1))


@_retrieval_method
def mrr(
    context: EvaluatorContext, value: _Relevant = None, *, k: _K | None = None, subject: SubjectTraits
) -> Score:
    """One over the rank of the first relevant document, or 0 if none is among the first k."""
    ranking = _GradedRanking.of(value, k)
    return ranking.score(1 / min(ranking.ranks.values(), default=math.inf))


@_retrieval_method
def ndcg(
    context: EvaluatorContext, value: _Relevant = None, *, k: _K | None = None, subject: SubjectTraits
) -> Score:
    """How near the first k documents are to the best order: their normalised discounted cumulative gain."""
    ranking = _GradedRanking.of(value, k)
    actual = _discounted_gain((rank, ranking.relevant[id]) for id, rank in ranking.ranks.items())
    best_order = sorted(ranking.relevant.values(), reverse=True)[: ranking.k]
    return ranking.score(min(1.0, actual / _discounted_gain(enumerate(best_order, 1))))


def _discounted_gain(gains_by_rank: Iterable[tuple[int, float]]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in gains_by_rank)
