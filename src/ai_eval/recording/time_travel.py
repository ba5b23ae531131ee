"""Stepping through a cassette."""

from typing import Any

from msgspec.structs import replace

from ai_eval.recording.cassette import FUNCTION, Call, Cassette, create
from ai_eval.util.values import to_json


class TimeTravel:
    """A cursor over a copy of a cassette's calls, or over those of one case. Positions count from 0."""

    def __init__(self, cassette: Cassette, case: str | None = None) -> None:
        self._calls = create(call for call in cassette.calls if case in (None, call.case)).calls
        self.position = 0

    def __len__(self) -> int:
        return len(self._calls)

    def peek(self) -> Call | None:
        """A copy of the next call; None at the end."""
        return next(iter(create(self._calls[self.position : self.position + 1]).calls), None)

    def step(self) -> Call | None:
        """The next call, moving past it."""
        call = self.peek()
        self.position += call is not None
        return call

    def seek(self, position: int) -> None:
        self.position = self._checked(position, len(self))

    def override(self, position: int, reply: Any) -> None:
        """Replace a reply. For a chat model, text stands for a message that says it."""
        call = self._calls[self._checked(position, len(self) - 1)]
        is_chat = isinstance(reply, str) and "messages" in call.request and FUNCTION not in call.request
        self._calls[position] = replace(
            call, reply={"content": reply} if is_chat else to_json(reply), partial=False
        )

    def fork(self, position: int | None = None) -> Cassette:
        """The calls before a position, by default the cursor's. With `run(reuse=...)`, the rest go live."""
        return create(
            self._calls[: self.position if position is None else self._checked(position, len(self))]
        )

    def _checked(self, position: int, last: int) -> int:
        if not 0 <= position <= last:
            raise IndexError(f"position {position} is not from 0 to {last}")
        return position
