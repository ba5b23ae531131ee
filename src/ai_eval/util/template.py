"""Prompt templates. Only known placeholders are filled, once, so JSON and braces stay as written."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.util.values import text_of

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PLACEHOLDER = re.compile(r"\{\{ ?(\w[\w .-]{0,80}?) ?\}\}|\{(\w[\w .-]{0,80})\}")


def placeholders(template: Any) -> set[str]:
    """The names that a template, or any string inside it, could fill."""
    if isinstance(template, str):
        return {double or single for double, single in _PLACEHOLDER.findall(template)}
    parts = template.values() if isinstance(template, Mapping) else template
    return set().union(*map(placeholders, parts)) if isinstance(template, Mapping | list | tuple) else set()


def fill(template: Any, values: Mapping[str, Any], show: Callable[[Any], str] = text_of) -> Any:
    """Replace `{name}` and `{{name}}` in a string, or in every string of a list or mapping."""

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
    """Like `fill`, but a string that is one placeholder becomes the value itself: a number stays one."""
    if isinstance(template, Mapping):
        return {key: fill_json(item, values) for key, item in template.items()}
    if isinstance(template, list | tuple):
        return [fill_json(item, values) for item in template]
    whole = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    name = whole and (whole[1] or whole[2])
    return values[name] if name and name in values else fill(template, values)
