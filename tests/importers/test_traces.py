import csv
import io
import json
from pathlib import Path

import pytest
from support import Call, Says

from ai_eval.cli.main import main
from ai_eval.loading.yaml import read_yaml

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.fixture
def cases_from(project, library, capsys):
    def cases_from(name, content, code=0):
        project.write(name, (content if isinstance(content, str) else json.dumps(content)).encode())
        assert main(["import", "traces", name, "-o", "out.yaml"]) == code
        cases_from.printed = "".join(capsys.readouterr())
        return None if code else read_yaml(Path("out.yaml").read_text(encoding="utf-8"), "")[0]

    return cases_from


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def test_langsmith_runs_as_its_own_client_dumps_them(cases_from):
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
    from langsmith.run_trees import RunTree
    from langsmith.schemas import Run

    def run(name, inputs, outputs, **more):
        tree = RunTree(name=name, inputs=inputs)
        fields = {"id": tree.id, "trace_id": tree.id, "start_time": tree.start_time, "run_type": "chain"}
        return json.loads(Run(name=name, inputs=inputs, outputs=outputs, **fields, **more).model_dump_json())

    messages = [SystemMessage("Be brief."), HumanMessage("Hi")]
    root = run("qa", {"question": "Capital?"}, {"answer": "Lima"}, tags=["prod"])
    called = AIMessage("", tool_calls=[{"name": "find", "args": {"q": 1}, "id": "c1"}]).model_dump()
    runs = [
        root,
        run("step", {"input": "inner"}, {"output": "x"}, parent_run_id=root["id"]),
        run("llm", {"messages": [dumpd(messages)]}, {"generations": [[{"text": "Hello"}]]}),
        run("agent", {"messages": [called]}, {"messages": [called, AIMessage("Done").model_dump()]}),
        run("broken", {"input": "Boom"}, {"output": "half"}, error="ValueError"),
        run("again", {"question": "Capital?"}, {"answer": "Cusco"}),
    ]
    first, *others = cases_from("runs.jsonl", jsonl(*runs))
    assert first == {
        "id": root["id"],
        "label": "qa",
        "input": root["inputs"],
        "expected": "Lima",
        "tags": ["prod"],
    }
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
    assert [(case["input"], case.get("expected")) for case in others] == [
        (CHAT, "Hello"),
        ([{"role": "assistant", "content": "", "tool_calls": [call]}], "Done"),
        ("Boom", None),
    ]
    for words in ("1 record: it is a step", "1 record: an earlier one has the same input", "right or wrong"):
        assert words in cases_from.printed


TRACE = {
    "id": "t1",
    "name": "chat",
    "userId": "u",
    "input": CHAT,
    "output": {"role": "assistant", "content": "Hello"},
}
AS_TEXT = {key: value if isinstance(value, str) else json.dumps(value) for key, value in TRACE.items()}
STEP = {"id": "o2", "parentObservationId": "t1", "input": "inner"}
COMPLETION = {"choices": [{"message": TRACE["output"]}]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("table.json", [{**TRACE, "metadata": {"email": "private"}}, {"id": "t2", "input": None}]),
        ("table.jsonl", jsonl(AS_TEXT)),
        ("table.csv", as_csv(AS_TEXT, AS_TEXT.values())),
        ("encoded twice.csv", as_csv(AS_TEXT, map(json.dumps, AS_TEXT.values()))),
        ("page.json", {"data": [AS_TEXT, STEP], "meta": {"cursor": None}}),
        ("trace.json", {"trace": TRACE, "observations": [STEP]}),
        ("trace without input.json", {"trace": {"input": None}, "observations": [STEP, TRACE]}),
        ("session.json", {"id": "s", "traces": [TRACE]}),
        ("openai.json", {**TRACE, "input": {"model": "m", "messages": CHAT}, "output": COMPLETION}),
    ],
)
def test_langfuse_traces(cases_from, name, content):
    assert cases_from(name, content) == [{"id": "t1", "label": "chat", "input": CHAT, "expected": "Hello"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "langsmith.jsonl",
            jsonl({"dataset_id": "d", "inputs": {"question": "1+1?"}, "outputs": {"answer": "2"}}),
        ),
        ("langsmith.csv", "input_question,output_answer\n1+1?,2\n"),
        (
            "langfuse.json",
            [{"input": {"question": "1+1?"}, "expectedOutput": "2"}, {"input": "x", "status": "ARCHIVED"}],
        ),
    ],
)
def test_the_examples_of_a_dataset_keep_their_reference(cases_from, name, content):
    assert cases_from(name, content) == [{"input": {"question": "1+1?"}, "expected": "2"}]
    assert "right or wrong" not in cases_from.printed


def test_a_structured_output_stays_whole(cases_from):
    (case,) = cases_from("a.json", [{"input": "Great", "expectedOutput": {"sentiment": "good"}}])
    assert case["expected"] == {"sentiment": "good"}


def test_text_that_looks_like_json_or_a_secret(cases_from, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hush-hush-hush")
    traces = [
        {"inputs": {"input": "{not json} hush-hush-hush"}, "outputs": {"output": 0}},
        {"input": "[1] says"},
    ]
    assert cases_from("a.json", traces) == [{"input": "{not json} ***", "expected": 0}, {"input": "[1] says"}]
    assert "held a secret, which is written as ***" in cases_from.printed


@pytest.mark.parametrize(
    "content", [[], {"a": 1}, [1], [{"name": "no input"}], "", {"format": 1, "suites": 2}]
)
def test_another_file_is_refused(cases_from, content):
    cases_from("a.json", content, code=2)
    assert cases_from.printed.startswith("error: a.json: ")
    assert not Path("out.yaml").exists()


@pytest.mark.slow
def test_one_of_our_runs_gives_the_same_cases_again(project):
    cases = "[{id: a, name: First, input: x, expected: X}, {input: y, expected: '01'}]"
    project.write("a.eval.yaml", f"{{name: a, task: 'builtins:str.upper', repeats: 2, cases: {cases}}}")
    before = project.run()
    assert project.cli("import", "traces", "run.json").code == 0
    assert project.cli("import", "traces", "latest").code == 0
    assert "run.cases.yaml: it is there already" in project.cli("import", "traces", "run.json").err
    by_file, by_name = (
        read_yaml((project.root / f"{n}.cases.yaml").read_text(), "")[0] for n in ("run", "latest")
    )
    assert by_file == by_name
    assert [case["metadata"]["output"] for case in by_file] == ["X", "Y"]

    project.write("a.eval.yaml", "{name: a, task: 'builtins:str.upper', dataset: run.cases.yaml}")
    after = project.run("--baseline", "run.json", save="after.json")
    assert after.suite["comparison"]["compared"] == 2
    assert after.metrics["score"]["mean"] == before.metrics["score"]["mean"] == 0.5


SCHEMA = {"type": "object", "properties": {"q": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "find", "parameters": SCHEMA}}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
AFTER_TOOL = [
    *CHAT,
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "7", "tool_call_id": "c1"},
]
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {"q": 1}}
ANTHROPIC_REQUEST = {
    "model": "m",
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        CHAT[1],
        {"role": "assistant", "content": [TOOL_USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "7"}]},
    ],
    "tools": [{"name": "find", "input_schema": SCHEMA}],
}
BLOCKS = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hello"}]
FUNCTION_CALL = {"type": "function_call", "call_id": "c1", "name": "find", "arguments": '{"q": 1}'}
RESPONSES_REQUEST = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        FUNCTION_CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "7"},
    ],
    "tools": [{"type": "function", "name": "find", "parameters": SCHEMA}],
}
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]}


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        (ANTHROPIC_REQUEST, {"type": "message", "role": "assistant", "content": BLOCKS}),
        (ANTHROPIC_REQUEST, {"message": {"role": "assistant", "content": BLOCKS}}),
        (ANTHROPIC_REQUEST, BLOCKS),
        (RESPONSES_REQUEST, {"object": "response", "output": [{"type": "reasoning"}, ITEM]}),
        (RESPONSES_REQUEST, {"output": [ITEM]}),
        (RESPONSES_REQUEST, ITEM),
        ({"messages": AFTER_TOOL, "tools": [TOOL]}, TRACE["output"]),
    ],
)
def test_each_api_gives_the_same_case(cases_from, inputs, outputs):
    cases = cases_from("a.json", [{"inputs": inputs, "outputs": outputs}])
    assert cases == [{"input": AFTER_TOOL, "expected": "Hello", "params": {"tools": [TOOL]}}]
    assert "it loads" in cases_from.printed


@pytest.mark.parametrize(
    "outputs",
    [
        {"type": "message", "role": "assistant", "content": [BLOCKS[1], TOOL_USE]},
        {"output": [FUNCTION_CALL]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
    ],
)
def test_a_reply_that_asks_for_tools_becomes_a_check_of_those_calls(cases_from, outputs):
    (case,) = cases_from("a.json", [{"input": {"messages": CHAT, "tools": [TOOL]}, "output": outputs}])
    assert case["scoring"] == [{"method": "tool_calls", "value": [{"name": "find", "args": {"q": 1}}]}]
    assert "it loads" in cases_from.printed


@pytest.mark.slow
def test_an_imported_tool_call_passes_only_if_the_model_makes_it_again(cases_from, project, server):
    cases_from("a.json", [{"input": ANTHROPIC_REQUEST, "output": [TOOL_USE]}])
    project.write("a.eval.yaml", "{name: a, model: m, dataset: out.yaml, threshold: 1}")
    server.answer = lambda request: Says("", calls=[Call("find", {"q": 1}, "c9")])
    assert project.run(env=server.environ).code == 0
    assert (server.requests[0]["messages"], server.requests[0]["tools"]) == (AFTER_TOOL, [TOOL])
    server.answer = lambda request: Says("", calls=[Call("find", {"q": 2}, "c9")])
    assert project.run(env=server.environ).code == 1


def test_an_image_and_the_state_of_an_app_are_kept(cases_from):
    turn = {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "u"}}]}
    state = {"messages": CHAT, "user": "u"}
    traces = [{"input": {"system": "Be brief.", "messages": [turn]}}, {"input": state}]
    assert [case["input"] for case in cases_from("a.json", traces)] == [[CHAT[0], turn], state]
    assert "still to mend: out.yaml" in cases_from.printed  # Nothing says what is expected.
