"""A forwarding proxy, and a stand-in model behind TLS. Both are on loopback."""

import select
import socket
import ssl
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

from support import ModelServer


def _context_signed_by(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


class ForwardProxy(ThreadingTCPServer):
    """Passes a tunnel, or a plain request, on to `upstream` and to nowhere else."""

    daemon_threads = True

    def __init__(self, upstream, authority=None):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.heads = upstream.server_address, []
        if authority:
            self.socket = _context_signed_by(authority).wrap_socket(self.socket, server_side=True)
        scheme = "https" if authority else "http"
        self.url = f"{scheme}://user:the-proxys-password@127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Forwarder(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().split()
        self.server.heads.append(head := b"".join(iter(self.rfile.readline, b"\r\n")))
        with socket.create_connection(self.server.upstream) as upstream:
            if method == b"CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(b"%b /%b %b\r\n%b\r\n" % (method, target.split(b"/", 3)[3], version, head))
            other_end = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(other_end, [], [])[0][0]).recv(65536):
                other_end[source].sendall(data)


class TlsServer(ModelServer):
    def __init__(self, authority):
        self.context = _context_signed_by(authority)
        super().__init__()
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        connection, address = super().get_request()
        return self.context.wrap_socket(connection, server_side=True), address
