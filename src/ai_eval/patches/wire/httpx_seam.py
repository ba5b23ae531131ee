"""The seam in httpx and httpx2: their transports to the network.

By then hooks, auth and wrapping transports have had their say. A mock, or an app that is served within the
process, never gets here. A transport that is built on aiohttp, as litellm's is, meets that library's seam.
"""

import functools
import io
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.patches.wire.exchange import Exchange, is_watched
from ai_eval.trial.exchanges import note_request
from ai_eval.trial.http_reply import HttpReply

_PIECE_BYTES = 64 * 1024


def patch_httpx(undo: ExitStack, httpx: Any) -> None:
    """Wraps the sync and the async transport until `undo` is closed."""
    send = httpx.HTTPTransport.handle_request
    send_async = httpx.AsyncHTTPTransport.handle_async_request
    sync_stream = type("WatchedStream", (_WatchedStream, httpx.SyncByteStream), {})
    async_stream = type("WatchedStream", (_WatchedStream, httpx.AsyncByteStream), {})
    own_stream = type("OwnStream", (_OwnStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def own_response(reply: HttpReply) -> Any:
        return httpx.Response(reply.status, headers=reply.headers, stream=own_stream(reply.body))

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any) -> Any:
        begin = _watch(request)
        exchange = begin(request.read()) if begin else None
        if exchange is None:
            return send(transport, request)
        if reply := exchange.prepare():
            response = own_response(reply)
        else:
            with exchange.watching_for_errors():
                response = send(transport, request)
            exchange.on_response(response.status_code, response.headers.multi_items())
        response.stream = sync_stream(response.stream, exchange)
        return response

    @functools.wraps(send_async)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        begin = _watch(request)
        exchange = begin(await request.aread()) if begin else None
        if exchange is None:
            return await send_async(transport, request)
        if reply := await exchange.aprepare():
            response = own_response(reply)
        else:
            with exchange.watching_for_errors():
                response = await send_async(transport, request)
            exchange.on_response(response.status_code, response.headers.multi_items())
        response.stream = async_stream(response.stream, exchange)
        return response

    replace_attribute(undo, httpx.HTTPTransport, "handle_request", handle_request)
    replace_attribute(undo, httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request)


def _watch(request: Any) -> Callable[[bytes], Exchange | None] | None:
    """Notes a request. If it may be a model call, returns what begins its exchange, given the body."""
    url, headers = str(request.url), request.headers.multi_items()
    note_request(url, dict(headers))
    if not is_watched(request.method, url):
        return None
    return functools.partial(Exchange.begin, request.method, url, headers)


class _OwnStream:
    """Yields a recorded or made-up body in pieces, as a socket would, and frees it once it is read."""

    def __init__(self, body: bytes) -> None:
        self._file = io.BytesIO(body)

    def __iter__(self) -> Iterator[bytes]:
        yield from iter(functools.partial(self._file.read, _PIECE_BYTES), b"")
        self._file = io.BytesIO()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


class _WatchedStream:
    """Passes a response's body on, and shows each piece to the exchange."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        with self._exchange.watching_for_errors():
            for piece in self._stream:
                self._exchange.feed(piece)
                yield piece
        self._exchange.end()

    def close(self) -> None:
        self._exchange.close()
        self._stream.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._stream)
        while True:
            # The `yield` stays outside: cancelling a reader that has stopped is no failure of the call.
            with self._exchange.watching_for_errors():
                piece = await anext(pieces, None)
            if piece is None:
                break
            self._exchange.feed(piece)
            yield piece
        self._exchange.end()

    async def aclose(self) -> None:
        self._exchange.close()
        await self._stream.aclose()
