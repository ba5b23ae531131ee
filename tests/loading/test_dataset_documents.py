"""The readers that modules, the config and datasets share."""

import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.datasets import pairs, refusal, saved

import ai_eval
from ai_eval.loading.document import read_document
from ai_eval.util.errors import EvalError

pytestmark = pytest.mark.usefixtures("library")
in_one_folder = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def document(name, text):
    return read_document(saved(name, text), name)


def error_in(name, text):
    with pytest.raises(EvalError) as raised:
        document(name, text)
    return str(raised.value)


TYPED = [
    "NO",
    "on",
    "01234",
    "1.10",
    "12:30",
    "2024-01-01",
    "True",
    "1e3",
    "0x1F",
    "1_000",
    ".inf",
    "+1",
    "NULL",
]


def test_yaml_values_are_compared_as_typed():
    text = "".join(f"- input: '{each}'\n  expected: {each}\n" for each in TYPED)
    suite = ai_eval.Suite("s", saved("a.yaml", text), task=str, evaluators=[{"method": "string_exact_match"}])
    assert [trial.scores[0].grade for trial in ai_eval.run(suite).suites[0].trials] == [1] * len(TYPED)


def test_a_number_with_no_method_is_told_to_be_quoted():
    assert "Quote it" in refusal("a.yaml", "- {input: a, expected: 1.10}")


def test_yaml_lists_of_texts_anchors_and_merges():
    text = "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: {'<<': 1}\nvalue: [True, !!str 5]\nflags: [True] #on\n"
    assert document("a.yaml", text).value == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"<<": 1},
        "value": ["True", "5"],
        "flags": [True],
    }


def test_toml_dates_are_text_and_nan_is_no_number():
    assert document("a.toml", "a = 2024-01-01\nb = [nan]").value == {"a": "2024-01-01", "b": ["nan"]}


MODULES = {
    "a.eval.yaml": 'name: é\ntask: builtins:str\ncases:\n- input: |-\n    a\n    b\n  expected: "a\\nb"\n',
    "a.eval.toml": 'name = "é"\ntask = "builtins:str"\n\n[[cases]]\ninput = """a\nb"""\nexpected = "a\\nb"\n',
    "a.eval.json": '{"name": "é",\n"task": "builtins:str",\n"cases": [\n\t{"input": "a", "expected": "a"}]}',
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
def test_a_module_and_the_config_as_windows_saves_them(project, name):
    for file, text in ((name, MODULES[name]), ("ai-eval.toml", "threshold = 0.5\n")):
        project.write(file, ("\ufeff" + text.replace("\n", "\r\n")).encode())
    result = project.run()
    assert (result.suite["name"], result.suite["cases"][0]["line"]) == ("é", 4)
    assert (result.metrics["score"]["mean"], result.metrics["score"]["threshold"]) == (1, 0.5)


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
DEEP = "[" * 100_000 + "]" * 100_000


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\nb: 2\na: 3", ":3: the key 'a' is repeated. Keep this one or that of line 1"),
        ("a.yaml", "a: é\ninput: See issue #42", ":2: '#' starts a comment here"),
        ("a.yaml", "expected: #FF0000", ":1: '#' starts a comment here"),
        (
            "a.yaml",
            "a:\n\tb: 1",
            ":2: not valid YAML: found character that cannot start any token. Indent with",
        ),
        ("a.yaml", "a:\xa01\nb: 2", "no-break space"),
        ("a.yaml", 'a: "\\d+"', "Put text with backslashes in single quotes"),
        ("a.yaml", "a: {{name}}", "Quote a value that starts with '{'"),
        ("a.yaml", "a: *bold*", "quote text"),
        ("a.yaml", "a: !!python/object:os.system x", "the tag"),
        ("a.yaml", "a: !!bool yes", "the tag"),
        ("a.yaml", "a: &a [*a]", "there is no anchor 'a' here"),
        ("a.yaml", "---\n---\na: 1\n---\nb: 2", ":5: the file holds several YAML documents"),
        ("a.yaml", "a: é\nb: \x1b", ":2: not valid YAML: control characters are not allowed"),
        ("a.yaml", BOMB, "aliases expand the file past the limit of 10 MB"),
        ("a.yaml", DEEP, "deeper than the limit of 100 levels"),
        ("a.yaml", f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", ":2: it is nested deeper"),
        ("a.json", DEEP, "deeper than the limit of 100 levels"),
        ("a.json", "[" * 101 + "]" * 101, "deeper than the limit of 100 levels"),
        ("a.json", '[{"a": 1},\n{"b": {"a": 1,\n"a": 2}}]', ":3: the key 'a' is repeated"),
        ("a.json", '{"a": 1,\n"a": 2}', ":2: the key 'a' is repeated"),
        ("a.json", "[1,\n]", "no comma after the last item"),
        ("a.json", "// note\n[]", "JSON allows no comments"),
        ("a.json", "{'a': 1}", "straight double quotes"),
        ("a.json", '{"a": 1}\n{"a": 2}', "is named .jsonl"),
        ("a.json", "9" * 5000, "a number has too many digits"),
        ("a.toml", f"a = {DEEP}", "deeper than the limit of 100 levels"),
        ("a.toml", ".".join("a" * 200) + " = 1", "deeper than the limit of 100 levels"),
        ("a.toml", "a = 1\na = 2", ":2: not valid TOML"),
        ("a.toml", "a =\xa01", "no-break space"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_broken_document_names_its_cause(name, text, message):
    assert message in error_in(name, text)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_nesting_up_to_the_limit_is_read(name):
    assert json.dumps(document(name, "[" * 100 + "]" * 100).value) == "[" * 100 + "]" * 100


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.yaml"])
def test_a_file_over_the_limit_is_not_read(name):
    with saved(name, "").open("r+b") as file:
        file.truncate(100 * 1024**2 + 1)
    with pytest.raises(EvalError, match="over the limit of 100 MiB"):
        ai_eval.plan(ai_eval.Suite("s", saved("other", "").with_name(name), task=str))


def test_json_lines():
    assert pairs("a.jsonl", '{"input": "a\u2028\x85b"}\n\n\ufeff{"input": 1}') == [
        ("a\u2028\x85b", None),
        (1, None),
    ]
    assert "a.jsonl:3: not valid JSON" in refusal("a.jsonl", '{"input": 1}\n\n{"input": 2')
    assert "a.jsonl:1: it is nested deeper" in refusal("a.jsonl", DEEP)
    assert "one list is named .json" in refusal("a.jsonl", '[\n{"input": 1}\n]')


def test_lines_in_toml():
    text = '[[cases]]\nid = 1\n[[cases]]\nid = 2\n[[cases.scoring]]\nmethod = "x"\n[gate]\n"a".b = 1\n'
    paths = [("cases", 1), ("cases", 1, "id"), ("cases", 1, "scoring", 0, "method"), ("gate", "a", "b")]
    assert list(map(document("a.toml", text).line_of, paths)) == [3, 4, 6, 8]


TEXTS = st.text(max_size=8) | st.sampled_from([*TYPED, "<<", "~", "", "a #b", "- a", "null", "\n a\n"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@in_one_folder
@given(VALUES, st.booleans())
@pytest.mark.slow
def test_what_json_and_yaml_libraries_write_is_read_back(value, variety):
    assert json.dumps(document("a.json", json.dumps(value, ensure_ascii=variety)).value) == json.dumps(value)
    text = yaml.safe_dump(value, default_flow_style=variety, sort_keys=False)
    assert json.dumps(document("a.yaml", text).value) == json.dumps(value)


@in_one_folder
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 1, "\t"]))
@pytest.mark.slow
def test_a_json_value_is_found_on_its_line(before, indent):
    text = json.dumps([*before, {"x": before, "the needle": 1}], indent=indent, ensure_ascii=False)
    line = document("a.json", text).line_of((len(before), "the needle", "absent"))
    assert "the needle" in text.split("\n")[line - 1]


PIECES = [*"[]{}:,-=.\"'#&*!|>?%\\\n\n  \ta1", "<<", "---", "&a ", "*a", "null", "input: ", '"a":', "\ufeff"]


@settings(in_one_folder, max_examples=600)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["a.yaml", "a.json", "a.toml"]))
@pytest.mark.slow
def test_any_text_is_read_or_refused_with_a_line(text, name):
    try:
        found = document(name, text)
    except EvalError as error:
        assert error.problems[0].line
    else:
        assert (found.line_of(("a", 0, "<<")) or 1) <= text.count("\n") + 2
