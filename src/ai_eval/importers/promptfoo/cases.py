"""Translates promptfoo's tests to cases."""

from collections.abc import Iterator
from typing import Any

from ai_eval.core.findings import is_below
from ai_eval.importers.promptfoo.assertions import translate_assertion
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.templates import javascript_text, lookup
from ai_eval.importers.promptfoo.tests import expand_variables
from ai_eval.importers.writing import UniqueNames
from ai_eval.util.values import quote_briefly, text_of

_KNOWN_KEYS = ("description", "vars", "assert", "options", "metadata", "threshold")
_KNOWN_OPTIONS = (
    "provider rubricPrompt prefix suffix disableVarExpansion disableDefaultAsserts runSerially"
).split()
# A test with one of these is left out, because our checks would see a different output than promptfoo's.
_OUTPUT_CHANGING_KEYS = ("provider", "providers", "prompts", "providerOutput")
_OUTPUT_CHANGING_OPTIONS = ("transform", "postprocess", "transformVars")
_METHODS_THAT_READ_FENCES = ("json_schema", "object_exact_match")
_NON_EMPTY_CHECK = {"method": "regex", "value": r"\S", "key": "answered"}
AFFIXES = ("prefix", "suffix")
"""The options whose text goes around the prompt. A case holds them as `__prefix` and `__suffix`."""


def translate_tests(
    tests: list[ConfigNode], prompt_variables: list[str], reader: ConfigReader
) -> list[dict[str, Any]]:
    """Returns the cases for the tests. Each case's input has a value for every variable of the prompts."""
    ids = UniqueNames()
    cases: list[dict[str, Any]] = []
    for test in tests:
        description = text_of(test.get("description") or "")
        options = test.mapping("options")
        with reader.translating(f"the test {quote_briefly(description or test['vars'], 60)}", test.place):
            _refuse_changed_output(test, options)
            reader.leave_out_unknown_keys(test, _KNOWN_KEYS)
            reader.leave_out_unknown_keys(options, _KNOWN_OPTIONS, "options")
            affixes = {f"__{key}": options.get(key) for key in AFFIXES}
            for values in expand_variables(test, reader, cases_so_far=len(cases)):
                scoring = _translate_scoring(test, values, reader)
                available = values | affixes
                prompt_values = {name: javascript_text(lookup(name, available)) for name in prompt_variables}
                title = description or " ".join(map(javascript_text, values.values()))
                case = {
                    "id": ids.from_text(title, default="case"),
                    "name": description.strip() or None,
                    "input": values | prompt_values,
                    "metadata": test["metadata"] or None,
                    "scoring": scoring,
                }
                cases.append({key: value for key, value in case.items() if value is not None})
    return cases


def _refuse_changed_output(test: ConfigNode, options: ConfigNode) -> None:
    for key in _OUTPUT_CHANGING_KEYS:
        if test.get(key):
            raise Untranslatable(f"its `{key}` has no equivalent here")
    for key in _OUTPUT_CHANGING_OPTIONS:
        if options.get(key):
            raise Untranslatable(f"its `options.{key}` has no equivalent here")


def _flatten_assertions(parent: ConfigNode, reader: ConfigReader) -> Iterator[ConfigNode]:
    """Yields the assertions of a test or an `assert-set`, including those in the files that it names.

    An `assert-set` with no threshold passes when all its members do, so it is replaced by its members.
    """
    for item in parent.as_list("assert"):
        title = item.get("type") if isinstance(item, ConfigNode) else quote_briefly(item)
        place = item.place if isinstance(item, ConfigNode) else parent.place
        with reader.translating(f"the assertion {title}", place):
            for assertion in as_list(reader.resolve(item, parent.place)):
                if not isinstance(assertion, ConfigNode):
                    raise Untranslatable("it is not a mapping")
                if not _is_assert_set(assertion):
                    yield assertion
                elif assertion.get("threshold") not in (None, 1) or assertion.get("weight") == 0:
                    raise Untranslatable("it passes with only a part of its members, and a case can't")
                elif _is_assert_set(parent):
                    raise Untranslatable("one assert-set can't hold another")
                else:
                    yield from _flatten_assertions(assertion, reader)


def _is_assert_set(assertion: Any) -> bool:
    return isinstance(assertion, dict) and assertion.get("type") == "assert-set"


def _translate_scoring(
    test: ConfigNode, values: dict[str, Any], reader: ConfigReader
) -> list[dict[str, Any]]:
    """Returns the `scoring` list of the case that has these values for the test's vars."""
    checks = []
    assertions = list(_flatten_assertions(test, reader))
    for assertion in assertions:
        title = f"the assertion {assertion.get('type')}"
        if assertion.get("value") is not None:
            title += f" {quote_briefly(assertion['value'], 60)}"
        with reader.translating(title, assertion.place):
            checks.append(translate_assertion(assertion, test.mapping("options"), values, reader))
    # A check with a weight of 0 can't fail its case.
    if deciding_checks := [check for check in checks if check.get("weight", 1)]:
        _report_lost_threshold(test, checks, reader)
        return checks + _checks_against_fences(test, deciding_checks, reader)
    none_could_be_read = test["assert"] and not assertions
    if none_could_be_read or any(assertion.get("weight") != 0 for assertion in assertions):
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


def _report_lost_threshold(test: ConfigNode, checks: list[dict[str, Any]], reader: ConfigReader) -> None:
    """Records the test's threshold as left out, unless it only demands that every check passes."""
    threshold = test.number("threshold")
    if threshold is None:
        return
    weights = [weight for check in checks if (weight := check.get("weight", 1))]
    has_partial_scores = any(check["method"] in ("similarity", "llm-judge") for check in checks)
    has_assert_set = any(map(_is_assert_set, test["assert"]))
    if has_partial_scores or has_assert_set or not _demands_every_check(threshold, weights):
        why = "a case has no threshold of its own, so it passes when each of its checks does"
        reader.leave_out(f"the test's threshold of {threshold:g}", why, test.place)


def _demands_every_check(threshold: float, weights: list[float]) -> bool:
    """Returns whether the threshold is met when all checks pass, and missed when even the lightest fails."""
    return threshold <= 1 and is_below(1 - min(weights) / sum(weights), threshold)
