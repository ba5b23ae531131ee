"""Imports a promptfoo config: translates its prompts, providers and tests, and assembles eval modules."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ai_eval.importers.promptfoo.cases import AFFIXES, ORIGINALS, translate_tests
from ai_eval.importers.promptfoo.code_file import CodeFile
from ai_eval.importers.promptfoo.differences import (
    report_compact_json,
    report_other_keys,
    report_prompt_differences,
)
from ai_eval.importers.promptfoo.keys import KeyHider
from ai_eval.importers.promptfoo.prompts import Prompt, read_prompts
from ai_eval.importers.promptfoo.providers import Provider, Target, read_providers
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader
from ai_eval.importers.promptfoo.scripts import ScriptProvider
from ai_eval.importers.promptfoo.selection import Selection, select
from ai_eval.importers.promptfoo.servers import ServerProvider
from ai_eval.importers.promptfoo.subjects import subjects_of
from ai_eval.importers.promptfoo.tests import read_tests
from ai_eval.importers.writing import ImportResult, UniqueNames
from ai_eval.loading.schema import validate
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import MASK
from ai_eval.util.template import texts_in

SUFFIX = ".eval.yaml"
_EMPTY_VARIABLE = "__no_vars"
_DEFAULT_TIMEOUT = 300
"""The seconds that promptfoo waits for a model or a Python provider."""
_DEFAULT_JUDGE = "openai:gpt-4.1"


def import_promptfoo(path: Path, target: Path, instead: Provider | None = None) -> ImportResult:
    """Translates the config at `path` to modules that are to be written at `target`, or beside it.

    If `instead` is given, that provider replaces those of the config.
    """
    keys = KeyHider()
    unmasked = None
    try:
        unmasked = _translate(path, target, instead, keys)
    except EvalError:
        if not keys.missed_any():
            raise
    if unmasked and not keys.missed_any():
        return unmasked
    # All keys are known only now, since one file may quote a key that a later one names as such.
    masked = _translate(path, target, instead, KeyHider(keys.found))
    if not unmasked or masked.files != unmasked.files:
        message = f"some text held a secret, which is written as {MASK}"
        masked.left_out.append(Problem(message, str(path), fix="Mend the checks and options that have it."))
    return masked


def _translate(path: Path, target: Path, instead: Provider | None, keys: KeyHider) -> ImportResult:
    reader = ConfigReader(path, CodeFile(target, target.name.removesuffix(SUFFIX), path.parent), keys)
    report_other_keys(reader)
    targets = [Target(instead)] if instead else read_providers(reader)
    providers = [each.provider for each in targets]
    servers = [provider for provider in providers if isinstance(provider, ServerProvider)]
    if not all(isinstance(provider, Provider) for provider in providers):
        reader.default_judge = _DEFAULT_JUDGE
    prompts_as_written = read_prompts(reader)
    tests = read_tests(reader, _variables_of([*prompts_as_written, *servers]))
    prompts = [_add_affixes(prompt, tests, reader) for prompt in prompts_as_written]
    if not all(isinstance(provider, ScriptProvider) for provider in providers):
        prompts = list(map(_ensure_placeholder, prompts))
    cases = translate_tests(tests, _variables_of([*prompts, *servers]), reader)
    if not providers:
        raise _nothing_translated("provider", reader, fix="Name a model to use with --model.")
    if not prompts:
        raise _nothing_translated("prompt", reader)
    report_prompt_differences(prompts_as_written, providers, cases, reader)
    if any(not isinstance(provider, Provider) or provider.parses_json for provider in providers):
        report_compact_json(cases, reader)
    _fit_inputs_to_python(cases, providers, prompts, reader)
    selections = select(targets, prompts, cases, reader)
    if not selections:
        raise _nothing_translated("test", reader)
    files = _build_files(target, selections, reader)
    if not files:
        raise _nothing_translated("prompt", reader)
    return ImportResult(
        files=files,
        cases=len({case["id"] for selection in selections for case in selection.cases}),
        left_out=list(reader.left_out),
        notes=list(reader.notes.values()),
    )


def _variables_of(users: list[Prompt | ServerProvider]) -> list[str]:
    """Returns each variable of the prompts and requests once, in the order of first use."""
    return list(dict.fromkeys(name for user in users for name in user.variables))


def _nothing_translated(what: str, reader: ConfigReader, fix: str | None = None) -> EvalError:
    return EvalError(*reader.left_out, Problem(f"no {what} could be translated", *reader.place, fix))


def _add_affixes(prompt: Prompt, tests: list[ConfigNode], reader: ConfigReader) -> Prompt:
    """Puts placeholders for a prefix and a suffix around the prompt, if any test has one of the two."""
    test_with_affix = next((test for test in tests if any(test["options"].get(key) for key in AFFIXES)), None)
    if test_with_affix is None:
        return prompt
    if not isinstance(prompt.template, str):
        why = f"the prompt {prompt.name} is not one text"
        reader.leave_out("`prefix` and `suffix`", why, test_with_affix.place)
        return prompt
    template = "{{__prefix}}" + prompt.template + "{{__suffix}}"
    return replace(prompt, template=template, variables=[*prompt.variables, "__prefix", "__suffix"])


def _ensure_placeholder(prompt: Prompt) -> Prompt:
    """Appends a placeholder that stays empty to a prompt that has none, because `--check` asks for one."""
    if prompt.variables or prompt.function:
        return prompt
    placeholder = "{{" + _EMPTY_VARIABLE + "}}"
    template = prompt.template
    if isinstance(template, str):
        template += placeholder
    elif isinstance(template[-1].get("content"), str):
        *earlier, last = template
        template = [*earlier, {**last, "content": last["content"] + placeholder}]
    return replace(prompt, template=template, variables=[_EMPTY_VARIABLE])


def _fit_inputs_to_python(
    cases: list[tuple[ConfigNode, dict[str, Any]]],
    providers: list[Any],
    prompts: list[Prompt],
    reader: ConfigReader,
) -> None:
    """Leaves in each input what the config's Python code needs of the test, and no more."""
    scripts = [provider.call_api for provider in providers if isinstance(provider, ScriptProvider)]
    reads_test = any("test" in script.context_keys for script in scripts)
    has_python = scripts or reader.has_python_assertions or any(prompt.function for prompt in prompts)
    for test, case in cases:
        if not has_python:
            case["input"] = {name: value for name, value in case["input"].items() if name not in ORIGINALS}
        about = {key: test[key] for key in ("description", "metadata") if test.get(key)}
        if reads_test and about:  # A task gets only the input.
            case["input"]["__test"] = about


def _build_files(target: Path, selections: list[Selection], reader: ConfigReader) -> dict[Path, Any]:
    """Returns the content of each file to write: the modules, their code, and any dataset that they share."""
    subjects = [
        (title, subject, selection.cases)
        for selection in selections
        for title, subject in subjects_of(selection, len(selections) > 1, reader)
    ]
    stem = target.name.removesuffix(SUFFIX)
    dataset = target.with_name(f"{stem}.cases.yaml")
    shares_cases = len(subjects) > 1 and len(selections) == 1
    names = UniqueNames()
    files: dict[Path, Any] = {}
    for title, subject, cases in subjects:
        name = stem if len(subjects) == 1 else f"{stem}-{names.from_text(title, default='model')}"
        where_cases_are = {"dataset": dataset.name} if shares_cases else {"cases": cases}
        files[target.with_name(name + SUFFIX)] = _build_module(name, subject, reader) | where_cases_are
    checks = [check for _, _, cases in subjects for case in cases for check in case["scoring"]]
    references = texts_in(
        [check.get("function") for check in checks] + [each.get("task") for each in files.values()]
    )
    if source := reader.code.source(references):
        files[reader.code.path] = source
    if shares_cases:
        files[dataset] = selections[0].cases
    return files


def _build_module(name: str, subject: dict[str, Any], reader: ConfigReader) -> dict[str, Any]:
    """Returns a module without its cases."""
    options = reader.config.mapping("evaluateOptions")
    timeout = options.get("timeoutMs")
    if isinstance(timeout, int | float):
        timeout /= 1000
    fields = {
        "name": name,
        "description": reader.config.get("description"),
        **subject,
        "repeats": reader.config.mapping("commandLineOptions").get("repeat") or options.get("repeat"),
        "timeout": timeout or subject.get("timeout") or _DEFAULT_TIMEOUT,
        "threshold": 1,  # A promptfoo run fails as soon as one test does.
    }
    module = {key: value for key, value in fields.items() if value}
    validate(module, "suite", lambda _: reader.place)
    return module
