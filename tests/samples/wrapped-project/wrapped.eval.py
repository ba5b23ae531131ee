import os

from langchain_core.language_models import FakeListChatModel

from ai_eval import Case, Suite
from ai_eval.replay import recorded

HEADERS = {"x-app": "shop"}


class Model(FakeListChatModel):
    default_headers: dict


@recorded
def with_headers(text):
    return text * len(HEADERS)


@recorded
def from_outside(text):
    return os.environ["ONLY_WHEN_RECORDING"]


@recorded
async def is_short(output):
    return len(output) < 5


cases = [Case("hi", "hi")]
suites = [
    Suite("headers", cases, task=with_headers, evaluators=[is_short]),
    Suite("outside", cases, task=from_outside),
    Suite("model", cases, runnable=Model(responses=["hi"], default_headers=HEADERS)),
]
