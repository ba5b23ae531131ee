"""The one place that every seam's model calls pass through. See `Exchange`."""

import io
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from urllib.parse import urljoin

from ai_eval.core.errors import CallError
from ai_eval.core.failures import Remedy
from ai_eval.patches.keys import refuse_placeholder
from ai_eval.patches.wire.compression import decompress
from ai_eval.patches.wire.reading import WireReader
from ai_eval.replies.formats import WireCall, may_be_model_call, recognize_call
from ai_eval.replies.reply import Ending
from ai_eval.trial.calls import ModelCall
from ai_eval.trial.exchanges import note_no_response, note_response
from ai_eval.trial.http_reply import HttpReply
from ai_eval.trial.http_request import Headers, describe_request, reads_provider_state
from ai_eval.trial.state import TrialState, current_trial
from ai_eval.trial.unseen import calling_trial, is_any_subject_running, note_model_call

_REDIRECTS_WITH_BODY = (307, 308)
_LARGE_BODY_BYTES = 4 * 1024**2
_parsing_lock = threading.RLock()
"""Several threads that parse large bodies at once would be no faster, and would add up their memory."""
_is_unwatched: ContextVar[bool] = ContextVar("ai_eval_unwatched", default=False)


class RepeatedRefusal(BaseException):
    """Ends a retry loop around a request that we refuse. It is no `Exception`, as those loops catch them."""


@contextmanager
def unwatched() -> Iterator[None]:
    """Lets the requests of a `with` block pass untouched, even if they are in a model's format."""
    token = _is_unwatched.set(True)
    try:
        yield
    finally:
        _is_unwatched.reset(token)


def is_watched(method: str, url: str) -> bool:
    """Returns whether a request may be a trial's model call, so that its body is worth reading."""
    trial = calling_trial()
    if _is_unwatched.get() or (trial is None and not is_any_subject_running()):
        return False
    if may_be_model_call(method, url):
        note_model_call()
        return trial is not None
    return trial is not None and any(url == sent[0] for sent in list(trial.current_try.to_resend))


class Exchange:
    """One request for a model's reply, and its response. A seam takes it through these steps:

    1. `begin`, for a request that `is_watched`.
    2. `prepare` or `aprepare`. If that gives a reply, the seam returns it and sends nothing.
    3. The seam sends the request within `watching_for_errors`, and calls `on_response`.
    4. It reads the body within `watching_for_errors` too, and gives each piece to `feed`.
    5. `end` when the body's end is reached, and `close` when the reader closes it. The first one counts.

    A request that is sent again after a failure or a redirect goes on with the same `ModelCall`.
    """

    @classmethod
    def begin(cls, method: str, url: str, headers: Headers, body: bytes) -> "Exchange | None":
        """Returns the exchange for a request, or None if it is no model call."""
        trial = current_trial.get()
        assert trial
        if earlier := trial.current_try.to_resend.pop((url, body), None):
            trial.retries += not earlier._was_redirected and not earlier._refusal
            return cls(trial, url, headers, body, earlier._reader.call, earlier)
        call = recognize_call(method, url, body)
        return cls(trial, url, headers, body, call, None) if call else None

    def __init__(
        self,
        trial: TrialState,
        url: str,
        headers: Headers,
        body: bytes,
        wire_call: WireCall,
        earlier: "Exchange | None",
    ) -> None:
        self._trial = trial
        self._try = trial.current_try
        self._url = url
        self._request_headers = list(headers)
        self._body = body
        self._reader = WireReader(wire_call)
        self._refusal: CallError | None = None
        self._was_redirected = False
        # An SDK retries a 429 without reading it. One for an empty account is answered here, and not sent.
        self._hopeless_reply: HttpReply | None = earlier._hopeless_reply if earlier else None
        self._status = 0
        self._response_headers: dict[str, str] = {}
        self._received = io.BytesIO()
        self._unsettled = threading.Lock()
        self._request = describe_request("POST", url, self._request_headers, wire_call)
        self._call: ModelCall | None = None
        if earlier and earlier._refusal:
            raise RepeatedRefusal(str(earlier._refusal))
        # A retry with other headers may go to another model, so it is another call.
        if earlier and (earlier._was_redirected or earlier._request == self._request):
            self._call, self._reader = earlier._call, earlier._reader

    def prepare(self) -> HttpReply | None:
        """Returns our own reply, or else waits until the request may be sent and returns None."""
        try:
            if reply := self._recorded_reply():
                return reply
            for seconds in self._before_send():
                time.sleep(seconds)
        except CallError as refusal:
            return self._refuse(refusal)
        return None

    async def aprepare(self) -> HttpReply | None:
        """Does what `prepare` does, without blocking the event loop."""
        import asyncio

        try:
            if reply := self._recorded_reply():
                return reply
            for seconds in self._before_send():
                await asyncio.sleep(seconds)
        except CallError as refusal:
            return self._refuse(refusal)
        return None

    def _recorded_reply(self) -> HttpReply | None:
        if self._hopeless_reply:
            self._settle()
            self._await_resend()
            return self._hopeless_reply
        self._reader.add_tool_results(self._trial)
        if self._call is None:
            is_reusable = not reads_provider_state(self._reader.call)
            self._call = ModelCall(self._request, self._reader.codec, is_reusable=is_reusable)
        if not self._call.is_replayed:
            return None
        self._settle()
        with _parsing_lock:  # The size of a recorded body is not known yet.
            reply: HttpReply = self._call.replay()
        self._reader.forget()
        return reply

    def _before_send(self) -> Iterator[float]:
        """Yields the seconds to wait before a live send. `TrialState.refuse` keeps it from being sent."""
        refuse_placeholder(" ".join([self._url, *(value for _, value in self._request_headers)]))
        assert self._call
        if seconds := self._call.take_turn():
            yield seconds
        self._try.on_end.append(self._on_end_of_try)

    def _refuse(self, refusal: CallError) -> HttpReply:
        """Answers with a status that no SDK retries. An exception would be taken for a lost connection."""
        self._settle()
        self._refusal = refusal
        self._try.to_resend[self._url, self._body] = self
        body = json.dumps({"error": {"type": "invalid_request_error", "message": f"ai-eval: {refusal}"}})
        return HttpReply({"content-type": "application/json", "x-should-retry": "false"}, body.encode(), 400)

    @property
    def is_partial_replay(self) -> bool:
        """Whether our own reply is a stream that was recorded only as far as it was read."""
        return self._call is not None and self._call.is_partial_replay

    def on_response(self, status: int, headers: Headers) -> None:
        """Takes the status and the headers of a live response."""
        self._status = status
        self._response_headers = {name.lower(): value for name, value in headers}
        note_response(self._url, status, self._response_headers)
        if status in _REDIRECTS_WITH_BODY and "location" in self._response_headers:
            self._was_redirected = True
            self._url = urljoin(self._url, self._response_headers["location"])
        if status >= 300 and self._settle():
            self._await_resend()

    def feed(self, piece: bytes) -> None:
        """Takes a piece of the body, as it was sent."""
        if self._status:  # A replayed or refused call has no live status, and its body is known.
            self._received.write(piece)

    def end(self) -> None:
        """Notes that the reader has reached the end of the body."""
        if self._call and self._call.is_replayed:
            self._call.refuse_if_partial()
        elif self._status >= 400:
            self._read_error()
        elif self._settle():
            self._finish(was_read_to_end=True)

    def close(self) -> None:
        """Notes that the reader wants no more of the body."""
        if self._status >= 400:
            self._read_error()
        elif self._settle():
            self._finish(was_read_to_end=False)

    def watching_for_errors(self) -> "_FailOnError":
        """Fails the exchange if the `with` block raises."""
        return _FailOnError(self)

    def fail(self, error: BaseException | None = None) -> None:
        """Notes that no whole response came."""
        if not self._settle():
            return
        assert self._call
        if error:
            note_no_response(self._url, error)
        # The model may have worked, and been paid, for a request that we stopped waiting for.
        if self._status or _is_giving_up(error):
            self._call.count_lost_reply()
        self._await_resend()

    def _on_end_of_try(self, timed_out: bool) -> None:
        if self._status and not timed_out:
            self.close()  # The app has dropped the stream without closing it.
        else:
            self.fail(TimeoutError())

    def _settle(self) -> bool:
        """Returns True only the first time, as a body can end, fail and be closed, from several threads."""
        return self._unsettled.acquire(blocking=False)

    def _await_resend(self) -> None:
        self._try.to_resend[self._url, self._body] = self

    def _take_response(self) -> HttpReply | None:
        """Returns the response so far, or None if it is a success whose body can't be decompressed."""
        headers = self._response_headers
        received, self._received = self._received, io.BytesIO()
        try:
            body = decompress(received.getvalue(), headers.get("content-encoding", ""))
        except ValueError:
            if self._status < 400:
                return None
            body = b""  # An error's status says enough.
        return HttpReply(headers, body, self._status if self._status >= 400 else 200)

    def _read_error(self) -> None:
        """Looks an HTTP error up by its body. A content filter's is kept, as it is this request's answer."""
        if not self._received.tell() or self._call is None:
            return
        response = self._take_response()
        assert response
        failure = note_response(self._url, response.status, response.headers, response.body)
        if failure and failure.remedy is Remedy.FAILED_ANSWER:
            self._try.to_resend.pop((self._url, self._body), None)
            self._call.finish(response)
        elif failure and failure.remedy is Remedy.STOP:
            headers = {"content-type": "application/json", "x-should-retry": "false"}
            self._hopeless_reply = HttpReply(headers, response.body, response.status)

    def _finish(self, was_read_to_end: bool) -> None:
        with _parsing_lock if self._received.tell() > _LARGE_BODY_BYTES else nullcontext():
            self._read_response(was_read_to_end)
        self._reader.forget()

    def _read_response(self, was_read_to_end: bool) -> None:
        assert self._call
        response = self._take_response()
        if response is None:
            self._call.count_lost_reply()
            self._await_resend()
            return
        reply = self._reader.read(response)
        # Bedrock states the tokens even of a model whose format we can't read.
        if reply.is_whole or (reply.ending is Ending.UNREADABLE and reply.tokens and was_read_to_end):
            self._call.finish(response)
        elif reply.error:
            note_response(self._url, reply.error.status or 500, {}, response.body)
            self._trial.traffic.broken_answer = reply.answer
            self._await_resend()
        elif not was_read_to_end:
            self._call.finish(response, partial=True)
        elif reply.ending is Ending.UNREADABLE:
            self._call.withdraw()  # It is some other service, at a path like a model's.
        else:
            note_no_response(self._url, ConnectionError())
            self._trial.traffic.broken_answer = reply.answer
            self._call.count_lost_reply()
            self._await_resend()


class _FailOnError:
    """A context manager that is entered for each piece of a stream, where `contextmanager` is too slow."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, GeneratorExit):
            self._exchange.fail(error)


def _is_giving_up(error: BaseException | None) -> bool:
    """Returns whether the client stopped waiting for a reply. Errors are known by name, in every library."""
    while error is not None:
        name = type(error).__name__
        if ("Connect" in name and "Timeout" in name) or name in ("PoolTimeout", "NewConnectionError"):
            return False
        # What is no `Exception` has interrupted the wait: a cancellation, or our own time limit.
        if "Timeout" in name or name == "CancelledError" or not isinstance(error, Exception):
            return True
        error = error.__cause__ or error.__context__
    return False
