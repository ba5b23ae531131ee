"""A promptfoo config and the files that it names, with a record of what can't be carried over."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.loading.document import read_document, read_text
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.secrets import Masker
from ai_eval.util.values import MAX_DEPTH, quote_briefly

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
MAX_REFERENCES = 1_000_000
_CODE = re.compile(r"\.([cm]?[jt]s|py|rb|sh|go)(:[\w.]+)?$")


class Untranslatable(Exception):
    """Its message says why."""


class Entry(dict[str, Any]):
    """A mapping that knows where it was written."""

    def __init__(self, values: Any, place: Place) -> None:
        super().__init__(values)
        self.place = place

    def mapping(self, key: str) -> "Entry":
        value = self.get(key) or Entry({}, self.place)
        if not isinstance(value, dict):
            raise EvalError(Problem(f"`{key}` must be a mapping, not {quote_briefly(value)}", *self.place))
        return value if isinstance(value, Entry) else Entry(value, self.place)

    def listed(self, key: str) -> list[Any]:
        value = self.get(key)
        return value if isinstance(value, list) else [] if value is None else [value]

    def number(self, key: str) -> float | None:
        value = self.get(key)
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | float)):
            raise Untranslatable(f"its `{key}` is {quote_briefly(value)}, which is not a number")
        return value


class Source:
    def __init__(self, path: Path) -> None:
        self.left_out: dict[Problem, None] = {}
        self.notes: dict[str, Problem] = {}
        self.secrets: set[str] = set()
        self._folder = path.parent
        self._followed = 0
        if path.suffix.lower() not in DATA_SUFFIXES:
            raise EvalError(Problem("only a YAML or JSON config can be imported", str(path)))
        config = self.data(path)
        if not isinstance(config, Entry) or "prompts" not in config:
            raise EvalError(Problem("it is not a promptfoo config: it has no `prompts`", str(path)))
        self.config = config

    def masker(self) -> Masker:
        return Masker({}, self.secrets)

    def leave_out(self, what: str, why: str, place: Place) -> None:
        self.left_out[Problem(f"{what}: {why}", *place)] = None

    def note(self, message: str, place: Place, fix: str | None = None) -> None:
        """Told once, at the first place where it holds."""
        self.notes.setdefault(message, Problem(message, *place, fix))

    @contextmanager
    def attempt(self, what: str, place: Place) -> Iterator[None]:
        try:
            yield
        except Untranslatable as why:
            self.leave_out(what, str(why), place)

    def name_unknown(self, entry: Entry, known: Collection[str], *inside: str) -> None:
        for key, value in entry.items():
            if key not in known and value not in (None, [], {}):
                place = value.place if isinstance(value, Entry) else entry.place
                self.leave_out(f"`{show_path((*inside, key))}`", "it has no equivalent here", place)

    def files(self, reference: str, place: Place) -> list[Path]:
        """What a path or a glob names. As in promptfoo, it is relative to the config."""
        name = reference.removeprefix(FILE)
        if _CODE.search(name):
            raise Untranslatable(f"{name} is code, and an import runs none")
        if re.match(r"[a-z]+://", name):
            raise Untranslatable("it is not a local file; download it, and name the copy")
        found = [name] if os.path.isfile(self._folder / name) else []  # noqa: PTH113 - never raises
        found = found or glob.glob(name, root_dir=self._folder, recursive=True)  # noqa: PTH207 - may be absolute
        if not (paths := [path for each in sorted(found) if (path := self._folder / each).is_file()]):
            raise EvalError(Problem(f"there is no file '{name}'", *place, "It is relative to the config."))
        return paths

    def content(self, reference: Any, place: Place) -> Any:
        """The data or the trimmed text that `file://` names; any other value as it is."""
        if not isinstance(reference, str) or not reference.startswith(FILE):
            return reference
        path, *others = self.files(reference, place)
        if others:
            raise Untranslatable(f"{reference} names several files")
        return self.data(path) if path.suffix.lower() in DATA_SUFFIXES else self.text(path).strip()

    def text(self, path: Path) -> str:
        try:
            return read_text(path, str(path))
        except EvalError as error:
            raise Untranslatable(f"{path}: {error.problems[0].message}") from None

    def data(self, path: Path) -> Any:
        document = read_document(path, str(path))
        return self.located(document.value, path, document.line_of)

    def located(self, root: Any, path: Path, line_of: Callable[[KeyPath], int | None]) -> Any:
        """With each mapping as an `Entry`, and each `$ref` replaced by what it names."""

        def convert(value: Any, at: KeyPath, depth: int, referred: bool) -> Any:
            self._followed += referred
            if depth > MAX_DEPTH or self._followed > MAX_REFERENCES:
                raise EvalError(
                    Problem("`$ref` goes in a circle, or expands too far", str(path), line_of(at))
                )
            if isinstance(value, list):
                return [convert(item, (*at, n), depth + 1, referred) for n, item in enumerate(value)]
            if not isinstance(value, dict):
                if isinstance(value, str) and _names_a_secret(at):
                    self.secrets.add(value.removeprefix("Bearer "))
                return float(value) if isinstance(value, float) else value
            if (target := _target(root, value.get("$ref"))) and len(value) == 1:
                return convert(target[1], target[0], depth + 1, True)
            items = {key: convert(item, (*at, key), depth + 1, referred) for key, item in value.items()}
            return Entry(items, Place(str(path), line_of(at)))

        return convert(root, (), 0, False)


def _names_a_secret(at: KeyPath) -> bool:
    """Among a test's vars, a `password` or a `token` is more likely made up for the test."""
    words = "api.?key" if "vars" in at else "api.?key|token|secret|password|authorization"
    return bool(at and re.search(f"(?i)({words})$", str(at[-1])))


def _target(root: Any, reference: Any) -> tuple[KeyPath, Any] | None:
    """A reference that names nothing in the file stays: it may belong to a JSON Schema."""
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    at: KeyPath = ()
    try:
        for name in reference[2:].split("/"):
            step = int(name) if isinstance(root, list) else name.replace("~1", "/").replace("~0", "~")
            at, root = (*at, step), root[step]
    except (LookupError, TypeError, ValueError):
        return None
    return at, root
