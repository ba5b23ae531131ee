"""A reverse proxy on loopback that ends TLS, as the one that people put before the dashboard does."""

import ssl
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

NAME = "evals.localhost"
"""Browsers take every name under `localhost` for loopback, but the dashboard must be told of this one."""


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.title(): value for name, value in self.headers.items()}
        headers |= {"X-Forwarded-Proto": "https", "X-Forwarded-For": "127.0.0.1"}
        if not proxy.passes_host:
            headers["X-Forwarded-Host"] = headers.pop("Host")
        with closing(HTTPConnection(proxy.upstream, timeout=60)) as upstream:
            upstream.request(self.command, self.path, body, headers)
            response = upstream.getresponse()
            content = response.read()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = forward


class _Proxy(ThreadingHTTPServer):
    passes_host = True

    def handle_error(self, request, client_address):
        """A browser drops its spare connections in mid-handshake, which is no fault."""


@contextmanager
def tls_proxy(url, folder):
    """The proxy has `url`, `named_url` and `authority`, the file by which a client can trust it."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", NAME).configure_cert(context)
    with _Proxy(("127.0.0.1", 0), _Forwarder) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        proxy.upstream = url.removeprefix("http://")
        proxy.url = f"https://127.0.0.1:{proxy.server_port}"
        proxy.named_url = f"https://{NAME}:{proxy.server_port}"
        proxy.authority = str(folder / "authority.pem")
        authority.cert_pem.write_to_path(proxy.authority)
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
