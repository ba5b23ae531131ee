"""The methods as data modules name them, through the command line."""

import json

import pytest
from support import REPOSITORY, completion
from support.evaluators import judgement

from ai_eval import evaluators

CHECKS = """
def echo(input, trial):
    trial.set_usage(input_tokens=5, cost=0.01)
    trial.step(tool="look")
    trial.retrieved([{"id": "manual", "text": "Version 1.10"}])
    return input

def short(output, limit=3):
    return len(output) <= limit

def starts_with(output, value):
    return output.startswith(value)

def never(output, value, endpoint=None):
    return {"score": False, "comment": f"not even {value}"}
"""
EVERY_METHOD = """
name: all
task: checks:echo
cases:
  - {id: only, input: '{"version": 1.10, "error": null}', expected: {version: 1.10, error: null}}
evaluators:
  - {method: exact_match, value: '{"VERSION": 1.10, "error": null}'}
  - {method: string_exact_match, value: other, negate: true}
  - {method: string_fuzzy_match}
  - {method: contains, value: 1.10}
  - {method: contains_any, value: [1.100, NO], negate: true}
  - {method: contains_all, value: [VERSION, 1.10], ignore_case: true}
  - {method: regex, value: '\\d\\.\\d+'}
  - {method: json_match, path: error, value: null}
  - {method: object_exact_match}
  - {method: object_fuzzy_match}
  - {method: is_json}
  - {method: classify, value: '{"version": 1.10, "error": null}'}
  - {method: recall_at_k, value: [manual], k: 1}
  - {method: precision_at_k, value: [manual], k: 1}
  - {method: mrr, value: [manual], k: 1}
  - {method: ndcg, value: [manual], k: 1}
  - {method: command, command: [grep, -q, version]}
  - {method: tool_calls, value: [look]}
  - {method: json_schema, schema: {type: object, required: [version]}}
  - {method: number, value: 1, tolerance: 0.1}
  - {method: similarity, value: a version, model: small, min: 0.9}
  - {method: max_latency, seconds: 20}
  - {method: max_tokens, tokens: 5}
  - {method: max_cost, dollars: 0.01}
  - {method: llm-judge, prompt: correctness, panel: [a, {model: b}], defaults: {temperature: 0}}
  - {method: python, function: 'checks:short', options: {limit: 50}}
"""


def methods_in_schema():
    schema = json.loads((REPOSITORY / "schema" / "suite.schema.json").read_text())
    return set(schema["$defs"]["evaluator"]["properties"]["method"]["enum"])


def test_every_method_is_in_python_in_the_schema_and_in_the_manual():
    in_python = {
        {"llm_judge": "llm-judge", "scorer": "python"}.get(name, name) for name in evaluators.__all__
    }
    assert in_python == methods_in_schema()
    manual = (REPOSITORY / "docs/reference/evaluators.md").read_text()
    assert [name for name in in_python if f"| `{name}` |" not in manual] == []


@pytest.mark.slow
def test_every_method_runs_from_yaml(project, server):
    vectors = {"data": [{"embedding": [1, 2]}] * 2}
    server.answer = lambda request: vectors if "input" in request else judgement(1)
    project.write("checks.py", CHECKS)
    project.write("all.eval.yaml", EVERY_METHOD)
    result = project.run(env={"OPENAI_BASE_URL": server.url})
    assert result.code == 0, result.out + result.err
    on_files = {"file_contains", "only_changed", "max_lines_changed", "changes_nothing", "image_similarity"}
    assert result.metrics.keys() == methods_in_schema() - {"python", "snapshot", *on_files} | {"short"}
    assert [key for key, metric in result.metrics.items() if metric["mean"] != 1] == ["string_fuzzy_match"]


@pytest.mark.parametrize(("finish_reason", "code"), [("stop", 0), ("length", 1)])
@pytest.mark.slow
def test_a_replay_asks_no_judge_and_ends_as_the_recording_did(project, server, finish_reason, code):
    vectors = {"data": [{"embedding": [1, 2]}] * 2}
    server.answer = lambda request: vectors if "input" in request else completion(judgement(1), finish_reason)
    project.write("checks.py", CHECKS)
    project.write("all.eval.yaml", EVERY_METHOD)
    recorded = project.run("--record", env={"OPENAI_BASE_URL": server.url})
    server.requests.clear()
    replayed = project.run("--replay", env={"OPENAI_BASE_URL": server.url})
    assert (recorded.code, replayed.code, server.requests) == (code, code, [])


@pytest.mark.slow
def test_checking_imports_neither_langchain_nor_openevals_and_calls_nothing(project, server):
    project.write("checks.py", CHECKS)
    project.write("all.eval.yaml", EVERY_METHOD)
    result = project.cli("--check", env={"PYTHONPROFILEIMPORTTIME": "1", "OPENAI_BASE_URL": server.url})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.err.splitlines()}
    assert (result.code, server.requests) == (0, [])
    assert "yaml" in imported
    assert [name for name in imported if name.startswith(("langchain", "openevals", "langsmith"))] == []


def test_a_spreadsheets_cell_is_read_as_the_output_has_it(project):
    project.write("app.py", "import json\ndef answer(input): return {'a': json.loads(input)}")
    rows = ["42,42", '"""42""",42', "true,TRUE", '"[1, ""B""]","[1,""B""]"', "1,TRUE", "43,42"]
    project.write("cases.csv", "\n".join(["input,expected", *rows]))
    project.write(
        "a.eval.yaml",
        "{name: s, task: 'app:answer', dataset: cases.csv, scoring: [{method: json_match, path: a}]}",
    )
    assert [trial["scores"][0]["grade"] for trial in project.run().trials] == [1, 1, 1, 1, 0, 0]


@pytest.fixture
def own_methods(project):
    project.write("checks.py", CHECKS)
    project.write(
        "ai-eval.toml",
        """
        [methods]
        short = "checks:short"
        starts_with = "checks:starts_with"
        contains = "checks:never"
        """,
    )


@pytest.mark.usefixtures("own_methods")
def test_a_project_registers_methods_and_overrides_ours(project):
    project.write(
        "a.eval.yaml",
        """
        name: data
        task: checks:echo
        cases: [{input: Lima, expected: Li}]
        evaluators:
          - {method: short, limit: 4}
          - {method: short, key: long, negate: true}
          - {method: starts_with}
          - {method: starts_with, key: other, value: ma, gate: false}
          - {method: contains, value: Lima, endpoint: here}
          - {method: contains, value: Lima, endpoint: there, key: again}
        """,
    )
    project.module(
        """
        from ai_eval.evaluators import contains
        suite = Suite("python", [Case("Lima")], task=lambda city: city, evaluators=[contains("Lima")])
        """,
        "b.eval.py",
    )
    result = project.run()
    means = {key: metric["mean"] for key, metric in result.metrics.items()}
    assert means == {"short": 1, "long": 1, "starts_with": 1, "other": 0, "contains": 0, "again": 0}
    assert result.metrics["contains"]["evaluator_digest"] == result.metrics["again"]["evaluator_digest"]
    assert result.run["suites"][1]["trials"][0]["scores"][0]["comment"] == "not even Lima"


@pytest.mark.usefixtures("own_methods")
def test_every_bad_evaluator_is_named_with_its_line(project):
    project.write(
        "a.eval.yaml",
        """
        name: bad
        task: checks:echo
        cases: [{input: Lima}]
        evaluators:
          - {method: short, limt: 4}
          - {method: python, function: 'checks:shrot'}
          - {method: python, function: 'nowhere:check'}
          - {method: python, function: 'checks:__name__'}
          - {method: python, function: 'checks:short', options: {size: 1}}
          - {method: starts_with}
          - {method: llm-judge, model: wise, prompt: correctness}
        """,
    )
    result = project.cli("--check")
    assert result.code == 2
    told = " ".join(result.err.split())
    for problem in [
        "a.eval.yaml:5: 'short' has no option 'limt'. Did you mean 'limit'?",
        "a.eval.yaml:6: checks has no 'shrot'. Did you mean 'short'?",
        "a.eval.yaml:7: the evaluator can't be loaded: ModuleNotFoundError",
        'a.eval.yaml:8: "checks:__name__" is not a function',
        "a.eval.yaml:9: 'short' has no option 'size'",
        "a.eval.yaml:3: starts_with: there is nothing to compare the output with",
    ]:
        assert problem in told
