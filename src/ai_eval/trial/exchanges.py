"""Where every HTTP client reports a request and how it went, so that the engine can act on it.

These functions only observe, and do nothing outside a trial.
"""

import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ai_eval.core.failures import Failure, Remedy
from ai_eval.trial.client_errors import endpoint_of, failure_of_error
from ai_eval.trial.failure_table import failure_of_response
from ai_eval.trial.state import current_trial
from ai_eval.util.credentials import credentials_in_headers, credentials_in_urls


def note_request(url: str, headers: Mapping[Any, Any]) -> None:
    """Learns the request's credentials as secrets. It is called before any request, to a model or not."""
    trial = current_trial.get()
    if trial is None:
        return
    trial.mask.add([*credentials_in_urls(url), *credentials_in_headers(headers)])
    trial.traffic.begin_request(endpoint_of(url), time.monotonic())


def note_response(
    url: str, status: int, headers: Mapping[str, str], body: bytes | bytearray = b""
) -> Failure | None:
    """Notes the reply of a model or of an `http` subject, and returns its failure if it is one.

    It may be called again with the `body` of an error, once that has been read.
    """
    trial = current_trial.get()
    if trial is None:
        return None
    endpoint = endpoint_of(url)
    failure = None
    if status >= 400:
        retry_after = next((value for name, value in headers.items() if name.lower() == "retry-after"), None)
        failure = failure_of_response(status, body, retry_after, endpoint)
    trial.traffic.end_request(endpoint, failure, time.monotonic())
    return failure


def note_no_response(url: str, error: BaseException) -> None:
    """Notes that a request to a model or to an `http` subject got no reply."""
    trial = current_trial.get()
    if trial is None or not isinstance(error, Exception):  # A call that was cancelled did not fail.
        return
    endpoint = endpoint_of(url)
    failure = failure_of_error(error) or Failure(Remedy.RETRY)
    trial.traffic.end_request(endpoint, replace(failure, endpoint=endpoint), time.monotonic())
