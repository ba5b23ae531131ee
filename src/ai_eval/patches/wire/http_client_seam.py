"""Patches `http.client`, so that model calls made through it can be counted, recorded and replayed.

urllib3 is built on `http.client`, so its live responses are watched here too.
"""

import functools
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.patches.wire.exchange import Exchange, is_watched
from ai_eval.trial.exchanges import note_request
from ai_eval.trial.http_reply import HttpReply
from ai_eval.trial.unseen import may_concern_a_trial

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PENDING = "_ai_eval_pending"
"""The attribute in which a connection keeps its exchange and our own reply, if any, for `getresponse`."""

sent_by_urllib3: ContextVar[Exchange | None] = ContextVar("ai_eval_sent_by_urllib3", default=None)
"""The exchange that urllib3 has begun for the request being sent, so that no second one is begun here."""


@contextmanager
def sending_through_urllib3(exchange: Exchange) -> Iterator[None]:
    """Passes to this exchange the response that `http.client` receives within the `with` block."""
    token = sent_by_urllib3.set(exchange)
    try:
        with exchange.watching_for_errors():
            yield
    finally:
        sent_by_urllib3.reset(token)


def patch_http_client(undo: ExitStack, client: Any) -> None:
    """Wraps a connection's `request` and `getresponse` in the module `client`, until `undo` is closed."""
    send = client.HTTPConnection.request
    receive = client.HTTPConnection.getresponse

    @functools.wraps(send)
    def request(
        connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **options: Any
    ) -> None:
        vars(connection).pop(_PENDING, None)
        headers = headers or {}
        exchange = None
        if may_concern_a_trial() and not sent_by_urllib3.get():
            scheme = "https" if connection.default_port == _DEFAULT_PORTS["https"] else "http"
            host = connection._tunnel_host or connection.host
            port = connection._tunnel_port if connection._tunnel_host else connection.port
            exchange, body = begin_exchange(method, full_url(scheme, host, port, url), headers, body)
        if exchange is None:
            send(connection, method, url, body, headers, **options)
            return
        reply = exchange.prepare()
        vars(connection)[_PENDING] = exchange, reply
        if reply is None:
            with exchange.watching_for_errors():
                send(connection, method, url, body, headers, **options)

    @functools.wraps(receive)
    def getresponse(connection: Any) -> Any:
        if _PENDING in vars(connection):
            exchange, reply = vars(connection).pop(_PENDING)
        else:
            exchange = sent_by_urllib3.get()
            reply = None
        if exchange is None:
            return receive(connection)
        if reply:
            return own_response(client, reply, exchange)
        with exchange.watching_for_errors():
            response = receive(connection)
        exchange.on_response(response.status, response.getheaders())
        if response.fp:
            response.fp = _WatchedFile(response, exchange)
        return response

    replace_attribute(undo, client.HTTPConnection, "request", request)
    replace_attribute(undo, client.HTTPConnection, "getresponse", getresponse)


def full_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """Returns the URL that a request goes to. Its target is a whole URL already if it goes to a proxy."""
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    address = host if port in (None, _DEFAULT_PORTS.get(scheme)) else f"{host}:{port}"
    return f"{scheme}://{address}{target}"


def begin_exchange(method: str, url: str, headers: Any, body: Any) -> tuple[Exchange | None, Any]:
    """Returns the exchange if the request is a model call, and the body to send in place of `body`."""
    note_request(url, headers)
    if body is None or not is_watched(method, url):
        return None, body
    if isinstance(body, str | bytes | bytearray | memoryview):
        pieces = [body]
    else:  # A file or a generator can be read only once.
        pieces = [body.read()] if hasattr(body, "read") else list(body)
        body = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    content = b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    header_items = [(_as_text(name), _as_text(value)) for name, value in headers.items()]
    return Exchange.begin(method, url, header_items, content), body


def _as_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def own_response(client: Any, reply: HttpReply, exchange: Exchange) -> Any:
    """Returns a reply that no server sent, such as a recorded one, as if it had been read from a socket."""
    lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
    lines += [f"{name}: {value}" for name, value in reply.headers.items()]
    body = reply.body
    if exchange.is_partial_replay:
        # The chunk that would end the body is left out, as the recording stops before the end.
        lines.append("transfer-encoding: chunked")
        body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
    else:
        lines.append(f"content-length: {len(body)}")
    head = "\r\n".join([*lines, "", ""]).encode()
    file = io.BufferedReader(_RecordedBytes(head + body, exchange))
    response = client.HTTPResponse(SimpleNamespace(makefile=lambda _: file), method="POST")
    response.begin()
    return response


class _RecordedBytes(io.BytesIO):
    """Tells the exchange when a reader wants more than was recorded."""

    def __init__(self, content: bytes, exchange: Exchange) -> None:
        super().__init__(content)
        self._exchange = exchange

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        if not count:
            self._exchange.end()
        return count


class _WatchedFile:
    """Wraps the file of a response's socket, and passes the body to the exchange as it is read.

    `http.client` closes that file when the body ends or is dropped.
    """

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._file = response.fp
        self._exchange = exchange
        self._left_in_body: int | None = response.length
        self._is_chunked: bool = response.chunked
        self._size_line = bytearray()
        self._left_in_chunk = 0
        self._has_ended = self._left_in_body == 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int | None = -1) -> bytes:
        with self._exchange.watching_for_errors():
            data: bytes = self._file.read(size)
        return self._pass_on(data, is_last=size is None or size < 0 or len(data) < size)

    def read1(self, size: int = -1) -> bytes:
        with self._exchange.watching_for_errors():
            data: bytes = self._file.read1(size)
        return self._pass_on(data, is_last=size != 0 and not data)

    def readline(self, size: int = -1) -> bytes:
        with self._exchange.watching_for_errors():
            data: bytes = self._file.readline(size)
        return self._pass_on(data, is_last=size != 0 and not data)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._exchange.close()
        self._file.close()

    def _pass_on(self, data: bytes, is_last: bool) -> bytes:
        """Gives the exchange the part of the body in `data`. `is_last` says that the socket has no more."""
        if self._is_chunked:
            self._pass_on_chunks(data)
        else:
            self._exchange.feed(data)
            if self._left_in_body is None:
                self._has_ended = is_last
            else:
                self._left_in_body -= len(data)
                self._has_ended = self._left_in_body <= 0
        if self._has_ended:
            self._exchange.end()
        elif is_last:
            self._exchange.fail()
        return data

    def _pass_on_chunks(self, data: bytes) -> None:
        """Decodes a chunked body: a line gives each chunk's size in hexadecimal, and size 0 ends it."""
        while data and not self._has_ended:
            if self._left_in_chunk:
                piece, data = data[: self._left_in_chunk], data[self._left_in_chunk :]
                self._left_in_chunk -= len(piece)
                self._exchange.feed(piece)
                continue
            line, line_break, data = data.partition(b"\n")
            self._size_line += line
            size = self._size_line.partition(b";")[0].strip()
            if line_break:
                self._size_line.clear()
            if line_break and size:
                with self._exchange.watching_for_errors():
                    self._left_in_chunk = int(size, 16)
                self._has_ended = self._left_in_chunk <= 0
