"""Templates, and the words and figures that they use. Whatever is put in one is escaped and made visible."""

import difflib
import re
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ai_eval.core.results import is_below
from ai_eval.report.hypertext import mark
from ai_eval.report.words import bar, duration, grade_text, name, percent, visible
from ai_eval.util.values import pluralize

_TONES = {"pass": "pass", "fail": "fail", "error": "error", "interrupted": "warn"}
_MOST_WORDS = 300


def link(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def _score(mean: float | None, threshold: float = 0) -> str:
    return "–" if mean is None else percent(mean, threshold if is_below(mean, threshold) else None)


def _unlike(one: str, other: str) -> list[list[tuple[bool, str]]]:
    """Each text in stretches, with whether the other lacks it. Long or unrelated texts get no marks."""
    texts = [re.findall(r"\S+\s*|\s+", each) for each in (one, other)]
    unmarked = [[(False, one)], [(False, other)]]
    if one == other or max(map(len, texts)) > _MOST_WORDS:
        return unmarked
    ours, theirs = ([word.strip() for word in each] for each in texts)
    matcher = difflib.SequenceMatcher(None, ours, theirs)
    if matcher.ratio() < 0.5:
        return unmarked
    stretches: list[list[tuple[bool, str]]] = [[], []]
    for kind, a, b, c, d in matcher.get_opcodes():
        for own, words in zip(stretches, (texts[0][a:b], texts[1][c:d]), strict=True):
            text = "".join(words)
            own += (
                (kind != "equal" and bool(text.strip()), text.rstrip()),
                (False, text[len(text.rstrip()) :]),
            )
    return stretches


def _finalize(value: object) -> object:
    return visible(value) if type(value) is str else "" if value is None else value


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
    unlike=_unlike,
    bar=bar,
    duration=duration,
    short=lambda text, limit=100: name(text, limit=limit).text,
    number="{:,.0f}".format,
    share="{:.2%}".format,
    tone=lambda state: _TONES.get(state, "info"),
    mark=lambda result: Markup(mark(result)),
)


def compile_templates() -> None:
    """At the start, so that no page's first visitor waits for it."""
    for each in _templates.list_templates():
        _templates.get_template(each)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    def here(**changed: object) -> str:
        """This page with other parameters. Any change but of `page` starts from the first."""
        return link(request.scope["path"], **{**request.query_params, "page": None, **changed})

    has_token = bool(request.app.state.services.settings.token)
    return HTMLResponse(
        _templates.get_template(template).render(here=here, has_token=has_token, **values), status
    )
