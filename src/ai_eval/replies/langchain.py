"""LangChain's messages. They are read by their attributes, so that LangChain need not be imported."""

from collections.abc import Iterable
from typing import Any

from ai_eval.replies.loose import Json, as_count, as_object, as_objects, as_text, dig
from ai_eval.replies.openai_chat import read_tool_requests
from ai_eval.replies.reply import ModelReply, Tokens, build_reply

# Each of LangChain's providers keeps its own name for why a reply ended.
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "normalized_finish_reason")


def read_message(message: Any, metadata: Json | None = None) -> ModelReply:
    """Reads an AI message. `metadata` is what its generation or its result says beside it."""
    return read_chunks([message], getattr(message, "tool_calls", None), metadata)


def read_chunks(chunks: list[Any], tool_calls: Any, metadata: Json | None = None) -> ModelReply:
    """Reads the chunks of a stream, whose tool calls have been joined already."""
    metadata = dict(metadata or {})
    texts, thoughts, refusals = [], [], []
    for chunk in chunks:
        metadata |= as_object(getattr(chunk, "response_metadata", None))
        extras = as_object(getattr(chunk, "additional_kwargs", None))
        thoughts.append(as_text(extras.get("reasoning_content")))
        refusals.append(as_text(extras.get("refusal")))
        blocks = chunk.content if isinstance(chunk.content, list) else [chunk.content]
        for block in blocks:
            texts.append(as_text(block.get("text") if dig(block, "type") == "text" else block))
            thoughts.append(_thinking_in(as_object(block)))
            refusals.append(as_text(dig(block, "refusal")))
    reason = next(
        filter(None, map(metadata.get, _REASON_KEYS)), dig(metadata, "incomplete_details", "reason")
    )
    return build_reply(
        "".join(texts),
        reason,
        thinking="".join(thoughts),
        refusal="".join(refusals),
        tool_requests=read_tool_requests({"tool_calls": tool_calls}),
        tokens=_add_tokens(as_object(getattr(chunk, "usage_metadata", None)) for chunk in chunks),
        model=as_text(metadata.get("model_name") or metadata.get("model")),
        fingerprint=as_text(metadata.get("system_fingerprint")),
    )


def _thinking_in(block: Json) -> str:
    summary = "".join(as_text(part.get("text")) for part in as_objects(block.get("summary")))
    thinking = block.get("thinking") or block.get("reasoning") or dig(block, "reasoning_content", "text")
    return as_text(thinking) or summary


def _add_tokens(usages: Iterable[Json]) -> Tokens | None:
    usages = list(filter(None, usages))

    def total(side: str) -> int:
        return sum(as_count(usage.get(f"{side}_tokens")) for usage in usages)

    def part(side: str, kind: str) -> int:
        details = [item for usage in usages for item in as_object(usage.get(f"{side}_token_details")).items()]
        # A service tier may come before the kind, as in `priority_cache_read`.
        return sum(as_count(count) for name, count in details if name.endswith(kind))

    if not usages:
        return None
    cache_read, cache_write = part("input", "cache_read"), part("input", "cache_creation")
    return Tokens(total("input"), total("output"), cache_read, cache_write, part("output", "reasoning"))
