"""The record of a trial in progress: one list of spans, from which usage, steps and replies are read."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn, Protocol

from ai_eval.core.errors import CallError
from ai_eval.core.trial import Reply, Step, Usage
from ai_eval.replies.reply import Tokens
from ai_eval.trial.conversation import Conversation
from ai_eval.trial.recordings import Recordings, Request
from ai_eval.trial.retrieval import RetrievalSpan, reported_retrieval
from ai_eval.trial.spans import (
    ModelCallSpan,
    Role,
    Span,
    StepSpan,
    ToolCallSpan,
    Try,
    outermost_calls,
    total_usage,
)
from ai_eval.trial.traffic import Traffic
from ai_eval.util.secrets import Masker
from ai_eval.util.values import safe_copy

MAX_LOG_CHARACTERS = 100_000
MAX_STEPS = 10_000


class Pricing(Protocol):
    """Knows what model calls cost."""

    def prepare(self, name: str, source: str = "") -> None:
        """Gets ready to price a call to this model, which has just begun."""

    def __call__(self, names: Sequence[str], tokens: Tokens, source: str = "") -> float | None:
        """Returns the dollars for a model's tokens, if known. `source` is the call's URL or client class."""


class TrialFolders(Protocol):
    """The folders and processes of one trial, as far as each try needs them. `workdirs` provides this."""

    def renew(self) -> None:
        """Gives the subject a fresh copy of the workdir."""

    def keep_checkpoint(self, step: int, folder: Path | None) -> None:
        """Keeps the files that are in the workdir now, or in another folder, as those of a step."""

    def end_process(self) -> None:
        """Ends the program that the last try started, if it still runs."""


class TrialState:
    """Collects what happens during one trial, from whichever thread or task it happens in."""

    def __init__(self, mask: Masker, price: Pricing, recordings: Recordings, case: str, attempt: int) -> None:
        self.mask = mask
        self.price = price
        self.recordings = recordings
        self.case = case
        self.attempt = attempt
        self.shown_case = case
        """The id that user code sees. For a control, it is that of the case which the control is for."""
        self.variant: str | None = None
        """The name of the suite's variant, which tells apart the trials of one case at the terminal."""
        self.folders: TrialFolders | None = None
        self.spans: list[Span] = []
        """All that happened, in the order in which it began. Any thread may append; none removes."""
        self.current_try = Try(Role.SUBJECT)
        self.traffic = Traffic()
        """How the HTTP requests of the current try went."""
        self.seconds = 0.0
        self.retries = 0
        self.reads_whole_streams = False
        """Set once it has read past the end of a recorded stream. Such streams answer it no more."""
        self.thinking = ""
        """What the model of a `chat` subject thought before it answered."""
        self.conversation: Conversation | None = None
        """That of the subject's latest try, in a suite of conversations."""
        self.fields: dict[str, Any] | None = None
        self.stated_usage: Usage | None = None
        """What the user's code says that the subject used. It takes the place of the calls that we saw."""
        self._kept_request_counts: dict[str, int] = {}
        self._log: deque[str] = deque()
        self._log_length = 0

    # Adding to the record. Model calls are added by `trial.calls`.

    def begin_try(self, role: Role) -> Try:
        self.current_try = Try(role, len(self.spans))
        self.traffic = Traffic()
        return self.current_try

    def discard_try(self, reason: str) -> None:
        """Notes that the current try will be made again, and logs why."""
        self.retries += 1
        self.current_try.was_retried = True
        self.log(f"ai-eval: {reason}\n")

    def add_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.spans.append(StepSpan(self.current_try, step))
            self.current_try.step_count += 1

    def add_tool_result(self, id: Any, result: Any) -> None:
        """Notes what a tool returned for the model's request with this id."""
        self.spans.append(ToolCallSpan(self.current_try, id, result))

    def count_request(self, digest: str) -> int:
        """Counts a request, and returns how often it was made before. Tries that were retried don't count."""
        counts = self.current_try.request_counts
        earlier_in_try = counts.get(digest, 0)
        counts[digest] = earlier_in_try + 1
        return self._kept_request_counts.get(digest, 0) + earlier_in_try

    def keep_replies(self, calls: Iterable[ModelCallSpan]) -> None:
        """Marks the calls' replies to be stored. Each live one learns how much of its wait it shared."""
        busy_until = 0.0
        for call in calls:
            if call.reply is None:
                continue
            call.is_kept = True
            self._kept_request_counts[call.digest] = self._kept_request_counts.get(call.digest, 0) + 1
            if not call.replayed:
                call.reply.overlap = round(min(call.seconds, max(0.0, busy_until - call.started)), 4)
                busy_until = max(busy_until, call.started + call.seconds)

    def refuse(self, message: str, kind: type[CallError] = CallError) -> NoReturn:
        """Raises an error that fails the current try, even if the user's code catches it and carries on."""
        self.current_try.refusal = kind(message)
        raise self.current_try.refusal

    def log(self, text: str) -> None:
        """Adds to the log. Only its end is kept, so that a subject which never stops can't fill memory."""
        self._log.append(text)
        self._log_length += len(text)
        while self._log_length > MAX_LOG_CHARACTERS and len(self._log) > 2:
            self._log_length -= len(self._log.popleft())

    # Reading the record.

    @property
    def logs(self) -> str:
        return "".join(self._log)

    @property
    def spans_of_try(self) -> list[Span]:
        """The spans of the current try."""
        return self.spans[self.current_try.first_span :]

    @property
    def recordable_calls_of_try(self) -> list[ModelCallSpan]:
        return [call for call in outermost_calls(self.spans_of_try) if call.request is not None]

    @property
    def has_failed_call(self) -> bool:
        """Whether a model call of the current try was refused, or got no reply."""
        if self.current_try.refusal:
            return True
        return any(call.reply is None for call in self.recordable_calls_of_try)

    @property
    def reply_cut_off(self) -> bool:
        """Whether the last reply of the current try ended at the limit of tokens."""
        answered = [call for call in outermost_calls(self.spans_of_try) if call.usage]
        return bool(answered) and answered[-1].cut_off

    def calls_by(self, role: Role) -> list[ModelCallSpan]:
        """Returns the role's model calls. Those of a try that was retried were paid for, so they count."""
        return [call for call in outermost_calls(self.spans) if call.role is role]

    @property
    def usage(self) -> Usage | None:
        """What the subject used."""
        return self.stated_usage or total_usage(self.calls_by(Role.SUBJECT))

    @property
    def judge_usage(self) -> Usage | None:
        """What the evaluators used."""
        return total_usage(self.calls_by(Role.EVALUATOR))

    @property
    def live_usage(self) -> Usage:
        """What the calls that no recording answered used, in all roles."""
        return total_usage(call for call in outermost_calls(self.spans) if not call.replayed) or Usage()

    @property
    def paid(self) -> Usage | None:
        """What was paid for, if a recording answered any call. None means that all calls were paid for."""
        if not any(call.replayed and call.usage for call in outermost_calls(self.spans)):
            return None
        if self.stated_usage and total_usage(self.calls_by(Role.SUBJECT)) is None:
            return self.live_usage + self.stated_usage  # Calls that we can't see were live.
        return self.live_usage

    @property
    def served(self) -> set[str]:
        """The models that answered the subject."""
        return {call.served for call in self.calls_by(Role.SUBJECT) if call.served}

    @property
    def steps(self) -> list[Step]:
        """The steps of the subject's last try."""
        return [
            span.step for span in self.spans if isinstance(span, StepSpan) and not span.during.was_retried
        ]

    @property
    def kept_replies(self) -> list[tuple[Request, Reply]]:
        """The replies to store, each with its request."""
        return [
            (call.request, call.reply)
            for call in outermost_calls(self.spans)
            if call.is_kept and call.request is not None and call.reply
        ]


current_trial: ContextVar[TrialState | None] = ContextVar("ai_eval_trial", default=None)
"""The trial that the running code belongs to, if any."""


def current_conversation() -> Conversation:
    """Returns the conversation that the running code is a part of. Raises `CallError` if there is none."""
    trial = current_trial.get()
    if trial is None or trial.conversation is None:
        raise CallError("the trial held no conversation. Give the suite `conversation: true`")
    return trial.conversation


class TrialContext:
    """What a task or an evaluator gets when it names `trial`."""

    __slots__ = ("_state",)

    def __init__(self, state: TrialState) -> None:
        self._state = state

    @property
    def id(self) -> str:
        """The case's id."""
        return self._state.shown_case

    @property
    def attempt(self) -> int:
        """Which trial of the case this is, from 1."""
        return self._state.attempt

    @property
    def seconds(self) -> float:
        """How long the subject took; 0 until it has answered."""
        return self._state.seconds

    @property
    def usage(self) -> Usage | None:
        """The subject's model calls, tokens and cost, if any were seen."""
        return self._state.usage

    @property
    def steps(self) -> list[Step]:
        """The subject's steps, each with its `output`, `tool`, `args` and `result`."""
        return [safe_copy(step) for step in self._state.steps]

    def step(
        self,
        output: Any = None,
        *,
        tool: str | None = None,
        args: Any = None,
        result: Any = None,
        files: bool | str | Path = False,
    ) -> None:
        """Reports a step of the subject: its answer so far, a tool that it called, or both.

        With `files=True` the step keeps the workdir's files as they are now. `files` may also name a folder
        that holds a copy of them.
        """
        current_try = self._state.current_try
        if current_try.role is not Role.SUBJECT:
            raise CallError("only the subject can report a step")
        if current_try.step_count >= MAX_STEPS:
            raise CallError(f"it reported more than the limit of {MAX_STEPS:,} steps")
        if not isinstance(tool, str | None):
            raise CallError("a step's `tool` is the tool's name")
        if files:
            if self._state.folders is None:
                raise CallError("a step can keep `files` only if the task names `workdir`")
            folder = None if files is True else Path(files)
            self._state.folders.keep_checkpoint(len(self._state.steps) + 1, folder)
        self._state.add_steps([Step(safe_copy(output), tool, safe_copy(args), safe_copy(result))])

    def retrieved(self, documents: Iterable[Any]) -> None:
        """Reports the result of a search, best first: mappings with `id` and `text`, or bare ids."""
        current_try = self._state.current_try
        if current_try.role is not Role.SUBJECT:
            raise CallError("only the subject can report what it retrieved")
        self._state.spans.append(RetrievalSpan(current_try, reported_retrieval(documents)))

    def set_fields(self, fields: dict[str, Any] | None = None, /, **named: Any) -> None:
        """Attaches values to the stored trial. The last call wins."""
        self._state.fields = {**(fields or {}), **named}

    def set_usage(
        self,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
        calls: int = 1,
        model: str | None = None,
    ) -> None:
        """States what the subject used, where we can't see its calls. The last call wins.

        Without a `cost`, it is worked out from the price of `model`.
        """
        amounts = (calls, input_tokens, output_tokens, cost or 0)
        if not all(math.isfinite(amount) and 0 <= amount < 1e12 for amount in amounts):
            raise ValueError("tokens, calls and cost must be numbers of 0 or more")
        dollars = None if cost is None else float(cost)
        if dollars is None and model:
            dollars = self._state.price([model], Tokens(int(input_tokens), int(output_tokens)))
        self._state.stated_usage = Usage(int(calls), int(input_tokens), int(output_tokens), dollars)
