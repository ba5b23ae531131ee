"""Carries over promptfoo's Python providers, and `echo`, by writing a task that calls them as it does."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable
from ai_eval.util.template import map_texts, texts_in

_SCRIPT_ID = re.compile(r"(?:file://|python:)(?P<file>.+\.py)(?::(?P<function>[\w.]+))?")
# These tell promptfoo how to run the script, and mean nothing to the script itself.
_PROCESS_KEYS = ("pythonExecutable", "workers", "timeout")

_FILL = '''
def fill(template, variables):
    """Returns a prompt, or a list of messages, with its variables filled in."""
    if isinstance(template, str):
        return re.sub(r"\\{\\{\\s*([\\w.]+)\\s*\\}\\}", lambda match: variables[match[1]], template)
    if isinstance(template, dict):
        return {key: fill(item, variables) for key, item in template.items()}
    return [fill(item, variables) for item in template] if isinstance(template, list) else template


def as_text(prompt):
    return prompt if isinstance(prompt, str) else json.dumps(prompt, ensure_ascii=False)
'''

_ECHO_TASK = f'''"""Answers with the prompt itself, as promptfoo's `echo` provider does."""

import json
import re

{_FILL}

def answer(variables, prompt):
    return as_text(fill(prompt, variables))
'''

_SCRIPT_TASK = f'''"""Calls a Python provider with the arguments that promptfoo gives it."""

import asyncio
import importlib.util
import inspect
import json
import re
import sys
from pathlib import Path

HERE = Path(__file__).parent
SCRIPT = (HERE / $file).resolve()
CONFIG_FOLDER = (HERE / $folder).resolve()

sys.path.append(str(SCRIPT.parent))
spec = importlib.util.spec_from_file_location(f"{{__name__}}_script", SCRIPT)
script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(script)

{_FILL}

# As a default value, the function counts as a part of the task, so reports show when it was edited.
def answer(variables, prompt, options, trial, call_api=script.$function):
    options = {{**options, "config": {{"basePath": str(CONFIG_FOLDER), **options["config"]}}}}
    # Names such as `__prefix` and `user.name` were added by the import, to fill the prompt.
    own = {{name: value for name, value in variables.items() if not re.search(r"^__|\\.", name)}}
    context = {{"vars": own, "prompt": {{"raw": as_text(prompt)}}, "test": {{"vars": own}}}}
    result = call_api(as_text(fill(prompt, variables)), options, context)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    if result.get("error"):
        raise RuntimeError(result["error"])
    tokens = result.get("tokenUsage") or {{}}
    if tokens or result.get("cost") is not None:
        trial.set_usage(
            input_tokens=tokens.get("prompt") or 0,
            output_tokens=tokens.get("completion") or 0,
            cost=result.get("cost"),
        )
    return result["output"]
'''


@dataclass(frozen=True)
class ScriptProvider:
    """A provider that is a function in a Python file, or `echo` if it has no file."""

    name: str
    file: Path | None = None
    function: str = "call_api"
    options: dict[str, Any] = field(default_factory=dict)
    """The second argument of the function."""

    def task_source(self, task_folder: Path, config_folder: Path) -> str:
        """Returns a Python file for `task_folder`, whose function `answer` is the module's task."""
        if self.file is None:
            return _ECHO_TASK

        def literal(path: Path) -> str:
            return json.dumps(Path(os.path.relpath(path, task_folder)).as_posix(), ensure_ascii=False)

        values = {"file": literal(self.file), "folder": literal(config_folder), "function": self.function}
        return re.sub(r"\$(\w+)", lambda match: values[match[1]], _SCRIPT_TASK)


def translate_script(provider_id: str, options: ConfigNode, reader: ConfigReader) -> ScriptProvider | None:
    """Returns the provider if it is `echo` or a Python file, and None for any other."""
    if provider_id == "echo":
        return ScriptProvider("echo")
    match = _SCRIPT_ID.fullmatch(provider_id)
    if not match:
        return None
    file = reader.folder / match["file"]
    if not os.path.isfile(file):  # noqa: PTH113 - unlike Path.is_file, it never raises
        raise Untranslatable(f"there is no file {file}")
    config = options.mapping("config")
    reader.leave_out_unknown_keys(config, config.keys() - _PROCESS_KEYS, provider_id, "config")
    resolved = map_texts(config, lambda text: reader.resolve(text, config.place))
    if any(re.search(r"\{\{\s*env\b", text) for text in texts_in(resolved)):
        raise Untranslatable("its `config` names a variable that is only known while promptfoo runs")
    if env := reader.config.mapping("env") | options.mapping("env"):
        reader.leave_out(f"`env` for {provider_id}", f"set {', '.join(env)} yourself", options.place)
    message = "a Python provider now runs in ai-eval's own process, for several cases at once"
    reader.note(message, options.place, "If it is not thread-safe, run with `-c 1`.")
    arguments = {"id": provider_id, "config": resolved}
    return ScriptProvider(
        str(options.get("label") or file.stem), file, match["function"] or "call_api", arguments
    )


def is_script(spec: Any) -> bool:
    """Returns whether an item of `providers` names a Python file, as opposed to a file of providers."""
    return isinstance(spec, str) and bool(_SCRIPT_ID.fullmatch(spec))
