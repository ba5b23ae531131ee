"""JSON over HTTP, with connections kept alive. Failures become the errors that the engine knows to retry."""

import email.utils
import json
import time
from collections.abc import Mapping
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from ai_eval.core.errors import BusyError, CallError, RefusedError, TransientError, UnreachableError
from ai_eval.core.settings import MAX_CONCURRENCY
from ai_eval.util.urls import url_without_credentials

MAX_REPLY_BYTES = 50 * 1024**2


class JsonClient:
    """Calls one URL.

    `advice` is added to the error for a 401 or 403. `unusable` is the reason why no call may be made, such as
    a missing key.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str], timeout: float, advice: str = "", unusable: str = ""
    ) -> None:
        self._unusable = unusable
        self._url = url
        self._headers = {"Content-Type": "application/json", "Accept": "application/json", **headers}
        self._timeout = timeout
        self._advice = advice
        self.address = url_without_credentials(url)
        self._name = self.address.partition("?")[0]
        self._adapter = HTTPAdapter(pool_maxsize=MAX_CONCURRENCY)
        # Reading proxies from the environment costs more than a call, so it is done once.
        self._transport: dict[str, Any] = dict(
            requests.Session().merge_environment_settings(url, {}, True, None, None)
        )

    def send(self, body: Any, method: str = "POST", url: str | None = None) -> Any:
        """Sends the body as JSON, and returns the reply's JSON."""
        if self._unusable:
            raise RefusedError(self._unusable)
        try:
            data = None if body is None else json.dumps(body).encode()
            request = requests.Request(method, url or self._url, self._headers, data=data).prepare()
            # The engine enforces the limit; the socket's only frees a thread that was left behind.
            with self._adapter.send(request, timeout=self._timeout + 1, **self._transport) as response:
                content = self._read(response)
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
            raise RefusedError(f"a header for {self._name} holds a character that HTTP forbids") from None
        except requests.RequestException as error:
            raise self._connection_error(error) from None
        if response.status_code >= 300:
            raise self._status_error(response, content)
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise TransientError(f"{self._name} did not answer with JSON: {_excerpt(content)}") from None

    def _read(self, response: requests.Response) -> bytearray:
        content = bytearray()
        for chunk in response.iter_content(65536):
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise CallError(f"the reply from {self._name} is over the limit of 50 MiB")
        return content

    def _connection_error(self, error: requests.RequestException) -> CallError:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        if error.args and type(error.args[0]).__name__ == "MaxRetryError":
            return UnreachableError(f"can't reach {self._name} ({reason}). Is it running, at that address?")
        return TransientError(f"the connection to {self._name} was lost ({reason})")

    def _status_error(self, response: requests.Response, content: bytearray) -> CallError:
        status = response.status_code
        message = f"HTTP {status} from {self._name}: {_excerpt(content)}"
        if status == 429 and b"insufficient_quota" in content:
            return RefusedError(message)
        if status == 429 or status >= 500:
            wait = _retry_after(response.headers.get("Retry-After"))
            if wait:
                message += f" (Retry-After: {wait:.0f} s)"
            return BusyError(message, status, wait)
        if status in (401, 403):
            return RefusedError(f"{message.rstrip('.')}. {self._advice}".strip())
        if status < 400:
            return RefusedError(f"{self._name} redirects to {response.headers.get('Location')}; use that URL")
        if status == 404 or b"model_not_found" in content:
            return RefusedError(f"{message.rstrip('.')}. Check the URL, and any model's name.")
        return TransientError(message) if status == 408 else CallError(message)


def _retry_after(header: str | None) -> float | None:
    """Returns the seconds that a Retry-After header asks for, as a number or as a date."""
    if header is None:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        date = email.utils.parsedate_tz(header)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None


def _excerpt(content: bytearray) -> str:
    """Returns the error message in a reply, or else the start of its text."""
    # Long enough that the engine, which masks secrets and then cuts, never sees half of one.
    text = content[:10_000].decode(errors="replace")
    try:
        text = str(json.loads(text)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        text = " ".join(text.split())
    return text or "(no body)"
