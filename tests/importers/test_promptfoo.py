import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.promptfoo import FILES, FILES_OPTIONS, FILES_VERDICTS, YES, echo, verdict_tests

from ai_eval.cli.main import main
from ai_eval.importers.promptfoo.modules import import_promptfoo
from ai_eval.importers.writing import as_yaml
from ai_eval.loading.yaml import read_yaml
from ai_eval.util.errors import EvalError

CONFIG, MODULE = "promptfooconfig.yaml", "promptfoo.eval.yaml"
SIMILAR = {"type": "similar", "value": "a"}
BASE = {
    "prompts": ["Say: {{text}}"],
    "providers": ["openai:m"],
    "tests": [{"vars": {"text": "yes"}, "assert": [YES]}],
}


@pytest.fixture
def convert(project, library, capsys):
    """Imports BASE with these changes, and gives what was printed. The modules must pass --check."""

    def convert(*flags, code=0, **changes):
        project.write(CONFIG, json.dumps(BASE | changes, indent=1))
        assert main(["import", "promptfoo", CONFIG, *flags]) == code
        printed = "".join(capsys.readouterr())
        if code == 0:
            check = project.cli("--all", "--check")
            assert check.code == 0, check.err
        return printed

    return convert


def written(name=MODULE):
    return read_yaml(Path(name).read_text(encoding="utf-8"), name)[0]


def run(project, server):
    return project.run(env={"OPENAI_BASE_URL": server.url})


def passed(trial):
    assert trial["error"] is None
    return trial["scores"][0]["grade"] == 1


@pytest.mark.slow
def test_every_assertion_passes_and_fails_where_promptfoo_does(convert, project, server):
    assert "not translated" not in convert(tests=(tests := verdict_tests()))
    server.answer = echo
    result = run(project, server)
    verdicts = [f"{n} {'passes' if passed(trial) else 'fails'}" for n, trial in enumerate(result.trials)]
    assert verdicts == [test["description"] for test in tests]
    assert result.code == 1


@pytest.mark.slow
def test_a_config_with_files_sends_what_promptfoo_sends(project, server):
    for name, text in FILES.items():
        project.write(f"old/{name}", text)
    imported = project.cli("import", "promptfoo", f"old/{CONFIG}")
    assert (imported.code, imported.err) == (0, "")
    suites = run(project, server).run["suites"]
    assert [suite["variant"] for suite in suites] == ["prompt=two", "prompt=two-2", "prompt=as-a-chat"]
    assert {trial["output"]: passed(trial) for suite in suites for trial in suite["trials"]} == FILES_VERDICTS
    assert all(request == {**FILES_OPTIONS, "messages": request["messages"]} for request in server.requests)


@pytest.mark.parametrize(("wrong", "code"), [(0, 0), (1, 1)])
@pytest.mark.slow
def test_one_failing_test_fails_the_run(convert, project, server, wrong, code):
    convert(tests=[{"vars": {"text": "no" if n < wrong else "yes"}, "assert": [YES]} for n in range(30)])
    assert run(project, server).code == code


@pytest.mark.slow
def test_judges_and_embeddings_use_their_own_providers(convert, project, server):
    vectors = {"reference": [1, 0], "near": [0.78, 0.6258], "far": [0.7, 0.7141]}

    def answer(request):
        if "input" in request:
            return {
                "data": [{"embedding": vectors[text], "index": n} for n, text in enumerate(request["input"])]
            }
        if request["model"] == "judge":
            return json.dumps({"score": "\nnear\n" in request["messages"][-1]["content"], "reasoning": "so"})
        return echo(request)

    server.answer = answer
    checks = [
        {"type": "similar", "value": "reference"},
        {"type": "not-similar", "value": "reference"},
        {"type": "similar", "value": "reference", "threshold": 0.6},
        {"type": "llm-rubric", "value": "Is close"},
        {"type": "not-llm-rubric", "value": "Is close"},
    ]
    convert(
        providers=[{"id": "openai:m", "config": {"apiBaseUrl": server.url + "/subject"}}],
        defaultTest={"options": {"provider": "openai:chat:judge"}},
        tests=[{"vars": {"text": ["near", "far"]}, "assert": [check]} for check in checks],
    )
    assert [int(passed(trial)) for trial in run(project, server).trials] == [1, 0, 0, 1, 1, 1, 1, 0, 0, 1]
    assert {
        (request["model"], path) for request, path in zip(server.requests, server.paths, strict=True)
    } == {
        ("m", "/v1/subject/chat/completions"),
        ("judge", "/v1/chat/completions"),
        ("text-embedding-3-large", "/v1/embeddings"),
    }


def test_units_weights_and_cells(convert, project):
    project.write(
        "t.csv", "expected1,__expected1,__expected2,__config:__expected2:threshold\na,similar:b,cost,0.5\n"
    )
    checks = [
        {"type": "not-latency", "threshold": 1500, "weight": 2, "metric": "slow"},
        {"type": "llm-rubric", "value": "Kind", "threshold": 0.7},
    ]
    printed = convert(tests=[{"assert": checks}, "file://t.csv"], evaluateOptions={"repeat": 2})
    (latency, judge), (similar, cost) = (case["scoring"] for case in written()["cases"])
    assert latency == {"method": "max_latency", "seconds": 1.5, "negate": True, "weight": 2, "key": "slow"}
    assert (similar["min"], cost, written()["repeats"]) == (0.8, {"method": "max_cost", "dollars": 0.5}, 2)
    assert "at least 0.7" in judge["rubric"]
    assert "is now a sentence of its rubric" in printed
    assert written()["timeout"] == 300
    assert "the module's own model is the judge" in printed


@pytest.mark.slow
def test_whatever_is_left_out_is_named_on_the_terminal_and_in_the_module(convert, project):
    project.write("t.csv", "text,__expected,__expected2\na,ruby: output.size > 3,contains:a\n")
    checks = [
        YES,
        {"type": "javascript", "value": "output.length\n< 5"},
        {**YES, "transform": "output.trim()"},
        {"type": "contains", "value": ""},
        {"type": "contains", "value": "{{ text | title }}"},
        {"type": "regex", "value": "(?i)yes"},
        {"type": "equals", "value": "file://make.py"},
        {"type": "is-json", "value": {"type": "string", "format": "email"}},
        {"type": "assert-set", "threshold": 0.5, "assert": [YES, SIMILAR]},
        {"type": "similar", "value": ["a", "b"]},
    ]
    printed = convert(
        prompts=["{{text}}", "{% set text = 1 %}", "file://prompt.js", "{{env.HOME}}"],
        providers=["openai:m", "anthropic:claude-code", "openai:completion:y", "file://provider.py"],
        extensions=["file://hooks.js:all"],
        tests=[
            {"assert": checks},
            {"description": "only code", "assert": [{"type": "ruby", "value": "true"}]},
            {"description": "reshaped", "assert": [YES], "options": {"transform": "output.a"}},
            {"assert": [YES, SIMILAR], "threshold": 0.5, "assertScoringFunction": "file://score.js"},
            {"vars": {"text": '[{"role": "user", "content": "Hi"}]'}, "assert": [YES]},
            {"assert": [{"type": "similar", "value": "a"}], "threshold": 0.95},
            "file://t.csv",
            "https://docs.google.com/spreadsheets/d/1",
        ],
    )
    header = [
        line[2:] for line in Path(MODULE).read_text(encoding="utf-8").split("\n") if line.startswith("# not ")
    ]
    assert header == [line for line in printed.split("\n") if line.startswith("not translated")]
    for words in (
        "javascript", "`transform`", 'contains ""', "`title`", "(?i", "make.py", "`format`", "assert-set",
        "not one text", "{% set", "prompt.js", "env.HOME", "anthropic", "openai:completion", "provider.py",
        "`extensions`", 'ruby "true"', '"only code": none of', "options.transform", "threshold of 0.5",
        "threshold of 0.95",
        "assertScoringFunction", "in the var 'text'", "t.csv:2: the assertion ruby", "not a local file",
    ):  # fmt: skip
        assert words in "\n".join(header)
    assert len(written()["cases"]) == 5


def test_providers_share_a_module_only_if_their_settings_are_equal(convert):
    convert(
        "-o",
        "evals/x.eval.yaml",
        providers=["openai:a", {"openai:chat:b": {}}, "ollama:chat:c:8b", "openai:o3"],
    )
    shared, local, reasoning = (written(f"evals/x-{name}.eval.yaml") for name in ("a", "c-8b", "o3"))
    assert (shared["matrix"], shared["dataset"]) == ({"model": ["a", "b"]}, "x.cases.yaml")
    assert (local["model"], local["endpoint"]) == ("c:8b", "http://localhost:11434/v1")
    assert "defaults" not in reasoning


@pytest.mark.slow
def test_a_model_can_take_the_place_of_the_providers(convert, project, server):
    assert "Name a model to use with --model" in convert(code=2, providers=["golang:main.go"])
    assert not Path(MODULE).exists()
    tests = [{"assert": [{"type": "equals", "value": "<Hi>"}], "options": {"prefix": "<", "suffix": ">"}}]
    convert(
        "--model", "mine", "--endpoint", server.url, providers=["golang:main.go"], prompts=["Hi"], tests=tests
    )
    assert (project.run().code, server.requests[0]["model"]) == (0, "mine")


@pytest.mark.slow
def test_a_prompt_without_vars_is_sent_as_it_is(convert, project, server):
    convert(
        prompts=["yes", '[{"role": "user", "content": "yes!"}]'], tests=None, defaultTest={"assert": [YES]}
    )
    assert run(project, server).code == 0
    assert sorted(request["messages"][0]["content"] for request in server.requests) == ["yes", "yes!"]


def test_without_prompts_the_var_named_prompt_is_sent(convert):
    printed = convert(prompts=None, tests=[{"vars": {"prompt": "Hi"}, "assert": [YES]}])
    assert "there are no `prompts`" in printed
    assert (written()["prompt"], written()["cases"][0]["input"]) == ("{{prompt}}", {"prompt": "Hi"})


def test_only_the_command_line_options_that_change_the_run_are_listed(convert):
    printed = convert(commandLineOptions={"cache": False, "share": True, "grader": "openai:j"})
    (line,) = [line for line in printed.split("\n") if line.startswith("not translated")]
    assert "`commandLineOptions.grader`" in line


def test_no_key_is_written_or_shown(convert, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "hush-from-the-environment")
    config = {
        "apiKey": "hush-in-the-config",
        "headers": {"X-Own": "hush-in-a-header"},
        "apiBaseUrl": "http://h/v1",
    }
    printed = convert(
        description="hush-in-the-config and hush-from-the-environment",
        env={"OPENAI_API_KEY": "hush-in-env"},
        providers=[
            {"id": "openai:a", "config": config},
            {"id": "openai:b", "config": {"apiBaseUrl": "http://me:hush@h/v1"}},
            {"id": "openai:c", "config": {"apiBaseUrl": "http://h/v1?key=hush"}},
            "https://me:hush@h/chat?key=hush",
        ],
        tests=[{"assert": [YES, {"type": "assert-set", "threshold": 0.1, "provider": {"apiKey": "hush"}}]}],
    )
    assert "hush" not in printed + Path(MODULE).read_text(encoding="utf-8")
    assert "the key for http://h/v1 was not copied. Set EVAL_API_KEY" in printed


def test_no_file_is_overwritten(convert, project):
    project.write("promptfoo.cases.yaml", "mine")
    assert "promptfoo.cases.yaml: it is there already" in convert(code=2, providers=["openai:a", "openai:o3"])
    assert sorted(path.name for path in project.root.iterdir()) == ["promptfoo.cases.yaml", CONFIG]
    assert Path("promptfoo.cases.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts": None, "tests": None}, "it has no `prompts` and no `tests`"),
        ({"tests": None, "redteam": {"plugins": ["pii"]}}, "generates and grades those of a `redteam`"),
        ({"tests": "file://absent.csv"}, "there is no file 'absent.csv'"),
        ({"tests": [{"assert": [{"type": "ruby", "value": "x"}]}]}, "no test could be translated"),
        ({"tests": [{"vars": {name: list("0123456789") for name in "abcdefghi"}}]}, "limit of 100,000 cases"),
        ({"tests": [{"vars": {"a": "{{a}}" * 100}}]}, "limit of 10 MB"),
        ({"tests": [{"vars": "file://make.py"}]}, "make.py is code"),
        ({"tests": [{"$ref": "#/tests/0"}]}, "goes in a circle"),
        ({"providers": [{"id": "openai:a", "config": {"temperature": "hot"}}]}, "must be a number"),
    ],
)
def test_what_can_not_be_imported_is_refused(convert, changes, message):
    assert message in convert(code=2, **changes)


WORDS = "vars assert type value options provider config id tests threshold weight metadata raw text path prompts transform".split()
ODD = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 0.5, "", "openai:m", "file://", "{{text}}", "regex", "similar", "is-json"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)
TYPES = st.sampled_from(
    "equals contains-all regex is-json llm-rubric similar cost assert-set python not-python g-eval factuality "
    "contains-json word-count levenshtein context-recall is-refusal".split()
)
ODD_CHECK = st.fixed_dictionaries(
    {"type": TYPES},
    optional=dict.fromkeys(["value", "threshold", "weight", "provider", "config", "assert"], ODD),
)
TOP = st.sampled_from([*BASE, "defaultTest", "scenarios", "env", "evaluateOptions", "description"])


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(TOP, ODD, max_size=1), ODD_CHECK)
@pytest.mark.slow
def test_an_odd_config_is_imported_or_refused_in_words(project, changes, check):
    path = project.write(CONFIG, json.dumps({**BASE, "defaultTest": {"assert": [check]}, **changes}))
    try:
        assert import_promptfoo(path, Path(MODULE)).cases
    except EvalError as error:
        assert error.problems[-1].file


@settings(max_examples=300)
@given(
    st.text()
    | st.sampled_from(["1e-3", "-.5", "nUll", "NO", "<<", " a\n\tb \n", "a #b", "a\u2028 b", "\ufeff"])
)
@pytest.mark.slow
def test_any_text_is_written_so_that_it_reads_back(text):
    value = {"value": text, "other": {text: [text]}}
    assert read_yaml(as_yaml(value, [text], str), "f")[0] == value
