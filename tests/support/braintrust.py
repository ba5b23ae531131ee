"""The part of Braintrust's API that its SDK calls for an experiment, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-stand-in-0123456789"


class Braintrust(ThreadingHTTPServer):
    """`faults` maps the end of a path to an HTTP status, or to "hang"."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.stopping = [], {}, threading.Event()
        urls = {f"BRAINTRUST_{each}_URL": self.url for each in ("APP", "APP_PUBLIC", "API", "PROXY")}
        self.environment = {**urls, "BRAINTRUST_API_KEY": KEY, "BRAINTRUST_NUM_RETRIES": "0", "NO_PROXY": "*"}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def bodies(self, path):
        return [body for each, body in self.requests if each == path]

    @property
    def rows(self):
        rows = [row for body in self.bodies("/logs3") for row in body["rows"]]
        return sorted(rows, key=lambda row: row["span_attributes"]["exec_counter"])

    def answer(self, path, body):
        # An organization that asks its SDKs for all there is to know about git.
        organization = {"id": "o1", "name": "acme", "api_url": self.url, "git_metadata": {"collect": "all"}}
        return {
            "/api/apikey/login": {"org_info": [{**organization, "proxy_url": self.url}]},
            "/v1/project": {"id": "p1", "name": body.get("name")},
            "/v1/experiment": {"id": "e1", "name": body.get("name"), "project_id": "p1"},
            "/version": {},
            "/logs3": {},
            "/v1/experiment/e1/summarize": {"scores": {}, "metrics": {}},
        }[path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append((path, body))
        fault = server.faults.get(path.rpartition("/")[2])
        if fault == "hang":
            server.stopping.wait()
            return
        refusal = f"refused {self.headers['Authorization']}\n::error::\x1b[31m" + "x" * 5000
        data = (refusal if fault else json.dumps(server.answer(path, body))).encode()
        self.send_response(fault or 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
