"""promptfoo's tests as cases."""

from collections.abc import Iterator
from typing import Any

from ai_eval.core.results import is_below
from ai_eval.importers.promptfoo.assertions import entry_for
from ai_eval.importers.promptfoo.source import Entry, Source, Untranslatable
from ai_eval.importers.promptfoo.templates import lookup, shown
from ai_eval.importers.promptfoo.tests import combinations
from ai_eval.importers.writing import Names
from ai_eval.util.values import quote_briefly, text_of

_KEYS = ("description", "vars", "assert", "options", "metadata", "threshold")
_OPTIONS = "provider rubricPrompt prefix suffix disableVarExpansion disableDefaultAsserts runSerially".split()
# With any of these, the checks would be held against another output than in promptfoo.
_OTHER_OUTPUT = "provider providers prompts providerOutput".split()
_OTHER_OUTPUT_OPTIONS = "transform postprocess transformVars".split()
_READ_FENCES = ("json_schema", "object_exact_match")
_ANY_ANSWER = {"method": "regex", "value": r"\S", "key": "answered"}
AFFIXES = ("prefix", "suffix")
"""Options that go around the prompt. A case holds them as `__prefix` and `__suffix`."""


def cases_of(tests: list[Entry], variables: list[str], source: Source) -> list[dict[str, Any]]:
    """Each case's input has a value for all the `variables` that the prompts name."""
    names, cases = Names(), list[dict[str, Any]]()
    for test in tests:
        description, options = text_of(test.get("description") or ""), test.mapping("options")
        with source.attempt(f"the test {quote_briefly(description or test['vars'], 60)}", test.place):
            changing = [key for key in _OTHER_OUTPUT if test.get(key)]
            if changing := changing or [
                f"options.{key}" for key in _OTHER_OUTPUT_OPTIONS if options.get(key)
            ]:
                raise Untranslatable(f"its `{changing[0]}` has no equivalent here")
            source.name_unknown(test, _KEYS)
            source.name_unknown(options, _OPTIONS, "options")
            for values in combinations(test, source, len(cases)):
                known = values | {f"__{key}": options.get(key) for key in AFFIXES}
                scoring = _scoring(test, values, source)
                case = {
                    "id": names.from_text(description or " ".join(map(shown, values.values())), "case"),
                    "name": description.strip() or None,
                    "input": values | {name: shown(lookup(name, known)) for name in variables},
                    "metadata": test["metadata"] or None,
                    "scoring": scoring,
                }
                cases.append({key: value for key, value in case.items() if value is not None})
    return cases


def _assertions(parent: Entry, source: Source) -> Iterator[Entry]:
    """An `assert-set` with no threshold passes when all its members do, so they can stand alone."""
    for given in parent.listed("assert"):
        title, place = (
            (given.get("type"), given.place)
            if isinstance(given, Entry)
            else (quote_briefly(given), parent.place)
        )
        with source.attempt(f"the assertion {title}", place):
            loaded = source.content(given, parent.place)
            for each in loaded if isinstance(loaded, list) else [loaded]:
                if not isinstance(each, Entry):
                    raise Untranslatable("it is not a mapping")
                if each.get("type") != "assert-set":
                    yield each
                elif each.get("threshold") not in (None, 1) or each.get("weight") == 0:
                    raise Untranslatable("it passes with only a part of its members, and a case can't")
                elif parent.get("type") == "assert-set":
                    raise Untranslatable("one assert-set can't hold another")
                else:
                    yield from _assertions(each, source)


def _scoring(test: Entry, values: dict[str, Any], source: Source) -> list[dict[str, Any]]:
    entries = []
    assertions = list(_assertions(test, source))
    for each in assertions:
        value = f" {quote_briefly(each['value'], 60)}" if each.get("value") is not None else ""
        with source.attempt(f"the assertion {each.get('type')}{value}", each.place):
            entries.append(entry_for(each, test.mapping("options"), values, source))
    if any(entry.get("weight", 1) for entry in entries):
        _compare_threshold(test, entries, source)
        return entries + _against_fences(test, entries, source)
    if test["assert"] and (not assertions or any(each.get("weight") != 0 for each in assertions)):
        raise Untranslatable("none of its assertions is left")
    message = "a test with no assertion that can fail it now passes with any answer that is not empty"
    source.note(message, test.place, "Give it a real check.")
    return [*entries, _ANY_ANSWER]


def _against_fences(test: Entry, entries: list[dict[str, Any]], source: Source) -> list[dict[str, Any]]:
    """Our methods for JSON look inside a Markdown fence, and promptfoo's do not."""
    lenient = [each for each in entries if each["method"] in _READ_FENCES and each.get("weight", 1)]
    if any("negate" in each for each in lenient):
        source.note("a negated check of JSON now also fails such JSON inside a Markdown fence", test.place)
    return [{"method": "is_json"}] if any("negate" not in each for each in lenient) else []


def _compare_threshold(test: Entry, entries: list[dict[str, Any]], source: Source) -> None:
    """A case passes when all its checks do. That is what a threshold asks, if no check can be spared."""
    if (threshold := test.number("threshold")) is None:
        return
    weights = [weight for entry in entries if (weight := entry.get("weight", 1))]
    has_partial_scores = any(entry["method"] in ("similarity", "llm-judge") for entry in entries) or any(
        isinstance(each, dict) and each.get("type") == "assert-set" for each in test["assert"]
    )
    if has_partial_scores or threshold > 1 or not is_below(1 - min(weights) / sum(weights), threshold):
        why = "a case has no threshold of its own, so it passes when each of its checks does"
        source.leave_out(f"the test's threshold of {threshold:g}", why, test.place)
