"""A model's reply in one plain form, and whether it is a failed answer."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ai_eval.replies.loose import as_object, as_text
from ai_eval.replies.thinking import split_thinking


class Ending(StrEnum):
    """Why a reply ended."""

    FINISHED = "finished"
    """The model had no more to say, or waits for a tool."""
    TOKEN_LIMIT = "token_limit"
    FILTERED = "filtered"
    REFUSED = "refused"
    ERROR = "error"
    """The provider reported an error of its own, though the HTTP status may be 200."""
    BROKEN_OFF = "broken_off"
    """The stream stops before its last event."""
    UNREADABLE = "unreadable"
    """The body is not in the wire format that the request was in."""


# Every provider's words for an ending, in lower case. Any other word means that the model finished.
_ENDINGS = {
    **dict.fromkeys(
        "length max_tokens max_output_tokens model_length model_context_window_exceeded".split(),
        Ending.TOKEN_LIMIT,
    ),
    **dict.fromkeys(
        "content_filter content_filtered guardrail_intervened safety recitation blocklist prohibited_content "
        "spii image_safety image_prohibited_content image_recitation error_toxic".split(),
        Ending.FILTERED,
    ),
    "refusal": Ending.REFUSED,
    **dict.fromkeys(("error", "insufficient_system_resource"), Ending.ERROR),
}


class ToolRequest(Struct, frozen=True):
    """A model's request that a tool be called. The tool's result comes back under the same `id`."""

    name: str
    args: Any
    id: Any = None


class Tokens(Struct, frozen=True):
    """The tokens of one call, counted alike for every provider."""

    input: int = 0
    """All of the input, with what was read from the cache or written to it."""
    output: int = 0
    """All of the output, with the reasoning."""
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class ProviderError(Struct, frozen=True):
    """An error as a provider's body states it."""

    message: str
    code: str = ""
    """The provider's name for it, such as `insufficient_quota` or `overloaded_error`."""
    status: int | None = None
    """The HTTP status that the body names, if it names one."""


class ModelReply(Struct, frozen=True):
    """What a model said in one call, and what the call used."""

    answer: str = ""
    thinking: str = ""
    tool_requests: Sequence[ToolRequest] = ()
    refusal: str = ""
    """The words in which the model refused, if the provider gives them apart from the answer."""
    ending: Ending = Ending.FINISHED
    error: ProviderError | None = None
    """Set exactly when `ending` is `ERROR`."""
    tokens: Tokens | None = None
    """None if the reply does not say."""
    model: str = ""
    fingerprint: str = ""
    other_choices: Sequence["ModelReply"] = ()

    @property
    def is_whole(self) -> bool:
        """Whether this is all that the model said. A reply that is not whole must not be stored as one."""
        return self.ending not in (Ending.ERROR, Ending.BROKEN_OFF, Ending.UNREADABLE)

    @property
    def failure(self) -> str | None:
        """Why this is a failed answer, or None. That is the model's doing, and so it is no error."""
        if self.ending is Ending.REFUSED:
            return f"the model refused: {self.refusal}" if self.refusal else "the model refused"
        if self.ending is Ending.FILTERED:
            return "the provider's content filter withheld the answer"
        if self.answer.strip() or self.tool_requests or not self.is_whole:
            return None
        if self.ending is Ending.TOKEN_LIMIT:
            return "the model reached its limit of tokens before it gave an answer"
        return "the model thought, but gave no answer" if self.thinking else None


def build_reply(
    text: str,
    reason: Any = None,
    *,
    thinking: str = "",
    refusal: str = "",
    error: ProviderError | None = None,
    **fields: Any,
) -> ModelReply:
    """Makes a reply from the text as it was sent, and the provider's word for why it ended."""
    inline_thinking, answer = split_thinking(text)
    ending = _ENDINGS.get(as_text(reason).lower(), Ending.FINISHED)
    if refusal:
        ending = Ending.REFUSED
    if error or ending is Ending.ERROR:
        ending = Ending.ERROR
        error = error or ProviderError(f"the reply ended with the reason '{reason}'")
    thinking = "\n\n".join(filter(None, (thinking.strip(), inline_thinking)))
    return ModelReply(answer, thinking, refusal=refusal, ending=ending, error=error, **fields)


def with_other_choices(choices: Sequence[ModelReply], **fields: Any) -> ModelReply:
    """Returns the first choice as the reply, with the others and the fields that all of them share."""
    return replace(choices[0], other_choices=tuple(choices[1:]), **fields)


def read_error(body: Any) -> ProviderError | None:
    """Returns the error in a body or an event of any provider, or None if it holds none."""
    if isinstance(body, list) and body:  # Gemini may wrap it in a list.
        body = body[0]
    body = as_object(body)
    is_itself_error = "error" in (body.get("type"), body.get("object"))
    error = body.get("error") or (body if is_itself_error else None)
    if not error:
        return None
    if not isinstance(error, dict):
        return ProviderError(str(error))
    # Providers put a name or a status under any of these, and a status may be a number or a string.
    labels = [str(error[key]) for key in ("code", "status", "type", "status_code") if error.get(key)]
    return ProviderError(
        message=as_text(error.get("message")) or "(no message)",
        code=next((label for label in labels if not label.isdecimal()), ""),
        status=next((int(label) for label in labels if re.fullmatch("[45][0-9][0-9]", label)), None),
    )
