"""Measures the CPU time that ai-eval adds to a model call on OpenAI's SDK. Exits 1 if that is over 1 ms.

The server is another process, so its time does not count. Bare and watched rounds take turns. A watched round
is a whole run of one trial, with the storing of its replies, less the same run with no call.
"""

import itertools
import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median

from openai import OpenAI

import ai_eval

TARGET_MS = 1
CALLS = 100
ROUNDS = 7
SYSTEM = "You answer questions about orders, and you are brief and polite. " * 30
WORDS = [" word"] * 50
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4.1-mini-2025-04-14"}
USAGE = {"prompt_tokens": 500, "completion_tokens": 50, "total_tokens": 550}


def reply_body(is_stream: bool) -> bytes:
    if not is_stream:
        message = {"role": "assistant", "content": "".join(WORDS)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return json.dumps({**HEAD, "choices": choices, "usage": USAGE}, indent=2).encode()
    events = [{**HEAD, "choices": [{"index": 0, "delta": {"content": word}}]} for word in WORDS]
    events.append({**HEAD, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": USAGE})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]).encode()


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        is_stream = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["stream"]
        body = reply_body(is_stream)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def cpu_ms(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def measure(client: OpenAI, is_stream: bool) -> tuple[float, float]:
    """Returns the milliseconds of a bare call, and those that are added to it."""
    orders = itertools.count()

    def make_calls(count: int) -> None:
        for order in itertools.islice(orders, count):
            messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Order {order}?"}]
            reply = client.chat.completions.create(model="gpt-4.1-mini", messages=messages, stream=is_stream)
            if is_stream:
                list(reply)

    def watched(count: int) -> None:
        suite = ai_eval.Suite("calls", [ai_eval.Case(count)], task=make_calls, evaluators=[lambda: 1])
        (trial,) = ai_eval.run(suite).suites[0].trials
        assert (trial.used.tokens, len(trial.replies)) == (550 * count, count), trial.error

    watched(CALLS)  # This loads the price list.
    rounds = [
        (cpu_ms(lambda: make_calls(CALLS)), cpu_ms(lambda: watched(CALLS)) - cpu_ms(lambda: watched(0)))
        for _ in range(ROUNDS)
    ]
    return median(bare for bare, _ in rounds) / CALLS, median(seen - bare for bare, seen in rounds) / CALLS


def main() -> int:
    server = HTTPServer(("127.0.0.1", 0), Model)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    client = OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="none")
    most_added = 0.0
    for title, is_stream in (("whole reply", False), (f"stream of {len(WORDS)} pieces", True)):
        bare, added = measure(client, is_stream)
        print(f"{title}: {bare:.2f} ms bare, {added:.2f} ms added, a ratio of {1 + added / bare:.2f}")
        most_added = max(most_added, added)
    return int(most_added > TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
