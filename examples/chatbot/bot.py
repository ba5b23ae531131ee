"""A chat bot. It knows nothing of ai-eval."""

from openai import OpenAI

SYSTEM = {"role": "system", "content": "You are a helpful assistant. Answer in one short sentence."}
REMEMBERED_MESSAGES = 20
client = OpenAI()


def reply(message, history):
    completion = client.chat.completions.create(
        model="smol",
        messages=[SYSTEM, *history[-REMEMBERED_MESSAGES:], {"role": "user", "content": message}],
        temperature=0,
        max_tokens=24,
    )
    return completion.choices[0].message.content or ""
