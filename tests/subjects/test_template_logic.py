"""A prompt written for Jinja is refused, and one that talks about Jinja is not."""

import pytest
from support.evaluators import refusal_of, suite_of

import ai_eval
from ai_eval import chat, llm_judge
from ai_eval.evaluators import contains

pytestmark = pytest.mark.usefixtures("library")
METADATA = {"vip": True, "user": {"name": "Ann"}, "a.b": 1}


@pytest.mark.parametrize(
    "text",
    [
        "{% if vip %}Be formal.{% endif %}",
        "{%- if not unknown -%}Be formal.{%- endif -%}",
        "Fill in this template. {% if vip %}Be formal.{% endif %}",
        "```\n{% for word in input %}x{% endfor %}\n```",
        "{{#if vip}}Be formal.{{/if}}",
        "{{ input | upper }}",
        "Greet {{ user.name }}.",
    ],
)
def test_logic_is_refused_wherever_a_prompt_stands(text):
    for task in (
        chat("m", prompt=f"{text} {{input}}"),
        chat("m", prompt=[{"role": "user", "content": f"{text} {{input}}"}]),
        chat("m", system=text),
    ):
        assert "Only placeholders like {name}" in refusal_of(contains("a"), task=task, metadata=METADATA)
    judge = llm_judge("j", model="m", prompt=text.replace("input", "inputs") + " {outputs}")
    assert "would be sent as written" in refusal_of(judge, metadata=METADATA)


@pytest.mark.parametrize(
    "text",
    [
        "Explain what {% if %} does.",
        "You write Jinja, such as {% for item in items %}{{ item.name }}{% endfor %}.",
        "Mend this Django page:\n```\n{% if user %}Hello{% endif %}\n```",
        "Never write `{% if vip %}x{% endif %}`.",
        'Reply like {"share": "5%"} or {{"a": [1]}}, for {{ a.b }}.',
    ],
)
def test_talk_about_templates_is_left_alone(text):
    task = chat("m", prompt=f"{text} {{input}}")
    assert ai_eval.plan(suite_of(contains("a"), task=task, metadata=METADATA))


def test_a_function_can_hold_the_logic_and_what_it_returns_is_sent_as_it_is(server):
    def prompt(input):
        return [{"role": "user", "content": input.upper() + " {input}"}]

    task = chat("m", endpoint=server.url, prompt=prompt)
    ai_eval.run(ai_eval.Suite("s", [ai_eval.Case("hi", "HI")], task=task))
    assert server.requests[0]["messages"] == [{"role": "user", "content": "HI {input}"}]
    with pytest.raises(ai_eval.EvalError, match="the prompt can't be a function"):
        ai_eval.run(ai_eval.Suite("s", [ai_eval.Case(["hi"], "HI")], task=task, conversation=True))


@pytest.mark.parametrize("returned", [None, iter(["hi"]), [object()]])
def test_what_is_no_prompt_is_an_error_and_is_not_sent(server, returned):
    task = chat("m", endpoint=server.url, prompt=lambda _: returned)
    run = ai_eval.run(suite_of(contains("sorry", negate=True), task=task))
    assert (run.verdict, server.requests) == ("error", [])
    assert "the `prompt` function returned" in run.suites[0].trials[0].error
