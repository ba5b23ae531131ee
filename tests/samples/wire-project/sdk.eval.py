import requests

from ai_eval import Case, Suite

ORIGIN = "http://127.0.0.1:9"
MESSAGES = [{"role": "user", "content": "Hello there"}]
BODIES = {
    "/v1/chat/completions": {"model": "m", "messages": MESSAGES},
    "/v1/messages": {"model": "m", "messages": MESSAGES, "max_tokens": 9, "stream": True},
    "/api/chat": {"model": "m", "messages": MESSAGES},
    "/model/m/converse-stream": {"messages": [{"role": "user", "content": [{"text": "Hello there"}]}]},
}


def post(path):
    headers = {"X-Model": "m", "X-Tenant": "one"}
    return requests.post(ORIGIN + path, json=BODIES[path], headers=headers).content.decode("latin-1")


suite = Suite(
    "sdk", [Case(path, id=path) for path in BODIES], task=post, evaluators=[lambda output: "there" in output]
)
