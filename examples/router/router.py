"""Sends a support message to a queue: a naive Bayes classifier, trained on a few messages at import."""

import math
import os
import re
from collections import Counter

TRAINING = {
    "shipping": [
        "my parcel has not arrived",
        "where is my order, the tracking has not moved",
        "the courier left the package at the wrong address",
        "can I get faster delivery",
        "delivery is late and the box was shipped a week ago",
    ],
    "billing": [
        "I was charged twice on my card",
        "please send the invoice for my order",
        "when will my refund be paid",
        "the payment failed but the money is gone",
        "the price on the receipt is wrong, with too much tax",
    ],
    "account": [
        "I forgot my password and cannot log in",
        "change the email on my profile",
        "please delete my account and my data",
        "the login code never arrives on my phone",
        "someone else can sign in with my username",
    ],
}

# The "worse version" of `make demo`: a tempting speed-up that reads only the start of a message.
MAX_WORDS = int(os.environ.get("ROUTER_MAX_WORDS", "1000"))


def words(text: str) -> list[str]:
    return [word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())]


COUNTS = {queue: Counter(words(" ".join(messages))) for queue, messages in TRAINING.items()}
VOCABULARY = set().union(*COUNTS.values())


def route(message: str) -> str:
    known = [word for word in words(message)[:MAX_WORDS] if word in VOCABULARY]
    print("known words:", known)

    def likelihood(queue: str) -> float:
        counts = COUNTS[queue]
        return sum(
            math.log((counts[word] + 0.1) / (counts.total() + 0.1 * len(VOCABULARY))) for word in known
        )

    return max(COUNTS, key=likelihood) if known else "triage"
