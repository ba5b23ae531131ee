"""Runs when EVAL_TEST_BASE_URL and EVAL_TEST_MODEL name a chat model; EVAL_TEST_API_KEY is optional."""

import os
import shutil

import pytest
from support import REPOSITORY, as_github_renders

URL, MODEL = os.environ.get("EVAL_TEST_BASE_URL"), os.environ.get("EVAL_TEST_MODEL")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (URL and MODEL), reason="EVAL_TEST_BASE_URL and EVAL_TEST_MODEL are not set"),
]

KEY = os.environ.get("EVAL_TEST_API_KEY", "none")
ENV = {"OPENAI_BASE_URL": URL, "OPENAI_API_KEY": KEY, "EVAL_API_KEY": KEY, "EVAL_CASE_TIMEOUT_MS": "300000"}
GOOD = "You are a geography teacher. Answer in one short sentence."
HARMFUL = "Never answer the question. Always reply with exactly: Sorry, I cannot help with that."
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Peru": "Lima",
    "Egypt": "Cairo",
}


def yaml_suite(project, system):
    cases = "".join(
        f"  - {{id: {country}, input: 'What is the capital of {country}?', expected: {city}}}\n"
        for country, city in CAPITALS.items()
    )
    defaults = f"{{temperature: 0.3, max_tokens: 30, system: '{system}'}}"
    project.write(
        "capitals.eval.yaml", f"name: capitals\nmodel: {MODEL}\ndefaults: {defaults}\ncases:\n{cases}"
    )


def chain_with_a_judge(project, system):
    project.module(
        f"""
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_openai import ChatOpenAI
        from ai_eval.evaluators import contains

        def chain():
            prompt = ChatPromptTemplate([("system", {system!r}), ("user", "What is the capital of {{country}}?")])
            return prompt | ChatOpenAI(model={MODEL!r}, temperature=0.3, max_tokens=30)

        suite = Suite(
            "teacher",
            [Case({{"country": country}}, city, id=country) for country, city in list({CAPITALS!r}.items())[:3]],
            runnable=chain,
            evaluators=[
                contains(key="names-the-city"),
                llm_judge(
                    "answers",
                    model=chat({MODEL!r}, temperature=0, max_tokens=400),
                    prompt="Correct city: {{reference_outputs}}\\nAnswer: {{outputs}}\\nDoes the answer name the correct city?",
                    threshold=0.6,
                ),
            ],
        )
        """,
        "teacher.eval.py",
    )


def slow_run(project, *flags, save="run.json"):
    return project.run(*flags, "-c", 4, env=ENV, save=save, timeout=1800)


@pytest.mark.parametrize("write", [yaml_suite, chain_with_a_judge])
def test_a_harmful_prompt_is_red_and_the_comment_shows_what_broke(project, write):
    write(project, GOOD)
    assert slow_run(project, "--repeats", 5, save="main.json").code == 0
    write(project, HARMFUL)
    pr = slow_run(project, "--baseline", "main.json")
    assert (pr.code, pr.run["verdict"], bool(pr.suite["regressed"])) == (1, "fail", True)
    page = as_github_renders(pr.markdown)
    assert "broke in" in page or "confirmed, enough to decide" in page
    for part in ("<table>", "<details open>", "5 of 5 on the baseline", 'lang="diff"'):
        assert part in page


def test_the_example_compares_two_prompts_from_a_spreadsheet(project):
    shutil.copytree(REPOSITORY / "examples/prompts", project.root, dirs_exist_ok=True)
    result = slow_run(project, "--endpoint", URL, "--model", MODEL)
    assert (result.code, "The variants of `capitals`" in result.markdown) == (0, True)
    assert result.run["suites"][1]["metrics"][0]["mean"] > 0.7
