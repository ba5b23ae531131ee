"""Shows a conversation as turns, with the baseline's answers where the user said the same there."""

from collections.abc import Sequence
from typing import Any

from ai_eval.core.conversation import Turn
from ai_eval.report.panels import Section
from ai_eval.report.words import Name, say
from ai_eval.util.images import without_base64
from ai_eval.util.values import text_of

_MIN_CHARACTERS_PER_MESSAGE = 120


def texts_in(input: Any) -> list[str] | None:
    """Returns a case's input if it is a list of texts, as the user's turns are."""
    is_list_of_texts = isinstance(input, list) and input and all(isinstance(item, str) for item in input)
    return without_base64(input) if is_list_of_texts else None


def numbered_turns(script: Sequence[str]) -> str:
    return "\n".join(f"{number}. {text}" for number, text in enumerate(script, 1))


def conversation_section(now: Sequence[Turn], before: Sequence[Turn], baseline: Name, room: int) -> Section:
    """Returns the section, in which the messages share `room` characters. Its body is still to be cut."""
    is_comparable = [turn.user for turn in before[: len(now)]] == [turn.user for turn in now]
    is_diff = is_comparable and list(before[: len(now)]) != list(now)
    max_length = max(_MIN_CHARACTERS_PER_MESSAGE, room // (len(now) * (3 if is_diff else 2)))
    unmarked = "  " if is_diff else ""
    lines = []
    for index, turn in enumerate(now):
        lines += _message(unmarked, "User", turn.user, max_length)
        if is_diff and before[index].answer != turn.answer:
            lines += _message("- ", "Assistant", before[index].answer, max_length)
            lines += _message("+ ", "Assistant", turn.answer, max_length)
        else:
            lines += _message(unmarked, "Assistant", turn.answer, max_length)
    if is_diff:
        return Section(say("Conversation (− {}, + here)", baseline), "\n".join(lines), "diff")
    return Section(["Conversation"], "\n".join(lines))


def _message(mark: str, speaker: str, content: Any, max_length: int) -> list[str]:
    """Returns a message's lines. All but the first are indented, so that none can pass for a new turn."""
    text = _content_text(content).strip() or "(empty)"
    if len(text) > max_length:
        text = f"{text[: max_length // 2]} … {text[-max_length // 2 :]}"
    first, *rest = text.splitlines()
    return [f"{mark}{speaker}: {first}", *(f"{mark}    {line}" for line in rest)]


def _content_text(content: Any) -> str:
    """Returns a message's content as text, in which an image is only named."""
    if content is None:
        return "(no answer)"
    content = without_base64(content)
    if not isinstance(content, list):
        return text_of(content)
    return "\n".join(text_of(part.get("text", part) if isinstance(part, dict) else part) for part in content)
