"""Renders the pages' templates. Text that is put in one is escaped, and its control characters are shown."""

import difflib
import re
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ai_eval.core.findings import is_below
from ai_eval.report.hypertext import mark
from ai_eval.report.hypertext import templates as report_templates
from ai_eval.report.output_diff import with_signs
from ai_eval.report.words import bar, duration, grade_text, name, percent, visible
from ai_eval.util.values import pluralize

_TONE_BY_STATE = {"pass": "pass", "fail": "fail", "error": "error", "interrupted": "warn", "altered": "error"}
_MOST_WORDS_TO_DIFF = 300

_MarkedText = list[tuple[bool, str]]
"""A text in pieces, each with whether it is to be marked."""


def link(path: str, /, **query: object) -> str:
    """Returns an address with these query parameters, leaving out the empty ones."""
    parameters = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(parameters)}" if parameters else path


def _score(mean: float | None, threshold: float = 0) -> str:
    """Returns a mean as a percentage. One that misses its threshold is never rounded up to it."""
    if mean is None:
        return "–"
    return percent(mean, threshold if is_below(mean, threshold) else None)


def _mark_differences(text_a: str, text_b: str) -> tuple[_MarkedText, _MarkedText]:
    """Marks in each text the words that the other lacks. Long or unrelated texts get no marks."""
    unmarked = [(False, text_a)], [(False, text_b)]
    if text_a != text_b and text_a.split() == text_b.split():
        return _mark_whitespace(text_a, text_b), _mark_whitespace(text_b, text_a)
    words_a = _words_with_spaces(text_a)
    words_b = _words_with_spaces(text_b)
    if text_a == text_b or max(len(words_a), len(words_b)) > _MOST_WORDS_TO_DIFF:
        return unmarked
    matcher = difflib.SequenceMatcher(
        None, [word.strip() for word in words_a], [word.strip() for word in words_b]
    )
    if matcher.ratio() < 0.5:
        return unmarked
    marked_a: _MarkedText = []
    marked_b: _MarkedText = []
    for operation, start_a, end_a, start_b, end_b in matcher.get_opcodes():
        differs = operation != "equal"
        marked_a += _pieces(words_a[start_a:end_a], differs)
        marked_b += _pieces(words_b[start_b:end_b], differs)
    return marked_a, marked_b


def _mark_whitespace(text: str, other: str) -> _MarkedText:
    """Marks and spells out the whitespace by which a text differs from another of the same words."""
    pieces = zip(re.split(r"(\S+)", text), re.split(r"(\S+)", other), strict=True)
    return [(False, own) if own == theirs else (True, with_signs(own)) for own, theirs in pieces]


def _words_with_spaces(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _pieces(words: list[str], differs: bool) -> _MarkedText:
    """Joins words into one piece, and keeps the space after the last one out of the mark."""
    text = "".join(words)
    stripped = text.rstrip()
    return [(differs and stripped != "", stripped), (False, text[len(stripped) :])]


def _finalize(value: object) -> object:
    """Prepares each value that a template prints. `Markup` is a subclass of str, and is left as it is."""
    if value is None:
        return ""
    return visible(value) if type(value) is str else value


_templates = Environment(
    loader=PackageLoader("ai_eval.server"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=link, pluralize=pluralize, is_below=is_below)
_templates.filters.update(
    score=_score,
    grade=grade_text,
    mark_differences=_mark_differences,
    bar=bar,
    duration=duration,
    short=lambda text, limit=100: name(text, limit=limit).text,
    number="{:,.0f}".format,
    share="{:.2%}".format,
    tone=lambda state: _TONE_BY_STATE.get(state, "info"),
    mark=lambda result: Markup(mark(result)),
)


def compile_templates() -> None:
    """Compiles all templates at the start, so that no page's first visitor waits for that."""
    for environment in (_templates, report_templates):
        for template in environment.list_templates():
            environment.get_template(template)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    def here(**changed: object) -> str:
        """Returns this page's address with other parameters. Unless `page` is given, it is the first."""
        return link(request.scope["path"], **{**request.query_params, "page": None, **changed})

    has_token = bool(request.app.state.services.settings.token)
    return HTMLResponse(
        _templates.get_template(template).render(here=here, has_token=has_token, **values), status
    )
