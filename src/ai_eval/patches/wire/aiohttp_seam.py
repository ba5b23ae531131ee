"""The seam in aiohttp: a middleware that runs inside all of the session's own. It needs aiohttp 3.12."""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.patches.wire.exchange import Exchange, is_watched
from ai_eval.trial.exchanges import note_request
from ai_eval.trial.http_reply import HttpReply
from ai_eval.trial.unseen import may_concern_a_trial


def patch_aiohttp(undo: ExitStack, aiohttp: Any) -> None:
    """Adds our middleware to a trial's requests until `undo` is closed."""
    if not hasattr(aiohttp, "ClientMiddlewareType"):
        return
    send = aiohttp.ClientSession._request

    async def middleware(request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        note_request(str(request.url), request.headers)
        exchange = await _begin(request) if is_watched(request.method, str(request.url)) else None
        if exchange is None:
            return await handler(request)
        if reply := await exchange.aprepare():
            response = _own_response(aiohttp, request, reply)
        else:
            with exchange.watching_for_errors():
                response = await handler(request)
            headers = response.headers.copy()
            if getattr(response.content, "total_compressed_bytes", 0) is not None:  # aiohttp decompresses it.
                headers.popall("Content-Encoding", None)
            exchange.on_response(response.status, headers.items())
        response.content = _WatchedContent(response.content, exchange)
        return response

    @functools.wraps(send)
    async def request(session: Any, *positional: Any, **named: Any) -> Any:
        if may_concern_a_trial():
            own = named.get("middlewares")
            named["middlewares"] = (*((session._middlewares or ()) if own is None else own), middleware)
        return await send(session, *positional, **named)

    replace_attribute(undo, aiohttp.ClientSession, "_request", request)


async def _begin(request: Any) -> Exchange | None:
    body = await request.body.as_bytes() if request.body else b""
    return Exchange.begin(request.method, str(request.url), request.headers.items(), body)


def _own_response(aiohttp: Any, request: Any, reply: HttpReply) -> Any:
    """Builds a response that has no connection. aiohttp has no public way to do that."""
    arguments = {
        "writer": None,
        "continue100": None,
        "timer": None,
        "request_info": request.request_info,
        "traces": [],
        "loop": request.loop,
        "session": request.session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    accepted = inspect.signature(aiohttp.ClientResponse).parameters
    response = request.response_class(
        request.method, request.url, **{name: value for name, value in arguments.items() if name in accepted}
    )
    response.version = aiohttp.HttpVersion11
    response.status = reply.status
    response.reason = HTTPStatus(reply.status).phrase
    response._headers = type(request.request_info.headers)(type(request.headers)(reply.headers))
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in reply.headers.items())
    response.content = aiohttp.StreamReader(_NoConnection(), len(reply.body) + 2**16, loop=request.loop)
    response.content.feed_data(reply.body)
    response.content.feed_eof()
    return response


class _NoConnection:
    """Stands in for the protocol that a `StreamReader` tells to pause and to resume."""

    _reading_paused = False

    def resume_reading(self, **_: Any) -> None:
        """Does nothing, as the whole body is there."""


class _WatchedContent:
    """Stands in for a response's `StreamReader`, and shows what is read from it to the exchange."""

    def __init__(self, content: Any, exchange: Exchange) -> None:
        self._content = content
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def _watch(self, reading: Awaitable[bytes]) -> bytes:
        with self._exchange.watching_for_errors():
            piece = await reading
        self._exchange.feed(piece)
        if not piece and self._content.at_eof():
            self._exchange.end()
        return piece

    async def read(self, n: int = -1) -> bytes:
        piece = await self._watch(self._content.read(n))
        if n < 0:
            self._exchange.end()
        return piece

    async def readany(self) -> bytes:
        return await self._watch(self._content.readany())

    async def readline(self, **options: Any) -> bytes:
        return await self._watch(self._content.readline(**options))

    async def readuntil(self, *positional: Any, **named: Any) -> bytes:
        return await self._watch(self._content.readuntil(*positional, **named))

    async def readexactly(self, n: int) -> bytes:
        return await self._watch(self._content.readexactly(n))

    async def readchunk(self) -> tuple[bytes, bool]:
        with self._exchange.watching_for_errors():
            piece, ends_chunk = await self._content.readchunk()
        self._exchange.feed(piece)
        if not piece and not ends_chunk:
            self._exchange.end()
        return piece, ends_chunk

    def read_nowait(self, n: int = -1) -> bytes:
        piece: bytes = self._content.read_nowait(n)
        self._exchange.feed(piece)
        return piece

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _until_empty(self.readline)

    def iter_any(self) -> AsyncIterator[bytes]:
        return _until_empty(self.readany)

    def iter_chunked(self, n: int) -> AsyncIterator[bytes]:
        return _until_empty(lambda: self.read(n))

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while (chunk := await self.readchunk()) != (b"", False):
            yield chunk

    def set_exception(self, *error: Any) -> None:
        """Is called by the response when it is closed or released."""
        self._exchange.close()
        self._content.set_exception(*error)


async def _until_empty(read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
    while piece := await read():
        yield piece
