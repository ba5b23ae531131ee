"""Notes when a subject hands work to a child process that could call a model, where we would not see it."""

import functools
import os
import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ai_eval.fingerprint.libraries import is_library
from ai_eval.patches.imports import Patch, patch_when_imported
from ai_eval.patches.scope import replace_attribute
from ai_eval.trial.state import current_trial
from ai_eval.trial.unseen import note_child_process

# For each module: a class, and its method that starts a process or gives one work.
_WAYS_TO_A_CHILD = {
    "subprocess": ("Popen", "__init__"),
    "multiprocessing.process": ("BaseProcess", "start"),
    "multiprocessing.pool": ("Pool", "_check_running"),  # Each method that takes work calls this.
    "concurrent.futures.process": ("ProcessPoolExecutor", "submit"),
}
_PLUMBING = ("subprocess", "asyncio", "multiprocessing", "concurrent", "os")
_MAY_REACH_A_MODEL = re.compile(
    # These run any code or any other program.
    r"(python|pypy|node|deno|bunx?|ruby|perl|php|java|dotnet|rscript|julia|lua|go|cargo|uvx?|pixi|(micro)?mamba"
    r"|(ba|da|z|k|fi|pw)?sh|powershell|cmd|env|xargs|timeout|time|nice|nohup|sudo|g?make|just"
    r"|docker|podman|kubectl|ssh"
    # These are clients of HTTP or of a model.
    r"|curl|wget|xh|grpcurl|aws|gh|claude|codex|gemini|copilot|goose|opencode|aichat|mods|ollama|llama.*"
    r")[\d.]*(\.exe)?",
    re.IGNORECASE,
)
_PROGRAM_IN_SHELL = re.compile(r"(?:^|[|;(`\n]|&(?!\d))\s*(?:\w+=\S*\s+)*([^\s|;&()`]+)")


def watch_for_children(undo: ExitStack) -> None:
    """Wraps the ways to a child process until `undo` is closed."""
    _wrap(undo, os, "system")
    patch_when_imported(undo, {module: _patch_for(*way) for module, way in _WAYS_TO_A_CHILD.items()})


def _patch_for(class_name: str, method: str) -> Patch:
    return lambda undo, module: _wrap(undo, getattr(module, class_name), method)


def _wrap(undo: ExitStack, owner: Any, name: str) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapper(*positional: Any, **named: Any) -> Any:
        if current_trial.get() and _is_called_by_the_project() and _may_call_a_model(name, positional, named):
            note_child_process()
        return original(*positional, **named)

    replace_attribute(undo, owner, name, wrapper)


def _may_call_a_model(way: str, positional: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Judges the child from the arguments of the method or function that is named `way`."""
    if way not in ("__init__", "system"):  # The child runs the project's own code.
        return type(positional[0]).__name__ != "ThreadPool"
    commands = positional if way == "system" else positional[1:]
    command = commands[0] if commands else named.get("args")
    first = command[0] if isinstance(command, list | tuple) and command else command
    if not isinstance(first, str | bytes | os.PathLike) or named.get("executable"):
        return True
    text = os.fsdecode(first)
    programs = _PROGRAM_IN_SHELL.findall(text) if way == "system" or named.get("shell") else [text]
    return not all(program == "cd" or _is_plain_tool(program) for program in programs)


def _is_plain_tool(program: str) -> bool:
    """Returns whether this is an installed, compiled program such as `git`, `grep` or `ffmpeg`."""
    name = Path(program).name
    installed = shutil.which(name)
    if not installed or program not in (name, installed) or _MAY_REACH_A_MODEL.fullmatch(name):
        return False
    try:
        with Path(installed).open("rb") as file:
            return file.read(2) != b"#!"
    except OSError:
        return False


def _is_called_by_the_project() -> bool:
    """Returns False for a library's chores: OpenAI's SDK runs `uname`, and Google's runs `gcloud`."""
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING:
        frame = frame.f_back
    return not is_library(frame.f_code.co_filename)
