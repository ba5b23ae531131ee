"""Fills in promptfoo's templates, or turns them into templates of ai-eval, which has only placeholders."""

import re
from collections.abc import Mapping
from typing import Any

from jinja2 import nodes

from ai_eval.importers.promptfoo.nunjucks import evaluate, javascript_text, parse, value_at
from ai_eval.importers.promptfoo.reader import ConfigReader, Untranslatable

VARIABLE = re.compile(r"\{\{\s*([^\W\d]\w{0,39}(?:\.\w{1,19}){0,2})\s*\}\}")
_MARKUP = re.compile(r"\{[{%#]")
_UNFINISHED_TAG = re.compile(r"\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$", re.MULTILINE)


def _is_plain(text: str) -> bool:
    """Returns whether the template has no Nunjucks but `{{ name }}` and `{{ name.field }}`."""
    if _MARKUP.search(VARIABLE.sub(" ", text)):
        return False
    for name in VARIABLE.findall(text):
        if name in ("true", "false"):
            return False
        if name.startswith(("env.", "_conversation")):
            raise Untranslatable("{{" + name + "}} is only known while promptfoo runs")
    return True


def without_logic(text: str, reader: ConfigReader, forbidden: str = "") -> str:
    """Returns the template with a new variable in the place of each expression or block of Nunjucks.

    Each case holds the finished text of those parts, and the rest of the template stays in the module,
    where an edit is compared with main. No such part may use the variable `forbidden`.
    """
    if _is_plain(text):
        return text
    if _UNFINISHED_TAG.search(text) and not re.search(r"\{%\s*endraw\s*%\}", text):
        raise Untranslatable("one of its tags does not end on its line, so promptfoo fills in nothing")
    template = ""
    for part in parse(text):
        names = [node.name for node in (part, *part.find_all(nodes.Name)) if isinstance(node, nodes.Name)]
        if isinstance(part, nodes.TemplateData) and not _MARKUP.search(part.data):
            template += part.data
        elif isinstance(part, nodes.Name) and VARIABLE.fullmatch(placeholder := "{{" + part.name + "}}"):
            template += placeholder
        elif forbidden in names:
            raise Untranslatable(f"it uses `{forbidden}` in more Nunjucks than a plain variable")
        else:
            new_name = f"__{next(iter(names), 'text')[:20]}_{len(reader.logic) + 1}"
            known_name = next((name for name, known in reader.logic.items() if known == part), new_name)
            reader.logic[known_name] = part
            template += "{{" + known_name + "}}"
    return template


def text_of_variable(name: str, variables: Mapping[str, Any], reader: ConfigReader) -> str:
    """Returns the text that a test's vars give to a variable of a template that is `without_logic`."""
    if name in reader.logic:
        return evaluate([reader.logic[name]], variables)
    return javascript_text(value_at(name, variables))


def fill_from_case(template: str, case: Mapping[str, Any]) -> str:
    """Returns the text that a module makes of a template that is `without_logic`."""
    return VARIABLE.sub(lambda match: case["input"][match[1]], template)


def render(text: str, variables: Mapping[str, Any]) -> str:
    """Returns the finished text of a template."""
    if _is_plain(text):
        return VARIABLE.sub(lambda match: javascript_text(value_at(match[1], variables)), text)
    return evaluate(parse(text), variables)
