"""Tells whether a trial's usage and path are known in full. A method that needs either errors if not."""

from dataclasses import dataclass

from ai_eval.core.errors import CallError
from ai_eval.core.unseen import Escape, UnseenCalls
from ai_eval.trial.spans import ModelCallSpan, Role, Span
from ai_eval.trial.state import TrialState, current_trial
from ai_eval.trial.steps import derive_steps
from ai_eval.trial.unseen import EscapeSpan

_CAUSES = {
    Escape.THREAD: "a model was called from a thread that several trials may share",
    Escape.PROCESS: "the subject ran a child process, where no model call can be seen",
    Escape.FUNCTION: "no model call was seen inside a `recorded` function",
}
_UNKNOWN_PATH = (
    "so its path is unknown; report it with trial.step(...), with the answer if no tool was called"
)


@dataclass(slots=True, eq=False)
class StoredCallsSpan(Span):
    """Stands for the subject's calls in a trial that is graded again."""

    unseen: UnseenCalls | None
    unstated_tokens: bool


def unseen_calls(trial: TrialState) -> UnseenCalls | None:
    """Returns where calls may have escaped to, if there is any sign of that."""
    if stored := _stored_calls(trial):
        return stored.unseen
    spans = [span for span in trial.spans if not span.during.was_retried]
    signs = {span.where for span in spans if isinstance(span, EscapeSpan)}
    where = next((escape for escape in Escape if escape in signs), None)
    if where is None:
        return None
    steps = trial.steps
    subject_spans = [span for span in spans if span.role is Role.SUBJECT]
    # A process is taken for a tool if the model asked for one. It is also where the subject has LangChain or
    # `recorded` make its calls: the first release graded such a subject by those calls alone.
    is_tool = any(step.tool for step in steps) or any(span.during.has_wrapped_call for span in subject_spans)
    hides_calls = where is Escape.THREAD or (where is Escape.PROCESS and not is_tool)
    has_own_steps = bool(steps) and steps != derive_steps(subject_spans, None)
    return UnseenCalls(
        where,
        hides_usage=hides_calls and not trial.stated_usage,
        hides_path=not has_own_steps and (hides_calls or not (steps or _has_readable_call(trial))),
    )


def _stored_calls(trial: TrialState) -> StoredCallsSpan | None:
    return next((span for span in trial.spans if isinstance(span, StoredCallsSpan)), None)


def _has_readable_call(trial: TrialState) -> bool:
    """Returns whether the subject made a call in which a request for a tool would have shown."""
    if _stored_calls(trial):
        return trial.usage is not None
    calls = [span for span in trial.spans if isinstance(span, ModelCallSpan) and span.role is Role.SUBJECT]
    if any(call.messages for call in calls):
        return True
    if any(isinstance(span, EscapeSpan) and span.role is Role.SUBJECT for span in trial.spans):
        return False
    # A `recorded` function defers to the wire, and its own result shows nothing of what happened within it.
    return any(call.usage and not call.defers_to_wire for call in calls)


def require_whole_usage() -> None:
    """Raises `CallError` if the current trial's subject may have used more than its usage says."""
    trial = current_trial.get()
    unseen = unseen_calls(trial) if trial else None
    if unseen and unseen.hides_usage:
        raise CallError(
            f"{_CAUSES[unseen.where]}, so its usage is unknown; state it with trial.set_usage(...)"
        )


def has_unstated_tokens(trial: TrialState) -> bool:
    """Returns whether one of the subject's calls was answered with no count of its tokens."""
    if stored := _stored_calls(trial):
        return stored.unstated_tokens
    if trial.stated_usage:
        return False
    for call in trial.calls_by(Role.SUBJECT):
        lacks_tokens = call.is_on_wire and call.usage and not call.usage.tokens
        if lacks_tokens and any(message.answer or message.tool_requests for message in call.messages):
            return True
    return False


def require_all_tokens() -> None:
    """Raises `CallError` if the tokens of one of the current trial's replies are unknown."""
    trial = current_trial.get()
    if trial and has_unstated_tokens(trial):
        raise CallError(
            "a reply did not state its tokens; for a stream in OpenAI's format, ask for them with "
            'stream_options={"include_usage": True}, or use trial.set_usage(...)'
        )


def require_whole_path() -> None:
    """Raises `CallError` unless the current trial's steps hold every tool that its subject called."""
    trial = current_trial.get()
    assert trial
    unseen = unseen_calls(trial)
    if unseen and unseen.hides_path:
        raise CallError(f"{_CAUSES[unseen.where]}, {_UNKNOWN_PATH}")
    if not trial.steps and not _has_readable_call(trial):
        raise CallError(f"the subject reported no step, and no model call was seen, {_UNKNOWN_PATH}")
