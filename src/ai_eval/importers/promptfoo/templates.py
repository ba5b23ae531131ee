"""The part of Nunjucks that our templates share: `{{ name }}` and `{{ name.field }}`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ai_eval.importers.promptfoo.source import Untranslatable
from ai_eval.util.values import quote_briefly, text_of

VARIABLE = re.compile(r"\{\{\s*([^\W\d]\w{0,39}(?:\.\w{1,19}){0,2})\s*\}\}")
_MARKUP = re.compile(r"\{[{%#].{0,60}?[}%#]\}|\{[{%#]", re.DOTALL)


def variables_in(text: str) -> list[str]:
    if other := _MARKUP.search(VARIABLE.sub(" ", text)):
        raise Untranslatable(f"{quote_briefly(other[0])} is more Nunjucks than a plain variable")
    names = VARIABLE.findall(text)
    if special := [name for name in names if name.startswith(("env.", "_conversation"))]:
        raise Untranslatable(f"{{{{{special[0]}}}}} is only known while promptfoo runs")
    return names


def lookup(name: str, variables: Mapping[str, Any]) -> Any:
    value: Any = variables
    for step in name.split("."):
        if step == "length" and isinstance(value, str | list):
            return len(value)
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def shown(value: Any) -> str:
    """As JavaScript writes it."""
    if isinstance(value, list):
        return ",".join(map(shown, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return "" if value is None else text_of(value)


def render(text: str, variables: Mapping[str, Any]) -> str:
    variables_in(text)
    return VARIABLE.sub(lambda match: shown(lookup(match[1], variables)), text)


def texts_in(value: Any) -> list[str]:
    found: list[str] = []
    each_text(value, found.append)
    return found


def each_text(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
