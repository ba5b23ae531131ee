"""The seam in urllib3, which carries requests and boto3: a pool's `urlopen`, before it connects."""

import functools
import sys
from contextlib import ExitStack
from typing import Any

from ai_eval.patches.scope import replace_attribute
from ai_eval.patches.wire.http_client_seam import (
    begin_exchange,
    full_url,
    own_response,
    sending_through_urllib3,
    sent_by_urllib3,
)
from ai_eval.trial.unseen import may_concern_a_trial


def patch_urllib3(undo: ExitStack, urllib3: Any) -> None:
    """Wraps `urlopen` until `undo` is closed."""
    send = urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(send)
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *rest: Any, **options: Any
    ) -> Any:
        if not may_concern_a_trial():
            return send(pool, method, url, body, headers, *rest, **options)
        if earlier := sent_by_urllib3.get():
            earlier.fail()  # `urlopen` calls itself to try again.
        address = full_url(pool.scheme, pool.host, pool.port, url)
        exchange, body = begin_exchange(method, address, pool.headers if headers is None else headers, body)
        if exchange is None:
            return send(pool, method, url, body, headers, *rest, **options)
        if reply := exchange.prepare():
            response = own_response(sys.modules["http.client"], reply, exchange)
            return urllib3.HTTPResponse(
                body=response,
                headers=response.getheaders(),
                status=response.status,
                version=response.version,
                reason=response.reason,
                preload_content=options.get("preload_content", True),
                decode_content=options.get("decode_content", True),
                original_response=response,
                request_method=method,
                request_url=url,
            )
        with sending_through_urllib3(exchange):
            return send(pool, method, url, body, headers, *rest, **options)

    replace_attribute(undo, urllib3.HTTPConnectionPool, "urlopen", urlopen)
