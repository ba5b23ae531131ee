"""A geography helper on OpenAI's SDK. It knows nothing of ai-eval."""

from pathlib import Path

from openai import OpenAI

SYSTEM = Path(__file__).with_name("prompt.txt").read_text("utf-8").strip()
client = OpenAI()


def answer(question: str) -> str:
    reply = client.chat.completions.create(
        model="smol",
        messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}],
        temperature=0,
        max_tokens=24,
    )
    return reply.choices[0].message.content or ""
