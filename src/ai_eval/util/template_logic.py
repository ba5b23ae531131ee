"""Refuses a prompt that was written for Jinja or its like, since we fill placeholders and nothing more."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.template import texts_in

_STATEMENT = re.compile(r"(?:\{%[-+]?\s{0,9}|\{\{#)(if|elif|for|set|unless|each)\b([^{}]{0,200})\}\}?")
_EXPRESSION = re.compile(r"\{\{\s{0,9}(\w+)(?:\s{0,9}\||\.\w|\[)[^{}]{0,200}\}\}")
_LANGUAGE = re.compile(r"jinja|nunjucks|django|liquid|twig|handlebars|mustache|ansible|\bdbt\b|templat", re.I)
_FENCED_CODE = re.compile(r"```.*?```", re.DOTALL)
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]+`(?!`)")
_KEYWORDS = frozenset("in is not and or".split())


class _Tag(NamedTuple):
    text: str
    names: frozenset[str]
    is_surely_logic: bool
    """Whether it opens a block that is closed too, in a prompt that does not speak of templates."""


def refuse_template_logic(template: Any, values: Collection[str]) -> None:
    """Raises `EvalError` for a tag like `{% if vip %}`. `values` are the names that placeholders can have.

    A prompt may still talk about such tags, or show them as code.
    """
    for text in texts_in(template):
        for tag in _tags_in(text):
            is_a_placeholder = tag.text.strip("{ }") in values
            if not is_a_placeholder and (tag.is_surely_logic or any(name in values for name in tag.names)):
                fix = (
                    "Only placeholders like {name} are filled: put the finished text in a column, or build "
                    "the prompt in a `task`. If the model is meant to read the tag, put it in `backticks`."
                )
                raise EvalError(
                    Problem(f"the prompt has {tag.text}, which would be sent as written", fix=fix)
                )


@lru_cache(maxsize=64)
def _tags_in(text: str) -> tuple[_Tag, ...]:
    speaks_of_templates = bool(_LANGUAGE.search(text))
    text = _INLINE_CODE.sub("", text)
    prose = _FENCED_CODE.sub("", text)
    if speaks_of_templates:
        text = prose
    tags = [_Tag(match[0], frozenset([match[1]]), False) for match in _EXPRESSION.finditer(text)]
    for match in _STATEMENT.finditer(text):
        is_closed = re.search(rf"\{{%[-+]?\s*end{match[1]}|\{{\{{/{match[1]}", prose)
        names = frozenset(re.findall(r"(?<![.\w])\w+", match[2])) - _KEYWORDS
        tags.append(_Tag(match[0], names, bool(is_closed) and not speaks_of_templates))
    return tuple(tags)
