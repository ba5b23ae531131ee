"""Decides which certificate authorities our own HTTP clients trust."""

import os
import ssl

from urllib3.util.ssl_ import create_urllib3_context

from ai_eval.util.errors import EvalError, Problem


def tls_context() -> ssl.SSLContext:
    """Returns a context that trusts what `requests` does, and also `SSL_CERT_FILE` and `SSL_CERT_DIR`.

    Loading the authorities takes far longer than a handshake, so connections should share the context.
    """
    import certifi

    context = create_urllib3_context()
    variable = next(filter(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")), None)
    bundle = os.environ[variable] if variable else certifi.where()
    try:
        if os.path.isdir(bundle):  # noqa: PTH112 - never raises
            context.load_verify_locations(capath=bundle)
        else:
            context.load_verify_locations(cafile=bundle)
    except OSError as error:
        message = f"no certificate can be read from {bundle} ({error.strerror})"
        raise EvalError(Problem(message, fix=f"Correct {variable or 'the install of certifi'}.")) from None
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        context.load_default_certs()  # OpenSSL reads the two variables itself.
    return context
