"""What a test tells the stand-in model to say, in no provider's format."""

import json
from dataclasses import dataclass, field


@dataclass
class Response:
    """An HTTP response as it is. The body is text, bytes, JSON, or an iterator of bytes to stream."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    """A tool call."""

    name: str
    args: dict = field(default_factory=dict)
    id: str = "call_1"


@dataclass
class Says:
    """A reply, which the stand-in puts into the wire format of the request.

    `ending` is "stop", "length", "filter", "refusal" (in the words of `text`), or "error": an error of the
    provider's after the status 200. `input` and `output` include the cache's and the reasoning tokens.
    """

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    ending: str = "stop"
    input: int = 7
    output: int = 3
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    model: str = "stand-in"
    vector: tuple = (0.6, 0.8)
    """The embedding of every text, if the request asks for those."""

    @property
    def uncached_input(self):
        return self.input - self.cache_read - self.cache_write


@dataclass
class Fails:
    """An HTTP error, which the stand-in puts into the wire format of the request."""

    status: int
    message: str = "It failed."
    code: str | None = None
    headers: dict = field(default_factory=dict)


OVERLOADED = "The model is overloaded."


def halves(text):
    """The pieces in which a text is streamed."""
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]


def event_stream(events, named=False):
    """Server-sent events. A string is sent as the data itself, and bytes as the whole event."""

    def encode(event):
        if isinstance(event, bytes):
            return event
        name = f"event: {event['type']}\n" if named else ""
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        return f"{name}data: {data}\n\n".encode()

    return Response(body=map(encode, events), headers={"Content-Type": "text/event-stream"})
