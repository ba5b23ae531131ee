"""How retrieved documents enter a trial's record, and how they are stored."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.retrieval import Document, Retrieval
from ai_eval.trial.spans import Role, Span
from ai_eval.util.values import TypedFloat, quote_briefly, text_of, to_json, valid_text

MAX_STORED_TEXT = 256_000
"""The most characters of documents that one trial stores."""
UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
"""The kind of id that a vector store makes up, anew each time that it is filled."""
_SHAPE = '`trial.retrieved` takes a list like [{"id": "faq-7", "text": "..."}]'


@dataclass(slots=True, eq=False)
class RetrievalSpan(Span):
    """A search for documents."""

    retrieval: Retrieval | None = None
    """None while the search runs, and if it failed."""
    is_running: bool = False


def retrievals_in(spans: Iterable[Span]) -> list[Retrieval]:
    """Returns the searches of the subject's last try. Any that it reported replace those that were seen."""
    retrievals = [
        span.retrieval
        for span in spans
        if isinstance(span, RetrievalSpan)
        and span.retrieval
        and span.role is Role.SUBJECT
        and not span.during.was_retried
    ]
    return [retrieval for retrieval in retrievals if retrieval.reported] or retrievals


def id_text(id: Any) -> str:
    """Returns an id as text, so that 7, "7" and the 7.0 of a DataFrame are one id."""
    if not isinstance(id, TypedFloat):
        id = to_json(id)
    if isinstance(id, float) and text_of(id).endswith(".0"):
        return str(int(id))
    return text_of(id).strip()


def from_langchain(document: Any) -> Document:
    """Reads a LangChain document, which goes by its `id` and by its metadata's `id` and `source`."""
    metadata = getattr(document, "metadata", None) or {}
    candidates = (metadata.get("id"), getattr(document, "id", None), metadata.get("source"))
    ids = dict.fromkeys(id_text(id) for id in candidates if id is not None)
    lasting_first = sorted(filter(None, ids), key=lambda id: bool(UUID.fullmatch(id)))
    return Document(tuple(lasting_first), text_of(getattr(document, "page_content", document)))


def reported_retrieval(documents: Any) -> Retrieval:
    """Reads what the user's code gave to `trial.retrieved`. Raises `CallError` for another shape."""
    if isinstance(documents, str | bytes | Mapping | set) or not isinstance(documents, Iterable):
        raise CallError(f"{_SHAPE}, not {quote_briefly(documents)}")
    return Retrieval(tuple(map(_reported_document, documents)), reported=True)


def _reported_document(document: Any) -> Document:
    if isinstance(document, tuple) and len(document) == 2 and hasattr(document[0], "page_content"):
        document, _score = document  # As a vector store's `similarity_search_with_score` gives it.
    if hasattr(document, "page_content"):
        return from_langchain(document)
    if isinstance(document, Mapping):
        id, text = document.get("id"), document.get("text")
    else:
        id, text = document, None
    is_id = type(to_json(id)) in (str, int, float)
    if not is_id and (id is not None or text is None):
        raise CallError(f"{_SHAPE}, and {quote_briefly(document)} has neither an id nor a text")
    return Document((id_text(id),) if is_id else (), "" if text is None else text_of(text))


def stored_retrievals(retrievals: Sequence[Retrieval], mask: Callable[[str], str]) -> tuple[Retrieval, ...]:
    """Returns the searches with secrets masked. Past the limit of size, each text keeps only its start."""
    lengths = [len(document.text) for retrieval in retrievals for document in retrieval.documents]
    max_length = MAX_STORED_TEXT // len(lengths) if sum(lengths) > MAX_STORED_TEXT else None

    def store(retrieval: Retrieval) -> Retrieval:
        documents = []
        ids_masked, texts_altered = retrieval.ids_masked, retrieval.texts_altered
        for document in retrieval.documents:
            stored = Document(tuple(map(mask, document.ids)), mask(document.text)[:max_length])
            ids_masked |= stored.ids != tuple(map(valid_text, document.ids))
            texts_altered |= stored.text != valid_text(document.text)
            documents.append(stored)
        return Retrieval(tuple(documents), retrieval.reported, ids_masked, texts_altered)

    return tuple(map(store, retrievals))
