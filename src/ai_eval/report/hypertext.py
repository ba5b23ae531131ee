"""The Jinja templates that draw HTML, for the single-file page and for the dashboard."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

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
