import json

import pytest
import yaml
from support.datasets import pairs, read, refusal, saved

import ai_eval
from ai_eval import Suite, chat

pytestmark = pytest.mark.usefixtures("library")

RECORDS = [
    {"Key": "a", "Question": "One?", "Gold answer": "1", "LABEL": "first", "topic": "x"},
    {"Key": "b", "Question": "Two\u2028?", "Gold answer": "2", "LABEL": "second", "topic": "y"},
]
JSONL = "\n\n".join(json.dumps(each, ensure_ascii=False) for each in RECORDS)
FILES = {
    "cases.csv": ("\n".join(map(",".join, [RECORDS[0], *(each.values() for each in RECORDS)])), [2, 3]),
    "cases.jsonl": ("\ufeff" + JSONL.replace("\n", "\r\n") + "\r\n \r\n", [1, 3]),
    "cases.ndjson": (JSONL, [1, 3]),
    "cases.json": (json.dumps(RECORDS, indent=1, ensure_ascii=False), [2, 9]),
    "wrapped.json": (json.dumps({"data": RECORDS}, indent="\t"), [3, 10]),
    "cases.yaml": (yaml.safe_dump(RECORDS), [1, 6]),
}


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("name", FILES)
def test_every_format_has_the_same_column_rules(name):
    text, lines = FILES[name]
    cases = read(name, text, columns={"id": "key", "input": "question", "expected": "gold_answer"})
    assert [case.pop("line") for case in cases] == lines
    assert cases == [
        {"id": "a", "input": "One?", "expected": "1", "label": "first", "metadata": {"topic": "x"}},
        {"id": "b", "input": "Two\u2028?", "expected": "2", "label": "second", "metadata": {"topic": "y"}},
    ]


def test_a_column_that_is_mapped_has_only_that_part():
    (case,) = read(
        "cases.csv", "text,label\nGreat,positive\n", columns={"input": "text", "expected": "label"}
    )
    assert (case["expected"], case["label"], case["metadata"]) == ("positive", None, {})


def test_columns_apply_to_dicts_in_python():
    suite = Suite("s", [{"q": "a", "gold": "A"}], columns={"input": "q", "expected": "gold"}, task=str.upper)
    assert ai_eval.run(suite).verdict == "pass"


def test_zero_false_and_empty_text_are_values_but_an_empty_cell_is_none():
    values = [0, False, "", None]
    records = ({"input": str(n), "expected": value} for n, value in enumerate(values))
    assert json.dumps([expected for _, expected in pairs("a.jsonl", jsonl(*records))]) == json.dumps(values)
    assert pairs("a.csv", "input,expected\na,0\nb,false\nc,\n") == [("a", "0"), ("b", "false"), ("c", None)]


def test_a_mapped_yaml_column_is_read_as_typed():
    assert pairs("a.yaml", "- {Input: a, gold: True}", columns={"expected": "Gold"}) == [("a", "True")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {input: a, name: N, metadata: {k: 1}, more: 2, params: {p: b}, "
         "scoring: [{method: regex, value: ^b}]}"),
        ("a.csv", 'input,name,metadata,more,params,scoring\na,N,"{""k"":1}",2,"{""p"":""b""}",'
         '"[{""method"":""regex"",""value"":""^b""}]"'),
    ],
)  # fmt: skip
def test_our_own_keys_keep_their_meaning(name, text):
    def has_metadata(metadata, label):
        return (metadata["k"], str(metadata["more"]), label) == (1, "2", "N")

    run = ai_eval.run(Suite("s", saved(name, text), task=lambda _, p: p, evaluators=[has_metadata]))
    assert {metric.key: metric.mean for metric in run.suites[0].metrics} == {"score": 1, "has_metadata": 1}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"input": "b", "expcted": "x"}, "a.jsonl:2: 'expcted' looks like 'expected'"),
        ({"input": "b", "scorring": []}, "a.jsonl:2: 'scorring' looks like 'scoring'"),
        ({"input": "b", "evaluators": []}, "a.jsonl:2: 'evaluators' looks like 'scoring'"),
        ({"input": "b", "parms": {}}, "a.jsonl:2: 'parms' looks like 'params'"),
        ({"input": "b", "Input": "c"}, "a.jsonl:2: 'input' and 'Input' name the same thing"),
        ({"inptu": "b"}, "a.jsonl:2: there is no 'input' among [\"inptu\"]"),
        ({"input": None}, "a.jsonl:2: the input is null"),
        ({"input": "b", "scoring": [{"method": "contain"}]}, "a.jsonl:2: `scoring[0].method` can't be"),
        ({"input": "b", "metadata": "text", "x": 1}, "a.jsonl:2: `metadata` must be a mapping"),
        ("b", 'a.jsonl:2: case 2 is "b", which is neither'),
    ],
)
def test_a_slip_in_one_record_never_turns_a_check_off(second, message):
    assert message in refusal("a.jsonl", jsonl({"input": "a", "expected": "a"}, second))


def test_a_mapped_column_must_exist():
    text = "input,gold,topic\na,b,c\n"
    assert (
        "`columns.expected` is 'answer', and the dataset has no such column. Its other columns are [\"gold\""
        in (refusal("a.csv", text, columns={"expected": "answer"}))
    )
    assert "there is no 'question' among" in refusal("a.csv", text, columns={"input": "question"})


def test_keys_beside_the_list_are_not_ignored():
    assert "must be a list of cases" in refusal("a.json", '{"threshold": 1, "cases": [{"input": "a"}]}')


def sent(server, name, text, prompt=None, **options):
    task = chat("m", endpoint=server.url, prompt=prompt)
    run = ai_eval.run(Suite("s", saved(name, text), task=task, **options), concurrency=1)
    assert run.verdict == "pass"
    return run, [request["messages"] for request in server.requests]


def test_columns_fill_a_prompt_once_and_nothing_else_is_touched(server):
    text = 'Question,Context,expected\n"{context} {{x}} {inputs}","{""a"": 1}",a\n'
    prompt = '{question}|{input}|{{ context }}|{"b": {other}}'
    _, messages = sent(server, "a.csv", text, prompt, columns={"input": "Question"})
    question = "{context} {{x}} {inputs}"
    assert messages[0][0]["content"] == f'{question}|{question}|{{"a": 1}}|{{"b": {{other}}}}'


@pytest.mark.slow
def test_without_an_input_column_a_case_stays_the_same_under_another_prompt(server):
    text = "Country,name,expected\nPeru,Ann,Peru\nChile,,Chile\n"
    first, messages = sent(server, "a.csv", text, "{name}: {country}")
    assert [each[0]["content"] for each in messages] == ["Ann: Peru", ": Chile"]
    second, _ = sent(server, "a.csv", text, matrix={"prompt": {"short": "{Country}?"}})
    assert [case.id for case in first.suites[0].cases] == [case.id for case in second.suites[0].cases]


@pytest.mark.parametrize(
    ("name", "text", "prompt", "message"),
    [
        ("a.csv", "input,country\na,b\n", "{input} {contry}", "Did you mean 'country'?"),
        ("a.csv", "city,country\na,b\n", "{input} {country}", "there is no 'input'"),
        ("a.jsonl", jsonl({"input": "a", "x": 1}, {"input": "b"}), "{input} {x}", ":2: this case has no 'x'"),
    ],
)
def test_a_placeholder_is_not_left_unfilled_by_a_slip(name, text, prompt, message):
    assert message in refusal(name, text, task=chat("m", prompt=prompt))


def test_columns_fill_an_http_request(server):
    server.answer = lambda request: request
    task = ai_eval.http(server.url, body={"q": "{city}"}, path="q")
    assert ai_eval.run(Suite("s", saved("a.csv", "City,expected\nLima,Lima"), task=task)).verdict == "pass"


def test_a_leading_underscore_makes_another_name():
    (case,) = read("a.csv", "_id,id,input\nx,y,z")
    assert (case["id"], case["metadata"]) == ("y", {"_id": "x"})


def test_a_cell_may_hold_chat_messages(server):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    cell = json.dumps(messages).replace('"', '""')
    _, requests = sent(server, "a.csv", f'input,expected\n"{cell}",Hi\n"[1, 2]",1\n')
    assert requests == [messages, [{"role": "user", "content": "[1, 2]"}]]


def test_tags_in_a_table_select_cases(project):
    project.write(
        "a.eval.yaml", "{name: a, task: 'builtins:str', dataset: data/a.csv, columns: {tags: Group}}"
    )
    cells = ['"easy, geo"', "geo;hard", "hard | geo", '"[""geo""]"', "\"['x', 'geo']\"", "geography", ""]
    project.write(
        "data/a.csv", "id,input,expected,group\n" + "".join(f"{n},a,a,{c}\n" for n, c in enumerate(cells))
    )
    result = project.run("--tag", "geo")
    assert [(case["id"], case["file"]) for case in result.suite["cases"]] == [
        (n, "data/a.csv") for n in "01234"
    ]


def test_columns_without_a_dataset_are_refused(project):
    project.write("a.eval.yaml", "name: a\nmodel: m\ncolumns: {input: q}\ncases: [{input: a, expected: a}]")
    assert "a.eval.yaml:3: `columns` does nothing without `dataset`" in project.cli("--all", "--check").err
