"""What is a model call, what its request says, and how a reply is read when it is cut short or is garbage."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Call, Says
from support.providers import respond

from ai_eval.replies import streams
from ai_eval.replies.formats import FORMATS, guess_reply, read_reply_bytes, recognize_call
from ai_eval.replies.reply import Ending
from ai_eval.replies.thinking import split_thinking

SCHEMA = {"type": "object"}
FUNCTION = {"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}
ARGS = {"city": "Oslo"}
ASK = {"role": "user", "content": "Where?"}
SYSTEM = {"role": "system", "content": "Be brief."}

# One conversation, after its tool has answered, as each format sends it.
REQUESTS = {
    "/v1/chat/completions": {
        "model": "m", "stream": True, "temperature": 0,
        "messages": [SYSTEM, ASK, {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": json.dumps(ARGS)}}]}, {"role": "tool", "tool_call_id": "c", "content": "rain"}],
        "tools": [{"type": "function", "function": FUNCTION}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
    },
    "/v1/responses": {
        "model": "m", "stream": True, "temperature": 0, "instructions": "Be brief.",
        "input": [ASK, {"type": "function_call", "call_id": "c", "name": "weather", "arguments": json.dumps(ARGS)}, {"type": "function_call_output", "call_id": "c", "output": "rain"}],
        "tools": [{"type": "function", **FUNCTION}],
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    "/v1/messages?beta=true": {
        "model": "m", "stream": True, "temperature": 0, "max_tokens": 9, "system": [{"type": "text", "text": "Be brief."}],
        "messages": [ASK, {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": ARGS}]}, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "rain"}]}],
        "tools": [{"name": "weather", "description": "Looks it up.", "input_schema": SCHEMA}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    "/v1beta/models/m:streamGenerateContent?alt=sse": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Where?"}]}, {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": ARGS}}]}, {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "rain"}}]}],
        "tools": [{"functionDeclarations": [FUNCTION]}],
        "generationConfig": {"temperature": 0, "responseJsonSchema": SCHEMA},
    },
    "/model/m/converse-stream": {
        "system": [{"text": "Be brief."}], "inferenceConfig": {"temperature": 0},
        "messages": [{"role": "user", "content": [{"text": "Where?"}]}, {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "weather", "input": ARGS}}]}, {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "rain"}]}}]}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "description": "Looks it up.", "inputSchema": {"json": SCHEMA}}}]},
        "outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}},
    },
    "/api/chat": {
        "model": "m", "options": {"temperature": 0}, "format": SCHEMA,
        "messages": [SYSTEM, ASK, {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": ARGS}}]}, {"role": "tool", "content": "rain"}],
        "tools": [{"type": "function", "function": FUNCTION}],
    },
}  # fmt: skip


def call_at(path):
    return recognize_call("POST", f"https://any.example{path}", json.dumps(REQUESTS[path]))


@pytest.mark.parametrize("path", REQUESTS)
def test_every_format_gives_the_same_plain_request(path):
    request = call_at(path).read_request()
    turns = [("system", "Be brief."), ("user", "Where?"), ("assistant", ""), ("tool", "rain")]
    assert [(message.role, message.text) for message in request.messages] == turns
    (asked,) = request.messages[2].tool_requests
    assert (asked.name, asked.args, request.tool_results) == ("weather", ARGS, {asked.id: "rain"})
    assert [(tool.name, tool.description) for tool in request.tools] == [("weather", "Looks it up.")]
    assert (request.model, request.output_schema, request.settings["temperature"]) == ("m", SCHEMA, 0)


@pytest.mark.parametrize("path", REQUESTS)
def test_a_stream_cut_anywhere_is_whole_only_if_nothing_that_the_model_said_is_missing(path):
    says = Says("På fjellet", [Call("weather", ARGS, "d")], "Hm.")
    content = b"".join(respond(says, REQUESTS[path], path, None).body)
    call = call_at(path)
    whole = call.read_reply(content)
    assert (whole.is_whole, whole.answer, whole.tool_requests[0].args) == (True, "På fjellet", ARGS)
    assert whole.tool_requests[0].id not in call.read_request().tool_results
    for length in range(0, len(content), 7):
        part = call.read_reply(content[:length])
        assert "På fjellet".startswith(part.answer)
        assert not part.is_whole or (part.answer, part.tool_requests) == (whole.answer, whole.tool_requests)


@pytest.mark.parametrize("line_break", [b"\n", b"\r\n"])
@pytest.mark.parametrize("path", REQUESTS)
def test_a_stream_is_read_alike_wherever_its_batches_end(path, line_break, monkeypatch):
    says = Says("På fjellet " * 20, [Call("weather", ARGS, "d")], "Hm.")
    content = b"".join(respond(says, REQUESTS[path], path, None).body)
    if "converse" not in path:
        content = content.replace(b"\r\n", b"\n").replace(b"\n", line_break)
    at_once = call_at(path).read_reply(content)
    assert (at_once.is_whole, at_once.answer.strip()) == (True, says.text.strip())
    for size in (1, 2, 100, 333):
        monkeypatch.setattr(streams, "_BATCH_BYTES", size)
        assert call_at(path).read_reply(content) == at_once


@pytest.mark.parametrize("error", [b'data: {"error": {"message": "late"}}', b'error: {"message": "late"}'])
@pytest.mark.parametrize("wire_format", FORMATS.values(), ids=FORMATS)
def test_an_error_far_into_a_stream_is_found(wire_format, error):
    piece = b'data: {"choices": [{"delta": {"content": "word"}}]}\n\n'
    reply = read_reply_bytes(wire_format, piece * 2000 + error + b"\n\n" + piece + b"data: [DONE]\n\n")
    assert (reply.ending, reply.error.message) == (Ending.ERROR, "late")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/surveys/1/responses", {"answers": [1], "input": "x"}),
        ("POST", "/chain/invoke", {"input": "x", "prompt": "y"}),
        ("POST", "/model/spam/invoke", {"prompt": "x"}),
        ("POST", "/v1/messages", {"to": "+47", "text": "hi"}),
        ("POST", "/v1/messages/count_tokens", {"model": "m", "messages": [ASK]}),
        ("POST", "/api/chat", {"messages": [ASK]}),
        ("POST", "/lessons/completions", {"prompt": "x"}),
        ("POST", "/v1/chat/completions", [ASK]),
        ("GET", "/v1/chat/completions", {"model": "m", "messages": [ASK]}),
    ],
)
def test_an_apps_own_route_is_no_model_call(method, path, body):
    assert recognize_call(method, path, json.dumps(body)) is None


def test_an_image_is_named_briefly_and_a_changed_one_differs():
    def shown(data):
        content = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + data * 9999}}]
        return (
            FORMATS["openai-chat"]
            .read_request({"messages": [{"role": "user", "content": content}]})
            .messages[0]
            .text
        )

    assert len(shown("A")) < 30 and shown("A") != shown("B")


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Bad gateway</html>", b"{}", b'{"choices": []}', b"[" * 100_000, b"\0" * 40],
    ids=len,
)
def test_what_is_no_reply_is_unreadable_in_every_format(content):
    assert {read_reply_bytes(wire_format, content).ending for wire_format in FORMATS.values()} == {
        Ending.UNREADABLE
    }


def places_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places_in(item)


@pytest.mark.parametrize("path", REQUESTS)
def test_a_value_of_the_wrong_type_anywhere_raises_nothing(path):
    wire_format = call_at(path).format
    says = Says("a", [Call("weather", ARGS)], "b")
    whole_path = path.replace("streamG", "g").replace("-stream", "")
    body = respond(says, {**REQUESTS[path], "stream": False}, whole_path, None).body
    request = json.loads(json.dumps(REQUESTS[path]))
    for value, read in (
        (body, wire_format.read_reply),
        (body, guess_reply),
        (request, wire_format.read_request),
    ):
        expected = read(value)
        for container, key in list(places_in(value)):
            original = container[key]
            for wrong in (None, 1.5, "x", [], [[1]], {}, {"x": {}}):
                container[key] = wrong
                read(value)
            container[key] = original
        assert read(value) == expected


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("<think>Oslo or Bergen?</think>Bergen", "Oslo or Bergen?", "Bergen"),
        ("Oslo or Bergen?\n</think>\n\nBergen", "Oslo or Bergen?", "Bergen"),
        ("\n<think>Oslo or", "Oslo or", ""),
        ("<think>a</think>\n<think>b</think> c", "a\n\nb", "c"),
        ("<think>\n\n</think>\n\nBergen", "", "Bergen"),
    ],
)
def test_thinking_is_split_off(text, thinking, answer):
    assert split_thinking(text) == (thinking, answer)


@pytest.mark.parametrize(
    "text", ["Write <think>x</think> first.", "End with `</think>`.", '{"why": "it has </think> in it"}']
)
def test_an_answer_about_the_tags_is_left_alone(text):
    assert split_thinking(text) == ("", text)


@given(st.text().filter(lambda text: "think>" not in text))
def test_a_text_with_no_tags_is_unchanged(text):
    assert split_thinking(text) == ("", text)
