"""Reads promptfoo's `prompts`, and translates them to ai-eval's templates."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.functions import Function, function_in_file
from ai_eval.importers.promptfoo.reader import (
    DATA_SUFFIXES,
    FILE,
    ConfigNode,
    ConfigReader,
    Untranslatable,
    as_list,
)
from ai_eval.importers.promptfoo.templates import VARIABLE, without_logic
from ai_eval.importers.writing import UniqueNames
from ai_eval.loading.document import parse_json
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError
from ai_eval.util.template import map_texts, texts_in
from ai_eval.util.values import quote_briefly

BRACE = "opening_brace"
"""The name of a param whose value is `{`.

It escapes `{name}`, which is plain text to promptfoo but a placeholder to ai-eval.
"""

_PLACEHOLDER = re.compile(VARIABLE.pattern + r"|\{(\w[\w .-]{0,80}\})")
# Matches a prompt that names a file, a URL or a command, even though it does not start with `file://`.
_BARE_PATH = re.compile(
    r"[^\s{}]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:\w+)?|[a-z]+://\S+|exec:.*"
)
# Matches `"content": {{ name | dump }}`, which is how a JSON prompt quotes a var.
_DUMPED_CONTENT = re.compile(r'("content"\s*:\s*)\{\{\s*(?P<name>\w+)\s*\|\s*dump\s*\}\}')


@dataclass(frozen=True)
class Prompt:
    """One prompt of a promptfoo config."""

    name: str
    template: Any
    """A text or a list of chat messages, still in promptfoo's syntax."""
    variables: list[str]
    dumped: frozenset[str] = frozenset()
    """The variables that were written with `| dump`. The template means the same only if they hold text."""
    labels: tuple[str, ...] = ()
    """What a test or a provider may call it."""
    function: str | None = None
    """The source that gives the function which makes the prompt. Such a prompt has no template."""


def read_prompts(reader: ConfigReader) -> list[Prompt]:
    """Returns the config's prompts, except those that can't be translated."""
    names = UniqueNames()
    prompts: list[Prompt] = []
    for node in _prompt_nodes(reader.config):
        text_or_path = node.get("raw") or node.get("id")
        with reader.translating(f"the prompt {quote_briefly(text_or_path, 50)}", node.place):
            reader.leave_out_unknown_keys(node, ("id", "raw", "label", "display"), "prompts")
            labels = tuple(str(node[key]) for key in ("label", "id", "raw") if node.get(key))
            labels += (str(text_or_path).removeprefix(FILE),)
            if function := _prompt_function(text_or_path, reader):
                name = names.from_text(str(node.get("label") or function.title), default="prompt")
                prompts.append(Prompt(name, None, [], labels=labels, function=function.expression))
                continue
            for file_stem, content in _load_prompts(text_or_path, node.place, reader):
                with reader.translating(f"the prompt {quote_briefly(file_stem or content, 50)}", node.place):
                    template = _template_of(content, node.place, reader)
                    variables = [name for text in texts_in(template) for name in VARIABLE.findall(text)]
                    label = str(node.get("label") or file_stem)
                    name = names.from_text(label, default=f"prompt-{len(prompts) + 1}")
                    dumped = frozenset(match["name"] for match in _DUMPED_CONTENT.finditer(str(content)))
                    prompts.append(Prompt(name, template, variables, dumped, labels))
    return prompts


def _prompt_function(reference: Any, reader: ConfigReader) -> Function | None:
    """Returns the function if the prompt is `path.py:name`. Without a name, the file is run as a program."""
    if not isinstance(reference, str) or not re.fullmatch(r"(file://.+|\S+)\.py:[\w.]+", reference):
        return None
    return function_in_file(FILE + reference.removeprefix(FILE), "", reader)


def _template_of(content: Any, place: Place, reader: ConfigReader) -> Any:
    """Returns the text or the messages of a prompt, with no more Nunjucks than plain variables."""
    template = _parse_messages(content) or content
    is_json = isinstance(template, str) and parsed_structure(template) is not None
    structure = parsed_structure(template) if is_json else template
    plain = map_texts(structure, lambda text: without_logic(text, reader))
    if plain == structure:
        return template
    note_logic(place, reader)
    return json.dumps(plain, ensure_ascii=False, indent=2) if is_json else plain


def note_logic(place: Place, reader: ConfigReader) -> None:
    """Tells the user where the Nunjucks of a template has gone."""
    message = (
        "each filter, `if` or `for` of a template is now a placeholder, whose finished text the cases hold"
    )
    reader.note(message, place, "Give a new case those keys too; their names start with __.")


def _prompt_nodes(config: ConfigNode) -> list[ConfigNode]:
    """Returns a mapping for each item of `prompts`, which is a text, a list, or labels by path."""
    prompts = config["prompts"]
    if isinstance(prompts, dict):
        return [ConfigNode({"id": path, "label": label}, config.place) for path, label in prompts.items()]
    return [
        item if isinstance(item, ConfigNode) else ConfigNode({"raw": item}, Place(config.place.file))
        for item in as_list(prompts)
    ]


def _load_prompts(text_or_path: Any, place: Place, reader: ConfigReader) -> Iterator[tuple[str, Any]]:
    """Yields the file's stem and the content of each prompt. An inline prompt has an empty stem."""
    if not isinstance(text_or_path, str):
        raise Untranslatable("it is not text")
    if not text_or_path.startswith(FILE) and not _BARE_PATH.fullmatch(text_or_path):
        yield "", text_or_path
        return
    if text_or_path.startswith("exec:"):
        raise Untranslatable("it is a command, and an import runs none")
    for path in reader.find_files(text_or_path, place):
        for content in _prompts_in_file(path, reader):
            yield path.stem, content


def _prompts_in_file(path: Path, reader: ConfigReader) -> list[Any]:
    """Returns the prompts in a file. Only a `.txt` file can hold several, between lines of `---`."""
    suffix = path.suffix.lower()
    if suffix == ".json" and _DUMPED_CONTENT.search(text := reader.read_text(path)):
        return [text]
    if suffix in DATA_SUFFIXES:
        try:
            data = reader.read_data(path)
        except EvalError:
            raise Untranslatable(f"{path} is not valid until Nunjucks has filled it in") from None
        resolved = map_texts(data, lambda text: reader.resolve(text, Place(str(path))))
        if not isinstance(resolved, list | dict):
            raise Untranslatable(f"{path} holds neither a list nor a mapping")
        return [resolved if _is_chat(resolved) else json.dumps(resolved, ensure_ascii=False, indent=2)]
    if suffix not in (".txt", ".md", ".j2"):
        raise Untranslatable(f"prompts are not read from {suffix} files")
    if suffix != ".txt":
        return [reader.read_text(path)]
    sections = re.split(r"(?m)^[ \t]*---[ \t]*$", reader.read_text(path))
    return [section.strip() for section in sections if section.strip()]


def _is_chat(value: Any) -> bool:
    if not value or not isinstance(value, list):
        return False
    return all(isinstance(item, dict) and "role" in item for item in value)


def looks_like_chat(text: Any) -> bool:
    """Returns whether a text starts like a YAML or JSON list of messages, which promptfoo sends as a chat."""
    return isinstance(text, str) and bool(re.match(r'\s*(- role:|\[\s*\{\s*"(role|content)")', text))


def parsed_structure(text: str) -> Any:
    """Returns the JSON object or list that a text spells out, or None if it is any other text."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _parse_messages(text: Any) -> Any:
    """Returns the chat messages that a text spells out in YAML or JSON, or None if it is ordinary text."""
    if not looks_like_chat(text):
        return None
    try:
        if text.lstrip().startswith("["):
            messages = parse_json(_DUMPED_CONTENT.sub(r'\1"{{\g<name>}}"', text), "")
        else:
            messages = read_yaml(text, "")[0]
    except EvalError:
        raise Untranslatable("its messages are not valid until Nunjucks has filled them in") from None
    return messages if _is_chat(messages) else None


def translate_template(template: Any) -> Any:
    """Returns the template in ai-eval's syntax: `{{ name }}` loses its spaces, and `{name}` is escaped."""

    def rewrite(match: re.Match[str]) -> str:
        variable, text_after_brace = match.groups()
        if variable:
            return "{{" + variable + "}}"
        return "{{" + BRACE + "}}" + text_after_brace

    return map_texts(template, lambda text: _PLACEHOLDER.sub(rewrite, text))
