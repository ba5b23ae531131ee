"""A subject's steps: how they are derived where it reported none, and which one was graded best."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ai_eval.core.findings import is_below
from ai_eval.core.trial import Grade, Step, Trial
from ai_eval.replies.langchain import read_message
from ai_eval.replies.openai_chat import read_tool_requests
from ai_eval.replies.reply import ModelReply
from ai_eval.trial.spans import ModelCallSpan, Span, ToolCallSpan
from ai_eval.util.values import is_message

_ToolResult = tuple[Any, Any]
"""The id of a tool request, and what the tool returned."""


def derive_steps(spans: Iterable[Span], output: Any) -> list[Step]:
    """Returns the steps in the subject's model and tool calls or, failing that, in its output."""
    events: list[ModelReply | _ToolResult] = []
    for span in spans:
        if isinstance(span, ModelCallSpan) and not _is_told_by_outer_call(span):
            events += span.messages
        elif isinstance(span, ToolCallSpan):
            events.append((span.id, span.result))
    # A single reply that asks for no tool is an answer, and not a path to one.
    asks_for_tool = any(isinstance(event, ModelReply) and event.tool_requests for event in events)
    if len(events) > 1 or asks_for_tool:
        return _steps_of(events)
    return _steps_of(_events_in_output(output))


def _is_told_by_outer_call(call: ModelCallSpan) -> bool:
    """Returns whether a call around this one has messages, which would be the same ones again."""
    outer = call.parent
    while outer and not outer.messages:
        outer = outer.parent
    return outer is not None


def _steps_of(events: Iterable[ModelReply | _ToolResult]) -> list[Step]:
    steps: list[Step] = []
    step_by_request_id: dict[Any, Step] = {}
    for event in events:
        if isinstance(event, ModelReply):
            if text := event.answer or event.refusal:
                steps.append(Step(text))
            for request in event.tool_requests:
                step = Step(tool=request.name, args=request.args)
                steps.append(step)
                step_by_request_id[request.id] = step
        else:
            request_id, result = event
            if request_id in step_by_request_id:
                step_by_request_id[request_id].result = result
    return steps


def _events_in_output(output: Any) -> list[ModelReply | _ToolResult]:
    """Reads the output of our `chat` subject, or an agent's messages since the user's last one."""
    if type(output) is dict and output.keys() == {"content", "tool_calls"}:
        return [ModelReply(tool_requests=read_tool_requests(output))]
    messages = output.get("messages") if isinstance(output, dict) else output
    if not isinstance(messages, list) or not all(map(is_message, messages)):
        return []
    events: list[ModelReply | _ToolResult] = []
    for message in messages:
        if message.type == "human":
            events.clear()
        elif hasattr(message, "tool_call_id"):
            events.append((message.tool_call_id, message.content))
        else:
            events.append(read_message(message))
    return events


class Peak(Struct, frozen=True):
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
