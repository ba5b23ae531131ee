"""promptfoo's `prompts`, as templates or lists of messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.source import DATA_SUFFIXES, FILE, Entry, Source, Untranslatable
from ai_eval.importers.promptfoo.templates import VARIABLE, each_text, texts_in, variables_in
from ai_eval.importers.writing import Names
from ai_eval.loading.document import parse_json
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly

BRACE = "opening_brace"
"""A param that holds `{`. We would fill `{name}`, which is plain text to promptfoo."""

_PLACEHOLDER = re.compile(VARIABLE.pattern + r"|\{(\w[\w .-]{0,80}\})")
_BARE_PATH = re.compile(
    r"[^\s{}]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:\w+)?|[a-z]+://\S+|exec:.*"
)


@dataclass(frozen=True)
class Prompt:
    name: str
    template: Any
    variables: list[str]


def prompts_of(source: Source) -> list[Prompt]:
    config, names, prompts = source.config, Names(), list[Prompt]()
    given = config["prompts"]
    if isinstance(given, dict):
        given = [Entry({"id": path, "label": label}, config.place) for path, label in given.items()]
    for each in given if isinstance(given, list) else [given]:
        entry = each if isinstance(each, Entry) else Entry({"raw": each}, Place(config.place.file))
        text = entry.get("raw") or entry.get("id")
        with source.attempt(f"the prompt {quote_briefly(text, 50)}", entry.place):
            source.name_unknown(entry, ("id", "raw", "label", "display"), "prompts")
            for default, raw in _texts(text, entry.place, source):
                with source.attempt(f"the prompt {quote_briefly(default or raw, 50)}", entry.place):
                    template = _as_messages(raw) or raw
                    variables = [name for part in texts_in(template) for name in variables_in(part)]
                    name = names.from_text(str(entry.get("label") or default), f"prompt-{len(prompts) + 1}")
                    prompts.append(Prompt(name, template, variables))
    return prompts


def _texts(given: Any, place: Place, source: Source) -> Iterator[tuple[str, Any]]:
    if not isinstance(given, str):
        raise Untranslatable("it is not text")
    if not given.startswith(FILE) and not _BARE_PATH.fullmatch(given):
        yield "", given
        return
    if given.startswith("exec:"):
        raise Untranslatable("it is a command, and an import runs none")
    for path in source.files(given, place):
        yield from ((path.stem, each) for each in _prompts_in(path, source))


def _prompts_in(path: Path, source: Source) -> list[Any]:
    suffix = path.suffix.lower()
    if suffix in DATA_SUFFIXES:
        try:
            data = source.data(path)
        except EvalError:
            raise Untranslatable(f"{path} is not valid until Nunjucks has filled it in") from None
        if not _is_chat(data):
            raise Untranslatable(f"{path} is not a list of chat messages")
        return [each_text(data, lambda text: source.content(text, Place(str(path))))]
    if suffix not in (".txt", ".md", ".j2"):
        raise Untranslatable(f"prompts are not read from {suffix} files")
    if suffix != ".txt":
        return [source.text(path)]
    return [text for each in re.split(r"(?m)^[ \t]*---[ \t]*$", source.text(path)) if (text := each.strip())]


def _is_chat(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(x, dict) and "role" in x for x in value)


def looks_like_chat(text: Any) -> bool:
    """promptfoo sends a prompt as messages if, once it is filled in, it reads as a list of them."""
    return isinstance(text, str) and bool(re.match(r'\s*(- role:|\[\s*\{\s*"(role|content)")', text))


def _as_messages(text: Any) -> Any:
    if not looks_like_chat(text):
        return None
    try:
        messages = parse_json(text, "") if text.lstrip().startswith("[") else read_yaml(text, "")[0]
    except EvalError:
        raise Untranslatable("its messages are not valid until Nunjucks has filled them in") from None
    return messages if _is_chat(messages) else None


def our_template(template: Any) -> Any:
    def rewritten(match: re.Match[str]) -> str:
        return "{{" + match[1] + "}}" if match[1] else "{{" + BRACE + "}}" + match[2]

    return each_text(template, lambda text: _PLACEHOLDER.sub(rewritten, text))
