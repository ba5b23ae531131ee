"""The requests of one trial's subject, in the one plain form that is stored, shown and compared."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ai_eval.replies.formats import FORMATS
from ai_eval.replies.request import ModelRequest, RequestMessage
from ai_eval.trial.http_request import reads_provider_state, wire_call_of
from ai_eval.trial.recordings import Request, request_digest, set_aside, url_of
from ai_eval.trial.spans import Role
from ai_eval.trial.state import TrialState
from ai_eval.util.images import without_base64
from ai_eval.util.secrets import without_credentials
from ai_eval.util.values import to_json

Passage = tuple[str, str]
"""A part of a request, such as a message, a tool or a setting: its name and its text."""
_MAX_INLINE_JSON = 80


class ShownRequest(Struct, omit_defaults=True):
    """One request as text."""

    options: list[Passage] = []
    """The model, the settings, the tools and the output schema."""
    messages: list[Passage] = []
    digest: str = ""
    """A digest of all that was sent. A request with tool calls has none, as their ids are random."""
    repeats_options: bool = False
    """As stored: the options are those of the request before."""
    repeats_messages: int = 0
    """As stored: this many messages of the request before come first."""
    first_reply: int = 0
    """As read: if it goes on with an earlier request's conversation, the place of the model's first reply."""


class Transcript(Struct, omit_defaults=True):
    """The requests of one trial, in the order in which they began."""

    requests: list[ShownRequest]
    incomplete: bool = False
    """Whether the model was given something that is not here, such as a prompt that its provider keeps."""


def write_transcript(state: TrialState) -> str:
    """Returns the requests of the subject's last try, without secrets, files and `volatile` text."""
    transcript = Transcript([])
    previous = ShownRequest()
    volatile = state.recordings.volatile
    for call in state.calls_by(Role.SUBJECT):
        if call.asked is None or call.during.was_retried:
            continue
        wire_call = wire_call_of(call.asked)
        if not call.asked or (wire_call and reads_provider_state(wire_call)):
            transcript.incomplete = True
        if not call.asked:
            continue
        plain = _plain_form(set_aside(without_credentials(to_json(call.asked, state.mask)), volatile))
        request = ShownRequest(list(_options(plain)), list(map(_message, plain.messages)))
        if not any(message.tool_requests or message.answers for message in plain.messages):
            request.digest = call.digest or request_digest(call.asked, volatile)
        transcript.requests.append(_without_repeats(request, previous))
        previous = request
    if not transcript.requests:
        return ""
    # Masked once more, as a secret may have been escaped within the arguments of a tool call.
    return _masked_json(msgspec.to_builtins(transcript), state.mask)


def mask_transcript(text: str, mask: Callable[[str], str]) -> str:
    """Returns a written transcript without the secrets that were learnt since."""
    return _masked_json(json.loads(text), mask)


def _masked_json(document: Any, mask: Callable[[str], str]) -> str:
    return json.dumps(to_json(document, mask), ensure_ascii=False, separators=(",", ":"))


def read_transcript(text: str | None) -> Transcript | None:
    """Returns a stored transcript with each request whole, or None if there is none that can be read."""
    try:
        transcript = msgspec.json.decode(text or "", type=Transcript)
    except (msgspec.MsgspecError, RecursionError):
        return None
    previous = ShownRequest()
    for request in transcript.requests:
        if request.repeats_options:
            request.options = previous.options
        if request.messages and request.repeats_messages == len(previous.messages):
            request.first_reply = previous.first_reply or len(previous.messages)
        request.messages = previous.messages[: request.repeats_messages] + request.messages
        request.repeats_options = False
        request.repeats_messages = 0
        previous = request
    return transcript


def shared_messages(request: ShownRequest, other: ShownRequest) -> int:
    """Returns how many messages both requests start with."""
    pairs = list(zip(request.messages, other.messages, strict=False))
    return next((count for count, (own, others) in enumerate(pairs) if own != others), len(pairs))


def _without_repeats(request: ShownRequest, previous: ShownRequest) -> ShownRequest:
    count = shared_messages(request, previous)
    stored = replace(request, messages=request.messages[count:], repeats_messages=count)
    if request.options == previous.options:
        return replace(stored, options=[], repeats_options=True)
    return stored


def _plain_form(request: Request) -> ModelRequest:
    """Reads a request of the wire, of our own client, of LangChain or of a `recorded` function."""
    if call := wire_call_of(request):
        plain = call.read_request()
        headers = (line.partition(": ") for line in request.get("header_lines", ()))
        url = url_of(request)
        if call.model and not call.body.get("model"):  # Another model is to show as one change, not two.
            url = url.replace(f"/models/{call.model}:", "/models/{model}:")
        route = {"url": url} | {f"header {name}": value for name, _, value in headers}
        return replace(plain, settings=plain.settings | route)
    messages = request.get("messages")
    if isinstance(messages, list) and all(isinstance(item, dict) and "role" in item for item in messages):
        return FORMATS["openai-chat"].read_request(request)
    return ModelRequest(settings=request)


def _options(request: ModelRequest) -> Iterator[Passage]:
    if request.model:
        yield "model", request.model
    for name, value in sorted(request.settings.items()):
        yield name, _text(value)
    for tool in request.tools:
        parameters = "" if tool.parameters is None else _text(tool.parameters)
        strictness = "strict: true" if tool.is_strict else ""
        yield f"tool {tool.name}", "\n".join(filter(None, [tool.description, parameters, strictness]))
    if request.output_schema is not None:
        yield "output schema", _text(request.output_schema)


def _message(message: RequestMessage) -> Passage:
    calls = [f"calls {call.name}({_text(without_credentials(call.args))})" for call in message.tool_requests]
    return message.role, "\n".join(filter(None, [_text(message.text), *calls]))


def _text(value: Any) -> str:
    """Returns a value as text. Long JSON is spread over lines, so that a diff shows where it differs."""
    value = without_base64(value)
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _MAX_INLINE_JSON else json.dumps(value, ensure_ascii=False, indent=1)
