"""Lets a user step through a cassette, change a reply, and run on from there."""

from typing import Any

from msgspec.structs import replace

from ai_eval.recording.cassette import FUNCTION, Call, Cassette, create
from ai_eval.recording.text_replies import reply_saying
from ai_eval.trial.http_reply import encode_reply
from ai_eval.trial.http_request import wire_call_of
from ai_eval.trial.recordings import url_of
from ai_eval.util.values import to_json


class TimeTravel:
    """A cursor over a copy of a cassette's calls, or over those of one case. Positions count from 0."""

    def __init__(self, cassette: Cassette, case: str | None = None) -> None:
        self._calls = create(call for call in cassette.calls if case in (None, call.case)).calls
        self._format = cassette.format
        self.position = 0

    def __len__(self) -> int:
        return len(self._calls)

    def peek(self) -> Call | None:
        """Returns a copy of the next call, or None at the end."""
        copies = create(self._calls[self.position : self.position + 1]).calls
        return copies[0] if copies else None

    def step(self) -> Call | None:
        """Returns the next call, and moves past it."""
        call = self.peek()
        if call is not None:
            self.position += 1
        return call

    def seek(self, position: int) -> None:
        """Moves the cursor to a position."""
        self.position = self._checked(position, len(self))

    def override(self, position: int, reply: Any) -> None:
        """Replaces a reply. For a chat model, text stands for a message that says it.

        For a call that was seen on the wire, anything else is the JSON of the provider's reply, or the form
        in which a cassette stores one.
        """
        call = self._calls[self._checked(position, len(self) - 1)]
        self._calls[position] = replace(call, reply=_as_stored(reply, call), partial=False)

    def fork(self, position: int | None = None) -> Cassette:
        """Returns a cassette of the calls before a position, by default the cursor's.

        With `run(reuse=...)`, it answers those calls, and the later ones go live.
        """
        end = self.position if position is None else self._checked(position, len(self))
        return Cassette(self._format, create(self._calls[:end]).calls)

    def _checked(self, position: int, last: int) -> int:
        if not 0 <= position <= last:
            raise IndexError(f"position {position} is not from 0 to {last}")
        return position


def _as_stored(reply: Any, call: Call) -> Any:
    """Returns a reply that a user gave as a cassette would hold it for this call."""
    if wire_call := wire_call_of(call.request):
        if isinstance(reply, str):
            return encode_reply(reply_saying(reply, wire_call, url_of(call.request)))
        is_stored_form = isinstance(reply, dict) and "headers" in reply
        return to_json(reply if is_stored_form else {"json": reply})
    if isinstance(reply, str) and "messages" in call.request and FUNCTION not in call.request:
        return {"content": reply}
    return to_json(reply)
