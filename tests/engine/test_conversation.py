"""Suites whose cases are conversations, with a scripted user and with a simulated one."""

import json
import time

import pytest
import requests
from support import Call, Fails, Says, last_text
from support.evaluators import judgement, refusal_of, suite_of, trial_of

import ai_eval
from ai_eval import Case, Run, Suite, chat, llm_judge
from ai_eval.evaluators import contains, tool_calls
from ai_eval.integrity.privacy import as_private

pytestmark = pytest.mark.usefixtures("library")
TURNS = ["one", "two", "three"]
HELD = {"input": TURNS, "conversation": True}


def texts(messages):
    return [message["content"] if isinstance(message, dict) else message.content for message in messages]


def test_a_chat_model_gets_the_history_and_evaluators_the_conversation(server):
    server.answer = lambda request: last_text(request).upper()
    seen = []
    task = chat("m", endpoint=server.url, system="Be brief.", prompt="Q: {input}")
    trial = trial_of(lambda conversation: not seen.extend(conversation), task=task, **HELD)
    assert (trial.output, trial.usage.calls, trial.steps) == ("Q: THREE", 3, ())
    sent = texts(server.requests[-1]["messages"])
    assert sent == ["Be brief.", "Q: one", "Q: ONE", "Q: two", "Q: TWO", "Q: three"]
    assert texts(seen) == ["one", "Q: ONE", "two", "Q: TWO", "three", "Q: THREE"]


def test_a_function_gets_the_history_in_the_way_that_it_asks_for():
    async def with_history(message, history):
        return f"{message} after {len(history)}"

    def output(task, **fields):
        return trial_of(contains("x"), task=task, **{**HELD, **fields}).output

    assert output(with_history) == "three after 4"
    assert output(lambda messages: texts(messages)[::2]) == TURNS
    assert output(lambda messages: [*messages, {"role": "assistant", "content": "Bye"}]) == "Bye"
    assert output(lambda messages, history: [len(messages), history], params={"history": 9}) == [5, 9]
    assert output(lambda text, history=1, thread_id=2: [text, history, thread_id], conversation=None) == [
        TURNS,
        1,
        2,
    ]


def test_no_trial_or_retry_shares_a_thread():
    threads = {}

    def bot(message, thread_id):
        threads.setdefault(thread_id, []).append(message)
        if len(threads) == 1 and message == "two":
            raise ConnectionResetError
        return " ".join(threads[thread_id])

    suite = suite_of(contains("one"), task=bot, repeats=2, **HELD)
    trials = [trial for _ in range(2) for trial in ai_eval.run(suite, concurrency=1).suites[0].trials]
    assert [trial.output for trial in trials] == ["one two three"] * 4
    assert list(threads.values()) == [TURNS[:2], *[TURNS] * 4]


@pytest.mark.slow
def test_the_time_limit_is_for_each_turn_and_the_latency_for_all():
    slow = trial_of(contains("x"), task=lambda _: time.sleep(0.3), timeout=0.8, **HELD)
    assert (slow.error, slow.seconds >= 0.9) == (None, True)


def test_a_failure_midway_ends_the_conversation_and_names_the_turn(server):
    server.answer = lambda request: Says("No.", ending="refusal") if last_text(request) == "two" else "Yes"
    refused = trial_of(contains("x", negate=True), task=chat("m", endpoint=server.url), **HELD)
    assert (refused.error, refused.scores[0].grade, len(server.requests)) == (None, 0, 2)
    assert refused.failed_answer.startswith("turn 2: ")

    crashed = trial_of(contains("x"), task=lambda message, history: 1 / (2 - len(history)), **HELD)
    assert crashed.error.startswith("subject_error: turn 2: ZeroDivisionError")
    assert [(turn.user, turn.answer) for turn in crashed.conversation] == [("one", "0.5"), ("two", None)]


def test_a_stream_is_not_taken_for_an_answer():
    def bot(message, history):
        yield "rude"

    async def async_bot(message, history):
        yield "rude"

    for task in (bot, async_bot):
        trial = trial_of(contains("rude", negate=True), task=task, **HELD)
        assert trial.error.startswith("subject_error: turn 1: the subject returned a stream")


@pytest.mark.parametrize("input", ["Hi", [], ["Hi", ""], [{"role": "assistant", "content": "Hi"}]])
def test_an_input_that_is_not_the_users_turns_is_refused(input):
    assert "user" in refusal_of(contains("x"), input=input, conversation=True)


def test_judging_no_conversation_or_simulating_no_user_is_refused():
    assert "no conversation to judge" in refusal_of(llm_judge("a", model="m", rubric="r", of="conversation"))
    assert "user" in refusal_of(contains("x"), conversation={"max_turns": 2})


@pytest.mark.slow
@pytest.mark.parametrize("has_checkpointer", [False, True])
def test_a_langgraph_agent_sees_each_message_once_and_replays(server, has_checkpointer):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    def look_up(word: str) -> str:
        """Looks a word up."""
        return "found"

    def answer(request):
        said = last_text(request)
        return Says("", calls=[Call("look_up", {"word": "a"}, "c1")]) if said == "two" else said.upper()

    server.answer = answer
    model = ChatOpenAI(model="m", base_url=server.url, api_key="none")
    agent = create_agent(model, [look_up], checkpointer=InMemorySaver() if has_checkpointer else None)
    suite = suite_of(tool_calls(["look_up"]), task=None, runnable=agent, repeats=2, **HELD)
    main = ai_eval.run(suite)
    assert (main.verdict, [trial.output for trial in main.suites[0].trials]) == ("pass", ["THREE"] * 2)
    last_turns = [texts(body["messages"]) for body in server.requests if last_text(body) == "three"]
    assert last_turns == [["one", "ONE", "two", None, "found", "FOUND", "three"]] * 2
    assert ai_eval.run(suite, baseline=main, reuse=True).verdict == "pass"
    assert len(server.requests) == 8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_runnables_get_the_conversation_in_the_shape_of_their_input():
    from langchain_core.chat_history import InMemoryChatMessageHistory
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnableLambda
    from langchain_core.runnables.history import RunnableWithMessageHistory
    from langgraph.graph import MessagesState, StateGraph

    count = RunnableLambda(lambda messages: str(len(messages)))
    prompt = ChatPromptTemplate([("placeholder", "{chat_history}"), ("human", "{question}")])
    chain = prompt | (lambda value: value.messages) | count
    sessions = {}
    remembering = RunnableWithMessageHistory(
        chain,
        lambda session_id: sessions.setdefault(session_id, InMemoryChatMessageHistory()),
        input_messages_key="question",
        history_messages_key="chat_history",
    )

    class State(MessagesState):
        topic: str

    graph = StateGraph(State).add_node(
        "count", lambda state: {"messages": [("ai", str(len(state["messages"])))]}
    )
    for runnable in (count, chain, remembering, graph.set_entry_point("count").compile()):
        trial = trial_of(contains("5"), task=None, runnable=runnable, **HELD)
        assert (trial.error, trial.output) == (None, "5")
    forgetful = ChatPromptTemplate([("human", "{question}")])
    assert "can't hold a conversation" in refusal_of(contains("5"), task=None, runnable=forgetful, **HELD)


@pytest.mark.slow
def test_a_judge_can_be_shown_the_whole_conversation_and_regrade_it(server):
    server.answer = lambda request: judgement(True)
    model = chat("judge", endpoint=server.url)
    task = {"task": lambda message, history: f"re {message}", **HELD}
    run = ai_eval.run(suite_of(contains("re"), **task))
    for options in ({"rubric": "r", "of": "conversation"}, {"prompt": "{conversation}"}, {"prompt": "wins"}):
        server.requests.clear()
        regraded = ai_eval.regrade(run, suite_of(llm_judge("a", model=model, **options), **task))
        assert (regraded.verdict, "re two" in str(server.requests)) == ("pass", True)


def simulating(server, **options):
    def answer(request):
        if request["model"] != "user":
            return f"re {last_text(request)}"
        number = len(request["messages"]) // 2
        return "Thanks! [END]" if number == 3 else f"question {number}"

    server.answer = answer
    conversation = {"user": "user", **options}
    task = chat("bot", endpoint=server.url)
    return suite_of(contains("re"), input="You want a refund.", task=task, conversation=conversation)


@pytest.mark.slow
def test_a_simulated_user_is_billed_apart_and_reused(server):
    main = ai_eval.run(simulating(server))
    (trial,) = main.suites[0].trials
    assert trial.output == "re question 2"
    assert (trial.usage.calls, trial.simulated_user_usage.calls, trial.judge_usage) == (2, 3, None)
    assert trial.spent.calls == 5
    assert ["refund" in str(body) for body in server.requests] == [True, False, True, False, True]

    same = ai_eval.run(simulating(server), baseline=main, reuse=True)
    assert (same.verdict, same.edits, len(server.requests)) == ("pass", [], 5)
    shorter = ai_eval.run(simulating(server, max_turns=1), baseline=main, reuse=True)
    assert shorter.suites[0].trials[0].output == "re question 1"
    assert [edit.kind for edit in shorter.edits] == ["conversation_changed"]


@pytest.mark.parametrize("reply", ["[END]", "", Says("No.", ending="refusal"), Fails(400, "bad")])
@pytest.mark.slow
def test_a_simulated_user_who_fails_is_an_error_and_not_the_subjects(server, reply):
    suite = simulating(server)
    server.answer = lambda request: reply
    run = ai_eval.run(suite)
    (trial,) = run.suites[0].trials
    assert (run.verdict, trial.call_failed) == ("error", True)
    assert trial.error.startswith("simulated_user_error: turn 1: ")


APP = """
import json, os, urllib.request

def bot(message, history, thread_id):
    messages = [*history, {"role": "user", "content": message}]
    body = json.dumps({"model": "bot", "messages": messages, "user": thread_id}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""


@pytest.mark.slow
def test_it_replays_though_the_thread_id_is_sent_and_the_user_counts_toward_max_cost(project, server):
    project.write("app.py", APP)
    module = {"name": "bot", "task": "app:bot", "evaluators": [{"method": "contains", "value": "re"}]}
    module["cases"] = [{"input": f"You are customer {number}."} for number in range(3)]
    project.write("a.eval.json", json.dumps({**module, "conversation": {"user": "user"}}))
    simulating(server)
    assert project.run("--record", env=server.environ).code == 0
    assert len({body["user"] for body in server.requests if "user" in body}) == 3
    assert project.run("--replay", env=server.environ).code == 0
    assert len(server.requests) == 15

    prices = "bot = { input = 0, output = 0 }\nuser = { input = 1e6, output = 0 }"
    project.write("ai-eval.toml", f"max_cost = 1\nconcurrency = 1\n[prices]\n{prices}")
    stopped = project.run(env=server.environ)
    assert "reached its `--max-cost`" in stopped.markdown
    assert [trial["usage"]["cost"] for trial in stopped.trials] == [0]


@pytest.mark.slow
def test_mt_bench_is_a_conversation_or_is_told_to_be_one(project, server):
    project.write("mt.jsonl", json.dumps({"question_id": 81, "category": "writing", "turns": TURNS}))
    module = "name: mt\nmodel: m\ndataset: mt.jsonl\nevaluators: [{method: contains, value: three}]\n"
    for columns in ("", "columns: {input: turns}\n"):
        project.write("a.eval.yaml", module + columns)
        assert "`conversation: true`" in project.cli("--check").err
        project.write("a.eval.yaml", module + columns + "conversation: true")
        assert project.run(env=server.environ).trials[0]["output"] == "three"


@pytest.mark.slow
def test_reports_show_turns_with_mains_answers_and_a_private_run_none(project):
    project.module("""
        import os
        from ai_eval.evaluators import contains
        bot = lambda message, history: os.environ["SAID"] + os.environ["BOT_API_KEY"] if history else "Hello"
        suite = Suite("bot", [Case(["I am Ada", "Who am I?"], "Ada")], task=bot, conversation=True,
                      evaluators=[contains])
    """)
    secret = "sk-0123456789abcdefghij"
    project.run("--repeats", 3, env={"SAID": "Ada ", "BOT_API_KEY": secret}, save="main.json")
    env = {"SAID": "Nobody ", "BOT_API_KEY": secret}
    files = {"--html": "r.html", "--junit": "r.xml"}
    result = project.run(
        "--baseline", "main.json", *(part for pair in files.items() for part in pair), env=env
    )
    for report in (
        result.out,
        result.markdown,
        *((project.root / name).read_text() for name in files.values()),
    ):
        for line in ("User: I am Ada", "Assistant: Hello", "- Assistant: Ada", "+ Assistant: Nobody"):
            assert line in report
        assert '["I am Ada"' not in report
        assert secret not in report
    assert "Hello" not in str(as_private(Run.load(project.root / "run.json")))


def test_a_control_stands_in_for_a_conversation():
    control = {"name": "good", "expect": "pass", "output": "Done", "steps": [{"tool": "book"}]}
    suite = Suite(
        "s", [Case(TURNS)], task=str, evaluators=[tool_calls(["book"])], conversation=True, controls=[control]
    )
    assert ai_eval.run(suite, controls=True).verdict == "pass"


@pytest.mark.slow
def test_the_dashboard_shows_turns_and_documents(tmp_path):
    from support.dashboard import in_process

    def bot(message, history, trial):
        trial.retrieved([{"id": "faq", "text": "<b>Refunds</b>"}])
        return f"re {message}"

    run = ai_eval.run(suite_of(contains("x"), task=bot, **HELD))
    with in_process(tmp_path / ".ai-eval") as client:
        page = client.page(f"/runs/{client.upload(run)}")
    for line in ("User: two", "Assistant: re two", "1. faq: &lt;b&gt;Refunds"):
        assert line in page


def test_an_outage_that_the_app_hid_in_an_early_turn_starts_the_conversation_again(server):
    replies = iter(["fine", Fails(503, "down")])
    server.answer = lambda request: next(replies, "fine")

    def bot(message, history):
        body = {"model": "m", "messages": [{"role": "user", "content": message}]}
        return "Fine" if requests.post(f"{server.url}/chat/completions", json=body).ok else "Sorry"

    trial = trial_of(contains("Fine"), task=bot, **HELD)
    assert (trial.retries, [turn.answer for turn in trial.conversation]) == (1, ["Fine"] * 3)
