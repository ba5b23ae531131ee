"""A subject's path: its steps, as read from chat messages, and how they were graded."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ai_eval.core.results import Grade, Step, Trial, is_below
from ai_eval.util.values import is_message, text_of


def steps_in(seen: Sequence[Any], output: Any) -> list[Step]:
    """From the LangChain messages that were `seen` during the call, else from those in its output."""
    if len(seen) > 1 or (seen and getattr(seen[0], "tool_calls", None)):
        return _of_messages(seen)
    if type(output) is dict and output.keys() == {"content", "tool_calls"}:  # as `chat` gives it
        calls = output["tool_calls"] if type(output["tool_calls"]) is list else ()
        return [_of_call(each) for each in calls if type(each) is dict]
    messages = output.get("messages") if isinstance(output, dict) else output
    if not isinstance(messages, list) or not messages or not all(map(is_message, messages)):
        return []
    asked = max((index for index, each in enumerate(messages) if each.type == "human"), default=-1)
    return _of_messages(messages[asked + 1 :])


def _of_call(call: dict[str, Any]) -> Step:
    """In LangChain's shape, or in OpenAI's."""
    if not isinstance(function := call.get("function"), dict):
        return Step(tool=str(call.get("name")), args=call.get("args"))
    args: Any = function.get("arguments")
    with suppress(ValueError, TypeError, RecursionError):
        args = json.loads(args)
    return Step(tool=str(function.get("name")), args=args)


def _of_messages(messages: Iterable[Any]) -> list[Step]:
    steps: list[Step] = []
    by_id: dict[Any, Step] = {}
    for message in messages:
        if hasattr(message, "tool_call_id"):
            by_id.get(message.tool_call_id, Step()).result = message.content
            continue
        if text := text_of(message):
            steps.append(Step(text))
        for call in getattr(message, "tool_calls", ()):
            steps.append(step := _of_call(call))
            by_id[call.get("id")] = step
    return steps


@dataclass(frozen=True)
class Peak:
    """The first of a trial's best steps on one metric. `step` counts from 1; None is the final output."""

    final: float
    best: float
    step: int | None

    @property
    def was_lost(self) -> bool:
        return is_below(self.final, self.best)

    def output_of(self, trial: Trial) -> Any:
        if self.step is None:
            return trial.output
        return trial.steps[self.step - 1].output if self.step <= len(trial.steps) else None


def peak_of(grade: Grade) -> Peak | None:
    graded = [(number, each) for number, each in enumerate(grade.steps, 1) if each is not None]
    if not graded or grade.grade is None or grade.error:
        return None
    step, best = max([*graded, (None, grade.grade)], key=lambda each: each[1])
    return Peak(grade.grade, best, step)
