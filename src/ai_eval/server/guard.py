"""What every request must pass: its Host, its Origin, the token and the size of its body."""

import hmac
import re
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ai_eval.server.errors import ForbiddenError, TooLargeError, UnauthorizedError
from ai_eval.server.settings import ServerSettings
from ai_eval.util.errors import EvalError, Problem

COOKIE = "ai-eval-session"
_MIB = 1024**2
_BODY_LIMITS = {"/api/uploads": 100 * _MIB, "/api/suites": 10 * _MIB}
_USUAL_BODY_LIMIT = 64 * 1024
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
}


def session_of(token: str) -> str:
    """What a browser keeps in place of the token. It lapses when the token changes."""
    return hmac.digest(token.encode(), b"session", "sha256").hex()


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


class Guard:
    def __init__(
        self, app: ASGIApp, settings: ServerSettings, refuse: Callable[[Request, EvalError], Response]
    ) -> None:
        self._app, self._settings, self._refuse = app, settings, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, limit = Request(scope), _BODY_LIMITS.get(scope["path"], _USUAL_BODY_LIMIT)
        answer: ASGIApp = RequestBodyLimitMiddleware(self._app, limit)  # for a body of undeclared length
        try:
            self._check_host(request)
            _check_origin(request)
            self._check_token(request)
            _check_length(request, limit)
        except EvalError as error:
            answer = self._refuse(request, error)
        return await answer(scope, receive, with_headers)

    def _check_host(self, request: Request) -> None:
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or not self._settings.answers_to(host[1] or host[2]):
            fix = "Use its address, or add the name to EVAL_ALLOWED_HOSTS."
            raise ForbiddenError(Problem("this server does not go by that name", fix=fix))

    def _check_token(self, request: Request) -> None:
        token, path = self._settings.token, request.scope["path"]
        if not token or path == "/api/session" or path.startswith("/static/"):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_same(given.strip(), token):
            return
        if not is_same(request.cookies.get(COOKIE, ""), session_of(token)):
            fix = "Send it as `Authorization: Bearer TOKEN`."
            raise UnauthorizedError(Problem("this server needs its token", fix=fix))


def _check_origin(request: Request) -> None:
    """Another site may link here, and do nothing else. Another port of this machine is another site."""
    headers = request.headers
    own = [f"{scheme}://{headers['host'].lower()}" for scheme in ("http", "https")]
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
    if is_foreign or headers.get("origin", own[0]).lower() not in own:
        fix = "Behind a proxy, pass the Host header on unchanged."
        raise ForbiddenError(Problem("the request comes from another site", fix=fix))


def _check_length(request: Request, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        size = f"{limit // _MIB} MiB" if limit >= _MIB else f"{limit // 1024} KiB"
        raise TooLargeError(f"the body is over the limit of {size}")
