from ai_eval import Case, Suite, scorer
from ai_eval.replay import recorded

LONGEST = 10


@recorded
def shout(text):
    return text.upper()


def is_short(output):
    return len(output) <= LONGEST


suite = Suite(
    "code",
    [Case({"text": "hello"}, "HELLO")],
    task=lambda case: shout(case["text"]),
    evaluators=[is_short, scorer("same", lambda output, expected: output == expected)],
)
