"""Holds the result of an import, and writes it as YAML files that people can edit."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ai_eval.loading.yaml import unquoted
from ai_eval.report.words import visible
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import to_json


@dataclass
class ImportResult:
    """The result of an import, before anything is written."""

    files: dict[Path, Any]
    """The data to write to each path as YAML, or the text of a Python file."""
    cases: int
    left_out: list[Problem] = field(default_factory=list)
    """The parts of the original that could not be translated."""
    notes: list[Problem] = field(default_factory=list)
    """Notes on what works differently now, or on what to do next."""

    def remarks(self) -> list[str]:
        """Returns a line for each part that was left out, and then one for each note."""
        left_out = [f"not translated: {problem}" for problem in self.left_out]
        notes = [f"note: {note}" for note in self.notes]
        return left_out + notes


class UniqueNames:
    """Generates names for ids and files, and never returns the same name twice."""

    def __init__(self) -> None:
        self._last_number: Counter[str] = Counter()

    def from_text(self, text: str, default: str) -> str:
        """Returns a unique slug of the text's first words, or of `default` if it has none."""
        words = re.findall(r"[^\W_]+", text[:200].lower())
        slug = "-".join(words)[:40].strip("-")
        return self.unique(slug or default)

    def unique(self, wanted: str) -> str:
        """Returns `wanted`, followed by `-2`, `-3` and so on if it is taken."""
        name = wanted
        while name in self._last_number:
            self._last_number[wanted] += 1
            name = f"{wanted}-{self._last_number[wanted]}"
        self._last_number[name] = 1
        return name


class _Dumper(yaml.SafeDumper):
    """Writes YAML as people do: lists are indented, and text of several lines is a block."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        if re.search("[\x85\u2028\u2029]", data):
            style = '"'  # YAML takes these characters for line breaks unless they are escaped.
        elif "\n" in data:
            style = "|"
        elif unquoted(data) != data:
            style = "'"  # Without quotes it would be read back as a number, a boolean or null.
        else:
            style = None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(value: Any, comments: Sequence[str], mask: Callable[[str], str]) -> str:
    """Returns the value as YAML under a header of comment lines, with secrets masked in both."""
    header = ""
    for comment in comments:
        one_line = " ".join(visible(mask(comment)).split())
        header += f"# {one_line}\n"
    body = yaml.dump(to_json(value, mask), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9)
    return header + body


def create_files(texts: dict[Path, str]) -> None:
    """Creates all of the files or none of them, and never overwrites one."""
    if taken := [path for path in texts if os.path.lexists(path)]:
        fix = "Nothing was written. Name another file with --output."
        raise EvalError(*(Problem("it is there already", str(path), fix=fix) for path in taken))
    created = []
    for path, text in texts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                created.append(path)
                file.write(text)
        except OSError as error:
            for created_path in created:
                created_path.unlink()
            raise EvalError(Problem(f"can't be written: {error.strerror}", str(path))) from None
