"""Limits what a stored suite may hold, since anyone who can reach the dashboard can import one.

This is an allow-list. A key or method that ai-eval gains is refused here until someone has made sure that it
names no code, command, file, variable or URL, and has added it.

Besides this, a stored suite is planned with no environment, and can reach stored endpoints alone.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from ai_eval.loading.document import ParsedDocument
from ai_eval.loading.schema import MAX_PROBLEMS
from ai_eval.store.endpoints import NAME_PATTERN
from ai_eval.util.errors import EvalError, Problem, choose_from, did_you_mean
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import quote_briefly

MAX_CASES = 100_000
"""The most cases that a stored suite may have, counted once for each variant."""

Refusals = Iterator[tuple[KeyPath, str, str]]
"""What is wrong with a value: for each fault its place in the document, its message, and its fix."""
Rule = Callable[[Any, KeyPath], Refusals]
"""A check of the value at one place in the document."""

_WHAT_A_SUITE_MAY_HAVE = (
    "A stored suite has a `model`, its own `cases` and built-in methods; run others from the project."
)
_METHODS = (
    "exact_match string_exact_match string_fuzzy_match contains contains_all contains_any regex json_match "
    "object_exact_match object_fuzzy_match is_json json_schema number similarity max_latency max_tokens "
    "max_cost llm-judge tool_calls classify"
).split()


def _anything(value: Any, at: KeyPath) -> Refusals:
    """Allows any value. It is for what is only sent to a model or compared with a reply."""
    yield from ()


def _endpoint(value: Any, at: KeyPath) -> Refusals:
    if not isinstance(value, str) or not re.fullmatch(NAME_PATTERN, value):
        fix = "Store the URL as an endpoint, and give its name."
        yield at, f"`{show_path(at)}` must be the name of a stored endpoint", fix


def _method(value: Any, at: KeyPath) -> Refusals:
    if value not in _METHODS:
        yield at, f"a stored suite can't use the method {quote_briefly(value)}", choose_from(value, _METHODS)


def _schema(value: Any, at: KeyPath) -> Refusals:
    """Refuses `patternProperties`. Its patterns run with no time limit, and could stall the server."""
    if '"patternProperties"' in json.dumps(value):
        fix = "Use `propertyNames` with a `pattern`."
        yield at, "a stored suite's schema can't use `patternProperties`", fix


def _mapping(rules: Mapping[str, Rule]) -> Rule:
    """Returns a rule for a mapping that may have only these keys, each with a rule for its value."""

    def check(value: Any, at: KeyPath) -> Refusals:
        if not isinstance(value, dict):
            subject = f"`{show_path(at)}`" if at else "a suite"
            yield at, f"{subject} must be a mapping", "Write it as keys."
            return
        for key, item in value.items():
            if key in rules:
                yield from rules[key](item, (*at, key))
            else:
                general_fix = choose_from(key, rules) if at else _WHAT_A_SUITE_MAY_HAVE
                fix = did_you_mean(key, rules) or general_fix
                yield (*at, key), f"a stored suite can't have `{show_path((*at, str(key)))}`", fix

    return check


def _every_item(rule: Rule) -> Rule:
    """Returns a rule that applies this one to every item of a list, or every value of a mapping."""

    def check(value: Any, at: KeyPath) -> Refusals:
        if not isinstance(value, list | dict):
            yield at, f"`{show_path(at)}` must be a list", "Write it out in the suite."
            return
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in items:
            yield from rule(item, (*at, step))

    return check


def _free_keys(keys: str) -> dict[str, Rule]:
    """Returns rules that allow any value under each of these keys, which are separated by spaces."""
    return dict.fromkeys(keys.split(), _anything)


def _panel_member(value: Any, at: KeyPath) -> Refusals:
    """Allows a judge on a panel: a model's name, or a model with its endpoint."""
    if not isinstance(value, str):
        yield from _mapping(_MODEL)(value, at)


def _evaluator(value: Any, at: KeyPath) -> Refusals:
    if isinstance(value, dict) and "method" not in value:
        yield at, f"`{show_path(at)}` names no `method`", choose_from("", _METHODS)
    yield from _mapping(_EVALUATOR)(value, at)


_MODEL = {"model": _anything, "endpoint": _endpoint}
_REQUEST = _free_keys(
    "system temperature top_p top_k max_tokens max_completion_tokens seed stop presence_penalty "
    "frequency_penalty reasoning_effort response_format tools tool_choice"
)
_DEFAULTS = _mapping({**_REQUEST, "extra_body": _anything})
_PARAMS = {**_MODEL, **_REQUEST, "prompt": _anything}
_EVALUATOR = {
    **_free_keys("key threshold weight gate negate value ignore_case path fenced tolerance min seconds"),
    **_free_keys("tokens dollars rubric prompt continuous judge_empty mode args"),
    **_free_keys("extract extract_value ignore_order"),
    **_MODEL,
    "method": _method,
    "schema": _schema,
    "defaults": _DEFAULTS,
    "panel": _every_item(_panel_member),
}
_CASE = {
    **_free_keys("id name label input expected metadata tags"),
    "params": _mapping(_PARAMS),
    "scoring": _every_item(_evaluator),
}
_SUITE = {
    **_free_keys("$schema name description prompt threshold repeats timeout gate"),
    **_MODEL,
    "defaults": _DEFAULTS,
    "cases": _every_item(_mapping(_CASE)),
    "evaluators": _every_item(_evaluator),
    "scoring": _every_item(_evaluator),
    "params": _mapping(_PARAMS),
    "matrix": _mapping({axis: _every_item(rule) for axis, rule in _PARAMS.items()}),
    "pairwise": _mapping({**_MODEL, "rubric": _anything}),
}


def check_confined(document: ParsedDocument, file_name: str) -> None:
    """Raises if the document holds what a stored suite may not. Call it before acting on any of it."""
    module = document.value
    if refusals := list(islice(_mapping(_SUITE)(module, ()), MAX_PROBLEMS)):
        raise EvalError(
            *(Problem(text, file_name, document.line_of(at) or 1, fix) for at, text, fix in refusals)
        )
    variants = math.prod(len(values) for values in module.get("matrix", {}).values())
    if len(module.get("cases", ())) * variants > MAX_CASES:
        message = f"its cases times its variants are over the limit of {MAX_CASES:,}"
        raise EvalError(Problem(message, file_name, fix="Split it."))
