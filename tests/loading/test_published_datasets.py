"""Datasets in the forms in which they are published. The records here are our own."""

import gzip
import json
import tracemalloc

import pytest
from support.datasets import pairs, read, refusal

from ai_eval.evaluators import number

pytestmark = pytest.mark.usefixtures("library")
RECORDS = [{"input": "a", "expected": "1"}, {"input": "é", "expected": "2"}]
PAIRS = [("a", "1"), ("é", "2")]
HEADER = ["input", "expected"]
FORMATS = {
    "a.csv": "\ufeffinput;expected\r\na;1\r\né;2\r\n",
    "a.tsv": "input\texpected\ra\t1\ré\t2",
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "A.JSON": json.dumps(RECORDS, indent=1),
    "a.yaml": "- {input: a, expected: '1'}\n- {input: é, expected: '2'}",
}


@pytest.mark.parametrize(("name", "text"), FORMATS.items())
def test_a_packed_file_reads_as_the_plain_one(name, text):
    assert read(f"{name}.gz", gzip.compress(text.encode())) == read(name, text)
    assert pairs(name, text) == PAIRS


@pytest.mark.slow
def test_the_size_limit_holds_for_the_unpacked_bytes():
    two_gibibytes = gzip.compress(b" " * 2**20) * 2048
    tracemalloc.start()
    try:
        message = refusal("a.jsonl.gz", two_gibibytes)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "unpacked, the file is over the limit of 100 MiB" in message
    assert peak < 400 * 2**20


PACKED = gzip.compress(FORMATS["a.jsonl"].encode())


@pytest.mark.parametrize(
    "content",
    [PACKED[:-9], PACKED[:12] + b"\xff" * 9 + PACKED[21:], b"{}"],
    ids=["cut short", "garbled", "not packed"],
)
def test_a_damaged_archive_gives_no_cases(content):
    assert "a.jsonl.gz: the file is not a whole gzip file" in refusal("a.jsonl.gz", content)


@pytest.mark.parametrize("name", ["a.csv", "a.yaml", "a.jsonl.gz"])
def test_a_git_lfs_pointer_is_named(name):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
    assert "Run `git lfs pull`" in refusal(name, pointer)


@pytest.mark.parametrize("key", ["examples", "questions"])
def test_records_under_one_key_beside_others(key):
    text = json.dumps({"canary": "Do not train on this.", "keywords": ["x"], key: RECORDS}, indent=1)
    assert [(case["input"], case["line"]) for case in read("a.json", text)] == [("a", 7), ("é", 11)]


@pytest.mark.parametrize("first", ["train", "examples"])
def test_two_lists_of_records_are_refused(first):
    message = refusal("a.json", json.dumps({first: RECORDS, "test": RECORDS}))
    assert f'each of ["{first}", "test"] holds a list that could be the cases' in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "a\t1\né\t2\n"),
        ("a.csv", "\ufeffa;1\r\n\r\né;2\r\n"),
        ("a.csv", '"a",1,\n"é",2,\n'),
        ("a.csv", "a\t1\né\t2\n"),
        ("a.csv", 'a, 1\né, "2"\n'),
        ("a.csv", "sep=|\na|1\né|2\n"),
        ("a.csv", "Input,Expected\na,1\né,2\n"),
    ],
)
def test_a_table_with_no_header(name, text):
    assert pairs(name, text, header=HEADER) == PAIRS


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ('"Go," she said\t1\nA 5" nail\t2\n', ['"Go," she said', 'A 5" nail']),
        ('"Open\t1\nclosed"\t2\n', ['"Open', 'closed"']),
        ('"Go," she said\t1\t\nb\t2\t\n', ['"Go," she said', "b"]),
        ('"He said ""go"""\t1\nb\t2\n', ['He said "go"', "b"]),
        ('"two\nlines"\t1\nb\t2\n', ["two\nlines", "b"]),
    ],
)
def test_quotes_in_a_tsv_with_no_header(text, inputs):
    assert pairs("a.tsv", text, header=HEADER) == list(zip(inputs, "12", strict=True))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "a\t1\nb\n", "a.tsv:2: this row has 1 cell"),
        ("a.tsv", "a\t1\tx\n", "a.tsv:1: this row has 3 cells"),
        ("a.csv", "My sums,\na,1\nb,2\n", "a.csv:1: the first row has only one value"),
        ("a.csv", "1,5;2\n2,5;3\n", "both ',' and ';' could be the separator"),
        ("a.jsonl", '{"input": "a"}', "`header` names the columns of a .csv or .tsv file only"),
    ],
)
def test_a_file_that_does_not_fit_the_header_is_refused(name, text, message):
    assert message in refusal(name, text, header=HEADER)


def test_a_missing_header_is_named_as_a_cause():
    assert "`header: [input, expected]`" in refusal("a.tsv", "What is 1 + 1?\t2\nAnd 2 + 2?\t4\n")


@pytest.mark.slow
def test_the_errors_lead_from_published_names_to_columns(project):
    project.write("a.jsonl", json.dumps({"task_id": "0", "prompt": "def", "target": "f"}))
    module = "name: a\nmodel: m\ndataset: a.jsonl\n"
    project.write("a.eval.yaml", module)
    assert "`columns: {input: prompt}`" in project.cli("--check").err
    project.write("a.eval.yaml", module + "columns: {input: prompt}")
    assert '"target"] holds the answer, add `columns: {expected: NAME}`' in project.cli("--check").err


@pytest.mark.slow
def test_header_in_a_data_module(project):
    project.write("a.tsv", "x\tX\n")
    module = "{name: a, task: 'builtins:str.upper', header: [q, expected], columns: {input: q}, %s}"
    project.write("a.eval.yaml", module % "dataset: a.tsv")
    assert project.run().metrics["score"]["mean"] == 1
    project.write("a.eval.yaml", module % "cases: [{input: x}]")
    assert "`header` does nothing unless `dataset` names a file" in project.cli("--check").err


def test_worked_answers_are_one_problem_that_names_extract_value():
    records = [{"input": f"q{n}", "expected": f"It is {n} + 1.\n#### {n + 1}"} for n in range(50)]
    message = refusal("a.jsonl", "\n".join(map(json.dumps, records)), evaluators=[number()])
    assert message.count("extract_value") == 1
    assert "this and 49 other cases" in message
