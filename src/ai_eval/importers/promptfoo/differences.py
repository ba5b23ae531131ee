"""Reports the differences that belong to no single test or provider."""

import re
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.cases import AFFIXES
from ai_eval.importers.promptfoo.prompts import Prompt, looks_like_chat, parsed_structure
from ai_eval.importers.promptfoo.providers import AnyProvider, Provider
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader
from ai_eval.importers.promptfoo.scripts import ScriptProvider
from ai_eval.importers.promptfoo.templates import fill_from_case
from ai_eval.util.template import texts_in
from ai_eval.util.values import quote_briefly

_TRANSLATED_KEYS = (
    "description prompts providers targets tests scenarios defaultTest env evaluateOptions commandLineOptions"
).split()
# These keys don't affect whether a test passes, so they are dropped without a remark.
_IGNORED_KEYS = (
    "$schema outputPath sharing tags metadata writeLatestResults assertionTemplates definitions"
).split()
_KEYS_WITHOUT_EQUIVALENT = ("redteam", "extensions", "nunjucksFilters")
_KEYS_FOR_REPORTS = ("derivedMetrics", "tracing")
_KNOWN_EVALUATE_OPTIONS = "repeat timeoutMs maxConcurrency showProgressBar cache delay silent".split()
_EVALUATE_OPTIONS_WITHOUT_EQUIVALENT = ("generateSuggestions", "maxEvalTimeMs", "filterRange")
_KNOWN_COMMAND_LINE_OPTIONS = (
    "repeat envPath cache delay maxConcurrency output progressBar share noShare table tableCellMaxLength "
    "tags verbose write"
).split()
_COMPACT_JSON = re.compile(r'":["\w[{]|","')
_LINE_WITH_ROLE = re.compile(r"(?m)^[ \t]*(system|user|assistant|thinking):")


def report_other_keys(reader: ConfigReader) -> None:
    """Reports the keys of the config, and of its options, that are not translated."""
    config = reader.config
    for key in _KEYS_FOR_REPORTS:
        if config.get(key):
            reader.note(f"`{key}` is dropped. It only adds to promptfoo's reports", config.place)
    reader.report_keys(
        config, (*_TRANSLATED_KEYS, *_IGNORED_KEYS, *_KEYS_FOR_REPORTS), _KEYS_WITHOUT_EQUIVALENT
    )
    options = config.mapping("evaluateOptions")
    reader.report_keys(
        options, _KNOWN_EVALUATE_OPTIONS, _EVALUATE_OPTIONS_WITHOUT_EQUIVALENT, "evaluateOptions"
    )
    flags = config.mapping("commandLineOptions")
    reader.leave_out_unknown_keys(flags, _KNOWN_COMMAND_LINE_OPTIONS, "commandLineOptions")
    if flags.get("envPath"):
        reader.note("`envPath` is not loaded", flags.place, "Name that file as `env_file` in ai-eval.toml.")


def report_prompt_differences(
    prompts: list[Prompt],
    providers: list[AnyProvider],
    cases: list[tuple[ConfigNode, dict[str, Any]]],
    reader: ConfigReader,
) -> None:
    """Reports where promptfoo sends a prompt in another form than the module, which fills in plain text."""
    place = reader.place
    models = [provider for provider in providers if isinstance(provider, Provider)]
    only_tasks_fill = all(isinstance(provider, ScriptProvider) for provider in providers)
    has_affixes = any(test["options"].get(key) for test, _ in cases for key in AFFIXES)
    for prompt in prompts:
        for name in sorted(prompt.dumped):
            if not all(isinstance(test["vars"].get(name), str) for test, _ in cases):
                why = "the var is not always one text, and the module sends it as one"
                reader.leave_out(f"`{name} | dump` in the prompt {prompt.name}", why, place)
        if not isinstance(prompt.template, str):
            continue
        if parsed_structure(prompt.template) and (has_affixes or not only_tasks_fill):
            why = "promptfoo escapes the vars and indents it, and the module fills it in as plain text"
            reader.leave_out(f"the JSON of the prompt {prompt.name}", why, place)
        leading = re.match(r"\s*\{\{\s*(?P<name>[\w.]+)", prompt.template)
        starts = (case["input"].get(leading["name"]) for _, case in cases if leading)
        if models and leading and any(map(looks_like_chat, starts)):
            why = "they are sent as text. Make them the case's `input`, and remove the `prompt`"
            reader.leave_out(f"the chat messages in the var '{leading['name']}'", why, place)
        if any(model.gets_text_by_lines for model in models):
            for _, case in cases:
                _report_lines(prompt.name, fill_from_case(prompt.template, case), place, reader)


def report_compact_json(cases: list[tuple[ConfigNode, dict[str, Any]]], reader: ConfigReader) -> None:
    """Reports each check that looks for JSON without spaces. An output that is an object has them here."""
    for test, case in cases:
        for text in texts_in([check.get("value") for check in case["scoring"]]):
            if _COMPACT_JSON.search(text):
                why = "an output that is an object now has a space after `:` and `,`"
                reader.leave_out(f"the spacing of {quote_briefly(text, 60)}", why, test.place)


def _report_lines(name: str, text: str, place: Place, reader: ConfigReader) -> None:
    if match := _LINE_WITH_ROLE.search(text):
        why = "promptfoo starts another message there for Claude, and the module sends one. List the messages"
        reader.leave_out(f"the line that starts with `{match[1]}:` in the prompt {name}", why, place)
    elif any(not line or line != line.strip() for line in text.split("\n")):
        message = "Claude now gets a prompt as it is written. promptfoo trims its lines, and drops empty ones"
        reader.note(message, place)
