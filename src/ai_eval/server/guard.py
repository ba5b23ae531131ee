"""Checks every request's Host, Origin, token and size, and adds security headers to every response."""

import hmac
import re
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ai_eval.server.errors import ForbiddenError, TooLargeError, UnauthorizedError
from ai_eval.server.sessions import COOKIE, Sessions
from ai_eval.server.settings import ServerSettings
from ai_eval.util.errors import EvalError, Problem

_MIB = 1024**2
_BODY_LIMITS = {"/api/uploads": 100 * _MIB, "/api/suites": 10 * _MIB}
_USUAL_BODY_LIMIT = 64 * 1024
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
}


def matches_secret(given: str, secret: str) -> bool:
    """Compares in constant time, so that the time of an answer gives nothing away."""
    return hmac.compare_digest(given.encode(), secret.encode())


def came_over_tls(request: Request) -> bool:
    """Tells whether a proxy, or the page that sent the request, says so. That only ever tightens a rule."""
    forwarded = request.headers.get("x-forwarded-proto", "").lower()
    return forwarded.startswith("https") or request.headers.get("origin", "").startswith("https:")


def origin_of(request: Request) -> str:
    """Returns this server's scheme and host, as the sender of the request sees them."""
    scheme = "https" if came_over_tls(request) else "http"
    return f"{scheme}://{request.headers['host']}"


class Guard:
    """The middleware that stands before all routes. `refuse` makes the response to a refused request."""

    def __init__(
        self,
        app: ASGIApp,
        settings: ServerSettings,
        sessions: Sessions,
        refuse: Callable[[Request, EvalError], Response],
    ) -> None:
        self._app = app
        self._settings = settings
        self._sessions = sessions
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                if self._settings.token and not scope["path"].startswith("/static/"):
                    headers["Cache-Control"] = "no-store"  # or Back would show it after signing out
            await send(message)

        request = Request(scope)
        limit = _BODY_LIMITS.get(scope["path"], _USUAL_BODY_LIMIT)
        answer: ASGIApp = RequestBodyLimitMiddleware(self._app, limit)  # for a body of undeclared length
        try:
            self._check_host(request)
            _check_origin(request)
            self._check_token(request)
            _check_length(request, limit)
        except EvalError as error:
            answer = self._refuse(request, error)
        return await answer(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or not self._settings.answers_to(host["ipv6"] or host["name"]):
            fix = "Use its address, or add the name to EVAL_ALLOWED_HOSTS."
            raise ForbiddenError(Problem("this server does not go by that name", fix=fix))

    def _check_token(self, request: Request) -> None:
        token = self._settings.token
        path = request.scope["path"]
        if not token or path == "/api/session" or path.startswith("/static/"):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and matches_secret(given.strip(), token):
            return
        if not self._sessions.is_open(request.cookies.get(COOKIE, "")):
            fix = "Send it as `Authorization: Bearer TOKEN`."
            raise UnauthorizedError(Problem("this server needs its token", fix=fix))


def _check_origin(request: Request) -> None:
    """Refuses all from another site but a followed link. Another port of this machine is another site."""
    headers = request.headers
    own_origin = origin_of(request).lower()
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
    has_foreign_origin = "origin" in headers and headers["origin"].lower() != own_origin
    if is_foreign or has_foreign_origin:
        fix = "Behind a proxy, pass the Host header on unchanged."
        raise ForbiddenError(Problem("the request comes from another site", fix=fix))


def _check_length(request: Request, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        size = f"{limit // _MIB} MiB" if limit >= _MIB else f"{limit // 1024} KiB"
        raise TooLargeError(f"the body is over the limit of {size}")
