"""What an entry in the table of wire formats consists of."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from ai_eval.replies.loose import Json
from ai_eval.replies.reply import ModelReply
from ai_eval.replies.request import ModelRequest


def _no_stream(events: Iterable[Json]) -> tuple[Json, bool]:
    return {}, True


class WireFormat(Struct, frozen=True):
    """One way of calling a model over HTTP. None of its functions raises, whatever JSON it is given."""

    name: str
    path: re.Pattern[str]
    """Is found in the path of a call's URL. Its group `model` is the model, if the URL names one."""
    is_request: Callable[[Json], bool]
    """Whether a body has this format's shape. A model that the URL names is in it, under `model`."""
    read_request: Callable[[Json], ModelRequest]
    read_reply: Callable[[Json], ModelReply | None]
    """Reads a whole reply, or returns None for a body of another shape."""
    join_events: Callable[[Iterable[Json]], tuple[Json, bool]] = _no_stream
    """Joins a stream's events into a whole reply's body, and says whether the stream reached its end.

    There may be very many events, so it goes through them once, and keeps only what they say.
    """
    is_embedding: bool = False
    has_tool_ids: bool = True
    """False if a tool request may come with no id. Requests are then numbered through the conversation."""


def names_model(body: Json) -> bool:
    """Returns whether a request says which model it is for."""
    return isinstance(body.get("model"), str)
