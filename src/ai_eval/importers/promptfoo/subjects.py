"""Builds the subject of each module from the providers and prompts that run together."""

from collections.abc import Iterator
from typing import Any

from ai_eval.importers.promptfoo.code_file import call_of, literal
from ai_eval.importers.promptfoo.prompts import BRACE, Prompt, parsed_structure, translate_template
from ai_eval.importers.promptfoo.providers import Provider, Target
from ai_eval.importers.promptfoo.reader import ConfigReader
from ai_eval.importers.promptfoo.scripts import ScriptProvider
from ai_eval.importers.promptfoo.selection import Selection
from ai_eval.importers.promptfoo.servers import ServerProvider, http_subjects
from ai_eval.util.template import placeholders
from ai_eval.util.values import digest


def subjects_of(
    selection: Selection, is_one_of_several: bool, reader: ConfigReader
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a title and the keys of each module.

    A matrix runs every combination of its axes, so models share a module only if they have the same endpoint
    and the same options.
    """
    templates = [prompt for prompt in selection.prompts if not prompt.function]
    providers: list[Any] = []
    for target in selection.targets:
        if target.provider not in providers:
            providers.append(target.provider)
    groups: dict[str, list[Provider]] = {}
    for provider in providers:
        if isinstance(provider, Provider):
            settings = [provider.endpoint, provider.defaults, provider.parses_json]
            groups.setdefault(digest(settings), []).append(provider)
    if templates:
        ending = f" {templates[0].name}" if is_one_of_several else ""
        for group in groups.values():
            yield group[0].model + ending, _chat_subject(group, templates, reader)
        servers = [provider for provider in providers if isinstance(provider, ServerProvider)]
        yield from http_subjects(servers, templates, selection.cases, reader)
        for script in providers:
            if isinstance(script, ScriptProvider):
                yield script.name + ending, _script_subject(script, templates, reader)
    for prompt in selection.prompts:
        if prompt.function:
            yield from _subjects_of_function(prompt, selection.targets, reader)


def _chat_subject(providers: list[Provider], prompts: list[Prompt], reader: ConfigReader) -> dict[str, Any]:
    """Returns the keys of a module for models that all have the same endpoint and options."""
    templates = {prompt.name: translate_template(prompt.template) for prompt in prompts}
    only_template = next(iter(templates.values())) if len(templates) == 1 else None
    matrix: dict[str, Any] = {}
    if len(providers) > 1:
        matrix["model"] = [provider.model for provider in providers]
    if len(templates) > 1:
        matrix["prompt"] = templates
    params = _params_for_assertions(providers[0], reader)
    if BRACE in placeholders(templates):
        params[BRACE] = "{"
    # Python assertions can read a param, and not the module's `prompt`.
    if reader.has_python_assertions and only_template:
        params["prompt"] = only_template
    return {
        "model": providers[0].model,
        "endpoint": providers[0].endpoint,
        "defaults": providers[0].defaults,
        "prompt": None if "prompt" in params else only_template,
        "params": params,
        "matrix": matrix,
    }


def _params_for_assertions(provider: Provider, reader: ConfigReader) -> dict[str, Any]:
    return {"parse_json": True} if provider.parses_json and reader.has_python_assertions else {}


def _script_subject(script: ScriptProvider, prompts: list[Prompt], reader: ConfigReader) -> dict[str, Any]:
    """Returns the keys of a module whose task fills in the prompt itself."""
    subject = _task(script, script.name, reader)
    # The vars in a prompt that is JSON are escaped, as they are when the task fills in a structure.
    templates = {
        prompt.name: (isinstance(prompt.template, str) and parsed_structure(prompt.template))
        or prompt.template
        for prompt in prompts
    }
    if len(prompts) > 1:
        return subject | {"matrix": {"prompt": templates}}
    return subject | {"params": {"prompt": templates[prompts[0].name], **subject["params"]}}


def _task(script: ScriptProvider, title: str, reader: ConfigReader, *more: str) -> dict[str, Any]:
    transform = [f"transform={script.transform}"] if script.transform else []
    task = reader.code.reference(
        f"answer {title}", call_of("task", script.call_api.expression, *transform, *more)
    )
    params = {"options": script.options} if script.options else {}
    return {"task": task, "params": params, "timeout": script.timeout}


def _subjects_of_function(
    prompt: Prompt, targets: list[Target], reader: ConfigReader
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a module for each provider. A data module can't hold a function, so its `task` does."""
    why = f"{prompt.name} is a function"
    if "prompt" in reader.context_keys:
        reader.leave_out("`prompt` in the context of assertions", why, reader.place)
    for target in targets:
        provider = target.provider
        identity = {"id": "", "label": ""} | dict(zip(("id", "label"), target.labels, strict=False))
        make_prompt = call_of("prompt_from", str(prompt.function), literal(identity))
        if isinstance(provider, Provider):
            title = f"{provider.model} {prompt.name}"
            arguments = (literal(provider.model), f"prompt={make_prompt}")
            model = call_of("chat", *arguments, endpoint=provider.endpoint, **provider.defaults)
            task = reader.code.reference(f"answer {title}", model)
            yield title, {"task": task, "params": _params_for_assertions(provider, reader)}
        elif isinstance(provider, ScriptProvider):
            title = f"{provider.name} {prompt.name}"
            yield title, _task(provider, title, reader, f"make_prompt={make_prompt}")
        else:
            reader.leave_out(f"the prompt {prompt.name} for {provider.name}", why, reader.place)
