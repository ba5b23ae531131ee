"""Every SDK's exception leads to the same row of the table of failures."""

import pytest
from support import Fails

from ai_eval.core.failures import Remedy
from ai_eval.trial.client_errors import failure_of_error

pytestmark = pytest.mark.slow
MESSAGES = [{"role": "user", "content": "a"}]


def with_openai(origin):
    import openai

    client = openai.OpenAI(base_url=origin + "/v1", api_key="none", max_retries=0)
    client.chat.completions.create(model="m", messages=MESSAGES)


def with_anthropic(origin):
    import anthropic

    client = anthropic.Anthropic(base_url=origin, api_key="none", max_retries=0)
    client.messages.create(model="m", messages=MESSAGES, max_tokens=1)


def with_gemini(origin):
    from google import genai

    with genai.Client(api_key="none", http_options={"base_url": origin}) as client:
        client.models.generate_content(model="m", contents="a")


def with_ollama(origin):
    import ollama

    ollama.Client(origin).chat("m", MESSAGES)


def with_boto3(origin):
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
    config = Config(retries={"total_max_attempts": 1})
    client = boto3.client("bedrock-runtime", endpoint_url=origin, config=config, **keys)
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "a"}]}])


def with_requests(origin):
    import requests

    try:
        requests.post(origin + "/v1/chat/completions", json={"messages": MESSAGES}).raise_for_status()
    except requests.RequestException as error:
        raise RuntimeError("the app's own words") from error


@pytest.mark.parametrize(
    "call", [with_openai, with_anthropic, with_gemini, with_ollama, with_boto3, with_requests]
)
def test_the_remedy_follows_from_the_status(library, server, monkeypatch, call):
    for name, value in server.environ.items():
        monkeypatch.setenv(name, value)

    def remedy(origin):
        with pytest.raises(Exception) as raised:
            call(origin)
        return failure_of_error(raised.value).remedy

    for status, expected in {
        400: Remedy.NONE,
        401: Remedy.STOP_UNLESS_WORKED,
        402: Remedy.STOP,
        429: Remedy.RETRY,
        500: Remedy.RETRY,
        503: Remedy.WAIT,
    }.items():
        server.answer = lambda _, status=status: Fails(status)
        assert remedy(server.origin) is expected, status
    server.stop()
    assert remedy(server.origin) is Remedy.RECONNECT


def test_an_error_of_the_apps_own_is_none_of_a_call():
    bug_in_a_handler = KeyError("a")
    bug_in_a_handler.__context__ = ConnectionError()
    assert failure_of_error(bug_in_a_handler) is None
