"""JSON over HTTP, with connections kept alive. Each error carries its row of the table of failures."""

import json
import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import requests

from ai_eval.core.errors import CallError, RefusedError, RequestError, TransientError
from ai_eval.core.failures import Failure, Remedy
from ai_eval.core.settings import MAX_CONCURRENCY
from ai_eval.trial.client_errors import endpoint_of, made_no_connection
from ai_eval.trial.exchanges import note_no_response, note_request, note_response
from ai_eval.trial.failure_table import failure_of_response
from ai_eval.util.tls import TrustingAdapter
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
        headers = {"Content-Type": "application/json", "Accept": "application/json", **headers}
        # Preparing takes a tenth of a call's CPU time, and most clients have one URL.
        self._request_without_body = lru_cache(maxsize=1)(
            lambda method, url: requests.Request(method, url, headers).prepare()
        )
        self._timeout = timeout
        self._advice = advice
        self.address = url_without_credentials(url)
        self._name = self.address.partition("?")[0]
        self._endpoint = endpoint_of(url)
        self._adapter = TrustingAdapter(pool_maxsize=MAX_CONCURRENCY)
        # Reading proxies from the environment costs more than a call, so it is done once.
        self._transport: dict[str, Any] = dict(
            requests.Session().merge_environment_settings(url, {}, True, None, None)
        )

    def send(
        self,
        body: Any,
        method: str = "POST",
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Sends the body as JSON, and returns the reply's JSON.

        `url` takes the place of the client's, and `headers` that of its headers of the same names.
        """
        if self._unusable:
            raise RefusedError(self._unusable)
        try:
            request = self._request_without_body(method, url or self._url).copy()
            if headers:
                request.headers.update(headers)
            if body is not None:
                request.body = json.dumps(body).encode()
                request.prepare_content_length(request.body)
            note_request(url or self._url, request.headers)
            # The engine enforces the limit; the socket's only frees a thread that was left behind.
            with self._adapter.send(request, timeout=self._timeout + 1, **self._transport) as response:
                content = self._read(response)
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
            raise RefusedError(f"a header for {self._name} holds a character that HTTP forbids") from None
        except requests.RequestException as error:
            note_no_response(self._url, error)
            raise self._connection_error(error) from None
        note_response(self._url, response.status_code, response.headers, content)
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
        if not made_no_connection(error):
            return TransientError(f"the connection to {self._name} was lost ({reason})")
        advice = "Is it running, at that address?"
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = f"its certificate is not trusted: {cause.verify_message}"
            advice = "To trust your company's authority, set SSL_CERT_FILE to the path of its bundle."
        failure = Failure(Remedy.RECONNECT, endpoint=self._endpoint)
        return RequestError(f"can't reach {self._name} ({reason}). {advice}", failure)

    def _status_error(self, response: requests.Response, content: bytearray) -> CallError:
        status = response.status_code
        if status < 400:
            return RefusedError(f"{self._name} redirects to {response.headers.get('Location')}; use that URL")
        failure = failure_of_response(status, content, response.headers.get("Retry-After"), self._endpoint)
        message = f"HTTP {status} from {self._name}: {_excerpt(content)}"
        if failure.retry_after:
            message += f" (Retry-After: {failure.retry_after:.0f} s)"
        if failure.remedy is Remedy.STOP_UNLESS_WORKED:
            is_unknown = status == 404 or b"model_not_found" in content
            advice = "Check the URL, and any model's name." if is_unknown else self._advice
            message = f"{message.rstrip('.')}. {advice}".strip()
        return RequestError(message, failure)


def error_for(status: int | None, body: str, message: str) -> RequestError:
    """Returns the error for a failure that a provider reported inside a reply with the status 200."""
    return RequestError(message, failure_of_response(status or 500, body))


def _excerpt(content: bytearray) -> str:
    """Returns the error message in a reply, or else the start of its text."""
    # Long enough that the engine, which masks secrets and then cuts, never sees half of one.
    text = content[:10_000].decode(errors="replace")
    try:
        text = str(json.loads(text)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        text = " ".join(text.split())
    return text or "(no body)"
