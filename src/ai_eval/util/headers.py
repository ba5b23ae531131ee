"""Tells the HTTP headers that could change a reply from credentials and noise."""

import re
from functools import lru_cache

from ai_eval.util.secrets import looks_secret

_CREDENTIAL = re.compile(
    r"authorization|cookie|signature|jwt"
    # These name the account that a key belongs to, and are missing wherever the key is.
    r"|^openai-(organization|project)$|^x-goog-user-project$|^cf-access-client-id$"
)
_SELECTOR = re.compile(r"(routing|route|partition|model|prompt|config|experiment|variant)[-_]key$")
"""These are named like credentials, but pick what answers."""
_NOISE = re.compile(
    # How the bytes travel, and which library sent them.
    r"accept(-encoding|-charset)?|connection|content-(length|type|encoding)|expect|keep-alive|te|transfer-encoding"
    r"|(.+-)?user-agent|x-goog-api-client|x-stainless-.+|x-server-timeout"
    # Dates, retries and parts of a signature.
    r"|date|x-amz-(date|content-sha256)|amz-sdk-.+|(x-)?idempotency-key"
    # Tracing.
    r"|traceparent|tracestate|baggage|b3|x-b3-.+|x-datadog-.+|newrelic|x-cloud-trace-context"
    r"|(.+-)?(trace|trace-id|request-id|correlation-id)"
)


def is_credential_header(name: str) -> bool:
    """Returns whether a header, named in lower case, says who is calling."""
    if _SELECTOR.search(name):
        return False
    # Only the last word counts: `x-portkey-config` and `x-token-budget` change what is answered.
    last_word = re.split("[-_]", re.sub(r"[-_](id|\d+)$", "", name))[-1]
    return bool(_CREDENTIAL.search(name)) or looks_secret(last_word)


@lru_cache(maxsize=256)
def can_change_reply(name: str) -> bool:
    """Returns whether a header is neither a credential nor known noise."""
    return not is_credential_header(name.lower()) and not _NOISE.fullmatch(name.lower())
