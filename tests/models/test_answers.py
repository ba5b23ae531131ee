"""What our `chat` subject makes of thinking, of no answer, and of a provider's error inside a 200."""

import json

import pytest
from support import Says

from ai_eval import Suite, chat, run

NOT_OSLO = {"method": "contains", "value": "Oslo", "negate": True}


def trial_of(server, evaluator, expected="Bergen"):
    cases = [{"input": "Where?", "expected": expected}]
    suite = Suite("s", cases, task=chat("m", endpoint=server.url), evaluators=[evaluator])
    return run(suite).suites[0].trials[0]


@pytest.mark.parametrize("provider", ["local", "local-template", "deepseek", "openrouter"])
def test_the_answer_is_what_follows_the_thinking(library, server, provider):
    server.provider = provider
    server.answer = lambda _: Says("Bergen", thinking="Oslo or Bergen?")
    trial = trial_of(server, NOT_OSLO)
    assert (trial.output, trial.thinking, trial.scores[0].grade) == ("Bergen", "Oslo or Bergen?", 1)


def test_a_functions_output_stays_as_it_was_returned(library):
    text = "<think>Oslo?</think>Bergen"
    trial = (
        run(Suite("s", [{"input": "x"}], task=lambda input: text, evaluators=[NOT_OSLO])).suites[0].trials[0]
    )
    assert (trial.output, trial.scores[0].grade) == (text, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "says"),
    [
        (None, Says(ending="length")),
        ("local", Says(thinking="Hm", ending="length")),
        (None, Says(ending="filter")),
        ("azure", Says(ending="filter")),
        (None, Says("I won't.", ending="refusal")),
        (None, Says(" \n")),
    ],
)
def test_no_answer_never_passes_a_negated_check(library, server, provider, says):
    server.provider = provider
    server.answer = lambda _: says
    trial = trial_of(server, NOT_OSLO)
    assert (trial.error, trial.scores[0].grade, len(server.requests)) == (None, 0, 1)


def test_an_empty_answer_can_be_the_right_one(library, server):
    server.answer = lambda _: ""
    assert trial_of(server, {"method": "exact_match"}, expected="").scores[0].grade == 1


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "Half an ans"])
def test_an_error_inside_a_200_is_retried_and_never_stored(library, server, text):
    server.answer = lambda _: Says(text, ending="error") if len(server.requests) == 1 else "Bergen"
    trial = trial_of(server, NOT_OSLO)
    assert (trial.output, len(server.requests)) == ("Bergen", 2)
    assert [reply.value for reply in trial.replies] == [{"content": "Bergen"}]


@pytest.mark.slow
def test_thinking_is_shown_in_a_dump_also_from_a_cassette_that_has_it_in_the_content(project, server):
    project.module(
        f"suite = Suite('s', [{{'input': 'Where?', 'expected': 'Oslo'}}], task=chat('m', endpoint='{server.url}'))"
    )
    server.answer = lambda _: "Bergen"
    project.run("--record")
    (path,) = project.root.rglob("*cassette*.json")
    tape = json.loads(path.read_text())
    tape["format"] = 1
    tape["calls"][0]["reply"] = {"content": "<think>Oslo or Bergen?</think>Bergen"}
    path.write_text(json.dumps(tape))
    result = project.run("--replay")
    assert (result.code, result.trials[0]["output"], len(server.requests)) == (1, "Bergen", 1)
    assert "Thinking" in result.markdown and "Oslo or Bergen?" in result.markdown
