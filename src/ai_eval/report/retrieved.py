"""Shows what a trial retrieved, and which documents the baseline had that it lost."""

from collections.abc import Sequence

from ai_eval.core.retrieval import Document, Retrieval, ranking_of
from ai_eval.report.panels import Section
from ai_eval.report.words import Name, say
from ai_eval.trial.retrieval import UUID
from ai_eval.util.values import digest, pluralize

_EXCERPT_CHARACTERS = 100
_NOTHING = "(no document)"


def retrieved_section(
    now: Sequence[Retrieval], before: Sequence[Retrieval], baseline: Name, shows_requests: bool
) -> Section:
    """Returns the section, whose body is still to be cut. `before` is empty if the baseline's is unknown.

    Texts that were seen without being reported are shown only where requests, which hold them too, are.
    """
    with_text = shows_requests or all(retrieval.reported for retrieval in (*now, *before))
    ranking, old_ranking = ranking_of(now), ranking_of(before)
    ranks, old_ranks = _ranks(ranking), _ranks(old_ranking)
    lines = [f"{rank}. {_describe(document, with_text)}" for rank, document in enumerate(ranking, 1)]
    if not before:
        return Section(["Retrieved"], "\n".join(lines) or _NOTHING)
    if list(map(_identity, ranking)) == list(map(_identity, old_ranking)):
        return Section(say("Retrieved (the same on {})", baseline), "\n".join(lines) or _NOTHING)

    # What was lost comes first, so that it outlasts a cut.
    lost = [old_ranking[rank - 1] for identity, rank in old_ranks.items() if identity not in ranks]
    diff = [f"- {old_ranks[_identity(document)]}. {_describe(document, with_text)}" for document in lost]
    for rank, (document, line) in enumerate(zip(ranking, lines, strict=True), 1):
        old_rank = old_ranks.get(_identity(document))
        if old_rank is None:
            diff.append(f"+ {line}")
        else:
            diff.append(f"  {line}" if old_rank == rank else f"  {line} (was {old_rank})")
    what_changed = f"lost {pluralize(len(lost), 'document')}" if lost else "none lost"
    return Section(say(f"Retrieved: {what_changed} (− {{}}, + here)", baseline), "\n".join(diff), "diff")


def _identity(document: Document) -> tuple[str, str]:
    """Returns what tells a document from others. An id that a vector store made up does not."""
    id = document.ids[0] if document.ids else ""
    return "" if document.text and UUID.fullmatch(id) else id, document.text


def _ranks(ranking: list[Document]) -> dict[tuple[str, str], int]:
    ranks: dict[tuple[str, str], int] = {}
    for rank, document in enumerate(ranking, 1):
        ranks.setdefault(_identity(document), rank)
    return ranks


def _describe(document: Document, with_text: bool) -> str:
    id = " ".join(document.ids[0].split()) if document.ids else f"(no id, text {digest(document.text)[:6]})"
    text = " ".join(document.text[: 4 * _EXCERPT_CHARACTERS].split())
    if len(text) > _EXCERPT_CHARACTERS:
        text = text[: _EXCERPT_CHARACTERS - 1] + "…"
    return f"{id}: {text}" if with_text and text else id
