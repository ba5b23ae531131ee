"""Turns a suite's command into a program to run: its arguments, its executable and its environment."""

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
    from ai_eval.workdirs.process import ProcessResult

_ALWAYS_PASSED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH")
_TOKEN_VARIABLES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "INPUT_TOKEN",
)
_NEVER_PASSED = re.compile("|".join(("GIT_.*", "ACTIONS_.*", *_TOKEN_VARIABLES)), re.IGNORECASE)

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
    """What all commands of one variant share, whether they are its subject or its checkers."""

    here: Path
    """The folder of the suite's module."""
    environ: Mapping[str, str]
    mask: Masker
    live: bool
    """Whether commands will really be run, and not only be validated."""
    params: Mapping[str, Any]
    changes_files: bool
    """Whether the subject works in a workdir."""
    tokens: Sequence[str] = ()
    """GitHub tokens that no command may get, besides those in the usual variables."""
    used: bool = False
    """Whether any command was prepared."""

    def program(self, command: Sequence[Any], env: Environment | None) -> "Program":
        """Returns the program for a command, without checking that it can run."""
        return Program(self, command, env)

    def prepare(self, command: Sequence[Any], env: Environment | None) -> "Program":
        """Returns the program for a command, or raises `EvalError` if it could not run.

        Its executable and its variables only have to exist if `live` is set.
        """
        self.used = True
        program = self.program(command, env)
        for name in program.variables:
            if _NEVER_PASSED.fullmatch(name) or self._holds_a_token(name):
                raise EvalError(Problem(f"a command never gets {name}", fix="Remove it from `env`."))
        if not self.live:
            return program
        if os.name != "posix":
            raise EvalError(Problem("commands need process groups, which Windows lacks", fix="Use WSL."))
        for name in program.referenced_variables:
            if not self.environ.get(name):
                raise EvalError(Problem(f"the variable {name} is not set", fix="`env` needs it."))
        self.mask.add_environment(program.environment(self.params))
        executable = program.arguments(self.params)[0]
        search_path = program.environment({}).get("PATH")
        if not placeholders(executable) and not shutil.which(executable, path=search_path):
            fix = "Give one that is on PATH, or the path from the module of a file that is executable."
            raise EvalError(Problem(f"there is no program '{executable}'", fix=fix))
        return program

    def _holds_a_token(self, name: str) -> bool:
        tokens = [self.environ.get(variable, "").strip() for variable in _TOKEN_VARIABLES]
        tokens.extend(self.tokens)
        value = self.environ.get(name, "")
        return any(token in value for token in tokens if token)


class Program:
    """One command with its `env`, which either lists variables to pass on or maps variables to values."""

    def __init__(self, programs: Programs, command: Sequence[Any], env: Environment | None) -> None:
        self._programs = programs
        self._command = [text_of(argument) for argument in command]
        self._assigned: dict[str, str] = {}
        self._passed: tuple[str, ...] = ()
        if isinstance(env, Mapping):
            self._assigned = {name: text_of(value) for name, value in env.items()}
        elif env:
            self._passed = tuple(env)
        self.referenced_variables = VARIABLE.findall(" ".join(self._assigned.values()))
        """The variables that the values in `env` refer to as ${NAME}."""
        self.variables = [*self._passed, *self._assigned, *self.referenced_variables]
        """Every variable that `env` mentions."""

    def _with_built_in_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**values, "here": str(self._programs.here), "python": sys.executable}

    def arguments(self, values: Mapping[str, Any]) -> list[str]:
        """Returns the command line, with its placeholders filled."""
        executable, *rest = fill(self._command, self._with_built_in_values(values))
        if "/" in executable:
            # The path is relative to the module. In the workdir, the subject could replace the program.
            executable = str(self._programs.here / executable)
        return [executable, *rest]

    def environment(self, values: Mapping[str, Any]) -> dict[str, str]:
        """Returns the variables that the program gets: a few basic ones, and those that `env` asks for."""
        environ = self._programs.environ
        values = self._with_built_in_values(values)

        def expanded(text: str) -> str:
            # The split alternates between text and variable names, so neither is expanded inside the other.
            parts = VARIABLE.split(text)
            parts[0::2] = [fill(part, values) for part in parts[0::2]]
            parts[1::2] = [environ.get(name, "") for name in parts[1::2]]
            return "".join(parts)

        passed = {name: environ[name] for name in (*_ALWAYS_PASSED, *self._passed) if name in environ}
        return passed | {name: expanded(text) for name, text in self._assigned.items()}

    def scripts(self) -> list[str]:
        """Returns digests of the files under the module's folder that the command names, as part of it."""
        here = f"{self._programs.here}/"
        named = [
            Path(argument)
            for argument, written in zip(self.arguments(self._programs.params), self._command, strict=True)
            if argument.startswith(here) and written != "{python}"
        ]
        readable = [file for file in named if os.access(file, os.R_OK) and file.is_file()]
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in readable]

    def run(self, folder: Path, values: Mapping[str, Any], stdin: str, **files: Path) -> "ProcessResult":
        """Runs the program in a copy of the trial's workdir. `files` are more variables, which hold paths."""
        values = {**values, "workdir": str(folder)}
        paths = {"HOME": folder.parent / "home", "TMPDIR": folder.parent / "tmp", **files}
        environ = {name: str(path) for name, path in paths.items()} | self.environment(values)
        arguments = self.arguments(values)
        try:
            return current_workdir().run(arguments, folder, environ, stdin)
        except (FileNotFoundError, PermissionError) as error:
            # Unless the executable depends on the case, every other trial would fail in the same way.
            depends_on_case = bool(placeholders(self._command[0]) - {"here", "python"})
            error_type = CallError if depends_on_case else RefusedError
            raise error_type(f"'{arguments[0]}' can't be started: {error.strerror}") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise CallError(f"'{arguments[0]}' can't be started: {cause}") from None
