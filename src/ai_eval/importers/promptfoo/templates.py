"""Handles the part of Nunjucks, promptfoo's template language, that ai-eval's templates also have.

That part is `{{ name }}` and `{{ name.field }}`.
"""

import re
from collections.abc import Mapping
from typing import Any

from ai_eval.importers.promptfoo.reader import Untranslatable
from ai_eval.util.values import quote_briefly, text_of

VARIABLE = re.compile(r"\{\{\s*([^\W\d]\w{0,39}(?:\.\w{1,19}){0,2})\s*\}\}")
_MARKUP = re.compile(r"\{[{%#].{0,60}?[}%#]\}|\{[{%#]", re.DOTALL)


def variables_in(text: str) -> list[str]:
    """Returns the variables that a template uses. Raises `Untranslatable` if it has any other Nunjucks."""
    if markup := _MARKUP.search(VARIABLE.sub(" ", text)):
        raise Untranslatable(f"{quote_briefly(markup[0])} is more Nunjucks than a plain variable")
    names = VARIABLE.findall(text)
    for name in names:
        if name.startswith(("env.", "_conversation")):
            raise Untranslatable("{{" + name + "}} is only known while promptfoo runs")
    return names


def lookup(name: str, variables: Mapping[str, Any]) -> Any:
    """Returns the value of a dotted name such as `user.name` or `items.length`, or None if it has none."""
    value: Any = variables
    for step in name.split("."):
        if step == "length" and isinstance(value, str | list):
            return len(value)
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def javascript_text(value: Any) -> str:
    """Returns the text that promptfoo, which runs on JavaScript, puts in a template for this value."""
    if isinstance(value, list):
        return ",".join(map(javascript_text, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return "" if value is None else text_of(value)


def render(text: str, variables: Mapping[str, Any]) -> str:
    """Returns the template with its variables filled in."""
    variables_in(text)  # This raises for Nunjucks that can't be rendered here.
    return VARIABLE.sub(lambda match: javascript_text(lookup(match[1], variables)), text)
