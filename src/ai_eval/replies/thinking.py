"""Separates a model's thinking from its answer, where both come in one text."""

import json
import re

_OPENING = re.compile(r"\s*<think>")
_CLOSING = "</think>"
_BEFORE_JSON = re.compile(r"\s*(?:```\w*\s*)?")


def split_thinking(text: str) -> tuple[str, str]:
    """Returns the thinking and the answer. A text with no thinking is the answer, unchanged.

    Thinking comes first, between `<think>` and `</think>`. The opening tag is missing where the server's chat
    template wrote it, and the closing tag where the model ran out of tokens.
    """
    thoughts = []
    position = 0
    if _has_lone_closing_tag(text):
        thoughts.append(text.partition(_CLOSING)[0])
        position = len(thoughts[0]) + len(_CLOSING)
    while opening := _OPENING.match(text, position):
        end = text.find(_CLOSING, opening.end())
        if end < 0:
            end = len(text)
        thoughts.append(text[opening.end() : end])
        position = min(end + len(_CLOSING), len(text))
    if not thoughts:
        return "", text
    return "\n\n".join(filter(None, map(str.strip, thoughts))), text[position:].lstrip()


def _has_lone_closing_tag(text: str) -> bool:
    before, tag, after = text.partition(_CLOSING)
    if not tag or "<think>" in before:
        return False
    # An answer may speak of the tag: in quotes, as code, or in a string of its JSON.
    is_quoted = before.endswith(("`", '"', "'")) and after.startswith(before[-1])
    return not is_quoted and _end_of_leading_json(text) <= len(before)


def _end_of_leading_json(text: str) -> int:
    """Returns where the JSON that the text starts with ends, in a fence or not, or 0 if there is none."""
    lead = _BEFORE_JSON.match(text)
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, lead.end() if lead else 0)[1]
    except (ValueError, RecursionError):
        return 0
