"""Assembles the Python file of an import from its own definitions, and those of the toolkit that they use."""

import ast
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ai_eval.importers.writing import UniqueNames

_DOCSTRING = '"""The tasks and checks of an imported promptfoo config. They are yours to edit."""'
_FURTHER_IMPORTS = "import regex\nfrom ai_eval import chat\n"
"""What the generated definitions may use, although the toolkit does not import it."""


class _Statement(NamedTuple):
    source: str
    defines: str
    uses: frozenset[str]
    is_import: bool


class CodeFile:
    """The Python file that is written beside the modules, if they name anything in it."""

    def __init__(self, target: Path, stem: str, config_folder: Path) -> None:
        self.module = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", stem) + "_code"
        self.path = target.with_name(f"{self.module}.py")
        self._config_folder = Path(os.path.relpath(config_folder, target.parent)).as_posix()
        self._names = UniqueNames()
        self._name_by_template: dict[str, str] = {}

    def define(self, title: str, template: str) -> str:
        """Adds a statement, unless it is there already, and returns the name that it defines.

        The first `NAME` in the template stands for that name, which is made from `title`.
        """
        if template not in self._name_by_template:
            self._name_by_template[template] = self._names.from_text(ascii(title), "x").replace("-", "_")
        return self._name_by_template[template]

    def reference(self, title: str, expression: str) -> str:
        """Gives the expression a name, and returns the `module:name` by which a module refers to it."""
        return f"{self.module}:{self.define(title, f'NAME = {expression}')}"

    def source(self, texts: Iterable[str]) -> str | None:
        """Returns the file with all that the references among these texts need, or None if there are none."""
        prefix = f"{self.module}:"
        wanted = {text.removeprefix(prefix) for text in texts if text.startswith(prefix)}
        if not wanted:
            return None
        own = [template.replace("NAME", name, 1) for template, name in self._name_by_template.items()]
        statements = _statements_in("\n".join([self._toolkit(), _FURTHER_IMPORTS, *own]))
        uses = {statement.defines: statement.uses for statement in statements}
        needed: set[str] = set()
        while wanted:
            needed.add(name := wanted.pop())
            wanted |= uses.get(name, frozenset()) - needed
        kept = [statement for statement in statements if statement.defines in needed]
        imports = "\n".join(statement.source for statement in kept if statement.is_import)
        definitions = [statement.source for statement in kept if not statement.is_import]
        return "\n\n\n".join([f"{_DOCSTRING}\n\n{imports}", *definitions]) + "\n"

    def _toolkit(self) -> str:
        source = Path(__file__).with_name("toolkit.py").read_text(encoding="utf-8")
        if self._config_folder == ".":
            return source
        return source.replace(
            "Path(__file__).parent", f"(Path(__file__).parent / {literal(self._config_folder)})"
        )


def _statements_in(source: str) -> list[_Statement]:
    lines = source.split("\n")
    statements = []
    for node in ast.parse(source).body:
        match node:
            case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
                name = alias.name.partition(".")[0]
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.FunctionDef(name=name):
                pass
            case _:
                continue
        first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        text = "\n".join(lines[first_line - 1 : node.end_lineno])
        uses = frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        statements.append(_Statement(text, name, uses, isinstance(node, ast.Import | ast.ImportFrom)))
    return statements


def literal(value: Any) -> str:
    """Returns plain data as Python source."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(str(value))
    if value is None or isinstance(value, bool):
        return repr(value)
    return re.sub(r"NaN|Infinity", r'float("\g<0>")', json.dumps(value))


def call_of(function: str, *arguments: str, **options: Any) -> str:
    """Returns the source of a call. The arguments are source, and the options data; None is left out."""
    named = [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*arguments, *named])})"
