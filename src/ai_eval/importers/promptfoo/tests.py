"""Reads promptfoo's tests from the config and its files, applies `defaultTest`, and expands their vars."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.assertions import assertion_from_cell
from ai_eval.importers.promptfoo.functions import PYTHON_FILE
from ai_eval.importers.promptfoo.nunjucks import javascript_text
from ai_eval.importers.promptfoo.reader import FILE, ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.templates import VARIABLE, render
from ai_eval.loading.records import read_records
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import quote_briefly

MAX_CASES = 100_000
_MAX_VARIABLE_LENGTH = 10_000_000
_SUBSTITUTION_PASSES = 5
_THRESHOLD_COLUMN = re.compile(r"__config:__expected(?P<position>\d{0,3}):threshold")
# Captures the first name in a Nunjucks tag: `x` in `{{ x | upper }}`, `{% if x %}` or `{% for y in x %}`.
_NAME_IN_TAG = re.compile(r"\{[{%]-?\s*(?:if |for \w+ in )?(\w+)")


def read_tests(reader: ConfigReader, prompt_variables: Collection[str]) -> list[ConfigNode]:
    """Returns the config's tests and those of its scenarios, each merged with `defaultTest`."""
    config = reader.config
    default_test = _read_default_test(reader)
    tests = _read_list(reader, config, "tests", prompt_variables)
    for scenario in _read_list(reader, config, "scenarios", prompt_variables):
        scenario_tests = _read_list(reader, scenario, "tests", prompt_variables)
        if not scenario_tests:
            scenario_tests = [ConfigNode({}, scenario.place)]
        bases = _read_list(reader, scenario, "config", prompt_variables)
        _check_case_count(len(tests) + len(scenario_tests) * len(bases), scenario.place)
        tests += [_merge(base, test) for base in bases for test in scenario_tests]
    if not config.get("tests") and not config.get("scenarios"):
        tests = [ConfigNode({}, default_test.place)]
    return [_apply_default_test(default_test, test) for test in tests]


def _check_case_count(count: int, place: Place) -> None:
    if count > MAX_CASES:
        raise EvalError(Problem(f"the tests expand past the limit of {MAX_CASES:,} cases", *place))


def _apply_default_test(default_test: ConfigNode, test: ConfigNode) -> ConfigNode:
    inherited = {key: value for key, value in default_test.items() if key != "description"}
    if test.mapping("options").get("disableDefaultAsserts"):
        inherited["assert"] = []
    return _merge(ConfigNode(inherited, test.place), test)


def _merge(base: ConfigNode, test: ConfigNode) -> ConfigNode:
    """Returns `test` with what it inherits from `base`. It has the assertions of both."""
    merged = {**base, **test}
    for key in ("vars", "options", "metadata"):
        merged[key] = base.mapping(key) | test.mapping(key)
    merged["assert"] = base.as_list("assert") + test.as_list("assert")
    return ConfigNode(merged, test.place)


def _read_default_test(reader: ConfigReader) -> ConfigNode:
    place = reader.config.place
    empty = ConfigNode({}, place)
    with reader.translating("`defaultTest`", place):
        loaded = reader.resolve(reader.config.get("defaultTest"), place) or empty
        if not isinstance(loaded, ConfigNode):
            raise Untranslatable(f"{quote_briefly(loaded)} is not a mapping")
        return _load_vars_files(reader, loaded)
    return empty


def _load_vars_files(reader: ConfigReader, test: ConfigNode) -> ConfigNode:
    """Replaces a `vars` that names files by their contents. The names are relative to the test's file."""
    if isinstance(test.get("vars"), str | list):
        folder = Path(test.place.file or "").parent.absolute()
        variables: dict[str, Any] = {}
        for name in test.as_list("vars"):
            pattern = folder / str(name).removeprefix(FILE)
            for path in reader.find_files(str(pattern), test.place):
                loaded = ConfigNode({"vars": reader.read_data(path)}, test.place)
                variables |= loaded.mapping("vars")
        test["vars"] = variables
    return test


def _read_list(
    reader: ConfigReader, parent: ConfigNode, key: str, prompt_variables: Collection[str]
) -> list[ConfigNode]:
    """Returns the tests or scenarios under `key`, whether they are written there or in files."""
    nodes = []
    for item in parent.as_list(key):
        if isinstance(item, ConfigNode) and "path" not in item:
            with reader.translating(f"one of the {key}", item.place):
                nodes.append(_load_vars_files(reader, item))
            continue
        name = item["path"] if isinstance(item, ConfigNode) else item
        with reader.translating(f"the {key} in {quote_briefly(name)}", Place(parent.place.file)):
            if PYTHON_FILE.fullmatch(str(name)):
                raise Untranslatable(
                    "an import runs no code; save what it returns as JSON, and name that file"
                )
            for path in reader.find_files(str(name), parent.place):
                nodes += _read_file(reader, path, prompt_variables)
    return nodes


def _read_file(reader: ConfigReader, path: Path, prompt_variables: Collection[str]) -> Iterator[ConfigNode]:
    likely_columns = [*prompt_variables, "__expected", "__expected1", "__description"]
    records = read_records(path, str(path), likely_columns)
    for item in as_list(reader.to_nodes(records.value, path, records.line_of)):
        if not isinstance(item, ConfigNode):
            reader.leave_out(f"the test {quote_briefly(item)}", "it is not a mapping", Place(str(path)))
        elif records.header_line:
            yield _test_from_row(item)
        else:
            yield _load_vars_files(reader, item)


def _test_from_row(row: ConfigNode) -> ConfigNode:
    """Returns the test for a row of a table. Each column is a var, unless its name starts with `__`."""
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds = {}
    for column, cell in row.items():
        key = column.removeprefix("__")
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif key.startswith("expected"):
            assertion = assertion_from_cell(cell.strip()) | {"metric": row.get("__metric")}
            test["assert"].append(ConfigNode(assertion, row.place))
        elif key in ("prefix", "suffix"):
            test["options"][key] = cell
        elif key.startswith("metadata:"):
            name = key.removeprefix("metadata:").removesuffix("[]")
            test["metadata"][name] = _split_at_commas(cell) if key.endswith("[]") else cell
        elif match := _THRESHOLD_COLUMN.fullmatch(column):
            thresholds[int(match["position"] or 1)] = _number_or_text(cell)
        elif key == "threshold":
            test[key] = _number_or_text(cell)
        elif key != "metric":
            test[key] = cell
    for position, assertion in enumerate(test["assert"], 1):
        if position in thresholds:
            assertion["threshold"] = thresholds[position]
    return ConfigNode(test, row.place)


def _split_at_commas(cell: str) -> list[str]:
    """Splits a cell at each comma that has no backslash before it."""
    return [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]


def _number_or_text(cell: str) -> float | str:
    return float(cell) if re.fullmatch(r"\s*[0-9]{0,15}\.?[0-9]+\s*", cell) else cell


def expand_variables(test: ConfigNode, reader: ConfigReader, cases_so_far: int) -> Iterator[dict[str, Any]]:
    """Yields the vars of each case that the test expands to: one for every combination of their values."""
    variables = test.mapping("vars")
    choices = [_choices(value, test, reader) for value in variables.values()]
    _check_case_count(cases_so_far + math.prod(map(len, choices)), test.place)
    for combination in itertools.product(*choices):
        values = [_load_value(value, test.place, reader) for value in combination]
        yield _substitute_variables(dict(zip(variables, values, strict=True)))


def _choices(value: Any, test: ConfigNode, reader: ConfigReader) -> list[Any]:
    """Returns the values that a var takes. A list of texts or a glob of files stands for several."""
    if test.mapping("options").get("disableVarExpansion"):
        return [value]
    if isinstance(value, str) and value.startswith(FILE):
        return [f"{FILE}{path.absolute()}" for path in reader.find_files(value, test.place)]
    if isinstance(value, list) and value and isinstance(value[0], str):
        return value
    return [value]


def _load_value(value: Any, place: Place, reader: ConfigReader) -> Any:
    """Returns a var's value as promptfoo loads it. A file becomes its text, and a YAML file becomes JSON."""
    if not isinstance(value, str):
        return value
    if not value.startswith(FILE):
        return value.removesuffix("\n")
    if value.lower().endswith((".yaml", ".yml")):
        return json.dumps(reader.resolve(value, place), ensure_ascii=False, separators=(",", ":"))
    path = reader.find_files(value, place)[0]
    return reader.read_text(path).strip()


def _substitute_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Fills in the vars that other vars refer to. A placeholder that names no var stays as it is."""

    def replacement(match: re.Match[str]) -> str:
        return javascript_text(variables[match[1]]) if match[1] in variables else match[0]

    for _ in range(_SUBSTITUTION_PASSES):
        for name, value in variables.items():
            if not isinstance(value, str):
                continue
            insertions = (javascript_text(variables.get(other)) for other in VARIABLE.findall(value))
            if sum(map(len, insertions)) > _MAX_VARIABLE_LENGTH:
                raise Untranslatable(f"the var '{name}' expands past the limit of 10 MB")
            variables[name] = VARIABLE.sub(replacement, value)
    # What still refers to vars is a field such as `{{ user.name }}`, or more Nunjucks.
    for name, value in variables.items():
        if not isinstance(value, str):
            continue
        referenced = set(_NAME_IN_TAG.findall(value))
        if referenced and referenced <= {*variables, "env"}:
            variables[name] = render(value, variables)
    return variables
