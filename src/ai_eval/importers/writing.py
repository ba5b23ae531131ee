"""What an import gives, and how that is written: as YAML for people to edit, and never over a file."""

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
class Imported:
    """`left_out` could not be translated; `notes` say what works differently, or what to do next."""

    files: dict[Path, Any]
    cases: int
    left_out: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    secrets: Sequence[str] = ()

    def remarks(self) -> list[str]:
        return [f"not translated: {each}" for each in self.left_out] + [
            f"note: {each}" for each in self.notes
        ]


class Names:
    """Hands out names that are fit for an id or a file, each once."""

    def __init__(self) -> None:
        self._used: Counter[str] = Counter()

    def from_text(self, text: str, default: str) -> str:
        return self.unique("-".join(re.findall(r"[^\W_]+", text[:200].lower()))[:40].strip("-") or default)

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._used:
            self._used[wanted] += 1
            name = f"{wanted}-{self._used[wanted]}"
        self._used[name] = 1
        return name


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None if unquoted(data) == data else "'"
        if re.search("[\x85\u2028\u2029]", data):  # YAML takes these for line breaks unless they are escaped
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(value: Any, comments: Sequence[str], mask: Callable[[str], str]) -> str:
    head = "".join(f"# {' '.join(visible(mask(line)).split())}\n" for line in comments)
    return head + yaml.dump(
        to_json(value, mask), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9
    )


def create_files(texts: dict[Path, str]) -> None:
    """All of them, or none."""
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
            for each in created:
                each.unlink()
            raise EvalError(Problem(f"can't be written: {error.strerror}", str(path))) from None
