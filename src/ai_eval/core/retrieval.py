"""What is stored of the documents that a subject retrieved."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct


class Document(Struct, omit_defaults=True, frozen=True, gc=False):
    """A document, or a chunk of one, as a search returned it."""

    ids: Annotated[tuple[str, ...], Meta(description="Every id that it goes by. Reports show the first.")]
    text: str = ""


class Retrieval(Struct, omit_defaults=True, frozen=True, gc=False):
    """The result of one search, best first."""

    documents: tuple[Document, ...]
    reported: Annotated[bool, Meta(description="It came from `trial.retrieved`, not from LangChain.")] = False
    ids_masked: Annotated[bool, Meta(description="A secret was masked in an id.")] = False
    texts_altered: Annotated[bool, Meta(description="A text was cut short, or had a secret masked.")] = False


def ranking_of(retrievals: Iterable[Retrieval]) -> list[Document]:
    """Returns the documents of all searches in order, without those that an earlier search had found."""
    ranking: list[Document] = []
    found: set[Document] = set()
    for retrieval in retrievals:
        ranking += [document for document in retrieval.documents if document not in found]
        found.update(retrieval.documents)
    return ranking
