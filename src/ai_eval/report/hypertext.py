"""The pieces of any HTML page of ours: the frame, Markdown, sentences and marks."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ai_eval.report.markdown import MARKS
from ai_eval.report.rows import Result
from ai_eval.report.words import Sentence, visible

_MEANINGS: dict[Result, str] = {
    "pass": "passes",
    "fail": "fails",
    "error": "errored",
    "warn": "needs a look",
    "info": "does not decide",
}
_RESULTS = {emoji: result for result, emoji in MARKS.items()}
_TRENDS = {
    "🔻": '<span class="trend worse" role="img" aria-label="worse">▼</span>',
    "⬆️": '<span class="trend better" role="img" aria-label="better">▲</span>',
}
# All the raw HTML that the Markdown report writes. It escapes foreign text itself; this is a second wall.
_FOREIGN_TAG = re.compile(r"<(?!(?:/?(?:details|summary|code|sub)|details open)>)")


@cache
def asset(name: str) -> str:
    return (files("ai_eval.report") / "assets" / name).read_text(encoding="utf-8")


def document(title: str, body: str, script: str = "") -> str:
    """A whole page that can load nothing, and run nothing but `script`."""
    style = asset("page.css")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{text(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{body}
<script>{script}</script>
</body>
</html>
"""


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def text(foreign: str) -> str:
    return escape(visible(foreign))


def sentence(parts: Sentence) -> str:
    return "".join(
        text(part)
        if isinstance(part, str)
        else text(part.text)
        if part.quiet
        else f"<code>{text(part.text)}</code>"
        for part in parts
    )


def mark(result: Result) -> str:
    return f'<span class="mark {result}" role="img" aria-label="{_MEANINGS[result]}"></span>'


def data_block(id: str, value: Any) -> str:
    """JSON for a script to read. With no `<` in it, nothing can end the block."""
    data = json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{id}">{data}</script>'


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
            drawn = mark(_RESULTS[first]) if first in _RESULTS else _TRENDS.get(first, escape(first))
            return drawn + space + escape(rest)
        case "table_open":  # a keyboard can scroll only what it can focus
            return '<div class="scroll" tabindex="0" role="group" aria-label="Table"><table>'
        case "table_close":
            return "</table></div>"
        case "th_open" | "td_open":  # the policy allows no style attribute
            is_number = token.attrGet("style") == "text-align:right"
            return f'<{token.tag} class="number">' if is_number else f"<{token.tag}>"
    return _FOREIGN_TAG.sub("&lt;", token.content)
