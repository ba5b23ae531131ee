"""What becomes of each kind of promptfoo provider."""

import json
from pathlib import Path

import pytest

from ai_eval.cli.main import main
from ai_eval.loading.yaml import read_yaml

YES = {"type": "contains", "value": "yes"}
USUAL = {"temperature": 0, "max_tokens": 1024}


@pytest.fixture
def convert(project, library, capsys):
    """Imports a config with these providers, and gives what was printed."""

    def convert(*providers, checks=(YES,), flags=(), **changes):
        tests = [{"vars": {"text": "yes"}, "assert": checks}]
        config = {"prompts": ["Say: {{ text }}"], "providers": providers, "tests": tests}
        project.write("promptfooconfig.json", json.dumps(config | changes))
        assert main(["import", "promptfoo", "promptfooconfig.json", *flags]) == 0
        return "".join(capsys.readouterr())

    return convert


def written():
    return read_yaml(Path("promptfoo.eval.yaml").read_text(encoding="utf-8"), "")[0]


def provider(id, **config):
    return {"id": id, "config": config}


THINKING = {"type": "enabled", "budget_tokens": 1024}
CARRIED_OVER = [
    ("anthropic:messages:claude-sonnet-4-5", "anthropic:claude-sonnet-4-5", None, USUAL),
    ("anthropic:claude-opus-4-7", "anthropic:claude-opus-4-7", None, {"max_tokens": 1024}),
    (
        provider("anthropic:messages:c", thinking=THINKING, stop_sequences=["x"], showThinking=False),
        "anthropic:c", None, {"max_tokens": 2048, "stop": ["x"], "extra_body": {"thinking": THINKING}},
    ),
    (
        provider("google:g", generationConfig={"maxOutputTokens": 9, "thinkingConfig": {"thinkingBudget": 5}}),
        "google_genai:g", None, {"max_tokens": 9, "extra_body": {"thinking_budget": 5}},
    ),
    (
        provider("vertex:gemini-2.5-pro", systemInstruction={"parts": [{"text": "Be kind"}]}),
        "google_vertexai:gemini-2.5-pro", None, {"system": "Be kind"},
    ),
    (
        provider("groq:qwen", max_completion_tokens=9, stream=True),
        "qwen", "https://api.groq.com/openai/v1", {"temperature": 0, "max_completion_tokens": 9},
    ),
    ("groq:openai/gpt-oss-20b", "openai/gpt-oss-20b", "https://api.groq.com/openai/v1", {"temperature": 0}),
    ("xai:grok-4", "grok-4", "https://api.x.ai/v1", {"temperature": 0}),
    ("xai:grok-4-fast-non-reasoning", "grok-4-fast-non-reasoning", "https://api.x.ai/v1", USUAL),
    ("litellm:m", "m", "http://localhost:4000", None),
    ("localai:chat:m", "m", "http://localhost:8080/v1", {"temperature": 0.7}),
    ("azureopenai:chat:my-o3", "azure_openai:my-o3", None, {"reasoning_effort": "medium", "max_completion_tokens": 1024}),
    ("vertex:claude-x@1", "google_anthropic_vertex:claude-x@1", None, {"max_tokens": 512}),
    ("bedrock:us.anthropic.claude-v1:0", "bedrock_converse:us.anthropic.claude-v1:0", None, USUAL),
    (
        provider("bedrock:amazon.nova-v1:0", region="eu-west-1", interfaceConfig={"max_new_tokens": 9}),
        "bedrock_converse:amazon.nova-v1:0", None, {"temperature": 0, "max_tokens": 9},
    ),
    ("bedrock:converse:m:0", "bedrock_converse:m:0", None, None),
    ("azure:chat:mine", "azure_openai:mine", None, USUAL),
    (
        provider("azure:chat:mine", apiHost="h.example", isReasoningModel=True, max_tokens=9),
        "mine", "https://h.example/openai/v1", {"reasoning_effort": "medium", "max_completion_tokens": 9},
    ),
    ("mistral:mistral-small", "mistral-small", "https://api.mistral.ai/v1", {"max_tokens": 1024}),
    (provider("openrouter:a/b:free", headers={"X-Title": "App"}), "a/b:free", "https://openrouter.ai/api/v1", USUAL),
    (
        provider("ollama:chat:l:8b", num_predict=9, num_ctx=99, think=False, timeout=5),
        "ollama:l:8b", None, {"max_tokens": 9, "extra_body": {"num_ctx": 99, "reasoning": False}},
    ),
    (
        provider("google:g", generationConfig={"response_mime_type": "application/json"}),
        "google_genai:g", None, {"extra_body": {"response_mime_type": "application/json"}},
    ),
    (provider("ollama:chat:l:8b", num_predict=9), "l:8b", "http://localhost:11434/v1", {"max_tokens": 9}),
    (
        provider(
            "openai:responses:gpt-5", max_output_tokens=9, instructions="Be kind", reasoning={"effort": "low"},
            tools=[{"type": "function", "name": "f"}],
        ),
        "gpt-5", None,
        {
            "max_completion_tokens": 9, "system": "Be kind", "reasoning_effort": "low",
            "tools": [{"type": "function", "function": {"name": "f"}}],
        },
    ),
]  # fmt: skip


@pytest.mark.parametrize(("spec", "model", "endpoint", "defaults"), CARRIED_OVER)
def test_a_provider_is_carried_over_whole(convert, spec, model, endpoint, defaults):
    printed = convert(spec)
    assert "not translated" not in printed
    assert "it loads" in printed
    assert [written().get(key) for key in ("model", "endpoint", "defaults")] == [model, endpoint, defaults]


@pytest.mark.slow
def test_anthropic_gets_the_request_that_the_config_describes(convert, project, server):
    convert(provider("anthropic:messages:claude-sonnet-4-5", thinking=THINKING, stop_sequences=["x"]))
    project.preload("anthropic")
    assert project.run(env=server.environ).code == 0
    assert server.requests == [
        {
            "model": "claude-sonnet-4-5",
            "messages": [{"role": "user", "content": "Say: yes"}],
            "max_tokens": 2048,
            "stop_sequences": ["x"],
            "thinking": THINKING,
        }
    ]


@pytest.mark.parametrize(
    "spec",
    [
        "openai:embedding:text-embedding-3-small",
        "openai:text-embedding-3-small",
        "openai:image:dall-e-3",
        "openai:gpt-3.5-turbo-instruct",
        "openai:chatkit:wf",
        "google:gemini-2.5-flash-image",
        "bedrock:kb:default",
        "bedrock:arn:aws:bedrock:us-east-2::inference-profile/p",
        "mistral:mistral-embed",
        provider("openai:responses:m", tools=[{"type": "web_search"}]),
        provider("anthropic:messages:c", apiBaseUrl="https://gateway.example"),
    ],
)
def test_what_is_no_plain_chat_model_does_not_become_one(convert, spec):
    assert "not translated: promptfooconfig.json" in convert("openai:m", spec)
    assert (written()["model"], written().get("matrix")) == ("m", None)


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (provider("openai:gpt-5", max_tokens=9), "max_tokens"),
        (provider("openai:o3", temperature=0.5), "temperature"),
        (provider("openai:gpt-4.1", reasoning_effort="low"), "reasoning_effort"),
        (provider("openai:openai/gpt-oss-20b", max_completion_tokens=9), "max_completion_tokens"),
        (provider("deepseek:m", max_completion_tokens=9), "max_completion_tokens"),
        (provider("groq:qwen", max_tokens=9), "max_tokens"),
        (provider("xai:grok-4", stop=["x"]), "stop"),
        (provider("xai:grok-4", reasoning_effort="low"), "reasoning_effort"),
    ],
)
def test_an_option_that_promptfoo_withholds_is_withheld_and_told(convert, spec, key):
    printed = convert(spec)
    (line,) = [line for line in printed.split("\n") if line.startswith("note") and "the key" not in line]
    assert f"promptfoo does not send `{key}`" in line
    assert "not translated" not in printed
    assert key not in written().get("defaults", {})


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (provider("anthropic:messages:c", seed=1), "seed"),
        (provider("google:gemini", systemInstruction="Speak {{language}}"), "system"),
    ],
)
def test_an_option_that_is_not_carried_over_is_listed(convert, spec, key):
    (line,) = [line for line in convert(spec).split("\n") if line.startswith("not translated")]
    assert key in line
    assert key not in written().get("defaults", {})


@pytest.mark.parametrize("spec", ["{{ env.MODEL }}", "anthropic:messages:{{ env.MODEL }}"])
def test_a_model_that_an_unset_variable_names_is_told_as_such(convert, spec):
    assert '{{env.MODEL}}": it needs MODEL, which is not set' in convert("openai:m", spec)


def test_a_model_and_its_url_are_filled_in_from_the_environment(convert, monkeypatch):
    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("APP_KEY", "hush-from-the-environment")
    url = "{{ env.APP_URL | default('http://127.0.0.1:1') }}/v1"
    spec = provider("openai:chat:{{ env.MODEL }}{{env.TAG}}", apiBaseUrl=url, apiKey="{{ env.APP_KEY }}")
    printed = convert(spec, "openai:{{ env.APP_KEY }}", env={"TAG": "-1"})
    assert (written()["model"], written()["endpoint"]) == ("small-1", "http://127.0.0.1:1/v1")
    for words in (
        "MODEL was filled in from the environment",
        "APP_URL was filled in from its default",
        "is no longer read from APP_KEY",
        "APP_KEY looks like a secret",
    ):
        assert words in printed


def test_sampling_that_gemini_no_longer_takes_is_listed(convert):
    printed = convert(provider("google:gemini-2.5-flash", temperature=0.3, maxOutputTokens=9))
    assert "not translated" in printed and "takes no sampling settings" in printed
    assert written()["defaults"] == {"max_tokens": 9}


def test_geminis_schema_becomes_json_schema(convert):
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    assert "it loads" in convert(provider("google:gemini-2.5-flash", responseSchema=schema))
    assert written()["defaults"]["extra_body"] == {
        "response_mime_type": "application/json",
        "response_schema": {"type": "object", "properties": {"type": {"type": ["string", "null"]}}},
    }


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (provider("ollama:chat:l", max_tokens=9), "max_tokens"),
        (provider("google:g", max_tokens=9), "max_tokens"),
        (provider("google:g", responseMimeType="application/json"), "responseMimeType"),
    ],
)
def test_an_option_that_promptfoo_never_reads_is_not_sent(convert, spec, key):
    assert f"{key}` has no effect in promptfoo" in convert(spec)
    assert "defaults" not in written()


def test_another_version_of_azures_api_is_told(convert):
    printed = convert(provider("azure:chat:mine", apiHost="h.example", apiVersion="2024-02-15-preview"))
    assert "mine is called through Azure's v1 API, no longer through 2024-02-15-preview" in printed
    assert "not translated" not in printed


SIMILAR = {"type": "similar", "value": "a"}


@pytest.mark.parametrize(
    "spec", ["huggingface:sentence-similarity:m", "voyage:v", "bedrock:embeddings:t", "file://embed.py"]
)
@pytest.mark.parametrize("is_on_assertion", [True, False])
def test_similar_is_never_given_another_model_than_its_own(convert, spec, is_on_assertion):
    if is_on_assertion:
        printed = convert("openai:m", checks=[YES, {**SIMILAR, "provider": spec}])
    else:
        printed = convert("openai:m", checks=[YES, SIMILAR], defaultTest={"options": {"provider": spec}})
    assert "its provider can't be used" in printed
    assert [check["method"] for check in written()["cases"][0]["scoring"]] == ["contains"]


def test_checks_keep_their_own_providers(convert):
    rubric = {"type": "llm-rubric", "value": "Kind", "provider": "anthropic:messages:c"}
    assert "it loads" in convert(
        "openai:m", checks=[{**SIMILAR, "provider": "mistral:mistral-embed"}, rubric]
    )
    similarity, judge = written()["cases"][0]["scoring"]
    assert (similarity["model"], similarity["endpoint"]) == ("mistral-embed", "https://api.mistral.ai/v1")
    assert judge["model"] == "anthropic:c"


@pytest.mark.parametrize(
    ("reference", "endpoint"),
    [
        ("openai:m", "http://own/v1"),
        ("Mine", "http://own/v1"),
        ({"text": {"id": "openai:m"}}, "http://own/v1"),
        ({"id": "openai:m"}, None),
        ("openai:chat:m", None),
    ],
)
@pytest.mark.parametrize("is_in_file", [False, True])
def test_a_judge_that_names_one_of_the_providers_gets_its_config(
    convert, project, reference, endpoint, is_in_file
):
    own = provider("openai:m", apiBaseUrl="http://own/v1", temperature=0.5) | {"label": "Mine"}
    project.write("own.json", json.dumps(own))
    rubric = {"type": "llm-rubric", "value": "Kind", "provider": reference}
    convert("file://own.json" if is_in_file else own, checks=[rubric])
    (judge,) = written()["cases"][0]["scoring"]
    assert (judge.get("endpoint"), judge["defaults"]["temperature"]) == (endpoint, 0.5 if endpoint else 0)


@pytest.mark.parametrize(
    ("spec", "text", "remark"),
    [
        ("anthropic:messages:c", "a\nb", None),
        ("anthropic:messages:c", "a\n\n  b", "note: promptfooconfig.json: Claude now gets"),
        ("anthropic:messages:c", "a\nassistant: b", "not translated: promptfooconfig.json: the line"),
        ("bedrock:anthropic.claude-v1", "a\nuser: b", "not translated: promptfooconfig.json: the line"),
        ("bedrock:converse:anthropic.claude-v1", "a\n\nuser: b", None),
        ("openai:m", "a\n\nuser: b", None),
    ],
)
def test_lines_that_promptfoo_rewrites_for_claude_are_told(convert, spec, text, remark):
    printed = convert(spec, tests=[{"vars": {"text": text}, "assert": [YES]}])
    assert remark in printed if remark else "Claude" not in printed


@pytest.mark.parametrize(("spec", "is_listed"), [("echo", True), ("openai:m", False)])
def test_a_check_for_json_without_spaces_is_listed_if_the_output_may_be_an_object(convert, spec, is_listed):
    printed = convert(spec, checks=[{"type": "not-contains", "value": '"error":true'}])
    assert ("not translated: promptfooconfig.json:1: the spacing of" in printed) == is_listed


SCRIPT = """
from pathlib import Path
from beside import MARK

Path("was-imported").touch()

def call_api(prompt, options, context):
    if context["vars"]["text"] == "fail":
        return {"error": "it broke", "output": "yes"}
    output = [prompt, options["config"]["tone"], context["vars"], MARK]
    return {"output": output, "tokenUsage": {"prompt": 3, "completion": 4}}

async def other(prompt, options, context):
    return {"output": prompt.upper()}
"""


def test_python_providers_are_called_as_promptfoo_calls_them(convert, project):
    project.write("my code/my-provider.py", SCRIPT)
    project.write("my code/beside.py", "MARK = '!'")
    project.write("tone.txt", "dry\n")
    printed = convert(
        provider("file://my code/my-provider.py", tone="file://tone.txt"),
        "python:my code/my-provider.py:other",
        "echo",
        prompts=["{text}: {{ text }}"],
        tests=[{"vars": {"text": ["yes", "fail"], "n": 1}, "assert": [YES]}],
        flags=["-o", "evals/x.eval.yaml"],
    )
    assert "not translated" not in printed
    assert "still to mend" not in printed
    assert not Path("was-imported").exists()
    trials = {suite["name"]: suite["trials"] for suite in project.run().run["suites"]}
    answered, failed = trials["x-my-provider"]
    assert answered["output"] == ["{text}: yes", "dry", {"text": "yes", "n": 1}, "!"]
    assert (answered["usage"]["input_tokens"], answered["usage"]["output_tokens"]) == (3, 4)
    assert "it broke" in failed["error"]
    assert trials["x-my-provider-2"][0]["output"] == "{TEXT}: YES"
    assert [trial["scores"][0]["grade"] for trial in trials["x-echo"]] == [1, 0]


@pytest.mark.slow
def test_echo_with_several_prompts_and_a_judge(convert, project, server):
    server.answer = lambda request: '{"score": true, "reasoning": "so"}'
    chat = '[{"role": "user", "content": "{{text}}"}]'
    printed = convert("echo", prompts=["Hi", chat], checks=[{"type": "llm-rubric", "value": "Kind"}])
    assert "so the judge is openai:gpt-4.1" in printed
    result = project.run(env=server.environ)
    outputs = [suite["trials"][0]["output"] for suite in result.run["suites"]]
    assert (result.code, outputs) == (0, ["Hi", json.dumps([{"role": "user", "content": "yes"}], indent=2)])


def test_an_import_says_when_its_module_does_not_load(convert):
    printed = convert("openai:m", flags=["--model", "m", "--endpoint", "unknown"])
    assert "still to mend: promptfoo.eval.yaml" in printed
    assert "'unknown' is neither a URL nor an endpoint" in printed
    assert "it does not load" in printed


@pytest.mark.slow
def test_an_edit_of_a_python_provider_is_a_change_of_the_subject(convert, project):
    project.write("p.py", "def call_api(prompt, options, context):\n    return {'output': 'yes'}\n")
    convert("file://p.py")
    before = project.run()
    project.write("p.py", "def call_api(prompt, options, context):\n    return {'output': 'no, sorry'}\n")
    after = project.run()
    assert (before.code, after.code) == (0, 1)
    assert before.suite["subject_digest"] != after.suite["subject_digest"]


DUMPING = '[{"role": "system", "content": "Be kind"}, {"role": "user", "content": {{ text | dump }}}]'


@pytest.mark.parametrize("prompt", [DUMPING, "file://chat.json", "file://chat.txt"])
def test_a_dumped_text_is_the_content_of_its_message(convert, project, prompt):
    project.write("chat.json", DUMPING)
    project.write("chat.txt", DUMPING)
    assert "not translated" not in convert("openai:m", prompts=[prompt])
    assert [message["content"] for message in written()["prompt"]] == ["Be kind", "{{text}}"]


@pytest.mark.parametrize(
    ("prompt", "what"),
    [(DUMPING, "`text | dump` in the prompt"), ('{"question": "{{text}}"}', "the JSON of the prompt")],
)
def test_a_var_that_promptfoo_would_write_as_json_is_listed(convert, prompt, what):
    tests = [{"vars": {"text": [{"type": "text", "text": "yes"}]}, "assert": [YES]}]
    assert f"not translated: promptfooconfig.json: {what}" in convert(
        "openai:m", prompts=[prompt], tests=tests
    )


def endpoint(**changes):
    config = {"url": "http://127.0.0.1:1/ask", "method": "POST", "body": {"question": "{{prompt}}"}}
    return provider("http", **config | changes)


@pytest.mark.slow
@pytest.mark.parametrize("write_body", [dict, json.dumps], ids=["mapping", "text"])
def test_an_http_provider_sends_its_request_and_its_answer_is_graded(convert, project, server, write_body):
    server.answer = lambda request: request["messages"][0]["content"]
    message = {"role": "user", "content": "{{ prompt }} {text}"}
    spec = endpoint(
        url="{{ env.APP_URL }}/chat/completions",
        headers={"Content-Type": "application/json", "Authorization": "Bearer {{env.APP_KEY}}"},
        body=write_body(
            {"model": "m", "messages": [message], "user": "{{ who.age | default(9) }}", "seed": 1}
        ),
        transformResponse="json.choices[0].message.content",
    )
    tests = [{"vars": {"text": ['"yes"', "no"], "who": {"age": 3}, "prompt": "unused"}, "assert": [YES]}]
    assert "not translated" not in convert(spec, tests=tests)

    result = project.run(env={"APP_URL": server.url, "APP_KEY": "stand-in"})
    graded = [(trial["output"], trial["scores"][0]["grade"]) for trial in result.suite["trials"]]
    assert (result.code, graded) == (1, [('Say: "yes" {text}', 1), ("Say: no {text}", 0)])
    assert [(request["user"], request["seed"]) for request in server.requests] == [("3", 1)] * 2
    assert server.headers[0]["Authorization"] == "Bearer stand-in"


def test_each_prompt_of_an_http_provider_gets_a_module(convert):
    chat = '[{"role": "user", "content": "{{text}}"}]'
    printed = convert(endpoint(), prompts=["A {{text}}", "B {{text}}", chat])
    modules = [read_yaml(path.read_text(), "")[0] for path in sorted(Path().glob("*.eval.yaml"))]
    assert [module["http"]["body"]["question"] for module in modules] == ["A {{text}}", "B {{text}}"]
    assert "the prompt prompt-3 for http: it is a list of messages" in printed


def test_a_header_that_may_be_a_key_moves_to_the_environment(convert):
    printed = convert(endpoint(headers={"X-Own": "hush", "Accept": "application/json"}))
    assert written()["http"]["headers"] == {"X-Own": "${HEADER_X_OWN}", "Accept": "application/json"}
    assert "Set HEADER_X_OWN" in printed
    assert "hush" not in printed + Path("promptfoo.eval.yaml").read_text()


def test_json_that_promptfoo_would_unpack_into_the_body_is_listed(convert):
    tests = [{"vars": {"text": '{"a": 1}'}, "assert": [YES]}]
    assert "promptfoo unpacks it" in convert(endpoint(), prompts=["{{text}}"], tests=tests)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"method": "GET"}, "only a POST"),
        ({"auth": {"type": "bearer", "token": "hush"}}, "its `auth`"),
        ({"url": "http://127.0.0.1:1/?key=hush"}, "may hold a key"),
        ({"url": "http://127.0.0.1:1/{{text}}"}, "its URL has another placeholder"),
        ({"url": "http://127.0.0.1:1/{text}"}, "its URL is not written out"),
        ({"headers": {"X-Own": "${HOME}"}}, "its header X-Own has another placeholder"),
        ({"body": '{"question": "{{prompt}}"}'}, "not sent as JSON"),
        ({"body": '{"n": {{n}}}', "headers": {"content-type": "application/json"}}, "not a JSON object"),
        ({"body": {"question": "{{ prompt | upper }}"}}, "`prompt` in more Nunjucks"),
        ({"body": {"question": "file://question.txt"}}, "names a file"),
        ({"transformResponse": "json.answer || json.text"}, "more code than a path"),
        ({"transformResponse": "json.answers.length"}, "more code than a path"),
    ],
)
def test_an_http_provider_whose_request_or_output_would_differ_is_left_out(convert, changes, why):
    printed = convert("openai:m", endpoint(**changes))
    assert why in printed
    assert "hush" not in printed
    assert written()["model"] == "m"
