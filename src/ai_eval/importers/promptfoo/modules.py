"""Puts prompts, providers and cases together as modules."""

import re
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.cases import AFFIXES, cases_of
from ai_eval.importers.promptfoo.prompts import BRACE, Prompt, looks_like_chat, our_template, prompts_of
from ai_eval.importers.promptfoo.providers import Provider, providers_of
from ai_eval.importers.promptfoo.source import Entry, Source
from ai_eval.importers.promptfoo.tests import tests_of
from ai_eval.importers.writing import Imported, Names
from ai_eval.loading.schema import validate
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest

SUFFIX = ".eval.yaml"
_TRANSLATED = "description prompts providers targets tests scenarios defaultTest env evaluateOptions".split()
_DECIDE_NOTHING = (
    "$schema outputPath sharing tags metadata writeLatestResults assertionTemplates definitions"
).split()
_PACING = "repeat timeoutMs maxConcurrency showProgressBar cache delay".split()
_NO_VARS = "__no_vars"


def import_promptfoo(path: Path, target: Path, instead: Provider | None = None) -> Imported:
    """`instead` takes the place of the config's providers."""
    source = Source(path)
    source.name_unknown(source.config, (*_TRANSLATED, *_DECIDE_NOTHING))
    providers = [instead] if instead else providers_of(source)
    prompts = prompts_of(source)
    tests = tests_of(source, [name for prompt in prompts for name in prompt.variables])
    prompts = [_complete(prompt, tests, source) for prompt in prompts]
    cases = cases_of(tests, list(dict.fromkeys(name for each in prompts for name in each.variables)), source)
    for found, what, fix in (
        (providers, "provider", "Name a model to use with --model."),
        (prompts, "prompt", None),
        (cases, "test", None),
    ):
        if not found:
            problems = (*source.left_out, Problem(f"no {what} could be translated", str(path), fix=fix))
            raise EvalError(*problems).cleaned(source.masker())
    _name_chats_in_vars(prompts, cases, source)
    templates = {prompt.name: our_template(prompt.template) for prompt in prompts}
    files = _files(target, providers, templates, cases, source)
    return Imported(files, len(cases), list(source.left_out), list(source.notes.values()), [*source.secrets])


def _complete(prompt: Prompt, tests: list[Entry], source: Source) -> Prompt:
    """With places for the tests' prefix and suffix, and with a placeholder, since `--check` asks for one."""
    template, variables = prompt.template, prompt.variables
    affixed = next((test for test in tests if any(map(test["options"].get, AFFIXES))), None)
    if affixed and isinstance(template, str):
        template, variables = (
            f"{{{{__prefix}}}}{template}{{{{__suffix}}}}",
            [*variables, "__prefix", "__suffix"],
        )
    elif affixed:
        source.leave_out(
            "`prefix` and `suffix`", f"the prompt {prompt.name} is a list of messages", affixed.place
        )
    if not variables:
        text = template if isinstance(template, str) else template[-1].get("content")
        if isinstance(text, str):
            text += f"{{{{{_NO_VARS}}}}}"
            template = (
                text if isinstance(template, str) else [*template[:-1], {**template[-1], "content": text}]
            )
        variables = [_NO_VARS]
    return Prompt(prompt.name, template, variables)


def _name_chats_in_vars(prompts: list[Prompt], cases: list[dict[str, Any]], source: Source) -> None:
    for prompt in prompts:
        first = isinstance(prompt.template, str) and re.match(r"\s*\{\{\s*([\w.]+)", prompt.template)
        if first and any(looks_like_chat(case["input"].get(first[1])) for case in cases):
            why = "they are sent as text. Make them the case's `input`, and remove the `prompt`"
            source.leave_out(
                f"the chat messages in the var '{first[1]}'", why, Place(source.config.place.file)
            )


def _files(
    target: Path, providers: list[Provider], templates: dict[str, Any], cases: list[Any], source: Source
) -> dict[Path, Any]:
    """A matrix crosses its axes, so only models with one endpoint and one set of options share a module."""
    groups: dict[str, list[Provider]] = {}
    for provider in providers:
        groups.setdefault(digest([provider.endpoint, provider.defaults]), []).append(provider)
    stem = target.name.removesuffix(SUFFIX)
    if len(groups) == 1:
        return {target: _module(stem, providers, templates, source) | {"cases": cases}}
    dataset, names = target.with_name(f"{stem}.cases.yaml"), Names()
    files: dict[Path, Any] = {}
    for group in groups.values():
        name = f"{stem}-{names.from_text(group[0].model, 'model')}"
        files[target.with_name(name + SUFFIX)] = _module(name, group, templates, source) | {
            "dataset": dataset.name
        }
    return files | {dataset: cases}


def _module(
    name: str, providers: list[Provider], templates: dict[str, Any], source: Source
) -> dict[str, Any]:
    first, pacing = providers[0], source.config.mapping("evaluateOptions")
    source.name_unknown(pacing, _PACING, "evaluateOptions")
    models = [provider.model for provider in providers]
    matrix = {axis: values for axis, values in (("model", models), ("prompt", templates)) if len(values) > 1}
    timeout = pacing.get("timeoutMs")
    given = {
        "name": name,
        "description": source.config.get("description"),
        "model": first.model,
        "endpoint": first.endpoint,
        "defaults": first.defaults,
        "prompt": None if "prompt" in matrix else next(iter(templates.values())),
        "params": {BRACE: "{"} if BRACE in placeholders(templates) else None,
        "matrix": matrix,
        "repeats": pacing.get("repeat"),
        "timeout": timeout / 1000 if isinstance(timeout, int | float) else timeout,
        "threshold": 1,  # promptfoo fails as soon as one test does
    }
    module = {key: value for key, value in given.items() if value}
    validate(module, "suite", lambda _: Place(source.config.place.file))
    return module
