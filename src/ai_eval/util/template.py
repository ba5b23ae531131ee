"""Fills templates. Only known placeholders are filled, and only once, so other braces stay as written."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.util.values import text_of

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PLACEHOLDER = re.compile(r"\{\{ ?(\w[\w .-]{0,80}?) ?\}\}|\{(\w[\w .-]{0,80})\}")


def texts_in(template: Any) -> list[str]:
    """Returns every string in a value, at any depth, apart from the keys of mappings."""
    found: list[str] = []
    map_texts(template, found.append)
    return found


def map_texts(template: Any, change: Callable[[str], Any]) -> Any:
    """Returns a copy of the value in which `change` has been applied to every string but the keys."""
    if isinstance(template, str):
        return change(template)
    if isinstance(template, Mapping):
        return {key: map_texts(item, change) for key, item in template.items()}
    if isinstance(template, list | tuple):
        return [map_texts(item, change) for item in template]
    return template


def placeholders(template: Any) -> set[str]:
    """Returns the names of the placeholders in a string, or in every string of a list or mapping."""
    return {double or single for text in texts_in(template) for double, single in _PLACEHOLDER.findall(text)}


def fill(template: Any, values: Mapping[str, Any], show: Callable[[Any], str] = text_of) -> Any:
    """Replaces `{name}` and `{{name}}` in a string, or in every string of a list or mapping."""

    def replacement(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return show(values[name]) if name in values else match[0]

    return map_texts(template, lambda text: _PLACEHOLDER.sub(replacement, text))


def fill_json(template: Any, values: Mapping[str, Any]) -> Any:
    """Works like `fill`, but a string that is just one placeholder becomes the value, of whatever type."""

    def fill_text(text: str) -> Any:
        match = _PLACEHOLDER.fullmatch(text)
        if match and (name := match[1] or match[2]) in values:
            return values[name]
        return fill(text, values)

    return map_texts(template, fill_text)
