"""The diff of requests for each format and way of answering, and for a fall in which no case broke."""

import json
import re

import pytest
import requests

from ai_eval import Case, Suite, replay, run
from ai_eval.report.markdown import render_markdown

OLD = {"system": "Be exact.", "model": "big", "temperature": 0, "about": "Finds a city.", "kind": "string"}
NEW = {"system": "Be vague.", "model": "small", "temperature": 1, "about": "Finds a town.", "kind": "number"}
CASES = [Case(text, "right", id=text) for text in ("Oslo", "Rome")]
PROMPT_DIFF = "  system:\n- Be exact.\n+ Be vague.\n"
MODEL_DIFF = "- model: big\n+ model: small\n"
TYPE_DIFF = '-    "type": "string"\n+    "type": "number"\n'
TOOL_DIFF = '  tool find:\n- Finds a city.\n+ Finds a town.\n  …\n    "city": {\n' + TYPE_DIFF
SCHEMA_DIFF = '  output schema:\n    "verdict": {\n' + TYPE_DIFF
WHOLE_DIFF = PROMPT_DIFF + MODEL_DIFF + "- temperature: 0\n+ temperature: 1\n" + TOOL_DIFF + SCHEMA_DIFF


@pytest.fixture(autouse=True)
def model(library, server, tmp_path):
    (tmp_path / "ai-eval.toml").write_text("[report]\nrequests = true\n")
    server.answer = lambda request: "right" if "Be exact" in json.dumps(request) else "wrong"


def schema(field, kind):
    return {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}


def in_each_format(text, system, model, temperature, about, kind, strict=True):
    """Returns the path and body of one request, by the name of each format."""
    user = {"role": "user", "content": text}
    tool = {"name": "find", "description": about, "parameters": schema("city", kind)}
    strict_tool = tool | {"strict": strict}
    output = {"name": "answer", "schema": schema("verdict", kind), "strict": strict}
    common = {"model": model, "temperature": temperature}
    chat = {
        "model": model,
        "messages": [{"role": "system", "content": system}, user],
        "tools": [{"type": "function", "function": strict_tool}],
    }
    anthropic = {
        "max_tokens": 9,
        "system": [{"type": "text", "text": system}],
        "messages": [user],
        "tools": [{"name": "find", "description": about, "input_schema": tool["parameters"]}],
        "output_config": {"format": {"type": "json_schema", "schema": output["schema"]}},
    }
    gemini = {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": text}]}],
        "tools": [{"functionDeclarations": [tool]}],
        "generationConfig": {"temperature": temperature, "responseSchema": output["schema"]},
    }
    responses = {
        "instructions": system,
        "input": text,
        "tools": [{"type": "function", **strict_tool}],
        "text": {"format": {"type": "json_schema", **output}},
    }
    response_format = {"type": "json_schema", "json_schema": output}
    ollama = {"options": {"temperature": temperature}, "format": output["schema"], "stream": False}
    return {
        "chat": ("/v1/chat/completions", chat | common | {"response_format": response_format}),
        "anthropic": ("/v1/messages", anthropic | common),
        "gemini": (f"/v1beta/models/{model}:generateContent", gemini),
        "ollama": ("/api/chat", chat | ollama),
        "responses": ("/v1/responses", responses | common),
    }


def posting(server, format_name, version):
    def task(text):
        path, body = in_each_format(text, **version)[format_name]
        reply = requests.post(server.origin + path, json=body, timeout=30)
        reply.raise_for_status()
        return "right" if '"right"' in reply.text else "wrong"

    return Suite("s", CASES, task=task)


def only_diff(pull):
    comment = render_markdown(pull)
    assert comment.count("now asks the model") == 1
    return comment.partition("now asks the model")[2].split("```")[1].removeprefix("diff\n")


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["chat", "anthropic", "gemini", "ollama", "responses"])
def test_each_format_shows_its_prompt_model_settings_tools_and_output_schema(server, format_name):
    main = run(posting(server, format_name, OLD), repeats=5)
    diff = only_diff(run(posting(server, format_name, NEW), baseline=main))
    assert diff == WHOLE_DIFF


@pytest.mark.parametrize(("format_name", "path"), [("chat", "json_schema"), ("responses", "text.format")])
def test_a_tool_or_schema_that_is_no_longer_strict_is_shown(server, format_name, path):
    server.answer = lambda request: "right" if '"strict": true' in json.dumps(request) else "wrong"
    main = run(posting(server, format_name, OLD), repeats=5)
    diff = only_diff(run(posting(server, format_name, OLD | {"strict": False}), baseline=main))
    assert diff == f"- {path}.strict: true\n+ {path}.strict: false\n  tool find:\n  }}\n- strict: true\n"


@pytest.mark.slow
def test_replayed_requests_are_compared_as_live_ones_are(server):
    old, new = (posting(server, "ollama", version) for version in (OLD, NEW))
    old_cassette, new_cassette = replay.create(), replay.create()
    main = run(old, repeats=5, record=old_cassette)
    run(new, repeats=5, record=new_cassette)
    sent = len(server.requests)
    replayed_main = run(old, repeats=5, replay=replay.parse(replay.serialize(old_cassette)))
    for baseline in (main, replayed_main):
        assert only_diff(run(new, repeats=5, baseline=baseline, replay=new_cassette)) == WHOLE_DIFF
    assert "| same requests |" in render_markdown(run(old, baseline=main, replay=old_cassette))
    assert len(server.requests) == sent


@pytest.mark.slow
def test_cases_that_only_carry_a_fallen_mean_show_their_change(server):
    def closeness(output):
        return 0.99 if output == "right" else 0.9  # The gap is too small to break a case.

    def suite(version):
        cases = [Case(f"City {number}", id=f"c{number}") for number in range(20)]
        return Suite("s", cases, task=posting(server, "chat", version).task, evaluators=[closeness])

    pull = run(suite(OLD | {"system": NEW["system"]}), baseline=run(suite(OLD)))
    assert pull.verdict == "fail"
    assert {finding.status for finding in pull.suites[0].findings} == {"worse"}
    assert only_diff(pull) == PROMPT_DIFF
    assert re.search(r"\(all 20 cases; \d+ of them got worse\)", render_markdown(pull))


@pytest.mark.slow
def test_a_langchain_model_that_makes_no_http_call_shows_its_changes():
    from langchain_core.language_models import SimpleChatModel
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class InProcess(SimpleChatModel):
        model_name: str
        temperature: float
        _llm_type = "in-process"

        def _call(self, messages, *_, **__):
            return "right" if "exact" in messages[0].content else "wrong"

    def suite(system, model, temperature, about, kind):
        tool = {"name": "find", "description": about, "parameters": schema("city", kind)}
        bound = InProcess(model_name=model, temperature=temperature).bind(
            tools=[convert_to_openai_tool(tool)]
        )
        return Suite("s", CASES, task=lambda text: bound.invoke([("system", system), ("user", text)]).content)

    main = run(suite(**OLD), repeats=5)
    assert run(suite(**OLD), baseline=main).suites[0].request_comparison.all_same
    diff = only_diff(run(suite(**NEW), baseline=main))
    assert diff == PROMPT_DIFF + MODEL_DIFF + "- temperature: 0.0\n+ temperature: 1.0\n" + TOOL_DIFF
