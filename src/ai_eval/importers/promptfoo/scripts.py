"""Carries over the providers that a task calls: Python files, programs and `echo`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ai_eval.importers.promptfoo.code_file import call_of, literal
from ai_eval.importers.promptfoo.environment import ENVIRONMENT_VARIABLE, fill_from_environment
from ai_eval.importers.promptfoo.functions import PYTHON_FILE, Function, function_in_file, transform_function
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable
from ai_eval.util.template import map_texts, texts_in

_WORD_OF_COMMAND = re.compile(r"""([^\s"']+)|"([^"]*)"|'([^']*)'""")
_MAY_HOLD_A_KEY = re.compile(r"(?i)(key|token|secret|password|authorization)\b[=: ]|://\S+@")
_CONTEXT_KEYS_NOT_GIVEN = ("evaluationId", "testCaseId", "testIdx", "promptIdx", "repeatIndex")


@dataclass(frozen=True)
class ScriptProvider:
    """A provider that is a function of the prompt, its options and a context."""

    name: str
    call_api: Function
    options: dict[str, Any] = field(default_factory=dict)
    """The second argument of the function."""
    transform: str | None = None
    """The source that gives the function through which each output goes."""
    timeout: float | None = None
    """The seconds that a call may take."""


def translate_script(provider_id: str, options: ConfigNode, reader: ConfigReader) -> ScriptProvider | None:
    """Returns the provider if it is `echo`, a Python file or a program, and None for any other."""
    if provider_id == "echo":
        call_api: Function | None = Function("echo", "echo")
    elif provider_id.startswith("exec:"):
        call_api = _program(provider_id.removeprefix("exec:"), options, reader)
    else:
        call_api = function_in_file(provider_id, "call_api", reader)
    if not call_api:
        return None
    transform = options.get("transform") and transform_function(options["transform"], "transform", reader)
    if provider_id == "echo":
        return ScriptProvider("echo", call_api, transform=transform)
    config = options.mapping("config")
    resolved = map_texts(config, lambda text: reader.resolve(text, config.place))
    for key, value in resolved.items():
        if isinstance(value, str) and value != config[key]:  # A file may hold a key and nothing else.
            reader.keys.collect(value, (key,))
    if any(re.search(r"\{\{\s*env\b", ENVIRONMENT_VARIABLE.sub("", text)) for text in texts_in(resolved)):
        raise Untranslatable("its `config` does more with `env` than to name a variable and its default")
    in_file = PYTHON_FILE.fullmatch(provider_id)
    name = str(options.get("label") or (Path(in_file["file"]).stem if in_file else call_api.title))
    if env := reader.env_of(options):
        reader.leave_out(f"`env` for {name}", f"set {', '.join(env)} yourself", options.place)
    for key in sorted(call_api.context_keys.intersection(_CONTEXT_KEYS_NOT_GIVEN)):
        reader.leave_out(f"`{key}` in the context of {name}", "a task does not know it", options.place)
    if python := config.get("pythonExecutable"):
        fix = "Install ai-eval in that environment."
        reader.note(f"Python providers run in ai-eval's Python, no longer in {python}", options.place, fix)
    milliseconds = config.get("timeout") if in_file else None
    arguments = {"id": provider_id, "config": resolved}
    # A script may read the same key for itself, most likely as seconds.
    timeout = milliseconds / 1000 if isinstance(milliseconds, int | float) and milliseconds >= 1000 else None
    return ScriptProvider(name, call_api, arguments, transform, timeout)


def _program(command: str, options: ConfigNode, reader: ConfigReader) -> Function:
    command = fill_from_environment(command, options.place, reader)
    if _MAY_HOLD_A_KEY.search(command):
        raise Untranslatable("its arguments may hold a key")
    words = ["".join(groups) for groups in _WORD_OF_COMMAND.findall(command)]
    if not words:
        raise Untranslatable("it names no program")
    # Nothing shows what a program reads, so it is given all that there is.
    return Function(" ".join(words[:2]), call_of("program", *map(literal, words)), frozenset(["test"]))
