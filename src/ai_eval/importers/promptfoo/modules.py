"""Imports a promptfoo config: translates its prompts, providers and tests, and assembles eval modules."""

import re
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.cases import AFFIXES, translate_tests
from ai_eval.importers.promptfoo.prompts import (
    BRACE,
    Prompt,
    looks_like_chat,
    read_prompts,
    translate_template,
)
from ai_eval.importers.promptfoo.providers import Provider, read_providers
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader
from ai_eval.importers.promptfoo.tests import read_tests
from ai_eval.importers.writing import ImportResult, UniqueNames
from ai_eval.loading.schema import validate
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest

SUFFIX = ".eval.yaml"
_TRANSLATED_KEYS = (
    "description prompts providers targets tests scenarios defaultTest env evaluateOptions"
).split()
# These keys don't affect whether a test passes, so they are dropped without a remark.
_IGNORED_KEYS = (
    "$schema outputPath sharing tags metadata writeLatestResults assertionTemplates definitions"
).split()
_KNOWN_EVALUATE_OPTIONS = "repeat timeoutMs maxConcurrency showProgressBar cache delay".split()
_EMPTY_VARIABLE = "__no_vars"


def import_promptfoo(path: Path, target: Path, instead: Provider | None = None) -> ImportResult:
    """Translates the config at `path` to modules that are to be written at `target`, or beside it.

    If `instead` is given, that provider replaces those of the config.
    """
    reader = ConfigReader(path)
    reader.leave_out_unknown_keys(reader.config, (*_TRANSLATED_KEYS, *_IGNORED_KEYS))
    providers = [instead] if instead else read_providers(reader)
    prompts = read_prompts(reader)
    tests = read_tests(reader, _variables_of(prompts))
    prompts = [_ensure_placeholder(_add_affixes(prompt, tests, reader)) for prompt in prompts]
    cases = translate_tests(tests, _variables_of(prompts), reader)
    if not providers:
        raise _nothing_translated("provider", path, reader, fix="Name a model to use with --model.")
    if not prompts:
        raise _nothing_translated("prompt", path, reader)
    if not cases:
        raise _nothing_translated("test", path, reader)
    _report_chats_in_variables(prompts, cases, reader)
    templates = {prompt.name: translate_template(prompt.template) for prompt in prompts}
    files = _build_files(target, providers, templates, cases, reader)
    return ImportResult(
        files=files,
        cases=len(cases),
        left_out=list(reader.left_out),
        notes=list(reader.notes.values()),
        secrets=list(reader.secrets),
    )


def _variables_of(prompts: list[Prompt]) -> list[str]:
    """Returns each variable of the prompts once, in the order of first use."""
    return list(dict.fromkeys(name for prompt in prompts for name in prompt.variables))


def _nothing_translated(what: str, path: Path, reader: ConfigReader, fix: str | None = None) -> EvalError:
    problem = Problem(f"no {what} could be translated", str(path), fix=fix)
    return EvalError(*reader.left_out, problem).cleaned(reader.masker())


def _add_affixes(prompt: Prompt, tests: list[ConfigNode], reader: ConfigReader) -> Prompt:
    """Puts placeholders for a prefix and a suffix around the prompt, if any test has one of the two."""
    test_with_affix = next((test for test in tests if any(test["options"].get(key) for key in AFFIXES)), None)
    if test_with_affix is None:
        return prompt
    if not isinstance(prompt.template, str):
        why = f"the prompt {prompt.name} is a list of messages"
        reader.leave_out("`prefix` and `suffix`", why, test_with_affix.place)
        return prompt
    template = "{{__prefix}}" + prompt.template + "{{__suffix}}"
    return Prompt(prompt.name, template, [*prompt.variables, "__prefix", "__suffix"])


def _ensure_placeholder(prompt: Prompt) -> Prompt:
    """Appends a placeholder that stays empty to a prompt that has none, because `--check` asks for one."""
    if prompt.variables:
        return prompt
    placeholder = "{{" + _EMPTY_VARIABLE + "}}"
    template = prompt.template
    if isinstance(template, str):
        template += placeholder
    elif isinstance(template[-1].get("content"), str):
        *earlier, last = template
        template = [*earlier, {**last, "content": last["content"] + placeholder}]
    return Prompt(prompt.name, template, [_EMPTY_VARIABLE])


def _report_chats_in_variables(
    prompts: list[Prompt], cases: list[dict[str, Any]], reader: ConfigReader
) -> None:
    """Reports each prompt that starts with a var that holds chat messages. Only promptfoo unpacks those."""
    for prompt in prompts:
        if not isinstance(prompt.template, str):
            continue
        leading = re.match(r"\s*\{\{\s*(?P<name>[\w.]+)", prompt.template)
        if leading and any(looks_like_chat(case["input"].get(leading["name"])) for case in cases):
            what = f"the chat messages in the var '{leading['name']}'"
            why = "they are sent as text. Make them the case's `input`, and remove the `prompt`"
            reader.leave_out(what, why, Place(reader.config.place.file))


def _build_files(
    target: Path, providers: list[Provider], templates: dict[str, Any], cases: list[Any], reader: ConfigReader
) -> dict[Path, Any]:
    """Returns the data of each file to write: one module, or several modules and the dataset they share.

    A matrix runs every combination of its axes, so models share a module only if they have the same endpoint
    and the same options.
    """
    groups: dict[str, list[Provider]] = {}
    for provider in providers:
        groups.setdefault(digest([provider.endpoint, provider.defaults]), []).append(provider)
    stem = target.name.removesuffix(SUFFIX)
    if len(groups) == 1:
        return {target: _build_module(stem, providers, templates, reader) | {"cases": cases}}
    dataset = target.with_name(f"{stem}.cases.yaml")
    names = UniqueNames()
    files: dict[Path, Any] = {}
    for group in groups.values():
        name = f"{stem}-{names.from_text(group[0].model, default='model')}"
        module = _build_module(name, group, templates, reader)
        files[target.with_name(name + SUFFIX)] = module | {"dataset": dataset.name}
    files[dataset] = cases
    return files


def _build_module(
    name: str, providers: list[Provider], templates: dict[str, Any], reader: ConfigReader
) -> dict[str, Any]:
    """Returns a module without its cases. All the providers have the same endpoint and options."""
    options = reader.config.mapping("evaluateOptions")
    reader.leave_out_unknown_keys(options, _KNOWN_EVALUATE_OPTIONS, "evaluateOptions")
    matrix: dict[str, Any] = {}
    if len(providers) > 1:
        matrix["model"] = [provider.model for provider in providers]
    if len(templates) > 1:
        matrix["prompt"] = templates
    timeout = options.get("timeoutMs")
    fields = {
        "name": name,
        "description": reader.config.get("description"),
        "model": providers[0].model,
        "endpoint": providers[0].endpoint,
        "defaults": providers[0].defaults,
        "prompt": None if "prompt" in matrix else next(iter(templates.values())),
        "params": {BRACE: "{"} if BRACE in placeholders(templates) else None,
        "matrix": matrix,
        "repeats": options.get("repeat"),
        "timeout": timeout / 1000 if isinstance(timeout, int | float) else timeout,
        "threshold": 1,  # A promptfoo run fails as soon as one test does.
    }
    module = {key: value for key, value in fields.items() if value}
    validate(module, "suite", lambda _: Place(reader.config.place.file))
    return module
