"""Translates a promptfoo assertion to a check, which is one entry of a case's `scoring`.

The check grades 1 where the assertion passes, and 0 where it fails.
"""

import csv
import re
from collections.abc import Mapping
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.evaluators.registry import METHODS
from ai_eval.importers.promptfoo.code_file import call_of
from ai_eval.importers.promptfoo.functions import function_in_file, inline_function, transform_function
from ai_eval.importers.promptfoo.judges import RUBRICS, SCORED_TYPES, judge_check, similarity_check
from ai_eval.importers.promptfoo.nunjucks import javascript_text
from ai_eval.importers.promptfoo.patterns import translate_pattern
from ai_eval.importers.promptfoo.python_checks import Check, with_transform
from ai_eval.importers.promptfoo.reader import FILE, ConfigNode, ConfigReader, Untranslatable
from ai_eval.importers.promptfoo.templates import render
from ai_eval.loading.schema import validate
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly, text_of

_TRANSLATED_TYPES = [
    *"equals contains icontains contains-any icontains-any contains-all icontains-all starts-with".split(),
    *"regex is-json contains-json levenshtein word-count python similar similar:cosine latency cost".split(),
    *RUBRICS,
]
# These types are not translated. They are listed because a CSV cell that starts with no type means `equals`.
_OTHER_TYPES = (
    "agent-rubric bleu classifier contains-html contains-sql contains-xml conversation-relevance "
    "finish-reason gleu guardrails is-html is-sql is-valid-function-call is-valid-openai-function-call "
    "is-valid-openai-tools-call is-xml javascript meteor moderation perplexity perplexity-score pi rouge-n "
    "ruby search-rubric similar:dot similar:euclidean skill-used tool-call-f1 trace-error-spans "
    "trace-span-count trace-span-duration trajectory:[a-z-]+ webhook"
).split()
_ANY_TYPE = "|".join(_OTHER_TYPES + _TRANSLATED_TYPES)
# Matches a cell such as `is-json`, `not-contains: sorry` or `similar(0.8): hello`.
_CELL = re.compile(
    rf"(?P<type>(?:not-)?(?:{_ANY_TYPE}))"
    r"(?:\((?P<threshold>[0-9]{1,15}(?:\.[0-9]+)?)\))?"
    r"(?::(?P<value>.*))?",
    re.DOTALL,
)
_TYPE_ALIASES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_KNOWN_KEYS = "type value threshold weight metric provider description config transform rubricPrompt".split()
_PARTS_OF_CONTEXT = {
    "test": "`description`, `vars` and `metadata`",
    "providerResponse": "`output`, `latencyMs`, `tokenUsage`, `cost` and what a Python provider returned",
}
_CONTEXT_KEYS_NOT_GIVEN = ("provider", "logProbs", "trace")

# These are promptfoo's defaults.
_CELL_THRESHOLDS = {"similar": 0.8} | dict.fromkeys(["latency", "cost", "levenshtein", *SCORED_TYPES], 0.75)
_MAX_EDITS = 5
_SCHEMA_DRAFT = "http://json-schema.org/draft-07/schema#"


def assertion_from_cell(cell: str) -> dict[str, Any]:
    """Returns the assertion that an `__expected` cell of a table stands for."""
    name, colon, rest = cell.partition(":")
    without_alias = f"{_TYPE_ALIASES.get(name, name)}:{rest}" if colon else cell
    match = _CELL.fullmatch(without_alias)
    if not match:
        return {"type": "equals", "value": cell}
    value = None if match["value"] is None else match["value"].strip()
    assertion: dict[str, Any] = {"type": match["type"], "value": value}
    kind = match["type"].removeprefix("not-")
    if kind in _CELL_THRESHOLDS:
        assertion["threshold"] = float(match["threshold"] or _CELL_THRESHOLDS[kind])
    return assertion


def translate_assertion(
    assertion: ConfigNode, test_options: ConfigNode, variables: Mapping[str, Any], reader: ConfigReader
) -> Check:
    """Returns the check for an assertion, or raises `Untranslatable`."""
    full_type = str(assertion.get("type"))
    kind = full_type.removeprefix("not-")
    if kind not in _TRANSLATED_TYPES:
        raise Untranslatable("there is no such method here")
    if assertion.get("contextTransform"):
        raise Untranslatable("its `contextTransform` has no equivalent here")
    transforms = [
        transform_function(code, "transform", reader)
        for code in (assertion.get("transform"), test_options.get("transform"))
        if code
    ]
    reader.drop_unread_keys(assertion, _KNOWN_KEYS, "assert")
    check = _check_of_kind(kind, assertion, test_options, variables, reader)
    if "function" in check:
        check = _function_check(check, assertion)
    elif full_type != kind:
        check["negate"] = True
    if (weight := assertion.number("weight")) not in (None, 1):
        if weight < 0:
            raise Untranslatable("its `weight` is negative")
        check.setdefault("weight", weight)
    if assertion.get("metric"):
        check["key"] = render(text_of(assertion["metric"]), variables)
    if check["method"] != "python":
        _validate_check(check, assertion.place)
    for transform in transforms:
        check = with_transform(check, transform)
    return check


def _check_of_kind(
    kind: str,
    assertion: ConfigNode,
    test_options: ConfigNode,
    variables: Mapping[str, Any],
    reader: ConfigReader,
) -> Check:
    if kind == "python":
        return _python_check(assertion, variables, reader)
    value = _render_value(assertion.get("value"), assertion.place, variables, reader)
    match kind:
        case _ if kind in RUBRICS:
            return judge_check(kind, value, assertion, test_options, variables, reader)
        case "similar" | "similar:cosine":
            return similarity_check(_single_text(value), assertion, test_options, reader)
        case "latency" | "cost":
            return _limit_check(kind, assertion)
        case "is-json":
            return _schema_check(value, assertion.place, reader) if value else {"method": "is_json"}
        case "contains-json":
            return _contains_json_check(value, assertion.place, reader)
        case "levenshtein":
            most = assertion.number("threshold")
            return _toolkit_check(kind, value=_single_text(value), most=_MAX_EDITS if most is None else most)
        case "word-count":
            return _word_count_check(value, assertion.place)
    return _comparison_check(kind, value)


def _python_check(assertion: ConfigNode, variables: Mapping[str, Any], reader: ConfigReader) -> Check:
    code = assertion.get("value")
    if not isinstance(code, str):
        raise Untranslatable(f"its value is {quote_briefly(code)}, not code")
    function = function_in_file(code, "get_assert", reader) if code.startswith(FILE) else None
    if function and assertion.get("weight") == 0:
        reader.note(
            "an exception in a Python file no longer fails the test, if its weight is 0", assertion.place
        )
    if not function:
        code = _single_text(_render_value(code, assertion.place, variables, reader))
        function = inline_function(code, assertion.place, reader)
    reader.context_keys |= function.context_keys
    for key in sorted(function.context_keys & _PARTS_OF_CONTEXT.keys()):
        reader.note(f"`{key}` in an assertion's context has only {_PARTS_OF_CONTEXT[key]}", assertion.place)
    for key in sorted(function.context_keys.intersection(_CONTEXT_KEYS_NOT_GIVEN)):
        reader.leave_out(
            f"`{key}` in the context of {function.title}", "a check does not know it", assertion.place
        )
    return {"method": "python", "function": function.expression, "title": function.title}


def _function_check(check: Check, assertion: ConfigNode) -> Check:
    """Returns the check in which what its `function` returns is read as promptfoo reads it."""
    source = call_of(
        "assertion",
        check["function"],
        threshold=assertion.number("threshold"),
        config=assertion.get("config") or None,
        negate=assertion["type"].startswith("not-") or None,
    )
    return {"method": "python", "assertion": source, "title": check.get("title", "llm-rubric")}


def _toolkit_check(kind: str, **options: Any) -> Check:
    given = {name: value for name, value in options.items() if value is not None}
    return {"method": "python", "toolkit": kind.replace("-", "_"), "options": given}


def _contains_json_check(value: Any, place: Place, reader: ConfigReader) -> Check:
    schema = None
    if value:
        schema_check = _schema_check(value, place, reader)
        _validate_check(schema_check, place)
        schema = schema_check["schema"]
    reader.note(
        "contains-json now needs valid JSON. promptfoo also takes {a: 1}, or an unclosed object", place
    )
    return _toolkit_check("contains-json", schema=schema)


def _word_count_check(value: Any, place: Place) -> Check:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", value):
        value = int(value)
    limits = ConfigNode(value if isinstance(value, dict) else {"min": value, "max": value}, place)
    least, most = limits.number("min"), limits.number("max")
    if least is None and most is None:
        raise Untranslatable("its value is neither a number nor has a `min` or a `max`")
    return _toolkit_check("word-count", least=least, most=most)


def _validate_check(check: dict[str, Any], place: Place) -> None:
    """Raises `Untranslatable` for a check that `ai-eval --check` would refuse after the import."""
    method = METHODS[check["method"]]
    try:
        validate(check, "suite#evaluator", lambda _: place)
        if method.check_value and "value" in check:
            method.check_value(check["value"])
        if method.check and "schema" in check:
            method.check(schema=check["schema"])
    except EvalError as error:
        raise Untranslatable(error.problems[0].message) from None


def _render_value(value: Any, place: Place, variables: Mapping[str, Any], reader: ConfigReader) -> Any:
    """Returns an assertion's value with its files read and its variables filled in."""

    def render_item(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        return reader.resolve(item, place) if item.startswith(FILE) else render(item, variables)

    return [render_item(item) for item in value] if isinstance(value, list) else render_item(value)


def _single_text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or isinstance(value, list | dict):
        raise Untranslatable(f"its value is {quote_briefly(value)}, not one text")
    return javascript_text(value)


def _text_list(value: Any) -> list[str]:
    """Returns the items of a list, or of a text in which they are separated by commas."""
    if isinstance(value, str):
        # Line breaks are hidden from the CSV reader, which would take them for the end of the row.
        cells = next(csv.reader([value.replace("\n", "\0")], skipinitialspace=True), [])
        texts = [cell.replace("\0", "\n").strip() for cell in cells]
        return [text for text in texts if text]
    if not isinstance(value, list):
        raise Untranslatable(f"its value is {quote_briefly(value)}, not a list")
    return [javascript_text(item) for item in value]


def _comparison_check(kind: str, value: Any) -> dict[str, Any]:
    match kind:
        case "icontains" | "icontains-any" | "icontains-all":
            return _comparison_check(kind.removeprefix("i"), value) | {"ignore_case": True}
        case "equals" if isinstance(value, list | dict):
            return {"method": "object_exact_match", "value": value}
        case "equals":
            return {"method": "string_exact_match", "value": _single_text(value)}
        case "contains":
            return {"method": "contains", "value": _single_text(value)}
        case "contains-any" | "contains-all":
            return {"method": kind.replace("-", "_"), "value": _text_list(value)}
        case "starts-with":
            return {"method": "regex", "value": "^" + re.escape(_single_text(value))}
    return {"method": "regex", "value": translate_pattern(_single_text(value))}


def _limit_check(kind: str, assertion: ConfigNode) -> dict[str, Any]:
    limit = assertion.number("threshold")
    if limit is None:
        raise Untranslatable("it has no `threshold`")
    if kind == "cost":
        return {"method": "max_cost", "dollars": limit}
    return {"method": "max_latency", "seconds": limit / 1000}


def _schema_check(value: Any, place: Place, reader: ConfigReader) -> dict[str, Any]:
    try:
        schema = read_yaml(value, "")[0] if isinstance(value, str) else value
    except EvalError as error:
        raise Untranslatable(f"its schema is {error.problems[0].message}") from None
    if not isinstance(schema, dict):
        raise Untranslatable(f"its schema is {quote_briefly(schema)}, not a mapping")
    if '"format": "' in text_of(schema):
        reader.leave_out("`format` in a JSON Schema", "json_schema does not check it", place)
    if re.search(r'"\$ref": "(?!#)', text_of(schema)):
        raise Untranslatable("its schema refers to another")
    return {"method": "json_schema", "schema": {"$schema": _SCHEMA_DRAFT, **schema}}
