"""Fills templates. Only known placeholders are filled, and only once, so other braces stay as written."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.util.values import text_of

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PLACEHOLDER = re.compile(r"\{\{ ?(\w[\w .-]{0,80}?) ?\}\}|\{(\w[\w .-]{0,80})\}")


def placeholders(template: Any) -> set[str]:
    """Returns the names of the placeholders in a string, or in every string of a list or mapping."""
    if isinstance(template, str):
        return {double or single for double, single in _PLACEHOLDER.findall(template)}
    if isinstance(template, Mapping):
        return placeholders(list(template.values()))
    if isinstance(template, list | tuple):
        return {name for item in template for name in placeholders(item)}
    return set()


def fill(template: Any, values: Mapping[str, Any], show: Callable[[Any], str] = text_of) -> Any:
    """Replaces `{name}` and `{{name}}` in a string, or in every string of a list or mapping."""

    def replacement(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return show(values[name]) if name in values else match[0]

    if isinstance(template, str):
        return _PLACEHOLDER.sub(replacement, template)
    if isinstance(template, Mapping):
        return {key: fill(item, values, show) for key, item in template.items()}
    if isinstance(template, list | tuple):
        return [fill(item, values, show) for item in template]
    return template


def fill_json(template: Any, values: Mapping[str, Any]) -> Any:
    """Works like `fill`, but a string that is just one placeholder becomes the value, of whatever type."""
    if isinstance(template, Mapping):
        return {key: fill_json(item, values) for key, item in template.items()}
    if isinstance(template, list | tuple):
        return [fill_json(item, values) for item in template]
    if isinstance(template, str) and (match := _PLACEHOLDER.fullmatch(template)):
        name = match[1] or match[2]
        if name in values:
            return values[name]
    return fill(template, values)
