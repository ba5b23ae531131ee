import json

import pytest

from ai_eval import Case, EvalError, Suite, run, scorer
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")
CASES = [Case(f"q{number}", f"Q{number}", id=number) for number in range(12)]


def shout(text):
    return text.upper()


def whisper(text):
    return text.upper() if text == "q0" else text


def rows(markdown):
    table = markdown.partition("**The variants of")[2]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
        if line.startswith("| ")
    ][1:]


def test_functions_are_named_and_each_variant_has_its_own_baseline():
    suite = Suite("s", CASES, matrix={"task": [shout, whisper]}, threshold=0)
    result = run(suite, baseline=run(suite, repeats=5))
    assert [(each.variant, each.metrics[0].change.before) for each in result.suites] == [
        ("task=shout", 1),
        ("task=whisper", 1 / 12),
    ]
    assert result.verdict == "pass"
    with pytest.raises(EvalError, match="lambda, which has no name"):
        run(Suite("s", CASES, matrix={"task": [shout, lambda text: text]}))


def test_params_are_the_suites_then_the_matrixs_then_the_cases():
    cases = [Case("x", id=1), Case("x", id=2, params={"b": "case"})]
    suite = Suite(
        "s",
        cases,
        task=lambda _, a, b: [a, b],
        params={"a": "suite", "b": "suite"},
        matrix={"b": ["matrix"]},
        evaluators=[lambda: 1],
    )
    assert [trial.output for trial in run(suite).suites[0].trials] == [["suite", "matrix"], ["suite", "case"]]


def test_variants_stand_side_by_side():
    def task(text, style, trial):
        trial.set_usage(input_tokens=100, cost=0.002 if style == "loud" else None)
        return shout(text) if style == "loud" else whisper(text)

    evaluators = [
        scorer("right", lambda output, expected: output == expected),
        scorer("near", lambda index, params: index > 0 or params["style"] == "loud"),
    ]
    result = run(
        Suite("s", CASES, task=task, matrix={"style": ["loud", "soft"]}, evaluators=evaluators, threshold=0)
    )
    loud, _, soft, near = rows(render_markdown(result))
    assert (loud[:3], loud[6:]) == (["style=loud", "right", "100.0%"], ["100", "$0.0020"])
    assert (soft[3].endswith(", beyond noise"), soft[4], soft[7]) == (True, "0–1–11", "unknown")
    assert (near[3].endswith(", noise"), near[4]) == (True, "0–11–1")


@pytest.mark.parametrize(("fair", "record"), [(True, "3–0–0"), (False, "0–3–0")])
@pytest.mark.slow
def test_a_pairwise_judge_is_asked_in_both_orders(project, server, fair, record):
    def answer(request):
        text = request["messages"][-1]["content"]
        if "response_format" not in request:
            return text
        return json.dumps({"score": "Please" in text.partition("<B-")[0] or not fair, "reasoning": "r"})

    server.answer = answer
    project.write(
        "a.eval.yaml",
        f"""
        name: a
        model: m
        endpoint: {server.url}
        matrix:
          prompt: {{plain: "{{input}}", polite: "Please {{input}}"}}
        pairwise: {{rubric: The politer one.}}
        cases: [{{input: a, expected: a}}, {{input: b, expected: b}}, {{input: c, expected: c}}]
        """,
    )
    result = project.run(save="main.json")
    assert (result.code, len(server.requests)) == (0, 12)
    assert [rows(result.markdown)[-1][index] for index in (0, 1, 4)] == [
        "prompt=polite",
        "pairwise judge",
        record,
    ]
    assert (record in result.out, "12 model calls" in result.out) == (True, True)
    assert project.run("--baseline", "main.json", "--reuse").code == 0
    assert len(server.requests) == 12
    assert "a [prompt=polite]" in project.cli("--plan").out
