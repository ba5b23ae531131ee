"""The Jinja templates that draw HTML, for the single-file page and for the dashboard."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from ai_eval.report.markdown import MARKS
from ai_eval.report.rows import Result
from ai_eval.report.words import visible


def _make_visible(value: object) -> object:
    """Spells out the control characters of every text that a template prints. `Markup` is left alone."""
    return visible(value) if type(value) is str else value


templates = Environment(
    loader=PackageLoader("ai_eval.report"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_make_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
templates.filters.update(class_name=lambda value: type(value).__name__, share="{:.2%}".format)
templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def macros(template: str) -> Any:
    """Returns an object that has each macro of the template as a function, which returns `Markup`."""
    return templates.get_template(template).module


@cache
def asset(name: str) -> str:
    """Returns the text of a style sheet or a script."""
    return (files("ai_eval.report") / "assets" / name).read_text(encoding="utf-8")


def mark(result: Result) -> Markup:
    """Returns the round icon of a result."""
    return Markup(macros("report.html").mark(result))


_RESULTS = {emoji: result for result, emoji in MARKS.items()}
_TRENDS = {
    "🔻": '<span class="trend worse" role="img" aria-label="worse">▼</span>',
    "⬆️": '<span class="trend better" role="img" aria-label="better">▲</span>',
}
# All the raw HTML that the Markdown report writes. It escapes foreign text itself; this is a second wall.
_FOREIGN_TAG = re.compile(r"<(?!(?:/?(?:details|summary|code|sub)|details open)>)")


def from_markdown(markdown: str) -> str:
    return str(_parser().render(markdown))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["image", "link", "autolink", "reference"])
    for kind in ("html_block", "html_inline", "text", "table_open", "table_close", "th_open", "td_open"):
        parser.add_render_rule(kind, _render)
    return parser


def _render(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    match token.type:
        case "text":  # emoji depend on the reader's fonts, and follow no theme
            first, space, rest = token.content.partition(" ")
            drawn = str(mark(_RESULTS[first])) if first in _RESULTS else _TRENDS.get(first, escape(first))
            return drawn + space + escape(rest)
        case "table_open":  # a keyboard can scroll only what it can focus
            return '<div class="scroll" tabindex="0" role="group" aria-label="Table"><table>'
        case "table_close":
            return "</table></div>"
        case "th_open" | "td_open":  # the policy allows no style attribute
            is_number = token.attrGet("style") == "text-align:right"
            return f'<{token.tag} class="number">' if is_number else f"<{token.tag}>"
    return _FOREIGN_TAG.sub("&lt;", token.content)
