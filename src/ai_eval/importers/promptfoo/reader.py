"""Reads a promptfoo config and the files that it names, and collects what can't be translated."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.code_file import CodeFile
from ai_eval.importers.promptfoo.keys import KeyHider
from ai_eval.loading.document import read_document, read_text
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import MAX_DEPTH, quote_briefly

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
MAX_REFERENCES = 1_000_000
"""The most values that the `$ref`s of one import may expand to."""
_DEFAULT_PROMPT = "{{prompt}}"
_TRANSPORT_KEYS = (
    "timeout timeoutMs requestTimeout responseTimeout maxRetries retries delay maxConcurrency cache".split()
)
_CODE_FILE = re.compile(r"\.([cm]?[jt]s|py|rb|sh|go)(:[\w.]+)?$")


class Untranslatable(Exception):
    """Raised for a part of the config that has no equivalent in ai-eval. The message gives the reason."""


class ConfigNode(dict[str, Any]):
    """A mapping in the config, together with the file and line where it was written."""

    def __init__(self, values: Any, place: Place) -> None:
        super().__init__(values)
        self.place = place

    def mapping(self, key: str) -> "ConfigNode":
        """Returns the mapping under `key`, which is empty if the key is missing."""
        value = self.get(key) or ConfigNode({}, self.place)
        if not isinstance(value, dict):
            raise EvalError(Problem(f"`{key}` must be a mapping, not {quote_briefly(value)}", *self.place))
        return value if isinstance(value, ConfigNode) else ConfigNode(value, self.place)

    def as_list(self, key: str) -> list[Any]:
        """Returns the list under `key`. A single value counts as a list of one."""
        value = self.get(key)
        return [] if value is None else as_list(value)

    def number(self, key: str) -> float | None:
        """Returns the number under `key`, or None if the key is missing."""
        value = self.get(key)
        if value is not None and (isinstance(value, bool) or not isinstance(value, int | float)):
            raise Untranslatable(f"its `{key}` is {quote_briefly(value)}, which is not a number")
        return value


def as_list(value: Any) -> list[Any]:
    """Wraps a single value in a list. In most places promptfoo takes either."""
    return value if isinstance(value, list) else [value]


class ConfigReader:
    """Reads one config and its files, and collects the omissions and notes of the import."""

    def __init__(self, path: Path, code: CodeFile, keys: KeyHider) -> None:
        self.code = code
        self.keys = keys
        self.logic: dict[str, Any] = {}
        """The parts of Nunjucks that were taken out of templates, by the variables that stand for them."""
        self.has_python_assertions = False
        self.context_keys: set[str] = set()
        """The keys that Python assertions are seen to read from their context."""
        self.left_out: dict[Problem, None] = {}  # The dict serves as an ordered set.
        self.notes: dict[str, Problem] = {}
        self.folder = path.parent
        self.place = Place(str(path))
        """The place of what concerns the config as a whole."""
        self.default_judge: str | None = None
        """The model for a rubric that names none, if a module has no model of its own."""
        self._expanded_values = 0
        if path.suffix.lower() not in DATA_SUFFIXES:
            raise EvalError(Problem("only a YAML or JSON config can be imported", str(path)))
        self.config = _checked_config(self.read_data(path), path)
        if not self.config.get("prompts"):
            self.config["prompts"] = _DEFAULT_PROMPT
            self.note(f"there are no `prompts`, so the prompt is {_DEFAULT_PROMPT}", self.place)
        self.providers = list(self.config.as_list("providers" if "providers" in self.config else "targets"))
        """The providers as they are written. Those in a file are added once it has been read."""

    def env_of(self, provider: ConfigNode) -> dict[str, Any]:
        """Returns the environment variables that the config sets for a provider."""
        return self.config.mapping("env") | provider.mapping("env")

    def leave_out(self, what: str, why: str, place: Place) -> None:
        """Records that a part of the config was not translated."""
        self.left_out[Problem(f"{what}: {why}", *place)] = None

    def note(self, message: str, place: Place, fix: str | None = None) -> None:
        """Records a note for the user. A repeated message is kept once, with its first place."""
        self.notes.setdefault(message, Problem(message, *place, fix))

    @contextmanager
    def translating(self, what: str, place: Place) -> Iterator[None]:
        """Catches `Untranslatable` from the block, and records that `what` was left out."""
        try:
            yield
        except Untranslatable as error:
            self.leave_out(what, str(error), place)

    def report_keys(
        self, node: ConfigNode, known: Collection[str], lost: Collection[str], *parent_keys: str
    ) -> None:
        """Reports each key of `node` that has a value and is not `known`.

        Those that promptfoo reads are `lost`, and are recorded as left out. Any other is only noted.
        """
        for key, value in node.items():
            if key in known or value in (None, [], {}):
                continue
            name = f"`{show_path((*parent_keys, key))}`"
            place = value.place if isinstance(value, ConfigNode) else node.place
            if key in lost:
                self.leave_out(name, "it has no equivalent here", place)
            else:
                self.note(f"{name} has no effect in promptfoo, so it is dropped", place)

    def leave_out_unknown_keys(self, node: ConfigNode, known: Collection[str], *parent_keys: str) -> None:
        """Reports the keys of a mapping of which promptfoo may read any."""
        self.report_keys(node, known, node, *parent_keys)

    def drop_unread_keys(self, node: ConfigNode, known: Collection[str], *parent_keys: str) -> None:
        """Reports the keys of a mapping of which promptfoo reads only the `known`."""
        self.report_keys(node, known, (), *parent_keys)

    def drop_transport_keys(self, node: ConfigNode, *parent_keys: str) -> ConfigNode:
        """Returns the mapping without the keys that only say how long to wait or how often to try."""
        for key in node:
            if key in _TRANSPORT_KEYS:
                message = f"`{show_path((*parent_keys, key))}` is dropped, and ai-eval's own limits apply"
                self.note(message, node.place, "Set `timeout`, `retries` or `concurrency` if they don't fit.")
        return ConfigNode(
            {key: value for key, value in node.items() if key not in _TRANSPORT_KEYS}, node.place
        )

    def find_files(self, reference: str, place: Place) -> list[Path]:
        """Returns the files that a path or a glob names. As in promptfoo, it is relative to the config."""
        name = reference.removeprefix(FILE)
        if _CODE_FILE.search(name):
            raise Untranslatable(f"{name} is code, and an import runs none")
        if re.match(r"[a-z]+://", name):
            raise Untranslatable("it is not a local file; download it, and name the copy")
        if os.path.isfile(self.folder / name):  # noqa: PTH113 - unlike Path.is_file, it never raises
            return [self.folder / name]
        matches = glob.glob(name, root_dir=self.folder, recursive=True)  # noqa: PTH207 - may be absolute
        paths = [self.folder / match for match in sorted(matches)]
        files = [path for path in paths if path.is_file()]
        if not files:
            raise EvalError(Problem(f"there is no file '{name}'", *place, "It is relative to the config."))
        return files

    def resolve(self, value: Any, place: Place) -> Any:
        """Replaces a `file://` reference by the file's data or trimmed text. Other values are unchanged."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return value
        path, *others = self.find_files(value, place)
        if others:
            raise Untranslatable(f"{value} names several files")
        if path.suffix.lower() in DATA_SUFFIXES:
            return self.read_data(path)
        return self.read_text(path).strip()

    def read_text(self, path: Path) -> str:
        try:
            return self.keys.hide(read_text(path, str(path)))
        except EvalError as error:
            raise Untranslatable(f"{path}: {error.problems[0].message}") from None

    def read_data(self, path: Path) -> Any:
        document = read_document(path, str(path))
        return self.to_nodes(document.value, path, document.line_of)

    def to_nodes(self, root: Any, path: Path, line_of: Callable[[KeyPath], int | None]) -> Any:
        """Turns each mapping in a file's data into a `ConfigNode`, expands `$ref`s and hides keys."""

        def convert(value: Any, keys: KeyPath, depth: int, inside_ref: bool) -> Any:
            if inside_ref:
                self._expanded_values += 1
            if depth > MAX_DEPTH or self._expanded_values > MAX_REFERENCES:
                message = "`$ref` goes in a circle, or expands too far"
                raise EvalError(Problem(message, str(path), line_of(keys)))
            if isinstance(value, list):
                return [convert(item, (*keys, n), depth + 1, inside_ref) for n, item in enumerate(value)]
            if isinstance(value, float):
                return float(value)  # Drop the spelling that the loader keeps: to promptfoo, 1.10 is 1.1.
            if isinstance(value, str):
                self.keys.collect(value, keys)
                return value if value.startswith(FILE) else self.keys.hide(value)
            if not isinstance(value, dict):
                return value
            if len(value) == 1 and (target := _follow_ref(root, value.get("$ref"))):
                target_keys, target_value = target
                return convert(target_value, target_keys, depth + 1, inside_ref=True)
            items = {
                self.keys.hide(key): convert(item, (*keys, key), depth + 1, inside_ref)
                for key, item in value.items()
            }
            return ConfigNode(items, Place(str(path), line_of(keys)))

        return convert(root, keys=(), depth=0, inside_ref=False)


def _checked_config(config: Any, path: Path) -> ConfigNode:
    """Returns the data of the file, or raises `EvalError` if it is not the config of an eval."""
    if isinstance(config, ConfigNode):
        has_tests = config.get("tests") or config.get("scenarios")
        if config.get("redteam") and not has_tests:
            message = "it has no tests to import, since promptfoo generates and grades those of a `redteam`"
            raise EvalError(Problem(message, str(path), fix="List the attacks to keep under `tests`."))
        if has_tests or config.get("prompts"):
            return config
    raise EvalError(Problem("it is not a promptfoo config: it has no `prompts` and no `tests`", str(path)))


def _follow_ref(root: Any, reference: Any) -> tuple[KeyPath, Any] | None:
    """Returns the key path and the value that a `$ref` points to, or None if the file has no such value.

    That is not an error, because the `$ref` may be part of a JSON Schema.
    """
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    keys: KeyPath = ()
    value = root
    try:
        for name in reference.removeprefix("#/").split("/"):
            key = int(name) if isinstance(value, list) else name.replace("~1", "/").replace("~0", "~")
            keys = (*keys, key)
            value = value[key]
    except (LookupError, TypeError, ValueError):
        return None
    return keys, value
