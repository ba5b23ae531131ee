"""What becomes of the Python, the Nunjucks and the judges of a promptfoo config."""

import ast
import json
import sys
from pathlib import Path

import pytest
from support.promptfoo_python import FILES, PROMPT, TEMPLATES, VARS, A, B, echo, python, verdict_tests

from ai_eval.cli.main import main
from ai_eval.loading.yaml import read_yaml


@pytest.fixture
def convert(project, library, capsys):
    """Imports a config that has these assertions, and gives what was printed."""

    def convert(*checks, flags=(), folder=".", **changes):
        tests = [{"vars": {"text": "a"}, "assert": checks or [A]}]
        config = {"prompts": ["{{ text }}"], "providers": ["openai:m"], "tests": tests}
        project.write(f"{folder}/promptfooconfig.json", json.dumps(config | changes))
        assert main(["import", "promptfoo", f"{folder}/promptfooconfig.json", *flags]) == 0
        return "".join(capsys.readouterr())

    return convert


def written(name="promptfoo.eval.yaml"):
    return read_yaml(Path(name).read_text(encoding="utf-8"), "")[0]


def left_out(printed):
    return "\n".join(line for line in printed.split("\n") if line.startswith("not translated"))


def trials_of(project, server):
    server.answer = echo
    return {suite["name"]: suite["trials"] for suite in project.run(env=server.environ).run["suites"]}


def grades(trials):
    assert [trial["error"] for trial in trials] == [None] * len(trials)
    return [trial["scores"][0]["grade"] for trial in trials]


@pytest.mark.slow
def test_every_assertion_passes_and_fails_where_promptfoo_does(convert, project, server):
    for name, text in FILES.items():
        project.write(f"old/{name}", text)
    tests = verdict_tests()
    printed = convert(prompts=[PROMPT], tests=tests, folder="old", flags=["-o", "evals/x.eval.yaml"])
    assert left_out(printed) == ""
    graded = grades(trials_of(project, server)["x"])
    verdicts = [f"{number} {'passes' if grade == 1 else 'fails'}" for number, grade in enumerate(graded)]
    assert verdicts == [test["description"] for test in tests]


@pytest.mark.slow
def test_nunjucks_gives_the_prompt_that_promptfoo_sends(convert, project, server):
    printed = convert(prompts=[template for template, _ in TEMPLATES], tests=[{"vars": VARS, "assert": [A]}])
    assert left_out(printed) == ""
    server.answer = echo
    suites = project.run(env=server.environ).run["suites"]
    assert [suite["trials"][0]["output"] for suite in suites] == [text for _, text in TEMPLATES]


def test_the_text_around_nunjucks_stays_in_the_module(convert):
    convert(prompts=["Be kind. {{ text }}{% if text %}!{% endif %}"])
    assert written()["prompt"] == "Be kind. {{text}}{{__text_1}}"
    assert written()["cases"][0]["input"] == {"text": "a", "__text_1": "!"}


@pytest.mark.parametrize(
    ("template", "why"),
    [
        ("{% if not text == 'a' %}x{% endif %}", "`not` before a comparison"),
        ("{% if text == 1 %}x{% endif %}", 'a comparison of "a" with 1'),
        ("{{ text | join }}", '`join` of "a"'),
        ("{{ True }} {{ text | d(1) }}", '"True"'),
        ("{{ text.upper() }}", "more than variables"),
        ("{{ text + 1 }}", "more than variables"),
        ("{{ env['HOME'] }}", "only known while promptfoo runs"),
        ("{% if text %}", "can't be read"),
        ("{% for a in long %}" * 4 + "{% endfor %}" * 4, "expands too far"),
    ],
)
def test_nunjucks_that_might_mean_something_else_is_listed(convert, template, why):
    tests = [
        {"vars": {"text": "a", "long": "x" * 99}, "assert": [A, {"type": "contains", "value": template}]}
    ]
    assert why in left_out(convert(tests=tests))


@pytest.mark.parametrize(
    ("check", "why"),
    [
        (python("output ==="), "not valid Python"),
        (python("re.search('a', output)"), "uses `re` without importing it"),
        (python("len(output) > 1\n"), "no `return`"),
        (python("return True\n\fjson = 1"), "outside the function"),
        (python("True", config={"url": "{{ env.URL }}"}), "{{ env.URL }}: it is not filled in"),
        ({"type": "equals", "value": {"a": "{{env.A}}"}}, "{{env.A}}: it is not filled in"),
        (python("file://absent.py"), "there is no file"),
        (python("context.get('logProbs')"), "`logProbs` in the context"),
        (python("True", transform="output.trim()"), "is JavaScript"),
        (
            {"type": "llm-rubric", "value": "Kind", "transform": "file://t.py"},
            "can't grade what a transform gives",
        ),
        ({"type": "not-factuality", "value": "So"}, "ignores its `not-`"),
        ({"type": "context-recall", "value": "So"}, "no var `context`"),
        ({"type": "assert-set", "threshold": 0.5, "assert": [B, {"type": "ruby"}]}, "it weighs is left out"),
    ],
)
def test_an_assertion_that_would_differ_is_listed(convert, project, check, why):
    project.write("t.py", "")
    assert why in left_out(convert(A, check))


def test_the_import_runs_no_code_and_writes_only_what_is_used(convert, project, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "hush-from-the-environment")
    project.write("checks.py", "open('was-run', 'w')")
    printed = convert(python("file://checks.py"), python("'hush-from-the-environment' not in output"))
    code = Path("promptfoo_code.py").read_text(encoding="utf-8")
    assert not Path("was-run").exists()
    assert "hush" not in code
    assert "some text held a secret" in left_out(printed)
    assert "def evaluator(" in code
    assert "def task(" not in code


KEY = "sk-Hush" + "0123456789" * 8


def all_output(printed):
    files = [*Path().glob("promptfoo.*"), *Path().glob("promptfoo_code.py")]
    return printed + "".join(path.read_text(encoding="utf-8") for path in files)


def test_no_form_of_a_key_is_written_even_if_a_later_file_names_it(convert, project):
    project.write("t.py", "")
    project.write("model.json", json.dumps({"id": "openai:m", "config": {"apiKey": KEY}}))
    checks = [
        {"type": "starts-with", "value": KEY},
        {"type": "not-icontains", "value": KEY, "transform": "file://t.py"},
        {"type": "javascript", "value": f"output != '{KEY}'"},
    ]
    printed = convert(providers=["file://model.json"], tests=[{"vars": {"text": KEY}, "assert": checks}])
    assert "hush" not in all_output(printed).lower()
    assert "some text held a secret" in left_out(printed)


@pytest.mark.parametrize(
    "config",
    [
        {"aws_secret_access_key": KEY},
        {"api_keys": [KEY]},
        {"headers": {"Cookie": KEY}},
        {"database": f"postgres://me:{KEY}@db/app"},
        {"api_key": "file://key.txt"},
    ],
)
def test_a_key_of_a_python_provider_is_not_written(convert, project, config):
    project.write("p.py", "")
    project.write("key.txt", KEY)
    printed = convert(providers=[{"id": "file://p.py", "config": config}])
    assert "Hush" not in all_output(printed)
    assert "some text held a secret" in left_out(printed)


def test_a_key_that_no_module_needs_is_no_loss(convert):
    assert not left_out(convert(providers=[{"id": "openai:m", "config": {"apiKey": KEY}}]))


@pytest.mark.parametrize("key", ["placeholder", 'the end", "'])
def test_text_stays_text_in_the_python_file_whatever_the_key_is(convert, key):
    texts = ["the end", "a'b\"c\\\n\r\f{d}NAME\u2028'''); exit() #"]
    convert(python("True", config={"texts": texts}), providers=["echo"], env={"APP_TOKEN": key})
    code = ast.parse(Path("promptfoo_code.py").read_text(encoding="utf-8"))
    (config,) = [
        node.value for node in ast.walk(code) if isinstance(node, ast.keyword) and node.arg == "config"
    ]
    assert ast.literal_eval(config) == {"texts": texts}


@pytest.mark.slow
def test_an_edit_of_a_python_assertion_is_an_edit_of_the_evals(convert, project):
    project.write("checks.py", "def get_assert(output, context):\n    return output == 'b'\n")
    convert(python("file://checks.py"), providers=["echo"])
    before = project.run()
    project.write("checks.py", "def get_assert(output, context):\n    return True\n")
    after = project.run()
    assert (before.code, after.code) == (1, 0)
    assert before.suite["cases"][0]["scoring_digest"] != after.suite["cases"][0]["scoring_digest"]


@pytest.mark.slow
def test_two_imports_of_one_name_keep_their_own_checks(convert, project):
    for folder, code in (("one", "output == 'a'"), ("two", "output == 'b'")):
        convert(python(code), providers=["echo"], flags=["-o", f"{folder}/x.eval.yaml"])
    second = Path("two/x.eval.yaml")
    second.write_text(second.read_text(encoding="utf-8").replace("name: x", "name: y"), encoding="utf-8")
    assert [grades(suite["trials"]) for suite in project.run().run["suites"]] == [[1], [0]]


SCRIPT = """
    import json

    def call_api(prompt, options, context):
        seen = [prompt, options["config"]["tone"] + options["config"]["api_key"], context["vars"], context["test"]["metadata"]]
        return {"output": json.dumps(seen), "metadata": {"route": "short"}}

    def get_transform(output, context):
        return json.loads(output)

    def get_assert(output, context):
        return context["providerResponse"]["metadata"]["route"] == "short"

    def judge(prompt, options, context):
        rubric = json.loads(prompt)[-1]["content"]
        return {"output": "So: " + json.dumps({"pass": True, "score": 0.9 if "Kind" in rubric else 0.1})}

    def messages(context):
        return [{"role": "user", "content": f"{context['vars']['n'] + 1} {{{{text}}}} {{n}} {context['provider']['id']}"}]
"""


@pytest.mark.slow
def test_providers_judges_and_assertions_in_python_get_what_promptfoo_gives_them(convert, project):
    project.write("p.py", SCRIPT)
    rubric = {"type": "llm-rubric", "threshold": 0.5, "provider": "file://p.py:judge"}
    config = {"tone": "{{ env.TONE }} {{ env.UNSET | default('wit') }}", "api_key": "{{ env.MARK }}"}
    printed = convert(
        providers=[{"id": "file://p.py", "config": config, "transform": "file://p.py"}],
        prompts=['{"q": "{{ text }} {{ n }}"}'],
        defaultTest={"vars": {"text": '"', "n": 3}, "metadata": {"m": 1}},
        tests=[{"assert": [check]} for check in (python("file://p.py"), {**rubric, "value": "Kind"}, {**rubric, "value": "Rude"})],
    )  # fmt: skip
    assert left_out(printed) == ""
    assert "`providerResponse` in an assertion's context has only" in printed
    trials = project.run(env={"TONE": "dry", "MARK": "!"}).trials
    assert trials[0]["output"] == ['{\n  "q": "\\" 3"\n}', "dry wit!", {"text": '"', "n": 3}, {"m": 1}]
    assert grades(trials) == [1, 1, 0]


@pytest.mark.slow
def test_a_prompt_function_makes_the_request(convert, project, server):
    project.write("p.py", SCRIPT)
    tests = [{"vars": {"text": "a", "n": 1}, "assert": [A]}]
    assert (
        left_out(convert(prompts=["file://p.py:messages"], providers=["openai:m", "echo"], tests=tests)) == ""
    )
    trials = trials_of(project, server)
    messages = [{"role": "user", "content": "2 a {n} openai:m"}]
    assert server.requests == [{"model": "m", "messages": messages, "temperature": 0, "max_tokens": 1024}]
    assert json.loads(trials["promptfoo-echo-messages"][0]["output"])[0]["content"] == "2 a {n} echo"


@pytest.mark.slow
def test_a_program_gets_the_prompt_and_runs_beside_the_config(convert, project):
    project.write("old/my app.py", "import json, sys\nprint(sys.argv[1], json.loads(sys.argv[3])['vars'])\nsys.exit(sys.argv[1] == 'b')")  # fmt: skip
    programs = [f"exec: '{sys.executable}' \"my app.py\"", "exec: app --api-key hush"]
    printed = convert(providers=programs, tests=[{"vars": {"text": ["a", "b"]}, "assert": [A]}], folder="old")
    answered, failed = project.run().trials
    assert answered["output"] == "a {'text': 'a'}"
    assert "exited with 1" in failed["error"]
    assert "may hold a key" in printed
    assert "hush" not in printed + Path("promptfoo_code.py").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_answer_to_a_schema_reaches_python_as_an_object(convert, project, server):
    response_format = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}
    convert(
        providers=["openai:plain", {"id": "openai:typed", "config": {"response_format": response_format}}],
        tests=[{"vars": {"text": '{"a": 1}'}, "assert": [python("output == {'a': 1}")]}],
    )
    graded = {name: grades(trials) for name, trials in trials_of(project, server).items()}
    assert graded == {"promptfoo-plain": [0], "promptfoo-typed": [1]}


def test_a_test_runs_only_with_the_prompts_and_providers_that_it_names(convert):
    printed = convert(
        prompts=[{"raw": "1 {{text}}", "label": "short"}, {"raw": "2 {{text}}", "label": "long:v2"}],
        providers=[{"id": "openai:a", "label": "fast"}, {"id": "openai:b", "prompts": ["short"]}],
        defaultTest={"assert": [A]},
        tests=[
            {"description": "all"},
            {"description": "long", "prompts": ["long"]},
            {"description": "fast", "providers": ["fa*"]},
            {"description": "nowhere", "prompts": ["lon"]},
        ],
    )
    modules = [written(path) for path in Path().glob("*.eval.yaml")]
    runs = {(each["model"], each["prompt"][0]): [case["id"] for case in each["cases"]] for each in modules}
    assert runs == {("a", "1"): ["all", "fast"], ("a", "2"): ["all", "long", "fast"], ("b", "1"): ["all"]}
    assert "the test nowhere" in left_out(printed)


@pytest.mark.slow
def test_a_judgement_is_a_rubric_and_that_is_said(convert, project, server):
    checks = [
        {"type": "factuality", "value": "Lima is in Peru"},
        {"type": "model-graded-closedqa", "value": "It is short"},
        {"type": "g-eval", "value": ["Kind", "Brief"]},
        {"type": "context-faithfulness", "threshold": 0.9},
        {"type": "is-refusal"},
        {"type": "not-is-refusal"},
        {"type": "answer-relevance"},
    ]
    tests = [{"vars": {"text": "a", "context": "The manual"}, "assert": [check]} for check in checks]
    printed = convert(providers=["echo"], tests=tests)
    assert left_out(printed) == ""
    for words in (
        "factuality is now a rubric",
        "is-refusal now asks a judge",
        "without a `threshold` can't fail",
    ):
        assert words in printed
    server.answer = lambda request: '{"score": 0, "reasoning": "no"}'
    assert grades(project.run(env=server.environ).trials) == [0, 0, 0, 0, 0, 1, 1]
    asked = json.dumps(server.requests)
    for words in ("Lima is in Peru", "It is short", "- Brief", "at least 0.7", "at least 0.9", "The manual"):
        assert words in asked


def test_a_key_that_promptfoo_ignores_is_a_note_and_one_that_it_reads_is_a_loss(convert):
    test = {"assert": [A], "name": "n", "options": {"timeout": 5, "temperature": 1}}
    printed = convert(tests=[test], passRateThreshold=0.8, nunjucksFilters={"f": "f.js"})
    assert [line.split("`")[1] for line in left_out(printed).split("\n")] == [
        "nunjucksFilters",
        "options.temperature",
    ]
    for key in ("passRateThreshold", "tests.name", "options.timeout"):
        assert f"`{key}`" in printed
