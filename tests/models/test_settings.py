"""A model's `defaults` reach each provider under its own names, or are refused."""

import warnings
from contextlib import nullcontext, suppress

import pytest
from support import Call, Says

from ai_eval import Case, EvalError, Suite, chat, plan, run

TOOL = {
    "type": "function",
    "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {}}},
}
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
SAMPLING = {"temperature": 0.25, "top_k": 4, "max_tokens": 50, "stop": "END", "response_format": FORMAT}


@pytest.fixture
def ask(library, server, monkeypatch):
    for name, value in server.environ.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")

    def ask(model, count=1, **options):
        cases = [Case(f"a{number}", "a") for number in range(count)]
        return run(Suite("s", cases, task=chat(model, **options)), concurrency=1).suites[0].trials

    return ask


@pytest.mark.slow
def test_ollama(ask, server):
    ask("ollama:m", **SAMPLING, seed=3, tools=[TOOL], reasoning_effort="low", extra_body={"num_ctx": 512})
    (sent,) = server.requests
    options = {"temperature": 0.25, "top_k": 4, "num_predict": 50, "stop": ["END"], "seed": 3, "num_ctx": 512}
    assert (sent["options"], sent["format"], sent["think"]) == (options, SCHEMA, "low")
    assert sent["tools"][0]["function"]["name"] == "find"


@pytest.mark.slow
def test_gemini(ask, server):
    options = {"seed": 3, "presence_penalty": 0.5, "extra_body": {"thinking_budget": 128}}
    ask("google_genai:m", **SAMPLING, **options, tools=[TOOL], tool_choice="required")
    (sent,) = server.requests
    config = sent["generationConfig"]
    expected = {"temperature": 0.25, "topK": 4, "maxOutputTokens": 50, "stopSequences": ["END"], "seed": 3}
    assert expected.items() <= config.items()
    assert (config["presencePenalty"], config["responseJsonSchema"]) == (0.5, SCHEMA)
    assert 128 in config["thinkingConfig"].values()
    assert sent["tools"][0]["functionDeclarations"][0]["name"] == "find"
    assert sent["toolConfig"]["functionCallingConfig"]["mode"] == "ANY"


@pytest.mark.slow
def test_anthropic(ask, server):
    choice = {"type": "function", "function": {"name": "find"}}
    ask("anthropic:m", **SAMPLING, tools=[TOOL], tool_choice=choice, extra_body={"service_tier": "auto"})
    (sent,) = server.requests
    expected = {"temperature": 0.25, "top_k": 4, "max_tokens": 50, "stop_sequences": ["END"]}
    assert {**expected, "service_tier": "auto"}.items() <= sent.items()
    assert (sent["tools"][0]["name"], sent["tool_choice"]) == ("find", {"type": "tool", "name": "find"})
    assert sent["output_config"]["format"]["schema"]["required"] == ["a"]


@pytest.mark.parametrize(
    ("model", "options", "name"),
    [
        ("anthropic:m", {"seed": 1}, "seed"),
        ("ollama:m", {"frequency_penalty": 1}, "frequency_penalty"),
        pytest.param("ollama:m", {"extra_body": {"num_cxt": 1}}, "num_cxt", marks=pytest.mark.slow),
        ("anthropic:claude-opus-5-6", {"temperature": 0}, "temperature"),
        ("google_genai:gemini-3.6-flash", {"top_k": 3}, "top_k"),
        ("azure_openai:gpt-5", {"temperature": 0}, "temperature"),
        pytest.param(
            "google_genai:models/gemini-3.6-flash-001", {"top_k": 3}, "top_k", marks=pytest.mark.slow
        ),
    ],
)
def test_a_setting_that_would_not_arrive_is_refused(ask, server, monkeypatch, model, options, name):
    monkeypatch.delenv("OPENAI_API_BASE")  # LangChain refuses it beside Azure's endpoint.
    with pytest.raises(EvalError, match=f"has no setting `{name}`"):
        ask(model, **options)
    assert not server.requests


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        *(f"anthropic:claude-{name}" for name in "fable-5 mythos-5-2 opus-5-6 sonnet-5-5 sonnet-4-5".split()),
        *(f"azure_openai:gpt-{name}" for name in "5 5-mini 5-chat 4.1".split()),
        *(f"google_genai:gemini-{name}" for name in "3.5-flash 3.5-flash-lite 3.8-flash 4-neon".split()),
    ],
)
def test_a_check_refuses_the_temperature_that_langchain_would_drop(ask, server, monkeypatch, model):
    from langchain.chat_models import init_chat_model

    monkeypatch.delenv("OPENAI_API_BASE")
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        init_chat_model(model, temperature=0.25, max_tokens=9).invoke("Hello")
    is_sent = "0.25" in str(server.requests)
    with nullcontext() if is_sent else pytest.raises(EvalError, match="has no setting `temperature`"):
        plan(Suite("s", [Case("a", "a")], task=chat(model, temperature=0.25)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("azure_openai:d", "AZURE_OPENAI_ENDPOINT"),
        ("azure_openai:d", "OPENAI_API_VERSION"),
        ("google_genai:m", "GEMINI_API_KEY"),
    ],
)
def test_a_missing_variable_is_named(ask, monkeypatch, model, variable):
    for name in variable, "OPENAI_API_BASE", "OPENAI_BASE_URL":
        monkeypatch.delenv(name)
    with pytest.raises(
        EvalError, match=f"{variable}.* environment variable|environment variable.*{variable}"
    ):
        ask(model)


@pytest.mark.slow
def test_a_missing_anthropic_key_is_named_and_stops_the_suite(ask, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    trials = ask("anthropic:m", count=5)
    assert "ANTHROPIC_API_KEY" in trials[0].error
    assert trials[-1].loss == "uncalled"


def test_a_reasoning_model_gets_max_completion_tokens_after_one_refusal(ask, server):
    server.provider = "openai"
    assert [trial.output for trial in ask("gpt-5", count=3, max_tokens=50)] == ["a0", "a1", "a2"]
    assert [request.get("max_completion_tokens") for request in server.requests] == [None, 50, 50, 50]
    assert "max_tokens" not in server.requests[-1]


@pytest.mark.slow
def test_a_model_that_serves_only_responses_is_asked_there(ask, server):
    server.provider = "openai"
    server.answer = lambda _: Says("a", calls=[Call("find", {"b": 1}, "call_1")])
    options = {"max_tokens": 50, "reasoning_effort": "high", "response_format": FORMAT, "tools": [TOOL]}
    trials = ask("gpt-5-pro", count=2, system="Be brief.", **options)
    assert [path.rpartition("/")[2] for path in server.paths] == ["completions", "responses", "responses"]
    assert server.requests[-1] == {
        "model": "gpt-5-pro",
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a1"}],
        "max_output_tokens": 50,
        "reasoning": {"effort": "high"},
        "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        "tools": [{"type": "function", "strict": False, **TOOL["function"]}],
        "store": False,
    }
    assert trials[0].output["tool_calls"][0]["function"]["name"] == "find"
    assert (trials[0].usage.calls, trials[0].usage.tokens) == (1, 10)
    assert "has no `seed`" in ask("gpt-5-pro", seed=1)[0].error


@pytest.mark.parametrize("model", ["gpt-5", "gpt-5-pro"])
@pytest.mark.slow
def test_a_recording_answers_whichever_form_the_request_took(project, server, model):
    server.provider = "openai"
    module = f"name: a\nmodel: {model}\nendpoint: {server.url}\ndefaults: {{max_tokens: 9}}\n"
    project.write("a.eval.yaml", module + "cases: [{input: a, expected: a}]")
    assert project.run("--record").code == 0
    assert '"max_tokens": 9' in (project.root / "a.cassette.json").read_text()
    assert (project.run("--replay").code, len(server.requests)) == (0, 2)
