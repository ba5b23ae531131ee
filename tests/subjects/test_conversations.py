"""Conversations with a bot behind a JSON endpoint, and with one that is a program."""

import json

import pytest
from support import Fails
from support.agents import sh
from support.evaluators import refusal_of, suite_of, trial_of

import ai_eval
from ai_eval import chat, command, http
from ai_eval.evaluators import contains, file_contains, tool_calls

pytestmark = pytest.mark.usefixtures("library")
TURNS = ["one", 'say "{history}"', "three"]
HELD = {"input": TURNS, "conversation": True}
NOWHERE = "http://127.0.0.1:9"


def message(role, content):
    return {"role": role, "content": content}


def test_a_stateless_endpoint_gets_the_messages_whole_or_as_history_and_input(server):
    server.answer = lambda body: {"reply": f"re {body['new']}"}
    body = {"all": "{messages}", "earlier": "{history}", "new": "{input}", "plan": "{plan}"}
    task = http(server.url, body=body, path="reply")
    trial = trial_of(contains("re"), task=task, metadata={"plan": "gold"}, **HELD)
    assert [turn.answer for turn in trial.conversation] == [f"re {turn}" for turn in TURNS]
    earlier = [message("user", "one"), message("assistant", "re one")]
    assert server.requests[:2] == [
        {"all": earlier[:1], "earlier": [], "new": "one", "plan": "gold"},
        {"all": [*earlier, message("user", TURNS[1])], "earlier": earlier, "new": TURNS[1], "plan": "gold"},
    ]


@pytest.mark.parametrize("place", ["body", "url", "headers"])
def test_no_trial_or_retry_shares_a_thread_of_a_stateful_endpoint(server, place):
    threads = {}

    def answer(body):
        ids = {"body": body.get("thread"), "url": server.paths[-1], "headers": server.headers[-1]["X-Thread"]}
        said = threads.setdefault(ids[place], [])
        said.append(body["input"])
        return Fails(500, "oops") if len(server.requests) == 2 else {"reply": said}

    server.answer = answer
    requests = {
        "body": http(server.url, body={"input": "{input}", "thread": "{thread_id}"}, path="reply"),
        "url": http(server.url + "/{thread_id}", path="reply"),
        "headers": http(server.url, headers={"X-Thread": "t-{thread_id}"}, path="reply"),
    }
    suite = suite_of(contains("one"), task=requests[place], repeats=2, metadata={"thread_id": "7"}, **HELD)
    trials = ai_eval.run(suite, concurrency=1).suites[0].trials
    assert [trial.output for trial in trials] == [TURNS] * 2
    assert list(threads.values()) == [TURNS[:2], TURNS, TURNS]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (http(NOWHERE), "the request would lose the conversation's earlier turns"),
        (http(NOWHERE, body={"q": "{input}", "past": "{histroy}"}), "would lose"),
        (http(NOWHERE, headers={"X-Past": "{history}"}), "would lose"),
        (http(NOWHERE, body={"past": "{history}"}), "no placeholder for the user's new message"),
        (http(NOWHERE, body={"id": "{thread_id}"}, headers={"X-Say": "{input}"}), "user's new message"),
        (command(["echo", "{input}"]), "the command would lose the conversation's earlier turns"),
        (command(["env"], env={"SAID": "{input}"}), "would lose"),
    ],
)
def test_a_subject_that_would_miss_part_of_the_conversation_is_refused(task, cause):
    assert cause in refusal_of(contains("x"), task=task, **HELD)


def test_a_datasets_columns_are_not_taken_for_the_conversations_placeholders(server, tmp_path):
    server.answer = lambda body: {"count": len(body["messages"])}
    rows = [{"turns": TURNS, "thread_id": "7", "message": "x"}, {"turns": TURNS[:1]}]
    (tmp_path / "chats.json").write_text(json.dumps(rows))
    task = http(server.url, body={"messages": "{messages}", "id": "{thread_id}"}, path="count")
    suite = ai_eval.Suite(
        "s", tmp_path / "chats.json", task=task, evaluators=[contains("5")], conversation=True
    )
    assert [trial.output for trial in ai_eval.run(suite).suites[0].trials] == [5, 1]


def test_a_program_reads_all_messages_unless_it_names_the_history():
    def last_answer(*arguments, **options):
        task = command(sh(*arguments), **options)
        return trial_of(contains("x"), task=task, input=["one", "two"], conversation=True).output

    first = json.dumps([message("user", "one")])
    messages = [message("user", "one"), message("assistant", first), message("user", "two")]
    assert json.loads(last_answer("cat")) == messages
    said, _, history = last_answer('cat; echo " $PAST"', env={"PAST": "{history}"}).partition(" ")
    assert (said, json.loads(history)) == ("two", [message("user", "one"), message("assistant", "one []")])
    assert last_answer('echo "$1"', "{input}", "{thread_id}") == "two"


@pytest.mark.slow
def test_a_programs_turns_share_a_workdir_and_report_each_step_once():
    script = """cat >> said; echo '{"tool": "note"}' >> "$EVAL_STEPS_FILE"; echo "$1" """
    task = command(sh(script, "{thread_id}"))
    evaluators = [tool_calls(["note"] * 3), file_contains(path="said", value="".join(TURNS))]
    suite = ai_eval.Suite(
        "s", [ai_eval.Case(TURNS)], task=task, evaluators=evaluators, conversation=True, repeats=2
    )
    run = ai_eval.run(suite)
    first, second = ({turn.answer for turn in trial.conversation} for trial in run.suites[0].trials)
    assert (run.verdict, len(first), len(first | second)) == ("pass", 1, 2)


def test_a_program_that_fails_midway_names_the_turn():
    trial = trial_of(contains("x"), task=command(sh("grep one", "{thread_id}")), **HELD)
    assert trial.error.startswith("subject_error: turn 2: the command exited with")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "command"])
def test_a_simulated_user_is_reused_while_the_bot_is_always_called(server, tmp_path, kind):
    def answer(body):
        if "model" not in body:
            return {"reply": mood.read_text()}
        return "Why?" if body["messages"][-1]["content"] == "rude" else "Hello"

    server.answer = answer
    mood = tmp_path / "mood"
    tasks = {
        "http": http(server.url, body={"chat": "{messages}"}, path="reply"),
        "command": command(["cat", str(mood)]),
    }
    conversation = {"user": chat("user", endpoint=server.url), "max_turns": 2}
    suite = suite_of(contains("kind"), task=tasks[kind], input="You are upset.", conversation=conversation)

    def turns_and_paid_calls(run):
        (trial,) = run.suites[0].trials
        paid_calls = sum("model" in body for body in server.requests)
        return [(turn.user, turn.answer) for turn in trial.conversation], paid_calls

    mood.write_text("kind")
    main = ai_eval.run(suite)
    assert turns_and_paid_calls(main) == ([("Hello", "kind")] * 2, 2)
    assert turns_and_paid_calls(ai_eval.run(suite, baseline=main, reuse=True)) == ([("Hello", "kind")] * 2, 2)
    mood.write_text("rude")
    worse = ai_eval.run(suite, baseline=main, reuse=True)
    assert worse.verdict == "fail"
    assert [(turn.user, turn.answer) for turn in worse.suites[0].trials[0].conversation] == [
        ("Hello", "rude"),
        ("Why?", "rude"),
    ]
