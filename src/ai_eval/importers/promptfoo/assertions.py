"""Translates a promptfoo assertion to a check, which is one entry of a case's `scoring`.

The check grades 1 where the assertion passes, and 0 where it fails.
"""

import csv
import re
from collections.abc import Mapping
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.evaluators.registry import METHODS
from ai_eval.importers.promptfoo.patterns import translate_pattern
from ai_eval.importers.promptfoo.providers import is_chat_model, translate_provider
from ai_eval.importers.promptfoo.reader import FILE, ConfigNode, ConfigReader, Untranslatable
from ai_eval.importers.promptfoo.templates import javascript_text, render
from ai_eval.importers.promptfoo.vendors import Purpose
from ai_eval.loading.schema import validate
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly, text_of

_TRANSLATED_TYPES = (
    "equals contains icontains contains-any icontains-any contains-all icontains-all starts-with regex "
    "is-json llm-rubric similar similar:cosine latency cost"
).split()
# These types are not translated. They are listed because a CSV cell that starts with no type means `equals`.
_OTHER_TYPES = (
    "agent-rubric answer-relevance bleu classifier contains-html contains-json contains-sql contains-xml "
    "context-faithfulness context-recall context-relevance conversation-relevance factuality finish-reason "
    "g-eval gleu guardrails is-html is-refusal is-sql is-valid-function-call is-valid-openai-function-call "
    "is-valid-openai-tools-call is-xml javascript levenshtein meteor model-graded-closedqa "
    "model-graded-factuality moderation perplexity perplexity-score pi python rouge-n ruby search-rubric "
    "similar:dot similar:euclidean skill-used tool-call-f1 trace-error-spans trace-span-count "
    "trace-span-duration trajectory:[a-z-]+ webhook word-count"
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
_KNOWN_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "description")

# These are promptfoo's defaults.
_CELL_THRESHOLDS = {"similar": 0.8, "latency": 0.75, "cost": 0.75}
_SIMILARITY_THRESHOLD = 0.75
_SCHEMA_DRAFT = "http://json-schema.org/draft-07/schema#"
_EMBEDDING_MODEL = "openai:text-embedding-3-large"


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
) -> dict[str, Any]:
    """Returns the check for an assertion, or raises `Untranslatable`."""
    full_type = str(assertion.get("type"))
    kind = full_type.removeprefix("not-")
    if kind not in _TRANSLATED_TYPES:
        raise Untranslatable("there is no such method here")
    if unknown := [key for key in assertion if key not in _KNOWN_KEYS and assertion[key]]:
        raise Untranslatable(f"its `{unknown[0]}` has no equivalent here")
    value = _render_value(assertion.get("value"), assertion.place, variables, reader)
    if kind == "llm-rubric":
        check = _judge_check(value, assertion, test_options, reader)
    elif kind.startswith("similar"):
        check = _similarity_check(value, assertion, test_options, reader)
    elif kind in ("latency", "cost"):
        check = _limit_check(kind, assertion)
    elif kind == "is-json":
        check = _schema_check(value, assertion.place, reader) if value else {"method": "is_json"}
    else:
        check = _comparison_check(kind, value)
    if full_type.startswith("not-"):
        check["negate"] = True
    if (weight := assertion.number("weight")) not in (None, 1):
        check["weight"] = weight
    if assertion.get("metric"):
        check["key"] = render(text_of(assertion["metric"]), variables)
    _validate_check(check, assertion.place)
    return check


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
    return {"method": "json_schema", "schema": {"$schema": _SCHEMA_DRAFT, **schema}}


def _similarity_check(
    value: Any, assertion: ConfigNode, test_options: ConfigNode, reader: ConfigReader
) -> dict[str, Any]:
    threshold = assertion.number("threshold")
    if threshold is None:
        threshold = _SIMILARITY_THRESHOLD
    model_options = _model_options("embedding", assertion, test_options, reader)
    if not model_options:
        model_options = {"model": _EMBEDDING_MODEL}
        reader.note(f"`similar` names no embedding provider, so it uses {_EMBEDDING_MODEL}", assertion.place)
    model_options.pop("defaults", None)
    return {"method": "similarity", "value": _single_text(value), "min": threshold, **model_options}


def _judge_check(
    value: Any, assertion: ConfigNode, test_options: ConfigNode, reader: ConfigReader
) -> dict[str, Any]:
    if test_options.get("rubricPrompt"):
        raise Untranslatable("its `rubricPrompt` asks for a reply in promptfoo's own form")
    rubric = "" if value is None else text_of(value).strip()
    if rubric and (threshold := assertion.number("threshold")):
        rubric += f"\n\nPass it only if it deserves at least {threshold:g} on a scale from 0 to 1."
        reader.note("the `threshold` of an llm-rubric is now a sentence of its rubric", assertion.place)
    model_options = _model_options("text", assertion, test_options, reader)
    if not model_options and reader.default_judge:
        model_options = {"model": reader.default_judge}
        reader.note(f"llm-rubric names no provider, so the judge is {reader.default_judge}", assertion.place)
    elif not model_options:
        message = "llm-rubric names no provider, so the module's own model is the judge"
        reader.note(message, assertion.place, "Give each llm-judge a `model` to use a stronger one.")
    return {"method": "llm-judge", "rubric": rubric, "continuous": False, **model_options}


def _model_options(
    purpose: Purpose,
    assertion: ConfigNode,
    test_options: ConfigNode,
    reader: ConfigReader,
) -> dict[str, Any]:
    """Returns the options that make a check use the assertion's provider, or `{}` if it names none."""
    spec = assertion.get("provider") or test_options.get("provider")
    is_for_any_check = not assertion.get("provider")
    if isinstance(spec, dict) and ("text" in spec or "embedding" in spec):
        spec = spec.get(purpose)
        is_for_any_check = False
    if not spec:
        return {}
    try:
        spec = reader.resolve(spec, assertion.place)
        if purpose == "embedding" and is_for_any_check and is_chat_model(spec, assertion.place):
            return {}  # That model is meant for the test's rubrics.
        provider = translate_provider(spec, purpose, assertion.place, reader)
    except Untranslatable as error:
        raise Untranslatable(f"its provider can't be used, since {error}") from None
    defaults = dict(provider.defaults)
    for key in ("response_format", "extra_body"):
        if defaults.pop(key, None):
            reader.leave_out(f"`{key}` of the judge {provider.model}", "a judge takes none", assertion.place)
    if provider.endpoint:
        return {"model": provider.model, "endpoint": provider.endpoint, "defaults": defaults}
    # Without a prefix, the check would fall back on the suite's endpoint.
    return {
        "model": provider.model if ":" in provider.model else f"openai:{provider.model}",
        "defaults": defaults,
    }
