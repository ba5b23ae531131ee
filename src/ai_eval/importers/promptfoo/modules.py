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
    parsed_structure,
    read_prompts,
    translate_template,
)
from ai_eval.importers.promptfoo.providers import AnyProvider, Provider, read_providers
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, as_list
from ai_eval.importers.promptfoo.scripts import ScriptProvider
from ai_eval.importers.promptfoo.servers import ServerProvider, http_subjects
from ai_eval.importers.promptfoo.tests import read_tests
from ai_eval.importers.writing import ImportResult, UniqueNames
from ai_eval.loading.schema import validate
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest

SUFFIX = ".eval.yaml"
_TRANSLATED_KEYS = (
    "description prompts providers targets tests scenarios defaultTest env evaluateOptions commandLineOptions"
).split()
# These keys don't affect whether a test passes, so they are dropped without a remark.
_IGNORED_KEYS = (
    "$schema outputPath sharing tags metadata writeLatestResults assertionTemplates definitions"
).split()
_KNOWN_EVALUATE_OPTIONS = "repeat timeoutMs maxConcurrency showProgressBar cache delay".split()
_IGNORED_COMMAND_LINE_OPTIONS = (
    "cache delay maxConcurrency output progressBar share table tableCellMaxLength tags verbose write"
).split()
_EMPTY_VARIABLE = "__no_vars"
_DEFAULT_JUDGE = "openai:gpt-4.1"


def import_promptfoo(path: Path, target: Path, instead: Provider | None = None) -> ImportResult:
    """Translates the config at `path` to modules that are to be written at `target`, or beside it.

    If `instead` is given, that provider replaces those of the config.
    """
    reader = ConfigReader(path)
    reader.leave_out_unknown_keys(reader.config, (*_TRANSLATED_KEYS, *_IGNORED_KEYS))
    flags = reader.config.mapping("commandLineOptions")
    reader.leave_out_unknown_keys(flags, _IGNORED_COMMAND_LINE_OPTIONS, "commandLineOptions")
    providers: list[AnyProvider] = [instead] if instead else read_providers(reader)
    scripts = [provider for provider in providers if isinstance(provider, ScriptProvider)]
    servers = [provider for provider in providers if isinstance(provider, ServerProvider)]
    if scripts or servers:
        reader.default_judge = _DEFAULT_JUDGE
    prompts = read_prompts(reader)
    tests = read_tests(reader, _variables_of([*prompts, *servers]))
    _report_json_in_prompts(prompts, tests, reader)
    prompts = [_ensure_placeholder(_add_affixes(prompt, tests, reader)) for prompt in prompts]
    cases = translate_tests(tests, _variables_of([*prompts, *servers]), reader)
    if not providers:
        raise _nothing_translated("provider", path, reader, fix="Name a model to use with --model.")
    if not prompts:
        raise _nothing_translated("prompt", path, reader)
    if not cases:
        raise _nothing_translated("test", path, reader)
    if any(isinstance(provider, Provider) for provider in providers):
        _report_chats_in_variables(prompts, cases, reader)
    if any(script.file for script in scripts):
        _report_variables_made_text(_variables_of([*prompts, *servers]), tests, reader)
    files = _build_files(target, providers, prompts, cases, reader)
    if not files:
        raise _nothing_translated("prompt", path, reader)
    return ImportResult(
        files=files,
        cases=len(cases),
        left_out=list(reader.left_out),
        notes=list(reader.notes.values()),
        secrets=list(reader.secrets),
    )


def _variables_of(users: list[Prompt | ServerProvider]) -> list[str]:
    """Returns each variable of the prompts and requests once, in the order of first use."""
    return list(dict.fromkeys(name for user in users for name in user.variables))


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


def _report_json_in_prompts(prompts: list[Prompt], tests: list[ConfigNode], reader: ConfigReader) -> None:
    """Reports where promptfoo writes a var into a prompt as JSON, and the module fills in plain text."""
    place = Place(reader.config.place.file)
    for prompt in prompts:
        if prompt.variables and isinstance(prompt.template, str) and parsed_structure(prompt.template):
            why = "promptfoo escapes the vars and indents it, and the module fills it in as plain text"
            reader.leave_out(f"the JSON of the prompt {prompt.name}", why, place)
        for name in sorted(prompt.dumped):
            if not all(isinstance(test["vars"].get(name), str) for test in tests):
                why = "the var is not always one text, and the module sends it as one"
                reader.leave_out(f"`{name} | dump` in the prompt {prompt.name}", why, place)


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


def _report_variables_made_text(variables: list[str], tests: list[ConfigNode], reader: ConfigReader) -> None:
    """Reports each var that a Python provider gets as text, since a case holds it as the prompt shows it."""
    for name in variables:
        for test in tests:
            value = test["vars"].get(name, "")
            if not all(isinstance(item, str) for item in as_list(value)):
                message = (
                    f"a prompt uses the var '{name}', so a Python provider now finds it as text in `vars`"
                )
                reader.note(message, test.place)


def _build_files(
    target: Path,
    providers: list[AnyProvider],
    prompts: list[Prompt],
    cases: list[Any],
    reader: ConfigReader,
) -> dict[Path, Any]:
    """Returns the content of each file to write: the modules, their tasks, and any dataset that they share.

    A matrix runs every combination of its axes, so models share a module only if they have the same endpoint
    and the same options.
    """
    groups: dict[str, list[Provider]] = {}
    for provider in providers:
        if isinstance(provider, Provider):
            groups.setdefault(digest([provider.endpoint, provider.defaults]), []).append(provider)
    scripts = [provider for provider in providers if isinstance(provider, ScriptProvider)]
    servers = [provider for provider in providers if isinstance(provider, ServerProvider)]
    requests = list(http_subjects(servers, prompts, cases, reader))
    if not groups and not scripts and not requests:
        return {}
    stem = target.name.removesuffix(SUFFIX)
    has_one_module = len(groups) + len(scripts) + len(requests) == 1
    names = UniqueNames()

    def module_name(title: str) -> str:
        return stem if has_one_module else f"{stem}-{names.from_text(title, default='model')}"

    subjects = {module_name(group[0].model): _chat_subject(group, prompts) for group in groups.values()}
    subjects |= {module_name(title): subject for title, subject in requests}
    tasks = {}
    for script in scripts:
        name = module_name(script.name)
        task_module = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name) + "_task"
        tasks[target.with_name(f"{task_module}.py")] = script.task_source(target.parent, reader.folder)
        subjects[name] = _script_subject(script, f"{task_module}:answer", prompts)
    dataset = target.with_name(f"{stem}.cases.yaml")
    where_cases_are = {"cases": cases} if has_one_module else {"dataset": dataset.name}
    modules = {
        target.with_name(name + SUFFIX): _build_module(name, subject, reader) | where_cases_are
        for name, subject in subjects.items()
    }
    return modules | tasks | ({} if has_one_module else {dataset: cases})


def _chat_subject(providers: list[Provider], prompts: list[Prompt]) -> dict[str, Any]:
    """Returns the keys of a module for models that all have the same endpoint and options."""
    templates = {prompt.name: translate_template(prompt.template) for prompt in prompts}
    matrix: dict[str, Any] = {}
    if len(providers) > 1:
        matrix["model"] = [provider.model for provider in providers]
    if len(templates) > 1:
        matrix["prompt"] = templates
    return {
        "model": providers[0].model,
        "endpoint": providers[0].endpoint,
        "defaults": providers[0].defaults,
        "prompt": None if "prompt" in matrix else next(iter(templates.values())),
        "params": {BRACE: "{"} if BRACE in placeholders(templates) else None,
        "matrix": matrix,
    }


def _script_subject(script: ScriptProvider, task: str, prompts: list[Prompt]) -> dict[str, Any]:
    """Returns the keys of a module whose task fills in the prompt itself."""
    params: dict[str, Any] = {"options": script.options} if script.options else {}
    if len(prompts) == 1:
        return {"task": task, "params": {"prompt": prompts[0].template, **params}}
    templates = {prompt.name: prompt.template for prompt in prompts}
    return {"task": task, "params": params, "matrix": {"prompt": templates}}


def _build_module(name: str, subject: dict[str, Any], reader: ConfigReader) -> dict[str, Any]:
    """Returns a module without its cases."""
    options = reader.config.mapping("evaluateOptions")
    reader.leave_out_unknown_keys(options, _KNOWN_EVALUATE_OPTIONS, "evaluateOptions")
    timeout = options.get("timeoutMs")
    fields = {
        "name": name,
        "description": reader.config.get("description"),
        **subject,
        "repeats": options.get("repeat"),
        "timeout": timeout / 1000 if isinstance(timeout, int | float) else timeout,
        "threshold": 1,  # A promptfoo run fails as soon as one test does.
    }
    module = {key: value for key, value in fields.items() if value}
    validate(module, "suite", lambda _: Place(reader.config.place.file))
    return module
