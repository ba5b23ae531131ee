"""A subject's steps: how they are derived where it reported none, and which one was graded best."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ai_eval.core.results import Grade, Step, Trial, is_below
from ai_eval.trial.spans import ModelCallSpan, ModelMessage, Span, ToolCallSpan, ToolRequest
from ai_eval.util.values import is_message, text_of

_ToolResult = tuple[Any, Any]
"""The id of a tool request, and what the tool returned."""


def derive_steps(spans: Iterable[Span], output: Any) -> list[Step]:
    """Returns the steps in the subject's model and tool calls or, failing that, in its output."""
    events: list[ModelMessage | _ToolResult] = []
    for span in spans:
        if isinstance(span, ModelCallSpan) and not _is_told_by_outer_call(span):
            events += span.messages
        elif isinstance(span, ToolCallSpan):
            events.append((span.id, span.result))
    # A single reply that asks for no tool is an answer, and not a path to one.
    asks_for_tool = any(isinstance(event, ModelMessage) and event.tool_requests for event in events)
    if len(events) > 1 or asks_for_tool:
        return _steps_of(events)
    return _steps_of(_events_in_output(output))


def _is_told_by_outer_call(call: ModelCallSpan) -> bool:
    """Returns whether a call around this one has messages, which would be the same ones again."""
    outer = call.parent
    while outer and not outer.messages:
        outer = outer.parent
    return outer is not None


def _steps_of(events: Iterable[ModelMessage | _ToolResult]) -> list[Step]:
    steps: list[Step] = []
    step_by_request_id: dict[Any, Step] = {}
    for event in events:
        if isinstance(event, ModelMessage):
            if event.text:
                steps.append(Step(event.text))
            for request in event.tool_requests:
                step = Step(tool=request.name, args=request.args)
                steps.append(step)
                step_by_request_id[request.id] = step
        else:
            request_id, result = event
            if request_id in step_by_request_id:
                step_by_request_id[request_id].result = result
    return steps


def _events_in_output(output: Any) -> list[ModelMessage | _ToolResult]:
    """Reads the output of our `chat` subject, or an agent's messages since the user's last one."""
    if type(output) is dict and output.keys() == {"content", "tool_calls"}:
        if type(output["tool_calls"]) is not list:
            return []
        calls = [{**call, "id": None} for call in output["tool_calls"] if type(call) is dict]
        return [ModelMessage("", [read_tool_request(call) for call in calls])]
    messages = output.get("messages") if isinstance(output, dict) else output
    if not isinstance(messages, list) or not all(map(is_message, messages)):
        return []
    events: list[ModelMessage | _ToolResult] = []
    for message in messages:
        if message.type == "human":
            events.clear()
        elif hasattr(message, "tool_call_id"):
            events.append((message.tool_call_id, message.content))
        else:
            events.append(read_message(message))
    return events


def read_message(message: Any) -> ModelMessage:
    """Reads a message object that has `text` and `tool_calls`, as LangChain's have."""
    requests = [read_tool_request(call) for call in getattr(message, "tool_calls", ())]
    return ModelMessage(text_of(message), requests)


def read_tool_request(call: dict[str, Any]) -> ToolRequest:
    """Reads a tool call in LangChain's shape or in OpenAI's."""
    function = call.get("function")
    if not isinstance(function, dict):
        return ToolRequest(str(call.get("name")), call.get("args"), call.get("id"))
    args: Any = function.get("arguments")
    with suppress(ValueError, TypeError, RecursionError):
        args = json.loads(args)
    return ToolRequest(str(function.get("name")), args, call.get("id"))


@dataclass(frozen=True)
class Peak:
    """The first of a trial's best steps on one metric. `step` counts from 1; None is the final output."""

    final: float
    best: float
    step: int | None

    @property
    def was_lost(self) -> bool:
        """Whether the final output is worse than the best step."""
        return is_below(self.final, self.best)

    def output_of(self, trial: Trial) -> Any:
        """Returns the trial's output at its best step."""
        if self.step is None:
            return trial.output
        return trial.steps[self.step - 1].output if self.step <= len(trial.steps) else None


def peak_of(grade: Grade) -> Peak | None:
    """Returns the best step by this grade's metric, or None if no step was graded."""
    graded = [(number, value) for number, value in enumerate(grade.steps, 1) if value is not None]
    if not graded or grade.grade is None or grade.error:
        return None
    step, best = max([*graded, (None, grade.grade)], key=lambda numbered: numbered[1])
    return Peak(grade.grade, best, step)
