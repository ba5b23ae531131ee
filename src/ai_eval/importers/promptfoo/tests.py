"""promptfoo's tests, from the config and from files, with `defaultTest` applied and their vars filled in."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.assertions import from_cell
from ai_eval.importers.promptfoo.source import FILE, Entry, Source, Untranslatable
from ai_eval.importers.promptfoo.templates import VARIABLE, render, shown
from ai_eval.loading.records import read_records
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import quote_briefly

MAX_CASES = 100_000
_MAX_VARIABLE = 10_000_000
_CONFIG_COLUMN = re.compile(r"__config:__expected(\d{0,3}):threshold")


def tests_of(source: Source, variables: Collection[str]) -> list[Entry]:
    """`variables` are those of the prompts."""
    config = source.config
    default = _one(source, config.get("defaultTest"), config.place, "`defaultTest`")
    tests = _loaded(source, config, "tests", variables)
    for scenario in _loaded(source, config, "scenarios", variables):
        own = _loaded(source, scenario, "tests", variables) or [Entry({}, scenario.place)]
        shared = _loaded(source, scenario, "config", variables)
        _check_count(len(tests) + len(own) * len(shared), scenario.place)
        tests += [_merged(*pair) for pair in itertools.product(shared, own)]
    if not config.get("tests") and not config.get("scenarios"):
        tests = [Entry({}, default.place)]
    merged = []
    for test in tests:
        without_checks = test.mapping("options").get("disableDefaultAsserts")
        inherited = {key: value for key, value in default.items() if key != "description"}
        merged.append(
            _merged(Entry(inherited | ({"assert": []} if without_checks else {}), test.place), test)
        )
    return merged


def _check_count(count: int, place: Place) -> None:
    if count > MAX_CASES:
        raise EvalError(Problem(f"the tests expand past the limit of {MAX_CASES:,} cases", *place))


def _merged(base: Entry, test: Entry) -> Entry:
    joined = {key: base.mapping(key) | test.mapping(key) for key in ("vars", "options", "metadata")}
    return Entry(
        {**base, **test, **joined, "assert": base.listed("assert") + test.listed("assert")}, test.place
    )


def _one(source: Source, given: Any, place: Place, what: str) -> Entry:
    test = Entry({}, place)
    with source.attempt(what, place):
        loaded = source.content(given, place) or test
        if not isinstance(loaded, Entry):
            raise Untranslatable(f"{quote_briefly(loaded)} is not a mapping")
        test = loaded
    return _with_vars_read(source, test)


def _with_vars_read(source: Source, test: Entry) -> Entry:
    """`vars` may name files that hold them, relative to the file of the test."""
    if isinstance(test.get("vars"), str | list):
        folder, variables = Path(test.place.file or "").parent.absolute(), dict[str, Any]()
        for name in test.listed("vars"):
            for path in source.files(str(folder / str(name).removeprefix(FILE)), test.place):
                variables |= Entry({"vars": source.data(path)}, test.place).mapping("vars")
        test["vars"] = variables
    return test


def _loaded(source: Source, parent: Entry, key: str, variables: Collection[str]) -> list[Entry]:
    tests = []
    for given in parent.listed(key):
        if isinstance(given, Entry) and "path" not in given:
            tests.append(_with_vars_read(source, given))
            continue
        name = given["path"] if isinstance(given, Entry) else given
        with source.attempt(f"the {key} in {quote_briefly(name)}", Place(parent.place.file)):
            for path in source.files(str(name), parent.place):
                tests += _in_file(source, path, variables)
    return tests


def _in_file(source: Source, path: Path, variables: Collection[str]) -> Iterator[Entry]:
    records = read_records(path, str(path), [*variables, "__expected", "__expected1", "__description"])
    loaded = source.located(records.value, path, records.line_of)
    for each in loaded if isinstance(loaded, list) else [loaded]:
        if not isinstance(each, Entry):
            source.leave_out(f"the test {quote_briefly(each)}", "it is not a mapping", Place(str(path)))
        else:
            yield _from_row(each, source) if records.header_line else _with_vars_read(source, each)


def _from_row(row: Entry, source: Source) -> Entry:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds = {}
    for column, cell in row.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test["assert"].append(Entry(from_cell(cell.strip()) | {"metric": row.get("__metric")}, row.place))
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif column.startswith("__metadata:"):
            items = [each.strip().replace("\\,", ",") for each in re.split(r"(?<!\\),", cell)]
            test["metadata"][column[11:].removesuffix("[]")] = items if column.endswith("[]") else cell
        elif match := _CONFIG_COLUMN.fullmatch(column):
            thresholds[int(match[1] or 1)] = _number(cell)
        elif column != "__metric":
            test[column[2:]] = _number(cell) if column == "__threshold" else cell
    for position, assertion in enumerate(test["assert"], 1):
        if position in thresholds:
            assertion["threshold"] = thresholds[position]
    return Entry(test, row.place)


def _number(cell: str) -> float | str:
    return float(cell) if re.fullmatch(r"\s*[0-9]{0,15}\.?[0-9]+\s*", cell) else cell


def combinations(test: Entry, source: Source, so_far: int) -> Iterator[dict[str, Any]]:
    """A var that is a list of texts, or a glob of files, gives a case for each."""
    variables, choices = test.mapping("vars"), []
    expands = not test.mapping("options").get("disableVarExpansion")
    for value in variables.values():
        if expands and isinstance(value, str) and value.startswith(FILE):
            choices.append([f"{FILE}{path.absolute()}" for path in source.files(value, test.place)])
        else:
            is_several = expands and isinstance(value, list) and value and isinstance(value[0], str)
            choices.append(value if is_several else [value])
    _check_count(so_far + math.prod(map(len, choices)), test.place)
    for values in itertools.product(*choices):
        yield _resolved(
            {name: _read(value, test, source) for name, value in zip(variables, values, strict=True)}
        )


def _read(value: Any, test: Entry, source: Source) -> Any:
    if not isinstance(value, str):
        return value
    if not value.startswith(FILE):
        return value.removesuffix("\n")
    if value.lower().endswith((".yaml", ".yml")):
        return json.dumps(source.content(value, test.place), ensure_ascii=False, separators=(",", ":"))
    return source.text(source.files(value, test.place)[0]).strip()


def _resolved(variables: dict[str, Any]) -> dict[str, Any]:
    """A var may name other vars. One that names something else stays as it is."""

    def filled(match: re.Match[str]) -> str:
        return shown(variables[match[1]]) if match[1] in variables else match[0]

    for _ in range(5):
        for name, value in variables.items():
            if isinstance(value, str):
                if sum(len(shown(variables.get(each))) for each in VARIABLE.findall(value)) > _MAX_VARIABLE:
                    raise Untranslatable(f"the var '{name}' expands past the limit of 10 MB")
                variables[name] = VARIABLE.sub(filled, value)
    for name, value in variables.items():
        named = re.findall(r"\{[{%]-?\s*(?:if |for \w+ in )?(\w+)", value) if isinstance(value, str) else []
        if named and {*named} <= {*variables, "env"}:
            variables[name] = render(value, variables)
    return variables
