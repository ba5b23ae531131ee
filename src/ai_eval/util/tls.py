"""Lets `requests` trust a company's own certificate authority, as httpx and the standard library do."""

import os
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context


class TrustingAdapter(HTTPAdapter):
    """An adapter that trusts `SSL_CERT_FILE` and `SSL_CERT_DIR`, besides what `requests` trusts anyway."""

    def init_poolmanager(self, *positional: Any, **named: Any) -> None:
        named |= _tls_options()
        super().init_poolmanager(*positional, **named)

    def proxy_manager_for(self, proxy: str, **named: Any) -> Any:
        if proxy not in self.proxy_manager:
            named |= _tls_options()
        return super().proxy_manager_for(proxy, **named)


def _tls_options() -> dict[str, Any]:
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        return {}
    context = create_urllib3_context()
    context.load_default_certs()  # OpenSSL reads the two variables itself.
    return {"ssl_context": context}
