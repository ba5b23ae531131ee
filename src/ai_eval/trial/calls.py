"""The one gate that every model call of a trial passes: it is counted, kept, or answered from a recording."""

import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from ai_eval.core.errors import CallError
from ai_eval.core.results import Reply, Usage
from ai_eval.trial.call_log import PendingCall, Request
from ai_eval.trial.state import TrialState, current_trial
from ai_eval.util.secrets import without_credentials
from ai_eval.util.values import digest, to_json


@dataclass(frozen=True)
class ReportedUsage:
    """What a reply says of itself."""

    input_tokens: object = 0
    output_tokens: object = 0
    cached_tokens: object = 0
    model: object = None
    fingerprint: object = None
    cut_off: bool = False


@dataclass(frozen=True)
class Codec:
    """Between what a call returns and JSON values. For a stream, that is the list of its chunks."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    receipt: Callable[[Any], ReportedUsage] | None
    """None where a reply never says what it used, so that the call can't be counted."""


_inside_a_call: ContextVar[bool] = ContextVar("ai_eval_inside_a_call", default=False)
_asking = threading.RLock()


def is_watched() -> bool:
    """False outside a trial, and for a call within a call: only the outermost one counts."""
    return current_trial.get() is not None and not _inside_a_call.get()


@contextmanager
def _inside() -> Iterator[None]:
    token = _inside_a_call.set(True)
    try:
        yield
    finally:
        _inside_a_call.reset(token)


def count(trial: TrialState, receipt: ReportedUsage, asked_for: object = None) -> tuple[Usage, str | None]:
    """Add a live call to the trial. Gives what it used, and what answered it."""
    tokens = [
        each if isinstance(each, int) and 0 <= each < 10**12 else 0
        for each in (receipt.input_tokens, receipt.output_tokens, receipt.cached_tokens)
    ]
    names = [str(each) for each in (asked_for, receipt.model) if each]
    usage = Usage(1, tokens[0], tokens[1], trial.price(names, *tokens))
    served = None
    if receipt.model:
        served = f"{receipt.model} ({receipt.fingerprint})" if receipt.fingerprint else str(receipt.model)
    trial.count_call(usage, served, receipt.cut_off)
    return usage, served


def once_a_run(key: Any, compute: Callable[[], str]) -> str:
    """For the digest of some code: it is taken before any call can change what that code reads."""
    trial = current_trial.get()
    assert trial
    with _asking:
        if key not in trial.recordings.notes:
            trial.recordings.notes[key] = compute()
        return str(trial.recordings.notes[key])


def refuse(trial: TrialState, message: str) -> NoReturn:
    """The trial errors even if the user's code catches this and carries on."""
    trial.take.refusal = CallError(message)
    raise trial.take.refusal


class ModelCall:
    """Make one where `is_watched()`, and then use the method that fits how the model is called."""

    def __init__(self, request: Request, codec: Codec) -> None:
        trial = current_trial.get()
        assert trial
        self._trial, self._codec = trial, codec
        request = to_json(request)
        self._entry = entry = PendingCall(request, digest(request), time.monotonic())
        with _asking:
            occurrence = trial.take.occurrences[entry.digest]
            trial.take.occurrences[entry.digest] += 1
            trial.take.entries.append(entry)
        recordings = trial.recordings
        if reply := recordings.find(trial.case, trial.attempt, entry.digest, occurrence):
            entry.reply, entry.replayed = reply, True
            if codec.receipt:
                trial.count_call(reply.usage, reply.served, replayed=True)
        elif not recordings.explain_miss:
            trial.price.prepare(str(request.get("model")))
        else:
            refuse(
                trial,
                recordings.explain_miss(
                    without_credentials(to_json(request, trial.mask)), trial.case, trial.attempt
                ),
            )

    def _replay(self) -> Any:
        assert self._entry.reply
        try:
            return self._codec.decode(to_json(self._entry.reply.value))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            refuse(self._trial, f"a recorded reply can't be read ({type(error).__name__}); record it again")

    def _keep(self, result: Any, value: Callable[[], Any], partial: bool = False) -> None:
        trial, entry = self._trial, self._entry
        seconds = round(time.monotonic() - entry.started, 4)
        receipt = self._codec.receipt
        usage, served = (
            count(trial, receipt(result), entry.request.get("model")) if receipt else (Usage(), None)
        )
        try:
            whole = to_json(value())
        except (ValueError, TypeError) as error:
            if trial.recordings.record:
                refuse(trial, f"the reply can't be recorded: {error}")
            return
        kept, served = to_json(whole, trial.mask), served and trial.mask(served)
        entry.reply = Reply(
            entry.digest,
            kept,
            seconds,
            usage,
            served,
            judge=trial.grading,
            partial=partial,
            masked=kept != whole,
        )

    def make(self, live: Callable[[], Any]) -> Any:
        if self._entry.replayed:
            return self._replay()
        with _inside():
            result = live()
        self._keep(result, lambda: self._codec.encode(result))
        return result

    async def amake(self, live: Callable[[], Awaitable[Any]]) -> Any:
        if self._entry.replayed:
            return self._replay()
        with _inside():
            result = await live()
        self._keep(result, lambda: self._codec.encode(result))
        return result

    def _replayed_chunks(self) -> Iterator[Any]:
        yield from self._replay()
        if self._entry.reply and self._entry.reply.partial:
            refuse(self._trial, "the recorded stream was not read this far; record it again")

    @contextmanager
    def _chunks(self) -> Iterator[Callable[[Any], Any]]:
        """Gives what notes a chunk. It is copied at once, as its reader may change it."""
        chunks: list[Any] = []
        copies: list[Any] = []

        def note(chunk: Any) -> Any:
            chunks.append(chunk)
            with suppress(ValueError, TypeError):  # `value` meets it again
                copies.extend(to_json(self._codec.encode([chunk]))["chunks"])
            return chunk

        def value() -> Any:
            return {"chunks": copies} if len(copies) == len(chunks) else self._codec.encode(chunks)

        try:
            yield note
        except GeneratorExit:
            self._keep(chunks, value, partial=True)
            raise
        self._keep(chunks, value)

    def stream(self, live: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if self._entry.replayed:
            yield from self._replayed_chunks()
            return
        with self._chunks() as note:
            with _inside():
                source = iter(live())
            while True:
                with _inside():
                    chunk = next(source, _END)
                if chunk is _END:
                    break
                yield note(chunk)

    async def astream(self, live: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        if self._entry.replayed:
            for chunk in self._replayed_chunks():
                yield chunk
            return
        with self._chunks() as note:
            source = aiter(live())
            while True:
                with _inside():
                    chunk = await anext(source, _END)
                if chunk is _END:
                    break
                yield note(chunk)


_END = object()
