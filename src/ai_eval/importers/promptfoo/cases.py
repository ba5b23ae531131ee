"""Translates promptfoo's tests to cases."""

import re
from collections.abc import Iterator
from typing import Any

from ai_eval.core.findings import is_below
from ai_eval.importers.promptfoo.assertions import translate_assertion
from ai_eval.importers.promptfoo.functions import transform_function
from ai_eval.importers.promptfoo.nunjucks import javascript_text
from ai_eval.importers.promptfoo.python_checks import Check, finished, weighted
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.templates import text_of_variable
from ai_eval.importers.promptfoo.tests import expand_variables
from ai_eval.importers.writing import UniqueNames
from ai_eval.util.template import texts_in
from ai_eval.util.values import quote_briefly, text_of

_KNOWN_KEYS = "description vars assert options metadata threshold prompts providers".split()
_KNOWN_OPTIONS = (
    "provider rubricPrompt prefix suffix transform disableVarExpansion disableDefaultAsserts runSerially "
    "disableConversationVar"
).split()
# A test with one of these is left out, because our checks would see a different output than promptfoo's.
_OUTPUT_CHANGING_KEYS = ("provider", "providerOutput")
_OUTPUT_CHANGING_OPTIONS = ("postprocess", "transformVars")
_METHODS_WITH_PARTIAL_SCORES = ("similarity", "llm-judge")
_METHODS_THAT_READ_FENCES = ("json_schema", "object_exact_match")
_ENVIRONMENT_TAG = re.compile(r"\{\{\s*env[.[][^{}]{1,80}\}\}")
_NON_EMPTY_CHECK = {"method": "regex", "value": r"\S", "key": "answered"}
AFFIXES = ("prefix", "suffix")
"""The options whose text goes around the prompt. A case holds them as `__prefix` and `__suffix`."""
ORIGINALS = ("__not_text", "__unset")
"""The keys of an input that hold the vars which were not text, and the names of those that were missing."""


def translate_tests(
    tests: list[ConfigNode], prompt_variables: list[str], reader: ConfigReader
) -> list[tuple[ConfigNode, dict[str, Any]]]:
    """Returns each case beside its test. Its input has a text for every variable of the prompts."""
    ids = UniqueNames()
    cases: list[tuple[ConfigNode, dict[str, Any]]] = []
    for test in tests:
        description = text_of(test.get("description") or "")
        options = test.mapping("options")
        with reader.translating(f"the test {quote_briefly(description or test['vars'], 60)}", test.place):
            _check_keys(test, options, reader)
            affixes = {f"__{key}": options.get(key) for key in AFFIXES}
            for values in expand_variables(test, reader, cases_so_far=len(cases)):
                texts = {name: text_of_variable(name, values | affixes, reader) for name in prompt_variables}
                scoring = _translate_scoring(test, values, reader)
                for tag in _ENVIRONMENT_TAG.findall("\n".join(texts_in([values, affixes, scoring]))):
                    reader.leave_out(tag, "it is not filled in, and stays in the case as text", test.place)
                title = description or " ".join(map(javascript_text, values.values()))
                case = {
                    "id": ids.from_text(title, default="case"),
                    "name": description.strip() or None,
                    "input": values | texts | _originals(values, texts),
                    "metadata": test["metadata"] or None,
                    "scoring": [finished(check, reader) for check in scoring],
                }
                cases.append((test, {key: value for key, value in case.items() if value is not None}))
    return cases


def _originals(values: dict[str, Any], texts: dict[str, str]) -> dict[str, Any]:
    """Returns what Python code needs to see the vars as they were, where the input holds them as texts."""
    names = [name for name in texts if not name.startswith("__") and "." not in name]
    not_text = {name: values[name] for name in names if not isinstance(values.get(name, ""), str)}
    unset = [name for name in names if name not in values]
    return {key: value for key, value in zip(ORIGINALS, (not_text, unset), strict=True) if value}


def _check_keys(test: ConfigNode, options: ConfigNode, reader: ConfigReader) -> None:
    """Raises `Untranslatable` for a key that changes the test's output, and reports any unknown one."""
    if options.get("transform"):
        transform_function(options["transform"], "options.transform", reader)
    changing = [key for key in _OUTPUT_CHANGING_KEYS if test.get(key)]
    changing += [f"options.{key}" for key in _OUTPUT_CHANGING_OPTIONS if options.get(key)]
    if changing:
        raise Untranslatable(f"its `{changing[0]}` has no equivalent here")
    reader.report_keys(test, _KNOWN_KEYS, ["assertScoringFunction"], "tests")
    reader.leave_out_unknown_keys(reader.drop_transport_keys(options, "options"), _KNOWN_OPTIONS, "options")


def _assertions_of(parent: ConfigNode, reader: ConfigReader) -> Iterator[ConfigNode | None]:
    """Yields the assertions of a test or an `assert-set`, also from files. None stands for one left out."""
    for item in parent.as_list("assert"):
        assertions: list[Any] = [None]
        with reader.translating(f"the assertion {quote_briefly(item)}", parent.place):
            resolved = as_list(reader.resolve(item, parent.place))
            if not all(isinstance(assertion, ConfigNode) for assertion in resolved):
                raise Untranslatable("it is not a mapping")
            assertions = resolved
        yield from assertions


def _is_assert_set(assertion: Any) -> bool:
    return isinstance(assertion, dict) and assertion.get("type") == "assert-set"


def _translate_members(
    parent: ConfigNode, options: ConfigNode, values: dict[str, Any], reader: ConfigReader
) -> list[Check | None]:
    """Returns a check for each assertion of a test or an `assert-set`, or None where it is left out.

    An `assert-set` that passes when all its members do gives `{"members": checks}`.
    """
    checks: list[Check | None] = []
    for assertion in _assertions_of(parent, reader):
        checks.append(None)
        if assertion is None:
            continue
        title = f"the assertion {assertion.get('type')}"
        if assertion.get("value") is not None:
            title += f" {quote_briefly(assertion['value'], 60)}"
        with reader.translating(title, assertion.place):
            if not _is_assert_set(assertion):
                checks[-1] = translate_assertion(assertion, options, values, reader)
            elif _is_assert_set(parent):
                raise Untranslatable("one assert-set can't hold another")
            else:
                checks[-1] = _translate_set(assertion, options, values, reader)
    return checks


def _translate_set(
    assertion: ConfigNode, options: ConfigNode, values: dict[str, Any], reader: ConfigReader
) -> Check:
    members = _translate_members(assertion, options, values, reader)
    threshold = assertion.number("threshold")
    weight = assertion.number("weight")
    # Unlike an assertion, a set with a weight of 0 can still fail its test.
    if weight is not None and weight <= 0:
        raise Untranslatable("its `weight` is not above 0")
    passes_when_all_do = _needs_only_passes(threshold, members)
    if (
        threshold == 1
        and not passes_when_all_do
        and not any(each and "assertion" in each for each in members)
    ):
        message = "an assert-set with a `threshold` of 1 now needs each member to pass, and not to score 1"
        reader.note(message, assertion.place)
        passes_when_all_do = True
    if passes_when_all_do:
        check: Check = {"members": members}
    else:
        check = _weigh(members, threshold)
    if assertion.get("metric"):
        check["key"] = text_of(assertion["metric"])
    return check if weight is None else check | {"weight": weight}


def _needs_only_passes(threshold: float | None, checks: list[Check | None]) -> bool:
    """Returns whether the threshold is met when all checks pass, and missed when even the lightest fails."""
    if threshold is None:
        return True
    weights = []
    for check in checks:
        if check is None or "members" in check:
            return False
        if "assertion" in check or check["method"] in _METHODS_WITH_PARTIAL_SCORES:
            return False
        if check.get("weight", 1):
            weights.append(check.get("weight", 1))
    return bool(weights) and threshold <= 1 and is_below(1 - min(weights) / sum(weights), threshold)


def _weigh(checks: list[Check | None], threshold: float | None) -> Check:
    """Returns one check of the weighted mean of the checks' scores, or raises `Untranslatable`."""
    members = []
    for check in checks:
        if check is None:
            raise Untranslatable("one of the scores that it weighs is left out")
        if "members" in check:
            check = _weigh(check["members"], None) | {"weight": check.get("weight", 1)}
        members.append(check)
    return weighted(members, threshold)


def _flattened(checks: list[Check | None]) -> list[Check]:
    return [member for check in checks if check for member in check.get("members", [check]) if member]


def _translate_scoring(test: ConfigNode, values: dict[str, Any], reader: ConfigReader) -> list[Check]:
    """Returns the `scoring` list of the case that has these values for the test's vars."""
    members = _translate_members(test, test.mapping("options"), values, reader)
    checks = _flattened(members)
    threshold = test.number("threshold")
    if checks and not _needs_only_passes(threshold, members):
        try:
            checks = [_weigh(members, threshold)]
        except Untranslatable as error:
            why = f"{error}, so the case passes when each of its checks does"
            reader.leave_out(f"the test's threshold of {threshold:g}", why, test.place)
    reader.has_python_assertions |= any("assertion" in check for check in checks)
    # A check with a weight of 0 can't fail its case.
    if deciding_checks := [check for check in checks if check.get("weight", 1)]:
        return checks + _checks_against_fences(test, deciding_checks, reader)
    if any(member is None or None in member.get("members", ()) for member in members):
        raise Untranslatable("none of its assertions is left")
    message = "a test with no assertion that can fail it now passes with any answer that is not empty"
    reader.note(message, test.place, "Give it a real check.")
    return [*checks, _NON_EMPTY_CHECK]


def _checks_against_fences(
    test: ConfigNode, checks: list[dict[str, Any]], reader: ConfigReader
) -> list[dict[str, Any]]:
    """Returns an `is_json` check if the case needs one to fail JSON that is inside a Markdown fence.

    Our other methods for JSON look inside a fence, and promptfoo's do not.
    """
    lenient = [check for check in checks if check["method"] in _METHODS_THAT_READ_FENCES]
    if any("negate" in check for check in lenient):
        reader.note("a negated check of JSON now also fails such JSON inside a Markdown fence", test.place)
    if any("negate" not in check for check in lenient):
        return [{"method": "is_json"}]
    return []
