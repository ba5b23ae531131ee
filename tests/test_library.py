import asyncio
import datetime
import decimal
import json

import pytest
from langchain_core.runnables import RunnableLambda

import ai_eval
from ai_eval import Case, EvalError, Suite

pytestmark = pytest.mark.usefixtures("library")
CASES = [Case("a", "A", id="a"), Case("b", "B", id="b")]


@pytest.mark.slow
def test_it_prints_nothing_and_writes_nothing(tmp_path, capfd):
    def task(text):
        print("noise")
        return text.upper()

    run = ai_eval.run(Suite("s", CASES, task=task))
    assert (run.verdict, run.suites[0].trials[0].logs) == ("pass", "noise\n")
    assert (tuple(capfd.readouterr()), list(tmp_path.iterdir())) == (("", ""), [])


def test_every_function_may_be_async():
    async def dataset():
        return CASES

    async def stream():
        yield {"input": "c", "expected": "C"}

    async def shout(text):
        return text.upper()

    async def factory():
        return RunnableLambda(shout)

    async def same(output, expected):
        return output == expected

    suites = [Suite("a", dataset, runnable=factory, evaluators=[same]), Suite("b", stream, task=shout)]
    assert [suite.metrics[0].mean for suite in ai_eval.run(suites).suites] == [1, 1]


def test_arun_uses_the_callers_loop_and_run_works_inside_one():
    async def main():
        loop = asyncio.get_running_loop()

        async def on_this_loop(text):
            return text.upper() if asyncio.get_running_loop() is loop else ""

        awaited = await ai_eval.arun(Suite("s", CASES, task=on_this_loop))
        return awaited.verdict, ai_eval.run(Suite("s", CASES, runnable=RunnableLambda(str.upper))).verdict

    assert asyncio.run(main()) == ("pass", "pass")


def test_a_baseline_may_be_a_file(tmp_path):
    ai_eval.run(Suite("s", CASES, task=str.upper), repeats=5).save(tmp_path / "main.json")
    run = ai_eval.run(Suite("s", CASES, task=str, threshold=0), baseline=tmp_path / "main.json")
    assert (run.verdict, run.suites[0].regressed) == ("fail", ["a"])


def test_plan_lists_trials_and_runs_none():
    suite = Suite("s", CASES, task=lambda text, n: 1 / 0, matrix={"n": [1, 2]}, repeats=2)
    trials = ai_eval.plan(suite)
    assert len(trials) == 8
    assert (trials[-1].variant, trials[-1].case, trials[-1].attempt, trials[-1].params) == (
        "n=2",
        "b",
        2,
        {"n": 2},
    )


@pytest.mark.parametrize(
    "arguments",
    [{"repeats": 0}, {"concurrency": 0}, {"threshold": 2}, {"baseline": "no.json"}, {"reuse": True}],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(EvalError):
        ai_eval.run(Suite("s", CASES, task=str), **arguments)


def test_save_takes_a_serializer_and_indents(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2-hunter2")

    def task(price, trial):
        trial.set_fields(price=price)
        return {"price": price, "day": datetime.date(2024, 1, 2)}

    def serializer(value):
        if isinstance(value, decimal.Decimal):
            return {"cents": int(value * 100), "by": "hunter2-hunter2"}
        raise TypeError

    run = ai_eval.run(Suite("s", [Case(decimal.Decimal("1.5"))], task=task, evaluators=[lambda: 1]))
    run.save(tmp_path / "run.json", serializer=serializer, indent=2)
    text = (tmp_path / "run.json").read_text()
    (suite,), cents = json.loads(text)["suites"], {"cents": 150, "by": "***"}
    assert text.startswith('{\n  "format"')
    assert suite["trials"][0]["output"] == {"price": cents, "day": "2024-01-02"}
    assert (suite["trials"][0]["fields"], suite["cases"][0]["input"]) == ({"price": cents}, cents)
    assert run.suites[0].trials[0].output["price"] == "1.5"
