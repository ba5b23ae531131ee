"""The stand-in's replies parse with each provider's own SDK, and we read in them what the SDK does."""

import json
from dataclasses import dataclass

import pytest
from support import Call, Fails, ModelServer, Says
from support.providers import respond

from ai_eval.replies.formats import guess_reply, recognize_call
from ai_eval.replies.reply import Ending, read_error

pytestmark = pytest.mark.slow

ASK = [{"role": "user", "content": "Where?"}]
CALLS = [Call("weather", {"city": "Tromsø"}, "call_1"), Call("time", {}, "call_2")]
SCRIPTS = {
    "text": Says("Bergen, på vestlandet.\n\ndata: x\u2028y"),
    "tools": Says("Looking.", CALLS),
    "thinking": Says("Bergen", thinking="Oslo or Bergen?", input=100, output=50, cache_read=30, reasoning=20),
    "cut off": Says(thinking="Hm, hm", ending="length"),
    "filter": Says(ending="filter"),
    "refusal": Says("I won't.", ending="refusal"),
}


@dataclass
class Seen:
    """What an SDK made of a reply. `dumped` is its own object as JSON, as a `recorded` function stores it."""

    text: str
    thinking: str
    calls: list
    reason: str
    tokens: tuple
    dumped: dict | None = None


def openai_chat(client, stream):
    if stream:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(model="m", messages=ASK, **options):
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    else:
        reply = client.chat.completions.create(model="m", messages=ASK)
    message = reply.choices[0].message
    return Seen(
        message.content or "",
        getattr(message, "reasoning_content", ""),
        [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []],
        "refusal" if message.refusal else reply.choices[0].finish_reason,
        (reply.usage.prompt_tokens, reply.usage.completion_tokens),
        reply.model_dump(mode="json"),
    )


def openai_responses(client, stream):
    reply = client.responses.create(model="m", input="Where?", stream=stream)
    if stream:
        reply = list(reply)[-1].response
    if reply.error:
        raise RuntimeError(reply.error.message)
    refused = any(
        part.type == "refusal" for item in reply.output for part in getattr(item, "content", 0) or []
    )
    reason = reply.incomplete_details.reason if reply.incomplete_details else "stop"
    return Seen(
        reply.output_text,
        "".join(item.summary[0].text for item in reply.output if item.type == "reasoning"),
        [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"],
        "refusal" if refused else reason,
        (reply.usage.input_tokens, reply.usage.output_tokens),
        reply.model_dump(mode="json"),
    )


def anthropic_messages(client, stream, model="m"):
    if stream:
        with client.messages.stream(model=model, max_tokens=9, messages=ASK) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(model=model, max_tokens=9, messages=ASK)
    usage = reply.usage
    return Seen(
        "".join(block.text for block in reply.content if block.type == "text"),
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        [(block.name, block.input) for block in reply.content if block.type == "tool_use"],
        reply.stop_reason,
        (usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens),
        reply.model_dump(mode="json", warnings=False),
    )


def gemini(client, stream):
    if stream:
        chunks = list(client.models.generate_content_stream(model="m", contents="Where?"))
    else:
        chunks = [client.models.generate_content(model="m", contents="Where?")]
    last, usage = chunks[-1], chunks[-1].usage_metadata
    return Seen(
        "".join(chunk.text or "" for chunk in chunks),
        "".join(part.text for chunk in chunks for part in chunk.parts or [] if part.thought),
        [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or []],
        (last.candidates[0].finish_reason if last.candidates else last.prompt_feedback.block_reason).value,
        (usage.prompt_token_count, (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)),
        None if stream else last.model_dump(mode="json"),
    )


def bedrock_converse(client, stream):
    request = {
        "modelId": "us.amazon.nova-pro-v1:0",
        "messages": [{"role": "user", "content": [{"text": "?"}]}],
    }
    if stream:
        reply, blocks = {}, []
        for event in client.converse_stream(**request)["stream"]:
            reply |= event.get("messageStop", {}) | event.get("metadata", {})
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            if "contentBlockStart" in event:
                blocks.append({"toolUse": {**event["contentBlockStart"]["start"]["toolUse"], "input": ""}})
            elif "toolUse" in delta:
                blocks[-1]["toolUse"]["input"] += delta["toolUse"]["input"]
            elif delta:
                blocks.append(delta)
    else:
        reply = client.converse(**request)
        blocks = reply["output"]["message"]["content"]
    thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    usage = reply["usage"]
    return Seen(
        "".join(block.get("text", "") for block in blocks),
        "".join(thought.get("reasoningText", thought)["text"] for thought in thoughts),
        [(use["name"], json.loads(use["input"]) if stream else use["input"]) for use in uses],
        reply["stopReason"],
        (usage["totalTokens"] - usage["outputTokens"], usage["outputTokens"]),
        None if stream else reply,
    )


def anthropic_on_bedrock(client, stream):
    return anthropic_messages(client, stream, "anthropic.claude-sonnet-4-5-v1:0")


def ollama_chat(client, stream):
    reply = client.chat("m", ASK, stream=stream)
    chunks = list(reply) if stream else [reply]
    messages = [chunk.message for chunk in chunks]
    return Seen(
        "".join(message.content for message in messages),
        "".join(message.thinking or "" for message in messages),
        [
            (call.function.name, call.function.arguments)
            for each in messages
            for call in each.tool_calls or []
        ],
        chunks[-1].done_reason,
        (chunks[-1].prompt_eval_count, chunks[-1].eval_count),
        None if stream else reply.model_dump(mode="json"),
    )


ENDINGS = {
    Ending.FINISHED: {"stop", "tool_calls", "end_turn", "tool_use", "STOP"},
    Ending.TOKEN_LIMIT: {"length", "max_tokens", "max_output_tokens", "MAX_TOKENS"},
    Ending.FILTERED: {
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "SAFETY",
        "PROHIBITED_CONTENT",
    },
    Ending.REFUSED: {"refusal"},
}
READERS = [
    openai_chat,
    openai_responses,
    anthropic_messages,
    gemini,
    bedrock_converse,
    anthropic_on_bedrock,
    ollama_chat,
]


@pytest.fixture(scope="module")
def stand_in():
    server = ModelServer()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def clients(stand_in):
    import anthropic
    import boto3
    import ollama
    import openai
    from botocore.config import Config
    from google import genai

    with pytest.MonkeyPatch.context() as patch:
        for name, value in stand_in.environ.items():
            patch.setenv(name, value)
        # Unless they are strict, these two SDKs take any JSON for a reply.
        strict = {"max_retries": 0, "_strict_response_validation": True}
        openai_client = openai.OpenAI(base_url=stand_in.url, **strict)
        once = Config(retries={"total_max_attempts": 1})

        yield {
            openai_chat: openai_client,
            openai_responses: openai_client,
            anthropic_messages: anthropic.Anthropic(base_url=stand_in.origin, **strict),
            gemini: genai.Client(http_options={"base_url": stand_in.origin}),
            bedrock_converse: boto3.Session().client(
                "bedrock-runtime", endpoint_url=stand_in.origin, config=once
            ),
            anthropic_on_bedrock: anthropic.AnthropicBedrock(
                base_url=stand_in.origin, aws_region="us-east-1", max_retries=0
            ),
            ollama_chat: ollama.Client(stand_in.origin),
        }


def our_reading(server):
    """Reads the SDK's last request, and the bytes with which the stand-in answered it."""
    request, path = server.requests[-1], server.paths[-1]
    response = respond(server.answer(request), request, path, server.provider)
    content = (
        json.dumps(response.body).encode() if isinstance(response.body, dict) else b"".join(response.body)
    )
    headers = {name: str(value) for name, value in response.headers.items()}
    return recognize_call("POST", server.origin + path, json.dumps(request)).read_reply(content, headers)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("read", READERS)
def test_we_read_what_the_sdk_reads(stand_in, clients, read, stream):
    for name, says in SCRIPTS.items():
        stand_in.answer = lambda _, says=says: says
        seen = read(clients[read], stream)
        if says.ending == "stop":
            assert (seen.text, seen.thinking, seen.tokens) == (
                says.text,
                says.thinking,
                (says.input, says.output),
            )
            assert seen.calls == [(call.name, call.args) for call in says.calls]
        for ours in [our_reading(stand_in), *([guess_reply(seen.dumped)] if seen.dumped else [])]:
            assert (ours.answer, ours.thinking) == (seen.text, seen.thinking), name
            assert [(request.name, request.args) for request in ours.tool_requests] == seen.calls, name
            assert (ours.tokens.input, ours.tokens.output) == seen.tokens, name
            assert seen.reason in ENDINGS[ours.ending], name
            if read is not ollama_chat:  # It has neither a filter nor refusals.
                assert bool(ours.failure) == (says.ending != "stop"), name


@pytest.mark.parametrize("read", READERS)
def test_an_error_in_a_stream_is_one_for_the_sdk_and_for_us(stand_in, clients, read):
    stand_in.answer = lambda _: Says("Half an ans", ending="error")
    with pytest.raises(Exception, match="overloaded"):
        read(clients[read], True)
    ours = our_reading(stand_in)
    assert (ours.is_whole, ours.error.message, ours.failure) == (False, "The model is overloaded.", None)


@pytest.mark.parametrize("read", READERS)
def test_the_sdk_understands_an_http_error(stand_in, clients, read):
    stand_in.answer = lambda _: Fails(429, "Slow down.")
    with pytest.raises(Exception, match="Slow down"):
        read(clients[read], False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_embeddings_and_bare_prompts(stand_in, clients):
    stand_in.answer = lambda _: Says("Bergen")
    openai, bedrock, ollama = clients[openai_chat], clients[bedrock_converse], clients[ollama_chat]

    def invoke(model, **body):
        return json.load(bedrock.invoke_model(modelId=model, body=json.dumps(body))["body"])

    def invoke_stream(model, **body):
        events = bedrock.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))["body"]
        return "".join(json.loads(event["chunk"]["bytes"])["outputs"][0]["text"] for event in events)

    for embed, tokens in [
        (lambda: openai.embeddings.create(model="m", input="a").data[0].embedding, 7),
        (lambda: ollama.embed("m", "a").embeddings[0], 7),
        (lambda: invoke("amazon.titan-embed-text-v2:0", inputText="a")["embedding"], 7),
        (
            lambda: (
                clients[gemini]
                .models.embed_content(model="gemini-embedding-001", contents="a")
                .embeddings[0]
                .values
            ),
            None,
        ),
    ]:
        assert embed() == [0.6, 0.8]
        ours = our_reading(stand_in)
        assert (ours.is_whole, ours.failure, ours.tokens and ours.tokens.input) == (True, None, tokens)
    for complete in [
        lambda: openai.completions.create(model="m", prompt="a").choices[0].text,
        lambda: ollama.generate("m", "a").response,
        lambda: "".join(chunk.response for chunk in ollama.generate("m", "a", stream=True)),
        lambda: invoke("mistral.mistral-7b-instruct-v0:2", prompt="a")["outputs"][0]["text"],
        lambda: invoke_stream("mistral.mistral-7b-instruct-v0:2", prompt="a"),
    ]:
        assert complete() == "Bergen"
        ours = our_reading(stand_in)
        assert (ours.answer, ours.is_whole, ours.tokens.input, ours.tokens.output) == ("Bergen", True, 7, 3)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", ["azure", "openrouter", "deepseek", "xai", "local", "local-template"])
def test_each_provider_of_openais_format_reads_the_same(stand_in, clients, monkeypatch, provider, stream):
    monkeypatch.setattr(stand_in, "provider", provider)
    stand_in.answer = lambda _: SCRIPTS["thinking"]
    assert openai_chat(clients[openai_chat], stream).text.endswith("Bergen")
    ours = our_reading(stand_in)
    assert (ours.answer, ours.thinking) == ("Bergen", "" if provider == "azure" else "Oslo or Bergen?")
    assert (ours.tokens.input, ours.tokens.output, ours.tokens.cache_read, ours.tokens.reasoning) == (
        100,
        50,
        30,
        20,
    )


@pytest.mark.parametrize(
    ("provider", "options", "code"),
    [
        ("azure", {}, "content_filter"),
        ("openai", {"model": "gpt-5", "max_tokens": 5}, "unsupported_parameter"),
        ("deepseek", {"response_format": {"type": "json_schema"}}, "invalid_request_error"),
    ],
)
def test_what_a_provider_turns_down(stand_in, clients, monkeypatch, provider, options, code):
    import openai

    monkeypatch.setattr(stand_in, "provider", provider)
    stand_in.answer = lambda _: SCRIPTS["filter"]
    with pytest.raises(openai.BadRequestError) as raised:
        clients[openai_chat].chat.completions.create(**{"model": "m", "messages": ASK, **options})
    assert raised.value.code == read_error(raised.value.response.json()).code == code
