"""What a stored suite may hold. It is an allow-list: a key or method that ai-eval gains is refused here
until someone has made sure that it names no code, command, file, variable or URL, and has added it.

Besides this, a stored suite is planned with no environment, and can reach stored endpoints alone.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from ai_eval.loading.document import Document
from ai_eval.loading.schema import MAX_PROBLEMS
from ai_eval.store.endpoints import NAME_PATTERN
from ai_eval.util.errors import EvalError, Problem, choose_from, did_you_mean
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import quote_briefly

MAX_CASES = 100_000
"""Counted once for each variant."""

Refusals = Iterator[tuple[KeyPath, str, str]]
Rule = Callable[[Any, KeyPath], Refusals]

_ELSEWHERE = (
    "A stored suite has a `model`, its own `cases` and built-in methods; run others from the project."
)
_METHODS = (
    "exact_match string_exact_match string_fuzzy_match contains contains_all contains_any regex json_match "
    "object_exact_match object_fuzzy_match is_json json_schema number similarity max_latency max_tokens "
    "max_cost llm-judge tool_calls"
).split()


def _data(value: Any, at: KeyPath) -> Refusals:
    """It is sent to a model or compared with a reply, and nothing else is done with it."""
    yield from ()


def _endpoint(value: Any, at: KeyPath) -> Refusals:
    if not isinstance(value, str) or not re.fullmatch(NAME_PATTERN, value):
        fix = "Store the URL as an endpoint, and give its name."
        yield at, f"`{show_path(at)}` must be the name of a stored endpoint", fix


def _method(value: Any, at: KeyPath) -> Refusals:
    if value not in _METHODS:
        yield at, f"a stored suite can't use the method {quote_briefly(value)}", choose_from(value, _METHODS)


def _schema(value: Any, at: KeyPath) -> Refusals:
    """These patterns run with no time limit, so one that backtracks would stall the server."""
    if '"patternProperties"' in json.dumps(value):
        yield (
            at,
            "a stored suite's schema can't use `patternProperties`",
            "Use `propertyNames` with a `pattern`.",
        )


def _mapping(rules: Mapping[str, Rule]) -> Rule:
    def check(value: Any, at: KeyPath) -> Refusals:
        if not isinstance(value, dict):
            yield at, f"{f'`{show_path(at)}`' if at else 'a suite'} must be a mapping", "Write it as keys."
            return
        for key, item in value.items():
            if key in rules:
                yield from rules[key](item, (*at, key))
            else:
                fix = did_you_mean(key, rules) or (choose_from(key, rules) if at else _ELSEWHERE)
                yield (*at, key), f"a stored suite can't have `{show_path((*at, str(key)))}`", fix

    return check


def _each(rule: Rule) -> Rule:
    """For the items of a list, or the values of a mapping."""

    def check(value: Any, at: KeyPath) -> Refusals:
        if not isinstance(value, list | dict):
            yield at, f"`{show_path(at)}` must be a list", "Write it out in the suite."
            return
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from rule(item, (*at, step))

    return check


def _plain(keys: str) -> dict[str, Rule]:
    return dict.fromkeys(keys.split(), _data)


def _panel_member(value: Any, at: KeyPath) -> Refusals:
    return (_data if isinstance(value, str) else _mapping(_MODEL))(value, at)


def _evaluator(value: Any, at: KeyPath) -> Refusals:
    if isinstance(value, dict) and "method" not in value:
        yield at, f"`{show_path(at)}` names no `method`", choose_from("", _METHODS)
    yield from _mapping(_EVALUATOR)(value, at)


_MODEL = {"model": _data, "endpoint": _endpoint}
_REQUEST = _plain(
    "system temperature top_p top_k max_tokens max_completion_tokens seed stop presence_penalty "
    "frequency_penalty reasoning_effort response_format tools tool_choice"
)
_DEFAULTS = _mapping({**_REQUEST, "extra_body": _data})
_PARAMS = {**_MODEL, **_REQUEST, "prompt": _data}
_EVALUATOR = {
    **_plain("key threshold weight gate negate value ignore_case path fenced tolerance min seconds"),
    **_plain("tokens dollars rubric prompt continuous judge_empty mode args"),
    **_MODEL,
    "method": _method,
    "schema": _schema,
    "defaults": _DEFAULTS,
    "panel": _each(_panel_member),
}
_CASE = {
    **_plain("id name label input expected metadata tags"),
    "params": _mapping(_PARAMS),
    "scoring": _each(_evaluator),
}
_SUITE = {
    **_plain("$schema name description prompt threshold repeats timeout gate"),
    **_MODEL,
    "defaults": _DEFAULTS,
    "cases": _each(_mapping(_CASE)),
    "evaluators": _each(_evaluator),
    "scoring": _each(_evaluator),
    "params": _mapping(_PARAMS),
    "matrix": _mapping({axis: _each(rule) for axis, rule in _PARAMS.items()}),
    "pairwise": _mapping({**_MODEL, "rubric": _data}),
}


def check_confined(document: Document, shown: str) -> None:
    """Before anything in the document is acted on."""
    module = document.value
    if refusals := list(islice(_mapping(_SUITE)(module, ()), MAX_PROBLEMS)):
        raise EvalError(*(Problem(why, shown, document.line_of(at) or 1, fix) for at, why, fix in refusals))
    if len(module.get("cases", ())) * math.prod(map(len, module.get("matrix", {}).values())) > MAX_CASES:
        message = f"its cases times its variants are over the limit of {MAX_CASES:,}"
        raise EvalError(Problem(message, shown, fix="Split it."))
