"""An HTTP client for GitHub's REST API. It handles the token, retries, rate limits, pages and downloads."""

import io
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
PAGE_SIZE = 100
_MAX_WAIT_SECONDS = 300
_TIMEOUT = (10, 60)  # These are the seconds to connect and the seconds to read.
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "ai-eval",
}


class ApiError(Exception):
    """A request failed, and the client will not retry it. `status` is None if no reply came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class DeniedError(ApiError):
    """The token is missing, wrong, or lacks a permission."""


class UnavailableError(ApiError):
    """GitHub gave a server error or no reply, so the request may or may not have taken effect."""


class DownloadTooLargeError(ApiError):
    """A download is over its limit."""


class Client:
    """Sends requests to GitHub's API. Every failure is raised as an `ApiError`."""

    def __init__(self, api_url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self.sleep = sleep
        self._api_url = api_url
        self._token = token
        self._session: requests.Session | None = None

    def request(self, method: str, path: str, shape: type[T], body: Mapping[str, str] | None = None) -> T:
        """Sends one request, and returns its JSON reply as the type `shape`."""
        reply = self._send(method, self._api_url + path, body)
        return _decode(reply, shape)

    def pages(self, path: str, shape: type[T], *, list_key: str | None = None, **query: str) -> Iterator[T]:
        """Yields every item of a paginated list, and fetches each page only when it is needed.

        If the reply is an object, `list_key` is the key that holds the list.
        """
        url: str | None = f"{self._api_url}{path}?{urlencode({**query, 'per_page': PAGE_SIZE})}"
        while url:
            reply = self._send("GET", url)
            yield from _decode(reply, list[shape], list_key)  # type: ignore[valid-type]
            url = reply.links.get("next", {}).get("url")
            if url and not url.startswith(f"{self._api_url}/"):
                raise ApiError(f"the next page of {path} is not on GitHub's API, so it was not fetched")

    def download(self, path: str, limit: int) -> bytes:
        """Downloads a file of at most `limit` bytes, and starts again if the transfer breaks off."""
        import requests

        for attempt in range(ATTEMPTS):
            if attempt:
                self.sleep(2 ** (attempt - 1))
            try:
                reply = self._send("GET", self._api_url + path, stream=True)
                if reply.is_redirect:
                    reply.close()
                    reply = self._send("GET", reply.headers["location"], stream=True, with_token=False)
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
        with_token: bool = True,
    ) -> "requests.Response":
        """Returns the successful reply to a request. Server errors and rate limits are retried."""
        import requests

        from ai_eval.github.session import open_session

        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise DeniedError("GITHUB_TOKEN is not set to a token")
        if self._session is None:
            self._session = open_session()
        path = url.removeprefix(self._api_url).partition("?")[0]
        description = f"{method} {path}"
        failure: ApiError
        for attempt in range(ATTEMPTS):
            requested_wait = None
            try:
                reply = self._session.request(
                    method,
                    url,
                    json=body,
                    headers=_HEADERS if with_token else None,
                    auth=self._add_token if with_token else None,
                    timeout=_TIMEOUT,
                    stream=stream,
                    # A download's redirect goes to a storage host, which must not get the token.
                    allow_redirects=not (stream and with_token),
                )
            except requests.RequestException as error:
                # Only the exception's type is shown, because its text can hold a download's signed URL.
                failure = UnavailableError(f"GitHub did not answer {description} ({type(error).__name__})")
            else:
                if reply.ok:
                    return reply
                failure = _error_for(description, reply)
                requested_wait = _requested_wait(reply)
                if requested_wait is None and not isinstance(failure, UnavailableError):
                    break  # A retry would get the same answer.
            if method == "POST" and isinstance(failure, UnavailableError):
                break  # The request may have taken effect, so the caller must check before it retries.
            if requested_wait is not None and requested_wait > _MAX_WAIT_SECONDS:
                message = f"{failure}, and asks for a wait of {math.ceil(requested_wait / 60)} minutes"
                raise ApiError(message, failure.status)
            if attempt < ATTEMPTS - 1:
                self.sleep(2**attempt if requested_wait is None else requested_wait)
        raise failure

    def _add_token(self, request: "requests.PreparedRequest") -> "requests.PreparedRequest":
        # This is passed as `auth`, because a .netrc file would override a plain header.
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _decode(reply: "requests.Response", shape: type[T], list_key: str | None = None) -> T:
    try:
        document: Any = reply.json()
        return msgspec.convert(document[list_key] if list_key else document, shape)
    except (ValueError, LookupError, TypeError, msgspec.MsgspecError) as error:
        path = reply.request.path_url.partition("?")[0]
        raise ApiError(f"GitHub's reply to {path} is not what its API describes ({error})") from None


def _read_at_most(reply: "requests.Response", limit: int) -> bytes:
    data = io.BytesIO()  # Its `getvalue` makes no copy.
    for chunk in reply.iter_content(1 << 20):
        data.write(chunk)
        if data.tell() > limit:
            raise DownloadTooLargeError(f"the download is over {limit} bytes")
    return data.getvalue()


def _reason(reply: "requests.Response") -> str:
    """Returns GitHub's explanation of an error, or the HTTP reason phrase if it gave none."""
    try:
        return str(reply.json()["message"])[:200].rstrip(".")
    except (ValueError, LookupError, TypeError, OSError):
        return reply.reason


def _error_for(description: str, reply: "requests.Response") -> ApiError:
    status = reply.status_code
    message = f"GitHub answered {description} with {status} ({_reason(reply)})"
    if status >= 500:
        return UnavailableError(message, status)
    if status in (401, 403) and _requested_wait(reply) is None:
        return DeniedError(message, status)
    return ApiError(message, status)


def _requested_wait(reply: "requests.Response") -> float | None:
    """Returns the seconds to wait that a rate limit or a busy server asks for, if it does."""
    status = reply.status_code
    headers = reply.headers
    if status not in (403, 429) and status < 500:
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    if status == 429 or (status == 403 and "rate limit" in _reason(reply)):
        return 60  # GitHub advises a minute for a secondary rate limit that names no time.
    return None
