"""A promptfoo assertion as an entry of `scoring` that grades 1 or 0, as the assertion passes or fails."""

import csv
import re
from collections.abc import Mapping
from typing import Any

from ai_eval.evaluators.registry import METHODS
from ai_eval.importers.promptfoo.patterns import our_pattern
from ai_eval.importers.promptfoo.providers import provider_from
from ai_eval.importers.promptfoo.source import FILE, Entry, Source, Untranslatable
from ai_eval.importers.promptfoo.templates import render, shown
from ai_eval.loading.schema import validate
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly, text_of

_TRANSLATED = (
    "equals contains icontains contains-any icontains-any contains-all icontains-all starts-with regex "
    "is-json llm-rubric similar similar:cosine latency cost"
).split()
# In a CSV cell, text that starts with none of promptfoo's types is a value for `equals`.
_OTHER_TYPES = (
    "agent-rubric answer-relevance bleu classifier contains-html contains-json contains-sql contains-xml "
    "context-faithfulness context-recall context-relevance conversation-relevance factuality finish-reason "
    "g-eval gleu guardrails is-html is-refusal is-sql is-valid-function-call is-valid-openai-function-call "
    "is-valid-openai-tools-call is-xml javascript levenshtein meteor model-graded-closedqa "
    "model-graded-factuality moderation perplexity perplexity-score pi python rouge-n ruby search-rubric "
    "similar:dot similar:euclidean skill-used tool-call-f1 trace-error-spans trace-span-count "
    "trace-span-duration trajectory:[a-z-]+ webhook word-count"
).split()
_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(_OTHER_TYPES + _TRANSLATED)}))(?:\(([0-9]{{1,15}}(?:\.[0-9]+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_OLD_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_KEYS = ("type", "value", "threshold", "weight", "metric", "provider", "description")
_DRAFT = "http://json-schema.org/draft-07/schema#"
_EMBEDDING_MODEL = "openai:text-embedding-3-large"


def from_cell(cell: str) -> dict[str, Any]:
    """The assertion that an `__expected` cell stands for."""
    name, colon, rest = cell.partition(":")
    if not (match := _CELL.fullmatch(f"{_OLD_NAMES.get(name, name)}:{rest}" if colon else cell)):
        return {"type": "equals", "value": cell}
    kind = match[1].removeprefix("not-")
    assertion: dict[str, Any] = {"type": match[1], "value": match[3] and match[3].strip()}
    if kind in ("similar", "latency", "cost"):
        assertion["threshold"] = float(match[2] or (0.8 if kind == "similar" else 0.75))
    return assertion


def entry_for(
    assertion: Entry, options: Entry, variables: Mapping[str, Any], source: Source
) -> dict[str, Any]:
    """`options` are the test's. Raises `Untranslatable`."""
    written = str(assertion.get("type"))
    kind = written.removeprefix("not-")
    if kind not in _TRANSLATED:
        raise Untranslatable("there is no such method here")
    if unknown := [key for key in assertion if key not in _KEYS and assertion[key]]:
        raise Untranslatable(f"its `{unknown[0]}` has no equivalent here")
    value = _value(assertion.get("value"), assertion, variables, source)
    if kind == "llm-rubric":
        entry = _judge(value, assertion, options, source)
    elif kind.startswith("similar"):
        threshold = assertion.number("threshold")
        model = _model("embedding", assertion, options, source) or {"model": _EMBEDDING_MODEL}
        entry = {
            "method": "similarity",
            "value": _one_text(value),
            "min": 0.75 if threshold is None else threshold,
        }
        entry |= {key: item for key, item in model.items() if key != "defaults"}
    elif kind in ("latency", "cost"):
        if (limit := assertion.number("threshold")) is None:
            raise Untranslatable("it has no `threshold`")
        entry = {
            "method": f"max_{kind}",
            **({"dollars": limit} if kind == "cost" else {"seconds": limit / 1000}),
        }
    elif kind == "is-json":
        entry = _schema(value, assertion, source) if value else {"method": "is_json"}
    else:
        entry = _comparison(kind, value)
    if kind != written:
        entry["negate"] = True
    if (weight := assertion.number("weight")) not in (None, 1):
        entry["weight"] = weight
    if assertion.get("metric"):
        entry["key"] = render(text_of(assertion["metric"]), variables)
    _check(entry, assertion)
    return entry


def _check(entry: dict[str, Any], assertion: Entry) -> None:
    """What `--check` would refuse is better named now."""
    method = METHODS[entry["method"]]
    try:
        validate(entry, "suite#evaluator", lambda _: assertion.place)
        if method.check_value and "value" in entry:
            method.check_value(entry["value"])
        if method.check and "schema" in entry:
            method.check(schema=entry["schema"])
    except EvalError as error:
        raise Untranslatable(error.problems[0].message) from None


def _value(value: Any, assertion: Entry, variables: Mapping[str, Any], source: Source) -> Any:
    if isinstance(value, list):
        return [
            _value(each, assertion, variables, source) if isinstance(each, str) else each for each in value
        ]
    if not isinstance(value, str):
        return value
    return source.content(value, assertion.place) if value.startswith(FILE) else render(value, variables)


def _one_text(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or isinstance(value, list | dict):
        raise Untranslatable(f"its value is {quote_briefly(value)}, not one text")
    return shown(value)


def _comparison(kind: str, value: Any) -> dict[str, Any]:
    case = {"ignore_case": True} if kind.startswith("icontains") else {}
    match kind.removeprefix("i") if case else kind:
        case "equals" if isinstance(value, list | dict):
            return {"method": "object_exact_match", "value": value}
        case "equals":
            return {"method": "string_exact_match", "value": _one_text(value)}
        case "contains":
            return {"method": "contains", "value": _one_text(value), **case}
        case "contains-any" | "contains-all" as several:
            if isinstance(value, str):
                cells = next(csv.reader([value.replace("\n", "\0")], skipinitialspace=True), [])
                value = [text for cell in cells if (text := cell.replace("\0", "\n").strip())]
            if not isinstance(value, list):
                raise Untranslatable(f"its value is {quote_briefly(value)}, not a list")
            return {"method": several.replace("-", "_"), "value": list(map(shown, value)), **case}
        case "starts-with":
            return {"method": "regex", "value": "^" + re.escape(_one_text(value))}
    return {"method": "regex", "value": our_pattern(_one_text(value))}


def _schema(value: Any, assertion: Entry, source: Source) -> dict[str, Any]:
    try:
        schema = read_yaml(value, "")[0] if isinstance(value, str) else value
    except EvalError as error:
        raise Untranslatable(f"its schema is {error.problems[0].message}") from None
    if not isinstance(schema, dict):
        raise Untranslatable(f"its schema is {quote_briefly(schema)}, not a mapping")
    if '"format": "' in text_of(schema):
        source.leave_out("`format` in a JSON Schema", "json_schema does not check it", assertion.place)
    return {"method": "json_schema", "schema": {"$schema": _DRAFT, **schema}}


def _judge(value: Any, assertion: Entry, options: Entry, source: Source) -> dict[str, Any]:
    if options.get("rubricPrompt"):
        raise Untranslatable("its `rubricPrompt` asks for a reply in promptfoo's own form")
    rubric = "" if value is None else text_of(value).strip()
    if rubric and (threshold := assertion.number("threshold")):
        rubric += f"\n\nPass it only if it deserves at least {threshold:g} on a scale from 0 to 1."
        source.note("the `threshold` of an llm-rubric is now a sentence of its rubric", assertion.place)
    if not (model := _model("text", assertion, options, source)):
        message = "llm-rubric names no provider, so the module's own model is the judge"
        source.note(message, assertion.place, "Give each llm-judge a `model` to use a stronger one.")
    return {"method": "llm-judge", "rubric": rubric, "continuous": False, **model}


def _model(purpose: str, assertion: Entry, options: Entry, source: Source) -> dict[str, Any]:
    """The options that name an assertion's own provider, which must not fall back on the suite's endpoint."""
    given = assertion.get("provider") or options.get("provider")
    if isinstance(given, dict) and given.keys() & {"text", "embedding"}:
        given = given.get(purpose)
    elif purpose == "embedding" and "embedding" not in text_of(given):
        given = None  # a chat model is there for the rubrics
    if not given:
        return {}
    try:
        provider = provider_from(source.content(given, assertion.place), assertion.place, source)
    except Untranslatable as why:
        raise Untranslatable(f"its provider can't be used, since {why}") from None
    defaults = {
        key: item for key, item in provider.defaults.items() if key not in ("response_format", "extra_body")
    }
    if provider.endpoint:
        return {"model": provider.model, "endpoint": provider.endpoint, "defaults": defaults}
    return {"model": "openai:" + provider.model.removeprefix("openai:"), "defaults": defaults}
