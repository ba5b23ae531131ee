import base64
import os

import requests

from ai_eval import Case, Suite
from ai_eval.evaluators import classify, contains, recall_at_k

ORIGIN = "http://127.0.0.1:9"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def route(ticket, trial):
    trial.retrieved([{"id": "queues", "text": "There are two queues."}])
    system = {"role": "system", "content": os.environ.get("SYSTEM_PROMPT", "Name the queue.")}
    body = {"model": "m", "messages": [system, {"role": "user", "content": ticket}]}
    reply = requests.post(ORIGIN + "/v1/chat/completions", json=body).json()
    return reply["choices"][0]["message"]["content"]


def draw(_, workdir, trial):
    (workdir / "draft.txt").write_text("a first sketch")
    trial.step(files=True)
    return base64.b64decode(PIXEL)


tickets = [Case(queue, queue, id=queue, tags=["email"]) for queue in ("billing", "fraud")]
suites = [
    Suite("route", tickets, task=route, evaluators=[classify(), recall_at_k(["queues"], k=1)]),
    Suite(
        "talk",
        [Case(["Hello", "Goodbye"], "Goodbye", id="farewell")],
        task=lambda messages: str(messages[-1]["content"]),
        conversation=True,
        evaluators=[contains()],
    ),
    Suite("draw", [Case("a dot", id="dot")], task=draw, evaluators=[lambda output: bool(output)]),
]
