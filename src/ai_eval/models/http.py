"""JSON over HTTP, with connections kept alive. Each error carries its row of the table of failures."""

import base64
import json
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from urllib3.exceptions import HTTPError

from ai_eval.core.errors import CallError, RefusedError, RequestError, TransientError
from ai_eval.core.failures import Failure, Remedy
from ai_eval.models.connections import HostConnections
from ai_eval.trial.client_errors import endpoint_of, made_no_connection
from ai_eval.trial.exchanges import note_no_response, note_request, note_response
from ai_eval.trial.failure_table import failure_of_response
from ai_eval.util.urls import url_without_credentials

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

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
        json_headers = {"Content-Type": "application/json", "Accept": "application/json"}
        self._headers = _merge_headers(json_headers, headers, _login_headers(url))
        self._advice = advice
        self.address = url_without_credentials(url)
        self._name = self.address.partition("?")[0]
        self._endpoint = endpoint_of(url)
        # The engine enforces the limit; the socket's only frees a thread that was left behind.
        self._connections = HostConnections(url, timeout + 1)

    def send(
        self,
        body: Any,
        method: str = "POST",
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Sends the body as JSON, and returns the reply's JSON.

        `url` is another one at the same host. `headers` take the place of the client's of the same names.
        """
        if self._unusable:
            raise RefusedError(self._unusable)
        url = url or self._url
        headers = _merge_headers(self._headers, headers) if headers else self._headers
        data = None if body is None else json.dumps(body).encode()
        note_request(url, headers)
        try:
            if any("\n" in value or "\r" in value for value in headers.values()):
                raise ValueError("http.client would send it, if a space follows the line break")
            response = self._connections.send(method, url, headers, data)
            content = self._read(response)
        except (HTTPError, OSError) as cause:
            error = self._connection_error(cause)
            note_no_response(self._url, error)
            raise error from None
        except ValueError:  # Its message would show the header's value.
            raise RefusedError(f"a header for {self._name} holds a character that HTTP forbids") from None
        note_response(self._url, response.status, response.headers, content)
        if response.status >= 300:
            raise self._status_error(response, content)
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise TransientError(f"{self._name} did not answer with JSON: {_excerpt(content)}") from None

    def _read(self, response: "BaseHTTPResponse") -> bytearray:
        content = bytearray()
        for chunk in response.stream(65536, decode_content=True):
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                response.close()
                raise CallError(f"the reply from {self._name} is over the limit of 50 MiB")
        return content

    def _connection_error(self, error: Exception) -> CallError:
        cause: BaseException = error
        # urllib3 1.26 reads each response while it handles a `TypeError` of its own.
        while (deeper := cause.__cause__ or cause.__context__) and not isinstance(deeper, TypeError):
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

    def _status_error(self, response: "BaseHTTPResponse", content: bytearray) -> CallError:
        status = response.status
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


def _merge_headers(*layers: Mapping[str, str]) -> dict[str, str]:
    """Returns the headers of all layers. Of those whose names differ only in case, the last one counts."""
    by_name = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    by_name.pop("content-length", None)  # It follows from each body.
    return dict(by_name.values())


def _login_headers(url: str) -> dict[str, str]:
    """Returns the header for the `user:password@` in a URL, if it has one."""
    parts = urlsplit(url)
    if parts.password is None or not (parts.username or parts.password):
        return {}
    login = unquote(f"{parts.username}:{parts.password}")
    encoding = "latin-1" if max(login) <= "\xff" else "utf-8"  # Servers that predate UTF-8 expect Latin-1.
    return {"Authorization": f"Basic {base64.b64encode(login.encode(encoding, 'replace')).decode()}"}


def _excerpt(content: bytearray) -> str:
    """Returns the error message in a reply, or else the start of its text."""
    # Long enough that the engine, which masks secrets and then cuts, never sees half of one.
    text = content[:10_000].decode(errors="replace")
    try:
        text = str(json.loads(text)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        text = " ".join(text.split())
    return text or "(no body)"
