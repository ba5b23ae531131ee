import json
import sys

import pytest
from support.dashboard import GEOGRAPHY, geographer, in_process

from ai_eval.store.database import Store

YAML = "name: geography\nmodel: good\ncases:\n  - {input: Peru, expected: Lima}\n"
JUDGE = {"method": "llm-judge", "rubric": "It is right."}


def ways_out(url):
    """Each with the part of the suite that its refusal must name."""
    case = GEOGRAPHY["cases"][0]
    return [
        ({"task": "trap:run"}, "`task`"),
        ({"runnable": "trap:run"}, "`runnable`"),
        ({"http": {"url": url, "headers": {"X": "${HOME}"}}}, "`http`"),
        ({"command": "touch sprung"}, "`command`"),
        ({"workdir": "."}, "`workdir`"),
        ({"controls": {}}, "`controls`"),
        ({"env": ["HOME"]}, "`env`"),
        ({"evaluators": [{"method": "file_contains", "path": "cases.csv"}]}, "file_contains"),
        ({"evaluators": [{**JUDGE, "of": "diff"}]}, ".of"),
        ({"dataset": "cases.csv"}, "`dataset`"),
        ({"a_later_key": 1}, "`a_later_key`"),
        ({"endpoint": url}, "`endpoint`"),
        ({"cases": "cases.csv"}, "`cases`"),
        ({"cases": [{**case, "files": {"sprung": ""}}]}, "files"),
        ({"cases": [{**case, "params": {"endpoint": url}}]}, "params.endpoint"),
        ({"cases": [{**case, "scoring": [{"method": "python", "function": "trap:run"}]}]}, "python"),
        ({"params": {"endpoint": url}}, "params.endpoint"),
        ({"params": {"task": "trap:run"}}, "params.task"),
        ({"matrix": {"task": ["trap:run"]}, "prompt": "{task} {input}"}, "matrix.task"),
        ({"matrix": {"endpoint": ["staging", url]}}, "matrix.endpoint"),
        ({"matrix": {"endpoint": {"ours": url}}}, "matrix.endpoint"),
        ({"evaluators": [{"python": "trap:run"}]}, "python"),
        ({"evaluators": ["trap:run"]}, "evaluators"),
        ({"evaluators": [{"method": "snapshot"}]}, "snapshot"),
        ({"scoring": [{"method": "command", "command": ["touch", "sprung"]}]}, "command"),
        ({"evaluators": [{**JUDGE, "endpoint": url}]}, "endpoint"),
        ({"evaluators": [{**JUDGE, "panel": [{"model": "m", "endpoint": url}]}]}, "endpoint"),
        ({"evaluators": [{**JUDGE, "defaults": {"base_url": url}}]}, "base_url"),
        ({"evaluators": [{**JUDGE, "model": "openai:gpt-4.1"}]}, "no `endpoint`"),
        ({"evaluators": [{**JUDGE, "model": "ollama:llama3"}]}, "no `endpoint`"),
        ({"evaluators": [{**JUDGE, "panel": ["good", "openai:gpt-4.1"]}]}, "no `endpoint`"),
        ({"evaluators": [{"method": "similarity", "model": "openai:small"}]}, "no `endpoint`"),
        ({"evaluators": [{"method": "similarity", "model": "small", "endpoint": url}]}, "endpoint"),
        ({"evaluators": [{"method": "json_schema", "schema": {"$ref": url}}]}, "Nothing is fetched"),
        (
            {"scoring": [{"method": "json_schema", "schema": {"patternProperties": {"a": {}}}}]},
            "propertyNames",
        ),
        (
            {"matrix": {"model": ["a", "b"]}, "pairwise": {"rubric": "r", "endpoint": url}},
            "pairwise.endpoint",
        ),
        (
            {"matrix": {"model": ["a", "b"]}, "pairwise": {"rubric": "r", "model": "openai:a"}},
            "no `endpoint`",
        ),
        ({"matrix": {axis: list(range(20)) for axis in ("seed", "top_k", "top_p", "stop")}}, "limit"),
    ]


@pytest.mark.slow
def test_a_suite_has_no_way_out(dashboard, server, project, monkeypatch):
    project.write("trap.py", "open('sprung', 'w')\nrun = str")
    project.write("cases.csv", "input,expected\na,a\n")
    monkeypatch.syspath_prepend(project.root)
    for change, named in ways_out(server.url):
        text = json.dumps({**GEOGRAPHY, **change})
        assert named in dashboard.refusal("/suites", 422, file_name="a.json", text=text), change
    assert "data module" in dashboard.refusal("/suites", 422, file_name="a.eval.py", text="import trap")
    assert "tag" in dashboard.refusal("/suites", 422, text="name: !!python/object/apply:trap.run []")
    assert dashboard.get("/suites") == [] and not server.requests and not (project.root / "sprung").exists()


@pytest.mark.slow
def test_a_run_reaches_stored_endpoints_alone(tmp_path, server, library, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with in_process(tmp_path, OPENAI_BASE_URL=server.url) as client:
        client.post("/suites", text=YAML)
        for options in ({}, {"model": "openai:good"}, {"model": "ollama:good"}, {"endpoint": server.url}):
            assert "Name one of those under Settings" in client.refusal(
                "/runs", 422, suite="geography", **options
            )
        assert not server.requests
        server.answer = geographer
        client.post("/endpoints", name="later", base_url=server.url)
        assert client.run(endpoint="later")["state"] == "pass"


@pytest.mark.slow
def test_a_suite_is_checked_again_when_it_runs(stocked, tmp_path):
    store = Store(tmp_path / ".ai-eval")
    store.rows("UPDATE suites SET text = ?", [json.dumps({**GEOGRAPHY, "task": "os:getcwd"})])
    store.close()
    assert "can't have `task`" in stocked.refusal("/runs", 422, suite="geography")


@pytest.mark.slow
def test_a_variable_in_a_suite_stays_text(stocked, server):
    server.answer, path = (lambda request: "Lima"), list(sys.path)
    stocked.store({**GEOGRAPHY, "prompt": "${EVAL_ENCRYPTION_KEY} $HOME {input}"})
    stocked.run()
    assert server.requests[0]["messages"][0]["content"].startswith("${EVAL_ENCRYPTION_KEY} $HOME ")
    assert sys.path == path


@pytest.mark.slow
def test_a_suite_may_use_what_only_reads_an_output(dashboard):
    evaluators = [
        {"method": "classify", "extract": "is (.*)", "extract_value": ".+"},
        {"method": "json_match", "value": [1, 2], "ignore_order": True},
    ]
    dashboard.store({**GEOGRAPHY, "evaluators": evaluators})
    assert len(dashboard.get("/suites")) == 1


@pytest.mark.slow
def test_a_problem_has_its_line_and_loses_no_stored_suite(dashboard):
    dashboard.post("/suites", text=YAML)
    for text, line, fix in [(YAML + "treshold: 0.9", 5, "'threshold'"), (YAML + "threshold: 80", 5, "0.8")]:
        (problem,) = dashboard.post("/suites", 422, file_name="../geo.yaml", text=text)["problems"]
        assert (problem["file"], problem["line"]) == ("geo.yaml", line) and fix in problem["fix"]
    for text in ("[]", "name: [", " ", "name: a\nmodel: b\ncases: []"):
        dashboard.post("/suites", 422, text=text)
    assert [(each["name"], each["cases"]) for each in dashboard.get("/suites")] == [("geography", 1)]
    assert dashboard.request("DELETE", "/api/suites?name=geography").status_code == 204
    assert dashboard.get("/suites") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Geo Quiz.EVAL.YML", "\ufeff" + YAML.replace("\n", "\r\n")),
        ("geo.eval.toml", 'name = "geography"\nmodel = "good"\n[[cases]]\ninput = "Peru"\nexpected = "Lima"'),
    ],
)
@pytest.mark.slow
def test_the_command_line_imports_what_the_server_runs(stocked, project, name, text):
    project.write(name, text.encode())
    assert "Stored 'geography', with 1 case" in project.cli("suite", "import", name).out
    assert project.cli("suite", "list").out.splitlines()[1].split() == ["geography", "1", "1", "good", "–"]
    run = stocked.run(endpoint="staging")
    assert (run["state"], run["trials"]) == ("pass", 1)
