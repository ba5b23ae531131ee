"""Finding, loading and checking modules and the config."""

import json

import pytest

GOOD = 'suite = Suite("{}", [Case("a", "a")], task=str)'
YAML = "name: geo\nmodel: m\ncases:\n  - {input: a, expected: a}\n"


def test_every_bad_module_is_listed_with_its_line(project):
    project.module(GOOD.format("good"), "good.eval.py")
    project.module("x = 1\nraise RuntimeError('boom')", "raises.eval.py")
    project.module("sys.exit(0)", "exits.eval.py")
    project.module("def broken(:", "syntax.eval.py")
    project.module("import not_installed", "imports.eval.py")
    project.module("x = 1", "empty.eval.py")
    project.module("suite = Suite('t', [], task=str, treshold=1)", "typo.eval.py")
    result = project.run("--no-fail")
    assert (result.code, result.run) == (2, None)
    for place in (
        "raises.eval.py:3",
        "exits.eval.py:2",
        "syntax.eval.py:2",
        "imports.eval.py:2",
        "empty.eval.py:1",
    ):
        assert place in result.err
    assert "threshold'?" in result.err
    assert "could not start" in result.markdown


def test_check_lists_every_problem_with_its_line_and_likely_fix(project):
    project.write(
        "a.eval.yaml",
        """
        name: a
        model: m
        treshold: 0.9
        threshold: 80
        cases:
          - input: x
            scoring:
              - method: contain
              - {method: contains, valeu: x}
          - input: y
            scoring: []
        """,
    )
    project.write("b.eval.yaml", YAML + "name: twice\n")
    project.write("c.eval.toml", 'name = "c"\nmodel = "m"\ncases = []\n')
    project.write(
        "d.eval.json", '{"name": "d",\n "model": "m",\n "endpoint": "stagin",\n "dataset": "no.csv"}'
    )
    project.write("e.eval.yaml", "name: e\nmodel: m\ntask: a:b\n")
    project.write("ai-eval.toml", '[endpoints.staging]\nbase_url = "http://127.0.0.1:9"')
    result = project.cli("--check")
    assert result.code == 2
    for place, advice in [
        ("a.eval.yaml:3", "Did you mean 'threshold'?"),
        ("a.eval.yaml:4", "write 0.8"),
        ("a.eval.yaml:8", "Did you mean 'contains'?"),
        ("a.eval.yaml:9", "Did you mean 'value'?"),
        ("a.eval.yaml:11", "is empty"),
        ("b.eval.yaml:5", "repeated"),
        ("c.eval.toml:3", "is empty"),
        ("d.eval.json:3", "Did you mean 'staging'?"),
        ("d.eval.json:4", "no dataset"),
        ("e.eval.yaml:3", "exclude each other"),
        ("e.eval.yaml:1", "has no cases"),
    ]:
        assert any(f"{place}:" in line and advice in line for line in result.err.splitlines()), place


@pytest.mark.slow
def test_check_runs_datasets_and_factories_without_a_key_or_a_call(project, server):
    project.module(
        """
        from langchain_openai import ChatOpenAI
        good = Suite("good", lambda: [Case("a", "a")], runnable=lambda: ChatOpenAI(model="m"),
                     evaluators=[llm_judge("j", model="openai:m", rubric="Good.")])
        if os.environ.get("BREAK"):
            bad = Suite("bad", lambda: 1 / 0, runnable=lambda: [][0])
        """
    )
    assert project.cli("--check", env={"OPENAI_BASE_URL": server.url}).code == 0
    broken = project.cli("--check", env={"BREAK": "1"})
    assert "the dataset failed: ZeroDivisionError" in broken.err
    assert "the factory failed: IndexError" in broken.err
    assert not server.requests


@pytest.mark.slow
def test_check_of_data_modules_imports_nothing_heavy(project):
    project.write(
        "a.eval.yaml", YAML + "evaluators:\n  - {method: llm-judge, rubric: Good., model: 'anthropic:x'}"
    )
    result = project.cli("--check", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.err.splitlines()}
    assert (result.code, "yaml" in imported) == (0, True)
    assert not imported & {
        "jsonschema",
        "langchain",
        "langchain_core",
        "openevals",
        "pydantic",
        "requests",
        "rich",
    }


@pytest.mark.slow
def test_the_three_data_formats_give_one_result(project, server):
    module = {"model": "m", "endpoint": server.url, "cases": [{"id": "x", "input": "a b", "expected": "b"}]}
    project.write("j.eval.json", json.dumps({"name": "j", **module}))
    project.write(
        "y.eval.yml",
        f"name: y\nmodel: m\nendpoint: {server.url}\ncases:\n- {{id: x, input: a b, expected: b}}",
    )
    toml = f'name = "t"\nmodel = "m"\nendpoint = "{server.url}"\n[[cases]]\nid = "x"\ninput = "a b"\nexpected = "b"'
    project.write("t.eval.toml", toml)
    suites = project.run().run["suites"]
    assert [(suite["name"], suite["metrics"][0]["mean"]) for suite in suites] == [
        ("j", 1),
        ("t", 1),
        ("y", 1),
    ]
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "a b"}]}] * 3


def test_modules_of_one_name_each_import_their_own_sibling(project):
    for folder in ("one", "two"):
        project.write(f"{folder}/helper.py", f"def answer(_): return '{folder}'")
        project.module(
            f"import helper\nsuite = Suite('{folder}', [Case('a', '{folder}')], task=helper.answer)",
            f"{folder}/a.eval.py",
        )
        project.write(
            f"{folder}/b.eval.yaml",
            f"name: y{folder}\ntask: helper:answer\ncases: [{{input: a, expected: {folder}}}]",
        )
    result = project.run()
    assert (result.code, len(result.run["suites"])) == (0, 4)


def test_two_suites_of_one_name_are_refused(project):
    project.module(GOOD.format("same"), "a.eval.py")
    project.module(GOOD.format("same"), "b.eval.py")
    assert "b.eval.py:2: the name 'same' is taken at a.eval.py:2" in project.run().err


@pytest.mark.slow
def test_selectors(project):
    for path in (
        "evals/router.eval.py",
        "evals/deep/summary.eval.py",
        "other.eval.py",
        ".hidden/x.eval.py",
        "env/x.eval.py",
    ):
        project.module(GOOD.format(path), path)
    project.write("env/pyvenv.cfg", "")

    def chosen(*selectors):
        return [suite["name"].rpartition("/")[2][:3] for suite in project.run(*selectors).run["suites"]]

    assert chosen() == ["sum", "rou", "oth"]
    assert chosen("evals") == ["sum", "rou"]
    assert chosen("rout", "./other.eval.py", "router") == ["rou", "oth"]
    mistyped = project.run("other", "Router")
    assert (mistyped.code, "Did you mean 'router'?" in mistyped.err) == (2, True)
    listed = project.cli()
    assert (listed.code, "evals/router.eval.py" in listed.out, "Nothing was run" in listed.out) == (
        0,
        True,
        True,
    )
    assert project.cli("--json", "run.json").code == 2
    assert "other.eval.py  other.eval.py  1 case" in project.cli("--list").out


def test_no_module_is_no_pass(project):
    assert project.run().code == 2


@pytest.mark.slow
def test_case_and_tag_select_and_keep_the_index(project):
    project.module(
        """
        cases = [Case(n, id=f"c{n}", tags=["odd"] * (n % 2)) for n in range(4)]
        suite = Suite("s", cases, task=str, evaluators=[
            scorer("index", lambda index, input: index == input), scorer("first", lambda index: 1 if index == 0 else None)])
        """
    )
    by_id = project.run("--case", "c2")
    assert (by_id.code, [trial["case"] for trial in by_id.trials]) == (0, ["c2"])
    assert [trial["case"] for trial in project.run("--tag", "odd").trials] == ["c1", "c3"]
    assert project.run("--case", "c9").code == project.run("--tag", "even").code == 2


@pytest.mark.slow
def test_flag_beats_environment_beats_file(project):
    project.write(
        "pyproject.toml", "[tool.ai-eval]\ntimeout = 50\n[tool.ai-eval.gate]\nregression_threshold = -0.3"
    )
    project.module("suite = Suite('s', [Case(9, 'a')], task=time.sleep)")
    result = project.run(env={"EVAL_CASE_TIMEOUT_MS": "20", "EVAL_REGRESSION_THRESHOLD": "-0.2"})
    assert result.run["gate"]["regression_threshold"] == -0.2
    assert "0.02 s" in result.trials[0]["error"]
    assert (
        "EVAL_CONCURRENCY: `concurrency` must be a whole number"
        in project.run(env={"EVAL_CONCURRENCY": "x"}).err
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("treshold = 0.9", "ai-eval.toml:1: unknown key 'treshold'. Did you mean 'threshold'?"),
        ("\n[gate]\nregression_threshold = 0.1", "Did you mean -0.1?"),
        ("threshold = ", "ai-eval.toml:1: not valid TOML"),
        ("threshold = nan", "must be a number"),
        ("setup = 'hooks:nope'", "setup failed"),
        ("max_cost = -1", "must be above 0"),
    ],
)
def test_a_bad_config_says_where_and_why(project, config, message):
    project.write("ai-eval.toml", config)
    project.module(GOOD.format("s"))
    result = project.run()
    assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.slow
def test_it_works_from_a_subfolder(project):
    project.write("ai-eval.toml", "")
    project.write("src/app.py", "answer = str")
    project.write("evals/a.eval.yaml", "name: a\ntask: app:answer\ncases: [{input: a, expected: a}]")
    assert project.cli("a.eval.yaml", cwd=project.root / "evals").code == 0
    assert (project.root / ".ai-eval/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("module", [GOOD.format("s"), "raise OSError"])
def test_setup_comes_before_loading_and_teardown_after_anything(project, module):
    project.write("ai-eval.toml", "setup = 'hooks:up'\nteardown = 'hooks:down'")
    project.write("hooks.py", "async def up(): print('<up>')\ndef down(): print('<down>')")
    project.module(f"print('<load>')\n{module}")
    assert [line for line in project.run().out.splitlines() if line.startswith("<")] == [
        "<up>",
        "<load>",
        "<down>",
    ]


@pytest.mark.slow
def test_tracing_callbacks_see_every_call(project, server):
    project.write("ai-eval.toml", "tracing = 'hooks:callbacks'")
    project.write(
        "hooks.py",
        """
        from langchain_core.callbacks import BaseCallbackHandler

        class Tracer(BaseCallbackHandler):
            def on_chain_start(self, serialized, inputs, name=None, **_):
                open("trace", "a").write(f"chain {name}\\n")

            def on_chat_model_start(self, serialized, messages, parent_run_id=None, **_):
                open("trace", "a").write(f"model {messages[0][-1].content[:5]} {bool(parent_run_id)}\\n")

        def callbacks():
            return [Tracer()]
        """,
    )
    project.module(
        """
        from langchain_openai import ChatOpenAI
        one = Suite("ours", [Case("first", "first")], task=chat("m"))
        two = Suite("chain", [Case("other", "other")], runnable=ChatOpenAI(model="m", api_key="k"))
        """
    )
    result = project.run(env={"OPENAI_BASE_URL": server.url})
    trace = set((project.root / "trace").read_text().splitlines())
    assert trace == {"chain ours", "chain chain", "chain contains", "model first True", "model other True"}
    assert [suite["trials"][0]["usage"]["calls"] for suite in result.run["suites"]] == [1, 1]


def test_each_bad_case_is_found_among_good_ones_with_the_same_keys(project):
    cases = [
        "id: a, tags: [x]",
        "id: '', tags: [x]",
        "id: b, tags: [1]",
        "id: c, tags: [1]",
        "id: d, tags: [x]",
    ]
    lines = "".join(f"  - {{input: a, {case}}}\n" for case in cases)
    project.write("s.eval.yaml", f"name: s\nmodel: m\ncases:\n{lines}  - text\n")
    result = project.cli("--check")
    assert result.code == 2
    for problem in (
        ":5: `cases[1].id`",
        ":6: `cases[2].tags[0]`",
        ":7: `cases[3].tags[0]`",
        ":9: `cases[5]`",
    ):
        assert f"s.eval.yaml{problem}" in result.err
    assert "4 problems" in result.err
