"""A stored reply comes back byte for byte."""

import json

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import Says
from support.providers import bedrock

from ai_eval.trial.http_reply import HttpReply, decode_reply, encode_reply
from ai_eval.util.values import to_json

VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters()),
    lambda values: st.lists(values) | st.dictionaries(st.text(max_size=3), values),
    max_leaves=8,
)


def stored(body):
    """Returns the stored form, once it has given the body back through a run's file."""
    form = msgspec.json.decode(msgspec.json.encode(to_json(encode_reply(HttpReply({}, body)))))
    assert decode_reply(form).body == body
    return form


@given(st.binary() | st.text('{}[]"\\\t\r\n :,1ed').map(str.encode))
@example(b'{"a": 1, "a": 2}')
@example(b'{"a": 1.50, "b": 1e999}')
@example(b'{"a": "\\ud800"}')
@example(b'{"a": 123456789012345678901234567890}')
@example(b"[" * 150 + b"]" * 150)
@example(b"[" * 5000 + b"]" * 5000)
@example(b"data: \xc3")
def test_any_bytes(body):
    stored(body)


@given(VALUES, st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}]))
def test_any_json(value, layout):
    stored(json.dumps({"value": value}, **layout).encode())


@given(
    st.lists(st.text() | st.integers(), min_size=1),
    st.sampled_from(["data: %s\n\n", "%s\n", "data: %s\r\n\r\n"]),
)
def test_any_stream(pieces, framing):
    stored(
        "".join(framing % json.dumps({"n": n % 2, "text": piece}) for n, piece in enumerate(pieces)).encode()
    )


@pytest.mark.parametrize("framing", ["data: %s\n\n", "%s\n"])
def test_a_long_stream_is_stored_as_little_more_than_its_words(framing):
    words = [f" word{number}" for number in range(200)]
    events = (
        {"id": "chatcmpl-123", "model": "m", "choices": [{"delta": {"content": word}}]} for word in words
    )
    (run,) = stored("".join(framing % json.dumps(event) for event in events).encode())["events"]
    assert run["values"] == words


@pytest.mark.parametrize("framing", ["data: %s\n\n", "%s\n", "data: %s\r\n\r\n"])
def test_a_stream_of_many_batches_is_stored_as_a_few_runs(framing):
    words = [f" é\u2028🙂{number}" for number in range(5000)]
    events = (json.dumps({"model": "m" * 50, "text": word}, ensure_ascii=False) for word in words)
    runs = stored("".join(framing % event for event in events).encode())["events"]
    assert [word for run in runs for word in run["values"]] == words
    assert len(runs) == 3


def test_a_binary_stream_is_stored_as_text():
    body = b"".join(bedrock.converse(Says("HelloWorld"), {}, "/converse-stream", None).body)
    assert "Hello" in str(stored(body)["aws_events"])
    stored(body[:-5])
