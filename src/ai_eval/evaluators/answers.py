"""Picks the answer that a method grades: an agent's last message, and what `extract` matches in it."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.method import refusal
from ai_eval.evaluators.structured import UntypedText, expected_as_json
from ai_eval.evaluators.text import check_pattern, matches, pattern_text
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.conversation import last_message
from ai_eval.util.jsonpath import parse_path
from ai_eval.util.values import quote_briefly, text_of, to_json

EXTRACT_OPTIONS = ("extract", "extract_value")
_READ_TEXT = frozenset(
    "exact_match string_exact_match string_fuzzy_match contains contains_all contains_any regex number "
    "similarity classify".split()
)
_READ_JSON = frozenset("is_json json_match object_exact_match object_fuzzy_match json_schema".split())
_LIST_KEYWORDS = ("items", "prefixItems", "minItems", "maxItems", "contains")
_TAKE_LISTS = ("contains_all", "contains_any")
_STILL_TO_BE_READ = (Iterator, AsyncIterator, Awaitable, Future)
"""Outputs whose text is only their type's name, such as the stream of a reply."""


@dataclass(frozen=True)
class AnswerPicker:
    """Stands between an output and the evaluator that grades it. `method` is empty for a user's function."""

    method: str
    options: Mapping[str, Any]
    extract: Any
    extract_value: Any
    negate: bool
    """Whether the engine will turn the evaluator's result around."""
    timeout: float

    def __post_init__(self) -> None:
        for pattern in (self.extract, self.extract_value):
            if pattern is not None:
                check_pattern(pattern)

    @property
    def patterns(self) -> list[str | None]:
        """The two patterns as text, for the evaluator's digest."""
        return [None if each is None else pattern_text(each) for each in (self.extract, self.extract_value)]

    @property
    def needs_only_the_answer(self) -> bool:
        """Whether the evaluator reads nothing of a conversation but its last message."""
        reads_text = self.method in _READ_TEXT and "path" not in self.options
        return reads_text and last_message(self.options.get("value")) is None

    def around(self, grade: Callable[[EvaluatorContext], Any]) -> Callable[[EvaluatorContext], Any]:
        """Returns a grading function that hands `grade` the answer in place of the whole output."""

        def grade_answer(context: EvaluatorContext) -> Any:
            if self.extract_value is not None:
                context = replace(context, case=self.case_of(context.case))
            if context.output is None and self._needs_an_output(context):
                if not (self.negate and context.trial.steps):  # An agent may act, and say nothing.
                    return self._no_answer("there is no output")
                context = replace(context, output="")
            if isinstance(context.output, _STILL_TO_BE_READ) and self._reads_the_outputs_text:
                kind = type(context.output).__name__
                return self._no_answer(f"the output is an unread {kind}; return what it holds")
            answer = last_message(context.output) if self._reads_last_message(context) else None
            if answer is not None and not answer.strip():
                return self._no_answer("the conversation ends without an answer")
            if self.extract is not None:
                answer = self._picked(self.extract, context.text if answer is None else answer)
                if answer is None:
                    return self._no_answer(f"`extract` finds nothing: /{pattern_text(self.extract)}/")
            return grade(context if answer is None else replace(context, output=answer))

        return grade_answer

    def case_of(self, case: Case[Any, Any]) -> Case[Any, Any]:
        """Returns the case with the answer picked out of its `expected`, unless there is a `value`."""
        has_expected = case.expected is not None and not callable(case.expected)
        if self.extract_value is None or "value" in self.options or not has_expected:
            return case
        return replace(case, expected=self.value_of(case.expected))

    def value_of(self, value: Any) -> Any:
        """Returns what `extract_value` picks out of a value. Raises `EvalError` if that is nothing."""
        if self.extract_value is None:
            return value
        if self.method in _TAKE_LISTS and isinstance(items := expected_as_json(value), list):
            return [self.value_of(text_of(item)) for item in items]
        try:
            picked = self._picked(self.extract_value, text_of(value))
        except CallError as error:
            raise refusal(str(error)) from None
        if picked is None:
            fix = "Correct the pattern, or the expected value."
            raise refusal(f"`extract_value` finds nothing in {quote_briefly(value)}", fix)
        return UntypedText(picked)

    def _picked(self, pattern: Any, text: str) -> str | None:
        """Returns the first group of the last match that is not blank, or all of it if there is no group."""
        for match in reversed(matches(pattern_text(pattern), text, self.timeout)):
            groups = (
                [group for group in match.groups() if group is not None] if match.groups() else [match[0]]
            )
            if groups and groups[0].strip():
                return str(groups[0].strip())
        return None

    @property
    def _reads_the_outputs_text(self) -> bool:
        if self.method in ("llm-judge", "snapshot"):
            return bool(self.options.get("of", "output") == "output")
        return self.extract is not None or self.method in _READ_TEXT or self.method in _READ_JSON

    def _needs_an_output(self, context: EvaluatorContext) -> bool:
        """Returns whether an output of None is a missing answer. Otherwise it is graded as JSON's null."""
        if self.extract is not None:
            return True
        if self.method not in _READ_TEXT and self.method not in _READ_JSON:
            return False
        value = self.options.get("schema", self.options.get("value", context.case.expected))
        names_null = self.method != "is_json" and "null" in text_of(value).lower()
        if self.negate:  # An agent's silence passes, but not a check that forbids null.
            return not (names_null and context.trial.steps)
        return self.method in _READ_TEXT and not names_null  # A JSON method can tell if null will do.

    def _reads_last_message(self, context: EvaluatorContext) -> bool:
        if self.extract is not None:
            return True
        value = self.options.get("value", context.case.expected)
        if self.method in _READ_TEXT and last_message(value) is not None:
            return False  # One conversation is compared with another.
        if self.needs_only_the_answer:
            return True
        reads_json = self.method in _READ_JSON or self.method in _READ_TEXT
        return reads_json and not isinstance(context.output, str) and not self._asks_about_all(context)

    def _asks_about_all(self, context: EvaluatorContext) -> bool:
        """Returns whether a JSON method asks about a whole conversation, as `messages[0]` or `[0]` does."""
        output = context.output
        is_list = isinstance(output, list | tuple)
        state = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
        if not is_list and "messages" not in state:
            return True
        if path := parse_path(self.options.get("path", "$")):
            return str(path[0]).lstrip("-").isdigit() if is_list else path[0] in state
        if "schema" in self.options:
            schema = to_json(self.options["schema"])
            if is_list:
                return "array" in schema.get("type", ()) or not schema.keys().isdisjoint(_LIST_KEYWORDS)
            text = json.dumps(schema)
            return any(json.dumps(text_of(key)) in text for key in state)
        if self.method == "is_json":
            return False
        value = expected_as_json(self.options.get("value", context.case.expected))
        if is_list:
            return isinstance(value, list)
        return isinstance(value, dict) and not value.keys().isdisjoint(state)

    def _no_answer(self, reason: str) -> Score:
        """Returns the result that ends as a fail, negated or not, so that silence is no way to pass."""
        return Score("", self.negate, reason, passed=self.negate)
