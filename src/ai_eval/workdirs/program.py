"""A command as a suite writes it: its placeholders, where it is found, and the environment that it gets."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from ai_eval.core.errors import CallError, RefusedError
from ai_eval.core.suite import Environment
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.secrets import Masker
from ai_eval.util.template import VARIABLE, fill, placeholders
from ai_eval.util.values import text_of
from ai_eval.workdirs import current_workdir

if TYPE_CHECKING:
    from ai_eval.workdirs.process import Ended

_ALWAYS_PASSED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH")
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "INPUT_TOKEN")
_NEVER_PASSED = re.compile("|".join(("GIT_.*", "ACTIONS_.*", *_TOKENS)), re.IGNORECASE)

# The types of `command` and `env`, from which the schemas of the subject and of the checkers are made.
_NAME = {"type": "string", "pattern": r"^[A-Za-z_]\w*$", "examples": ["API_KEY"]}
_WORD = {"type": ["string", "number"]}
_ARGUMENTS = {"type": "array", "minItems": 1, "items": _WORD}
_ENV = {"type": ["array", "object"], "items": _NAME, "propertyNames": _NAME, "additionalProperties": _WORD}
Arguments = Annotated[Any, Meta(description="A program and its arguments.", extra_json_schema=_ARGUMENTS)]
Env = Annotated[
    Any, Meta(description="The variables that it may see, or their values.", extra_json_schema=_ENV)
]


@dataclass
class Programs:
    """What the commands of one variant have in common. `here` is the folder of its module."""

    here: Path
    environ: Mapping[str, str]
    mask: Masker
    live: bool
    params: Mapping[str, Any]
    changes_files: bool
    """Whether the subject works in a workdir."""
    tokens: Sequence[str] = ()
    used: bool = False

    def program(self, command: Sequence[Any], env: Environment | None) -> "Program":
        return Program(self, command, env)

    def prepare(self, command: Sequence[Any], env: Environment | None) -> "Program":
        """Raises `EvalError` if it could not run. Unless `live`, it need not be installed here."""
        self.used = True
        program = self.program(command, env)
        for name in program.variables:
            if _NEVER_PASSED.fullmatch(name) or self._holds_a_token(name):
                raise EvalError(Problem(f"a command never gets {name}", fix="Remove it from `env`."))
        if not self.live:
            return program
        if os.name != "posix":
            raise EvalError(Problem("commands need process groups, which Windows lacks", fix="Use WSL."))
        for name in VARIABLE.findall(" ".join(program.settings.values())):
            if not self.environ.get(name):
                raise EvalError(Problem(f"the variable {name} is not set", fix="`env` needs it."))
        self.mask.add_environment(program.environment(self.params))
        first = program.arguments(self.params)[0]
        if not placeholders(first) and not shutil.which(first, path=program.environment({}).get("PATH")):
            fix = "Give one that is on PATH, or the path from the module of a file that is executable."
            raise EvalError(Problem(f"there is no program '{first}'", fix=fix))
        return program

    def _holds_a_token(self, name: str) -> bool:
        tokens = (*self.tokens, *(self.environ.get(each, "").strip() for each in _TOKENS))
        return any(token in self.environ.get(name, "") for token in tokens if token)


class Program:
    def __init__(self, programs: Programs, command: Sequence[Any], env: Environment | None) -> None:
        self._programs = programs
        self._command = [text_of(each) for each in command]
        self.settings = (
            {name: text_of(each) for name, each in env.items()} if isinstance(env, Mapping) else {}
        )
        self._passed = () if isinstance(env, Mapping) else tuple(env or ())
        self.variables = [*self._passed, *self.settings, *VARIABLE.findall(" ".join(self.settings.values()))]

    def _with_ours(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**values, "here": str(self._programs.here), "python": sys.executable}

    def arguments(self, values: Mapping[str, Any]) -> list[str]:
        """A program's path is from the module, never from the workdir, where the subject could replace it."""
        first, *rest = fill(self._command, self._with_ours(values))
        return [str(self._programs.here / first) if "/" in first else first, *rest]

    def environment(self, values: Mapping[str, Any]) -> dict[str, str]:
        environ, values = self._programs.environ, self._with_ours(values)

        def expanded(text: str) -> str:
            parts = enumerate(VARIABLE.split(text))
            return "".join(environ.get(part, "") if odd % 2 else fill(part, values) for odd, part in parts)

        passed = {name: environ[name] for name in (*_ALWAYS_PASSED, *self._passed) if name in environ}
        return passed | {name: expanded(text) for name, text in self.settings.items()}

    def scripts(self) -> list[str]:
        """Digests of the files that it names by a path from the module: they are part of the command."""
        here = f"{self._programs.here}/"
        named = [
            Path(argument)
            for argument, written in zip(self.arguments(self._programs.params), self._command, strict=True)
            if argument.startswith(here) and written != "{python}"
        ]
        readable = [file for file in named if os.access(file, os.R_OK) and file.is_file()]
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in readable]

    def run(self, folder: Path, values: Mapping[str, Any], stdin: str, **files: Path) -> "Ended":
        """In a folder of the current trial's bench. `files` are further variables."""
        values = {**values, "workdir": str(folder)}
        own = {"HOME": folder.parent / "home", "TMPDIR": folder.parent / "tmp", **files}
        environ = {name: str(path) for name, path in own.items()} | self.environment(values)
        arguments = self.arguments(values)
        try:
            return current_workdir().run(arguments, folder, environ, stdin)
        except (FileNotFoundError, PermissionError) as error:
            kind = CallError if placeholders(self._command[0]) - {"here", "python"} else RefusedError
            raise kind(f"'{arguments[0]}' can't be started: {error.strerror}") from None
        except (OSError, ValueError) as error:
            raise CallError(
                f"'{arguments[0]}' can't be started: {getattr(error, 'strerror', error)}"
            ) from None
