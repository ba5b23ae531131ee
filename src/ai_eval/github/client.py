"""HTTP to GitHub's REST API: the token, retries, rate limits, pages and downloads."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import msgspec

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

ATTEMPTS = 4
LONGEST_WAIT = 300
_TIMEOUT = (10, 60)
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "ai-eval",
}


class ApiError(Exception):
    """A request failed for good. `status` is none when no reply came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class DeniedError(ApiError):
    """The token is missing, wrong, or lacks a permission."""


class UnavailableError(ApiError):
    """A server error or no reply: the request may or may not have taken effect."""


class TooLargeError(ApiError):
    """A download is over its limit."""


class Client:
    def __init__(self, api_url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self.sleep = sleep
        self._api_url = api_url
        self._token = token
        self._session: requests.Session | None = None

    def request(self, method: str, path: str, shape: type[T], body: Mapping[str, str] | None = None) -> T:
        reply = self._send(method, self._api_url + path, body)
        return _decode(reply, shape, None)

    def pages(self, path: str, shape: type[T], *, under: str | None = None, **query: str) -> Iterator[T]:
        """Every item of a list, fetched as it is needed. `under` is the key of a list inside an object."""
        url: str | None = f"{self._api_url}{path}?{urlencode({**query, 'per_page': 100})}"
        while url:
            reply = self._send("GET", url)
            yield from _decode(reply, list[shape], under)  # type: ignore[valid-type]
            url = reply.links.get("next", {}).get("url")
            if url and not url.startswith(f"{self._api_url}/"):
                raise ApiError(f"the next page of {path} is not on GitHub's API, so it was not fetched")

    def download(self, path: str, limit: int) -> bytes:
        import requests

        for attempt in range(ATTEMPTS):
            if attempt:
                self.sleep(2 ** (attempt - 1))
            try:
                reply = self._send("GET", self._api_url + path, stream=True)
                if reply.is_redirect:
                    reply.close()
                    reply = self._send("GET", reply.headers["location"], stream=True, signed=False)
                with reply:
                    return _read_at_most(reply, limit)
            except requests.RequestException:
                continue
        raise UnavailableError(f"the download of {path} broke off {ATTEMPTS} times")

    def _send(
        self,
        method: str,
        url: str,
        body: Mapping[str, str] | None = None,
        *,
        stream: bool = False,
        signed: bool = True,
    ) -> "requests.Response":
        import requests

        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise DeniedError("GITHUB_TOKEN is not set to a token")
        self._session = self._session or requests.Session()
        what = f"{method} {url.removeprefix(self._api_url).partition('?')[0]}"
        failure: ApiError
        for attempt in range(ATTEMPTS):
            wait = None
            try:
                reply = self._session.request(
                    method,
                    url,
                    json=body,
                    headers=_HEADERS if signed else None,
                    auth=self._sign if signed else None,
                    timeout=_TIMEOUT,
                    stream=stream,
                    # A download's redirect goes to a storage host, which must not get the token.
                    allow_redirects=not (stream and signed),
                )
            except requests.RequestException as error:
                # The exception's own text can hold a download's signed URL.
                failure = UnavailableError(f"GitHub did not answer {what} ({type(error).__name__})")
            else:
                if reply.ok:
                    return reply
                failure, wait = _failure(what, reply), _asked_wait(reply)
                if wait is None and not isinstance(failure, UnavailableError):
                    break
            if method == "POST" and isinstance(failure, UnavailableError):
                break  # It may have landed, so the caller has to look first.
            if wait is not None and wait > LONGEST_WAIT:
                message = f"{failure}, and asks for a wait of {math.ceil(wait / 60)} minutes"
                raise ApiError(message, failure.status)
            if attempt < ATTEMPTS - 1:
                self.sleep(2**attempt if wait is None else wait)
        raise failure

    def _sign(self, request: "requests.PreparedRequest") -> "requests.PreparedRequest":
        # Given as `auth`, because a .netrc would override a plain header.
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _decode(reply: "requests.Response", shape: type[T], under: str | None) -> T:
    try:
        document: Any = reply.json()
        return msgspec.convert(document[under] if under else document, shape)
    except (ValueError, LookupError, TypeError, msgspec.MsgspecError) as error:
        path = reply.request.path_url.partition("?")[0]
        raise ApiError(f"GitHub's reply to {path} is not what its API describes ({error})") from None


def _read_at_most(reply: "requests.Response", limit: int) -> bytes:
    data = bytearray()
    for chunk in reply.iter_content(1 << 20):
        data += chunk
        if len(data) > limit:
            raise TooLargeError(f"the download is over {limit} bytes")
    return bytes(data)


def _reason(reply: "requests.Response") -> str:
    try:
        return str(reply.json()["message"])[:200].rstrip(".")
    except (ValueError, LookupError, TypeError, OSError):
        return reply.reason


def _failure(what: str, reply: "requests.Response") -> ApiError:
    status = reply.status_code
    message = f"GitHub answered {what} with {status} ({_reason(reply)})"
    if status >= 500:
        return UnavailableError(message, status)
    if status in (401, 403) and _asked_wait(reply) is None:
        return DeniedError(message, status)
    return ApiError(message, status)


def _asked_wait(reply: "requests.Response") -> float | None:
    """The seconds that a rate limit or a busy server asks for."""
    status, headers = reply.status_code, reply.headers
    if status not in (403, 429) and status < 500:
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    # GitHub's advice for a secondary limit that names no time is a minute.
    return 60 if status == 429 or (status == 403 and "rate limit" in _reason(reply)) else None
