"""A stand-in for the route of Langfuse's public API that lists a dataset's items."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

ITEMS = [
    {"id": "peru", "status": "ACTIVE", "input": "Is Lima in Peru?", "expectedOutput": "Lima"},
    {"id": "old", "status": "ARCHIVED", "input": "Is Rio in Brazil?", "expectedOutput": "Brasília"},
    {"id": "chad", "status": "ACTIVE", "input": "Is N'Djamena in Chad?", "expectedOutput": "N'Djamena"},
]
PAGE_SIZE = 2


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"public:secret").decode():
            self.send_error(401)
            return
        if url.path != "/api/public/dataset-items" or query.get("datasetName") != "capitals":
            self.send_error(404)
            return
        page = int(query.get("page", 1))
        meta = {"page": page, "limit": PAGE_SIZE, "totalItems": len(ITEMS), "totalPages": 2}
        self.send_response(200)
        self.end_headers()
        items = ITEMS[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        self.wfile.write(json.dumps({"data": items, "meta": meta}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def langfuse():
    """Serves the dataset `capitals`, and gives the variables that lead to it."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"LANGFUSE_HOST": host, "LANGFUSE_PUBLIC_KEY": "public", "LANGFUSE_SECRET_KEY": "secret"}
        finally:
            server.shutdown()
