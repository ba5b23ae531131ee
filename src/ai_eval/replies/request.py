"""A request to a model in one plain form, for showing it and for comparing two."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ai_eval.replies.loose import Json, as_object, as_text, without
from ai_eval.replies.reply import ToolRequest


class RequestMessage(Struct, frozen=True):
    """One message of a request. Its role is `system`, `user`, `assistant` or `tool`, or a provider's own."""

    role: str
    text: str
    tool_requests: Sequence[ToolRequest] = ()
    answers: Any = None
    """For the role `tool`: the id of the tool request whose result this is."""


class ToolDefinition(Struct, frozen=True):
    """A tool that a request offers to the model."""

    name: str
    description: str = ""
    parameters: Any = None
    is_strict: bool = False
    """Whether the provider is asked to hold the model's arguments to the parameters."""


class ModelRequest(Struct, frozen=True):
    """What a model was asked. The texts to embed, or a bare prompt, are messages from the user."""

    model: str = ""
    messages: Sequence[RequestMessage] = ()
    tools: Sequence[ToolDefinition] = ()
    output_schema: Any = None
    settings: Json = field(default_factory=dict)
    """Everything else in the request, under the provider's own names."""

    @property
    def tool_results(self) -> dict[Any, str]:
        """What the tools returned, by the id of the request for each."""
        return {
            message.answers: message.text
            for message in self.messages
            if message.role == "tool" and message.answers
        }


def content_text(content: Any) -> str:
    """Returns a message's content as text. An image or a file becomes a short name that changes with it."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return json.dumps(content, ensure_ascii=False, default=str)
    return "\n".join(map(_part_text, content))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return content_text(part)
    for key in ("text", "refusal", "json"):
        if part.get(key) is not None:
            return content_text(part[key])
    kind = as_text(part.get("type")) or next(iter(part), "part")
    digest = hashlib.sha256(json.dumps(part, sort_keys=True, default=str).encode()).hexdigest()
    return f"[{kind} {digest[:8]}]"


def system_messages(content: Any) -> list[RequestMessage]:
    """Returns the message for a system prompt that a format keeps apart, or none if there is no prompt."""
    return [RequestMessage("system", content_text(content))] if content else []


def prompt_messages(prompts: Any) -> list[RequestMessage]:
    """Returns a message from the user for a prompt, or for each in a list. A list of token ids is one."""
    is_several = isinstance(prompts, list) and not any(isinstance(prompt, int) for prompt in prompts)
    texts = prompts if is_several else [prompts]
    return [RequestMessage("user", text if isinstance(text, str) else str(text)) for text in texts if text]


def turn_messages(
    role: str, parts: list[Any], requests: Sequence[ToolRequest], results: list[RequestMessage]
) -> list[RequestMessage]:
    """Returns the messages for a turn in a format that puts tools' results among the parts of a user's."""
    if results and not parts and not requests:
        return results
    return [*results, RequestMessage(role, content_text(parts), tuple(requests))]


def read_tool(tool: Json) -> ToolDefinition:
    """Reads a tool of any format. One that the provider runs itself has a type or a key, and no name."""
    inner = tool.get("function") or tool.get("toolSpec")
    tool = inner if isinstance(inner, dict) else tool
    name = as_text(tool.get("name")) or as_text(tool.get("type")) or next(iter(tool), "")
    schema_keys = (
        "parameters",
        "input_schema",
        "inputSchema",
        "parametersJsonSchema",
        "parameters_json_schema",
    )
    options = {key: value for key, value in tool.items() if key not in ("name", "type", "description")}
    parameters = next((tool[key] for key in schema_keys if key in tool), options or None)
    if "inputSchema" in tool:  # Bedrock wraps the schema once more.
        parameters = as_object(parameters).get("json", parameters)
    return ToolDefinition(name, as_text(tool.get("description")), parameters, tool.get("strict") is True)


def schema_settings(prefix: str, wrapper: Any) -> Json:
    """Returns what stands beside an output schema, such as `strict`, each named by its path."""
    beside = without(as_object(wrapper), "type", "schema")
    return {f"{prefix}.{name}": value for name, value in beside.items()}


def number_requests(requests: Iterable[ToolRequest], earlier_count: int) -> tuple[ToolRequest, ...]:
    """Gives tool requests ids by their place in the conversation, for a format whose ids are optional."""
    return tuple(
        replace(request, id=f"{request.name}#{number}")
        for number, request in enumerate(requests, earlier_count + 1)
    )


def with_numbered_requests(messages: Iterable[RequestMessage]) -> list[RequestMessage]:
    """Numbers a conversation's tool requests, and matches each result to one by id, name or order."""
    numbered_messages = []
    count = 0
    waiting: list[tuple[ToolRequest, ToolRequest]] = []
    for message in messages:
        if message.tool_requests:
            numbered = number_requests(message.tool_requests, count)
            count += len(numbered)
            waiting = list(zip(message.tool_requests, numbered, strict=True))
            message = replace(message, tool_requests=numbered)
        elif message.role == "tool" and waiting:
            places = (
                place
                for place, (request, _) in enumerate(waiting)
                if message.answers and message.answers in (request.id, request.name)
            )
            _, answered = waiting.pop(next(places, 0))
            message = replace(message, answers=answered.id)
        numbered_messages.append(message)
    return numbered_messages
