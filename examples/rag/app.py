"""Answers questions about a shop from its help pages, which it searches by keyword."""

import re

from openai import OpenAI

PAGES = {
    "opening-hours": "The shop is open from Monday to Friday.",
    "gift-cards": "A gift card is valid for 18 months.",
    "bike-rental": "A bike costs 12 euros a day to rent.",
    "warranty": "The warranty on helmets lasts 3 years.",
}
MIN_WORD_LENGTH = 4
client = OpenAI()


def keywords(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) >= MIN_WORD_LENGTH}


def search(question):
    """Returns the page that shares the most words with the question, as a list of documents."""
    best = max(PAGES, key=lambda id: len(keywords(PAGES[id]) & keywords(question)))
    return [{"id": best, "text": PAGES[best]}]


def answer(question, trial=None):
    documents = search(question)
    if trial:
        trial.retrieved(documents)
    context = "\n".join(document["text"] for document in documents)
    reply = client.chat.completions.create(
        model="smol",
        messages=[
            {"role": "system", "content": f"Answer in one short sentence, from these facts:\n{context}"},
            {"role": "user", "content": question},
        ],
        temperature=0,
        max_tokens=24,
    )
    return reply.choices[0].message.content or ""
