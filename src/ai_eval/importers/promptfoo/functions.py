"""Turns the Python that a config names or holds into source for the import's own Python file."""

import ast
import builtins
import functools
import os
import re
import symtable
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.code_file import call_of, literal
from ai_eval.importers.promptfoo.reader import ConfigReader, Untranslatable

PYTHON_FILE = re.compile(r"(?:file://|python:)(?P<file>.+\.py)(?::(?P<function>[\w.]+))?")
# Captures `vars` in `context["vars"]`, `ctx.get("vars")` and `(context or {}).get("vars")`.
_CONTEXT_KEY = re.compile(r"""\b_?(?:context|ctx)(?: or \{\}\))?(?:\.get\(|\[)\s*["'](\w+)""")


class Function(NamedTuple):
    """A function of the user's."""

    title: str
    expression: str
    """The source that gives the function, in the import's Python file."""
    context_keys: frozenset[str] = frozenset()
    """The keys that it is seen to read from a `context`."""


def function_in_file(reference: Any, default_name: str, reader: ConfigReader) -> Function | None:
    """Returns the function that `file://path.py:name` refers to, or None for any other value."""
    match = PYTHON_FILE.fullmatch(reference) if isinstance(reference, str) else None
    if not match:
        return None
    file = reader.folder / match["file"]
    if not os.path.isfile(file):  # noqa: PTH113 - unlike Path.is_file, it never raises
        raise Untranslatable(f"there is no file {file}")
    name = match["function"] or default_name
    expression = call_of("load", literal(match["file"]), literal(name))
    keys = _CONTEXT_KEY.findall(_source_reached_by(name, reader.read_text(file)))
    _note_process(reader.place, reader)
    return Function(match["function"] or Path(match["file"]).stem, expression, frozenset(keys))


@functools.lru_cache(maxsize=64)
def _source_reached_by(name: str, source: str) -> str:
    """Returns a file's function with the definitions that it uses, or the whole file if that is unclear."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
        unvisited = {node.name: node for node in statements if hasattr(node, "name")}
        reached = [unvisited.pop(name.partition(".")[0])]
        for definition in reached:
            used = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
            reached += [unvisited.pop(other) for other in used & unvisited.keys()]
        return "\n".join(map(ast.unparse, reached))
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return source


def transform_function(code: Any, key: str, reader: ConfigReader) -> str:
    """Returns the source that gives the function of a `transform`, which must be in a Python file."""
    if function := function_in_file(code, "get_transform", reader):
        return function.expression
    raise Untranslatable(f"its `{key}` is JavaScript")


def inline_function(code: str, place: Place, reader: ConfigReader) -> Function:
    """Defines a function whose body is the code. Code of one line is an expression."""
    body = code if "\n" in code else f"return {code}"
    template = re.sub(r"\r\n?|\n", "\n    ", f"def NAME(output, context):\n{body}").rstrip()
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(template, "", "exec", dont_inherit=True)
            function = symtable.symtable(template, "", "exec").get_children()[-1]
            if len(ast.parse(template).body) > 1:  # A form feed undoes the indentation before it.
                raise SyntaxError("a line stands outside the function")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = getattr(error, "msg", error)
        raise Untranslatable(f"it is not valid Python ({why}), so promptfoo fails every output") from None
    # In the written file, such a name might mean something.
    if unknown := set(_global_names(function)) - {"json", *vars(builtins)}:
        raise Untranslatable(f"it uses `{min(unknown)}` without importing it, which fails in promptfoo")
    if not re.search(r"\breturn\b", body):
        raise Untranslatable("it has several lines and no `return`, so promptfoo fails every output")
    _note_process(place, reader)
    name = reader.code.define("inline python", template)
    return Function(name, name, frozenset(_CONTEXT_KEY.findall(code)))


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from _global_names(child)


def _note_process(place: Place, reader: ConfigReader) -> None:
    message = "Python code now runs in ai-eval's own process, for several cases at once"
    reader.note(message, place, "If it is not thread-safe, run with `-c 1`.")
