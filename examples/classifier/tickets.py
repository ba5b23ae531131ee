"""Sends a support ticket to a queue. The model sees examples of each queue, and must name one."""

import json
from pathlib import Path

from openai import OpenAI

QUEUES = json.loads(Path(__file__).with_name("queues.json").read_text("utf-8"))
SCHEMA = {
    "type": "object",
    "properties": {"queue": {"type": "string", "enum": list(QUEUES)}},
    "required": ["queue"],
    "additionalProperties": False,
}
client = OpenAI()


def route(ticket: str) -> str:
    messages = [{"role": "system", "content": f"Choose the ticket's queue: {', '.join(QUEUES)}."}]
    for queue, examples in QUEUES.items():
        for example in examples:
            messages.append({"role": "user", "content": example})
            messages.append({"role": "assistant", "content": json.dumps({"queue": queue})})
    reply = client.chat.completions.create(
        model="smol",
        messages=[*messages, {"role": "user", "content": ticket}],
        response_format={"type": "json_schema", "json_schema": {"name": "route", "schema": SCHEMA}},
        temperature=0,
        max_tokens=16,
    )
    return reply.choices[0].message.content or ""
