"""How a model call enters a trial's record, where it is counted, kept, or answered from a recording.

A source of model calls, such as a wrapper around a client, needs only this module:

1. If `current_trial.get()` is None, it passes the call on untouched.
2. It makes a `ModelCall` from the request and a `Codec` for that client's replies.
3. It calls `make`, `amake`, `stream` or `astream` with a function that makes the live call. If none of them
   fits, it returns `replay()` when `is_replayed`; otherwise it makes the call within `running()`, and gives
   the result to `finish`, from any thread.

What a tool returned goes to `TrialState.add_tool_result`.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from msgspec import Struct

from ai_eval.core.errors import FailedAnswerError, TransientError
from ai_eval.core.failures import FILTERED
from ai_eval.core.trial import Reply, Usage
from ai_eval.replies.reply import Ending, ModelReply, Tokens
from ai_eval.trial.call_styles import CallStyles
from ai_eval.trial.conversation import without_thread_ids
from ai_eval.trial.lookup import find_reply, note_volatile_text, refuse_miss
from ai_eval.trial.recordings import API, Request, request_digest, url_of
from ai_eval.trial.spans import ModelCallSpan, Role, total_usage
from ai_eval.trial.state import TrialState, current_trial
from ai_eval.util.values import strings_in, to_json

_FILTERED_CALL = {"$raised": "content_filter"}
"""What is stored in place of the result of a call that raised a content filter's error."""
_running_call: ContextVar[ModelCallSpan | None] = ContextVar("ai_eval_running_call", default=None)
_lock = threading.RLock()


class Codec(Struct, frozen=True):
    """How to read and store what a client's calls return. For a stream, that is the list of its chunks."""

    encode: Callable[[Any], Any]
    """Turns a result into JSON values. For a stream, they are `{"chunks": [...]}`."""
    decode: Callable[[Any], Any]
    """Turns those JSON values into the result again."""
    read: Callable[[Any], ModelReply] | None
    """Reads a result. None if the client never says what a call used, so that its calls can't be counted."""
    gives_steps: bool = False
    """Whether the subject's steps are derived from the text and the tool requests that `read` finds."""
    may_run_locally: bool = False
    """Whether a call that has no `read` counts all the same, at no cost, if no HTTP request is sent in it."""


def is_outermost_call() -> bool:
    """Returns whether a call made now would be in a trial, and not inside another model call."""
    return current_trial.get() is not None and _running_call.get() is None


def digest_once_per_run(code: Any, compute: Callable[[], str]) -> str:
    """Returns the digest of a function or class as it was before any call could change what it reads."""
    trial = current_trial.get()
    assert trial
    digests = trial.recordings.code_digests
    with _lock:
        if code not in digests:
            digests[code] = compute()
        return digests[code]


def add_unrecordable_call(trial: TrialState, reply: ModelReply, source: str = "") -> None:
    """Counts a call that we learn of only when it is over. `source` is as `Pricing` takes it."""
    span = ModelCallSpan(trial.current_try, asked={})
    _note_usage(trial, span, reply, source)
    trial.spans.append(span)


def keep_filtered_call(trial: TrialState) -> None:
    """Gives the try's last call a reply that raises, as a content filter's error in it has ended the try.

    It is for calls that are not seen on the wire. A replay can't raise the client's own class of error, so
    an error that the app has caught must not be kept.
    """
    for call in trial.recordable_calls_of_try[-1:]:
        if call.reply is None and call.defers_to_wire and not trial.traffic.last_failure:
            call.reply = Reply(
                call.digest, dict(_FILTERED_CALL), 0.0, Usage(), judge=call.role is Role.EVALUATOR
            )


def _note_usage(
    trial: TrialState, span: ModelCallSpan, reply: ModelReply, source: str, asked_for: str = ""
) -> None:
    tokens = reply.tokens or Tokens()
    cost = trial.price([name for name in (asked_for, reply.model) if name], tokens, source)
    span.usage = Usage(1, tokens.input, tokens.output, cost)
    span.cut_off = reply.ending is Ending.TOKEN_LIMIT
    if reply.model:
        span.served = f"{reply.model} ({reply.fingerprint})" if reply.fingerprint else reply.model


class ModelCall(CallStyles):
    """One model call of the current trial. Making this adds its span and looks for a recorded reply.

    A call inside another is always live and never stored, as the outer call's reply stands for it. Its
    tokens are the outer call's too, and its messages are used only if the outer call has none of its own.

    A call that `defers_to_wire` is the exception: calls that are seen on the wire within it take its place,
    as they show what was really asked. One that is not `is_reusable` is counted, but never stored.
    """

    def __init__(
        self, request: Request, codec: Codec, *, defers_to_wire: bool = False, is_reusable: bool = True
    ) -> None:
        trial = current_trial.get()
        assert trial
        self._trial = trial
        self._codec = codec
        self._model = str(request.get("model") or "")
        self._source = url_of(request) or str(request.get("class") or "")
        self._earlier_span_count = len(trial.spans)
        self._miss_is_undecided = False
        self._outline = ""
        is_on_wire = API in request
        if url_of(request).startswith(tuple(trial.recordings.live)):
            is_reusable = False
        parent = _running_call.get()
        if parent and is_on_wire and parent.outermost.defers_to_wire:
            parent.outermost.is_withdrawn = True
            parent = None
        if not (parent or is_on_wire):
            request = to_json(request)
        if parent or not is_reusable:
            self._span = ModelCallSpan(parent.during if parent else trial.current_try, parent)
            trial.spans.append(self._span)
            if not is_reusable:
                self._span.outermost.request = None
        else:
            self._begin_outermost(request, defers_to_wire)
        self._span.asked = request
        self._span.is_on_wire = is_on_wire

    def _begin_outermost(self, request: Request, defers_to_wire: bool) -> None:
        trial = self._trial
        if trial.conversation:
            request = to_json(request, without_thread_ids)
        recordings = trial.recordings
        digest = request_digest(request, recordings.volatile)
        span = self._span = ModelCallSpan(
            trial.current_try, request=request, digest=digest, defers_to_wire=defers_to_wire
        )
        with _lock:  # Equal requests must be stored in the order in which they are counted.
            occurrence = trial.count_request(span.digest)
            trial.spans.append(span)
        reply = find_reply(trial, request, digest, occurrence)
        if reply and not (reply.partial and trial.reads_whole_streams):
            span.reply = reply
            span.replayed = True
            if self._codec.read or reply.usage.calls:
                span.usage = reply.usage
                span.served = reply.served
        elif not recordings.explain_miss or (API in request and recordings.predates_wire):
            trial.price.prepare(self._model, self._source)
            if trial.attempt == 1:
                self._outline = note_volatile_text(trial, span, request)
        elif defers_to_wire and (recordings.has_wire_calls or recordings.live):
            self._miss_is_undecided = True
        else:
            refuse_miss(trial, span)

    @property
    def is_replayed(self) -> bool:
        return self._span.replayed

    @property
    def is_partial_replay(self) -> bool:
        """Whether the recording is of a stream that was not read to its end."""
        return self._span.replayed and self._span.reply is not None and self._span.reply.partial

    def refuse_if_partial(self) -> None:
        """Fails the try if the recorded stream, whose end a reader has reached, went on."""
        if not self.is_partial_replay:
            return
        if self._trial.recordings.explain_miss:
            self._trial.refuse("the recorded stream was not read this far; record it again")
        self._trial.reads_whole_streams = True
        self._trial.refuse("the reused stream was not read this far before", TransientError)

    def take_turn(self) -> float:
        """Books a live send with the rate limit, and returns the seconds to wait. They are no latency."""
        seconds = self._span.during.take_turn()
        self._span.outermost.started += seconds
        return seconds

    def replay(self) -> Any:
        reply = self._span.reply
        assert reply
        if reply.value == _FILTERED_CALL:
            raise FailedAnswerError(FILTERED)
        try:
            result = self._codec.decode(to_json(reply.value))
            if self._codec.read and self._gives_steps(reply.partial):
                self._note_messages(self._codec.read(result))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._trial.refuse(f"a recorded reply can't be read ({type(error).__name__}); record it again")
        return result

    @contextmanager
    def running(self) -> Iterator[None]:
        """Marks the code that makes the live call, so that any call seen within it is known to be inside."""
        token = _running_call.set(self._span)
        try:
            yield
        finally:
            _running_call.reset(token)

    def finish(self, result: Any, *, partial: bool = False, encoded: Any = None) -> None:
        """Counts and keeps a live result."""
        span, codec = self._span, self._codec
        if span.outermost.is_withdrawn:
            return
        if self._miss_is_undecided:
            refuse_miss(self._trial, span)
        span.seconds = round(time.monotonic() - span.started, 4)
        if codec.read:
            reply = codec.read(result)
            _note_usage(self._trial, span, reply, self._source, self._model)
            self._take_usage_of_inner_calls()
            if self._gives_steps(partial):
                self._note_messages(reply)
        elif codec.may_run_locally and not self._trial.traffic.has_sent_since(span.started):
            span.usage = Usage(calls=1, cost=0.0)
        if span.request is not None:
            self._keep_reply(result, partial, encoded)

    def _gives_steps(self, partial: bool) -> bool:
        """An app may run a tool as soon as a stream asks for it. Only on the wire can such a part be read."""
        return self._codec.gives_steps and (self._span.is_on_wire or not partial)

    def _note_messages(self, reply: ModelReply) -> None:
        self._span.messages = [reply, *reply.other_choices]

    def count_lost_reply(self) -> None:
        """Counts a send of this call whose reply never came whole, as one more call.

        Its cost is unknown, unless the model is free. It counts by itself even if it was made inside another
        call, as it is no part of the reply that is kept for that one.
        """
        is_free = self._trial.price([self._model], Tokens(), self._source) == 0
        usage = Usage(calls=1, cost=0.0) if is_free else Usage(calls=1, lost_calls=1, answered_cost=0.0)
        self._trial.spans.append(ModelCallSpan(self._span.during, usage=usage))

    def withdraw(self) -> None:
        """Takes the call out of the trial's record, as it has turned out to be no model call."""
        self._span.is_withdrawn = True

    def _take_usage_of_inner_calls(self) -> None:
        """Prefers what was seen within the call, which may be several calls, and shows who served them."""
        span = self._span
        later_spans = self._trial.spans[self._earlier_span_count :]
        children = [call for call in later_spans if isinstance(call, ModelCallSpan) and call.parent is span]
        inner = [call for call in children if call.usage]
        usage = total_usage(inner)
        if usage and (usage.tokens or not (span.usage and span.usage.tokens)):
            span.usage = usage
            span.served = inner[-1].served
            span.cut_off = inner[-1].cut_off

    def _keep_reply(self, result: Any, partial: bool, encoded: Any) -> None:
        trial, span = self._trial, self._span
        try:
            value = self._codec.encode(result) if encoded is None else encoded
            if not span.is_on_wire:  # What was on the wire is plain JSON already.
                value = to_json(value)
        except (ValueError, TypeError) as error:
            if trial.recordings.record:
                trial.refuse(f"the reply can't be recorded: {error}")
            return
        all_text = "\n".join(strings_in(value))
        masked_value = value if trial.mask(all_text) == all_text else to_json(value, trial.mask)
        span.reply = Reply(
            digest=span.digest,
            value=masked_value,
            seconds=span.seconds,
            usage=span.usage or Usage(),
            served=trial.mask(span.served) if span.served else None,
            judge=span.role is not Role.SUBJECT,
            simulated_user=span.role is Role.SIMULATED_USER,
            partial=partial,
            masked=masked_value != value,
            outline=self._outline,
        )

    def _replay_chunks(self) -> Iterator[Any]:
        yield from self.replay()
        self.refuse_if_partial()

    def _encode_chunk(self, chunk: Any) -> list[Any]:
        if self._span.request is not None and not self._span.is_withdrawn:
            with suppress(ValueError, TypeError):  # `finish` meets the error again.
                return list(to_json(self._codec.encode([chunk]))["chunks"])
        return []
