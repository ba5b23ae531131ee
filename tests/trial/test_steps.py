"""Steps: how they are reported, graded, shown and exported."""

import json

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from support import completion
from support.agents import agent, grades, judgement, only_trial, refusal
from support.exports import render_html

from ai_eval import Case, Suite, chat, llm_judge, regrade, run, scorer
from ai_eval.core.trial import Step
from ai_eval.evaluators import contains, tool_calls
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")

DRAFTS = """
def drafts(input, trial):
    trial.step(tool="look", args={"at": input})
    for draft in ("ab", "abcd", "abcd", "abc"):
        trial.step(draft)
    return "a"
def length(output): return len(output) / 4
suite = Suite("s", [Case("x", id="x")], task=drafts, evaluators=[scorer("long", length, each_step=True)])
"""


@pytest.mark.slow
def test_the_report_shows_final_and_best_and_the_best_step_can_be_exported(project):
    project.module(DRAFTS)
    result = project.run("--html", "page.html")
    assert (result.code, result.metrics["long"]["mean"]) == (1, 0.25)
    assert result.trials[0]["scores"][0]["steps"] == [None, 0.5, 1, 1, 0.75]
    for report in (result.out, result.markdown, (project.root / "page.html").read_text()):
        assert "▅██▆ → ▃  final 0.25, best 1 at step 3 of 5" in report
        assert "1 of 1 trial ended below its own peak" in report
    [line] = project.cli("export", "latest", "--format", "best-steps").out.splitlines()
    assert json.loads(line).items() >= {"case": "x", "metric": "long", "step": 3, "output": "abcd"}.items()


def test_a_command_reports_steps_as_json_lines():
    lines = """printf '{"output": "yes"}\\r\\n\\n{"tool": "t", "result": 2}' > $EVAL_STEPS_FILE; echo yes"""
    result = run(agent(lines, contains("yes", each_step=True)))
    assert only_trial(result).steps == (Step("yes"), Step(tool="t", result=2))
    assert "No trial ended below its own peak" in render_markdown(result)


@pytest.mark.parametrize("line", ["thinking", '{"ouput": 1}', "[1]", '{"tool": 1}'])
def test_a_line_that_is_no_step_is_an_error(line):
    trial = only_trial(agent("{ echo {}; cat; } > $EVAL_STEPS_FILE", cases=[Case(line)]))
    assert trial.error.startswith("subject_error: line 2 of its steps is not")


def test_a_step_that_cannot_be_graded_is_an_error_and_a_step_is_kept_as_it_was():
    def task(input, trial):
        trial.step(draft := [0])
        draft[0] = 1
        return draft

    inverse = scorer("k", lambda output: 1 / output[0], each_step=True)
    [grade] = only_trial(Suite("s", [Case("x")], task=task, evaluators=[inverse])).scores
    assert grade.error and grade.comment.startswith("step 1: ZeroDivisionError")


def test_steps_past_the_limit_are_cut_in_the_run_and_graded_whole():
    def task(input, trial):
        for _ in range(30):
            trial.step("x" * 100_000 + "end")
        return "no"

    result = run(Suite("s", [Case("x")], task=task, evaluators=[contains("end", each_step=True)]))
    trial = only_trial(result)
    assert (trial.loss, trial.scores[0].steps) == ("large", (1,) * 30)
    assert len(json.dumps(result.to_dict())) < 2**20 and "best 1 at step 1" in render_html(result)


def test_each_step_is_refused_where_it_would_mislead():
    assert "does not read" in refusal(
        agent("true", llm_judge("j", rubric="Good.", of="steps", each_step=True))
    )
    assert "can't have `each_step`" in refusal(agent("true", scoring=[contains("a", each_step=True)]))


CALL = {"name": "weather", "args": {"city": "Lima"}, "id": "1"}
PATH = (Step(tool="weather", args={"city": "Lima"}, result="mild in Lima"), Step("It is mild."))


def test_a_langchain_agents_messages_and_tool_calls_are_steps_by_themselves():
    @tool
    def weather(city: str) -> str:
        """The weather in a city."""
        return f"mild in {city}"

    def loop(question):
        replies = [AIMessage("", tool_calls=[CALL]), AIMessage("It is mild.")]
        model, messages = GenericFakeChatModel(messages=iter(replies)), [HumanMessage(question)]
        while (reply := model.invoke(messages)).tool_calls:
            messages += [reply, *map(weather.invoke, reply.tool_calls)]
        return reply.content

    suite = Suite("s", [Case("Lima?", ["weather"])], runnable=RunnableLambda(loop), evaluators=[tool_calls()])
    result = run(suite)
    assert (result.verdict, only_trial(result).steps) == ("pass", PATH)
    assert regrade(result, suite).verdict == "pass"


def test_steps_are_read_from_returned_messages_and_from_a_chat_models_tool_calls(server):
    earlier = [HumanMessage("Hi"), AIMessage("Hello"), HumanMessage("Lima?")]
    turn = [AIMessage("", tool_calls=[CALL]), ToolMessage("mild in Lima", tool_call_id="1")]
    state = {"messages": [*earlier, *turn, AIMessage("It is mild.")]}
    check = [tool_calls([{"name": "weather", "args": {"city": "Lima"}}])]
    assert only_trial(Suite("s", [Case("x")], task=lambda _: state, evaluators=check)).steps == PATH
    function = {"name": "weather", "arguments": '{"city": "Lima"}'}
    server.answer = lambda _: completion(
        "", tool_calls=[{"id": "1", "type": "function", "function": function}]
    )
    assert (
        run(Suite("s", [Case("x")], task=chat("m", endpoint=server.url), evaluators=check)).verdict == "pass"
    )


def books(input, trial):
    trial.step(tool="search", args={"to": "Lima"})
    trial.step(tool="book", args={"seats": 2, "meal": True})
    return "booked"


@pytest.mark.parametrize(
    ("value", "options", "grade"),
    [
        (["search", "book"], {}, 1),
        (["book", "search"], {}, 0),
        (["book", "search"], {"mode": "unordered"}, 1),
        (["book"], {"mode": "unordered"}, 0),
        (["book", "search", "pay"], {"mode": "subset"}, 1),
        (["search"], {"mode": "subset"}, 0),
        (["book"], {"mode": "superset"}, 1),
        (["book", "pay"], {"mode": "superset"}, 0),
        (["search", {"name": "book", "args": {"seats": 2}}], {}, 0),
        (["search", {"name": "book", "args": {"seats": 2}}], {"args": "superset"}, 1),
        ([], {}, 0),
    ],
    ids=str,
)
def test_tool_calls_are_matched(value, options, grade):
    trial = only_trial(Suite("s", [Case("x")], task=books, evaluators=[tool_calls(value, **options)]))
    assert grades(trial) == {"tool_calls": grade}


def test_an_unknown_path_never_passes_for_a_harmless_one():
    assert grades(only_trial(agent("true", tool_calls(["read"], mode="subset")))) == {"tool_calls": "error"}
    assert "is not a tool call" in refusal(agent("true", tool_calls([{"tool": "read"}])))


def test_a_trajectory_judge_sees_the_request_the_steps_and_the_answer(server):
    server.answer = lambda _: judgement(True)
    judge = llm_judge("path", prompt="trajectory_accuracy", of="steps", model="m", endpoint=server.url)
    assert run(Suite("s", [Case("To Peru")], task=books, evaluators=[judge])).verdict == "pass"
    asked = server.requests[0]["messages"][-1]["content"]
    assert (
        asked.index("To Peru") < asked.index('"search"') < asked.index('"seats": 2') < asked.index("booked")
    )
