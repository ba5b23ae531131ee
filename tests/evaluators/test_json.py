import datetime
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from support.evaluators import error_of, refusal_of, score_of, suite_of

import ai_eval
from ai_eval.evaluators import is_json, json_match, json_schema, object_exact_match, object_fuzzy_match

pytestmark = pytest.mark.usefixtures("library")


class City(BaseModel):
    name: str


@dataclass
class Visit:
    on: datetime.date


PERSON = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"type": "string", "pattern": "^[A-Z]"}, "friends": {"items": {"$ref": "#"}}},
}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 3, "exclusiveMaximum": True}


@pytest.mark.parametrize(
    ("evaluator", "output", "passes", "comment"),
    [
        (json_match("b", path="items[1].id"), '{"items": [{}, {"id": "b"}]}', True, 'items[1].id is "b"'),
        (json_match("b", path="$.id"), {"id": "a"}, False, 'id is "a", not "b"'),
        (json_match(1, path="a.b"), '{"a": 1}', False, "there is no a.b"),
        (json_match(1, path="a"), '{"a": true}', False, "a is true, not 1"),
        (json_match(1, path="a"), '{"a": "1"}', False, 'a is "1", not 1'),
        (json_match(1, path="a"), '{"a": 1.0}', True, "a is 1.0"),
        (json_match(value=None, path="error"), '{"error": null}', True, "error is null"),
        (json_match(value=None, path="error"), "{}", False, "there is no error"),
        (json_match({"b": [1]}, path="a"), '{"a": {"b": [2]}}', False, "a.b[0] is 2, not 1"),
        (json_match("[1]", path="a"), '{"a": "[1]"}', True, "a is"),
        (json_match(1, path="a"), "Sorry, no.", False, "not JSON"),
        (json_match(1, path="a"), '```json\n{"a": 1}\n```', True, "a is 1"),
        (json_match(1, path="a"), 'Here:\r\n```JSON\r\n{"a": 1}\r\n```\r\nEnjoy!', True, "a is 1"),
        (json_match("```", path="a"), '```\n{"a": "```"}\n```', True, "a is"),
        (json_match(1, path="a"), '```json\n{"a": 1} and more\n```', False, "not JSON"),
        (json_match(1, path="a"), AIMessage('```json{"a": 1}```'), True, "a is 1"),
        (json_match(1), "[" * 100_000, False, "nested too deeply"),
        (object_exact_match({"a": 1, "b": [1]}), '{"b": [1], "a": 1}', True, "$ is"),
        (object_exact_match({"a": [True]}), {"a": [1]}, False, "a[0] is 1, not true"),
        (object_exact_match({"a": None}), {}, False, "a should be null, and is missing"),
        (object_exact_match({"a": 1}), {"a": 1, "b": 2}, False, "b is 2, unexpected"),
        (object_exact_match({"a": []}), {"a": {}}, False, "a is {}, not []"),
        (object_exact_match({"a": []}), {"a": [1]}, False, "a should be [], and is [1]"),
        (object_exact_match(["x"]), {"0": "x"}, False, "[0]"),
        (object_exact_match([1, 2]), [2, 1], False, "[0] is 2, not 1; [1] is 1, not 2"),
        (object_exact_match({"name": "Lima"}), City(name="Lima"), True, "is"),
        (object_exact_match(Visit(datetime.date(2024, 1, 1))), {"on": "2024-01-01"}, True, "is"),
        (object_exact_match('{"a": 1}'), '{"a":1}', True, "is"),
        (object_exact_match("Lima"), "Lima", True, "is"),
        (object_exact_match("42"), "42", True, "is"),
        (is_json(), ' {"a": [1]}\n', True, "it is JSON"),
        (is_json(), {"a": 1}, True, "it is JSON"),
        (is_json(), "{'a': 1}", False, "line 1 column 2"),
        (is_json(), '{"a": NaN}', False, "NaN is not a JSON value"),
        (is_json(), "", False, "not JSON"),
        (is_json(), None, False, "there is no output"),
        (is_json(), "```json\n{}\n```", False, "set `fenced`"),
        (is_json(fenced=True), "```json\n{}\n```", True, "it is JSON"),
        (json_schema(PERSON), '```json\n{"name": "Ada"}\n```', True, "it meets the schema"),
        (json_schema(PERSON), City(name="Lima"), True, "it meets the schema"),
        (json_schema(PERSON), "{}", False, "$: 'name' is a required property"),
        (json_schema(PERSON), '{"name": "ada"}', False, 'name: "ada" does not match /^[A-Z]/'),
        (json_schema(PERSON), {"name": "A", "friends": [{"name": 1}]}, False, "friends[0].name: 1 is not of"),
        (json_schema(PERSON), ["x" * 9000], False, "… is not of type 'object'"),
        (json_schema(PERSON, path="who"), {"who": {"name": 1}}, False, "who.name: 1 is not of type"),
        (json_schema(PERSON), "Ada", False, "not JSON"),
        (json_schema(DRAFT_4), "3", False, "maximum of 3"),
        (json_schema(City.model_json_schema()), '{"name": "Lima"}', True, "meets"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_each_method_decides_and_says_why(evaluator, output, passes, comment):
    score = score_of(evaluator, output)
    assert (score.grade, score.passed) == (passes, passes)
    assert comment in score.comment


@pytest.mark.parametrize(("value", "output"), [(0, "0"), (False, "false"), ("", '""')])
def test_zero_false_and_the_empty_text_are_values(value, output):
    assert score_of(json_match(path="a"), f'{{"a": {output}}}', value).grade == 1
    assert score_of(json_match(path="a"), '{"a": null}', value).grade == 0
    assert score_of(object_exact_match, output, value).grade == 1


@pytest.mark.parametrize(
    ("left", "right", "grade", "passed"),
    [
        ({"a": 1, "b": [1, 2]}, {"a": 1, "b": [1, 3], "c": None}, 0.5, False),
        ({}, {}, 1, True),
        ({"a": True}, {"a": 1}, 0, False),
        ({"a.b": 1}, {"a": {"b": 1}}, 0, False),
        (list(range(17)), list(range(20)), 0.85, True),
        (list(range(16)), list(range(19)), 16 / 19, False),
    ],
)
def test_a_fuzzy_object_is_equal_leaves_over_all_paths(left, right, grade, passed):
    for output, value in (left, right), (right, left):
        score = score_of(object_fuzzy_match, output, value)
        assert (score.grade, score.passed) == (pytest.approx(grade), passed)


def test_a_fuzzy_object_names_its_differences_and_has_its_own_threshold():
    run = ai_eval.run(suite_of(object_fuzzy_match, {"a": 1, "b": [1, 3], "c": None}, {"a": 1, "b": [1, 2]}))
    assert run.suites[0].metrics[0].threshold == 0.85
    assert run.suites[0].trials[0].scores[0].comment == "b[1] is 3, not 2; c is null, unexpected"


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (json_match(1, path="a[b"), "is not a path"),
        (json_schema(), "`schema` is missing"),
        (json_schema({"type": "text"}), "the schema is not valid at type"),
        (json_schema({"$schema": 7, "type": "string"}), "the schema is not valid at $schema"),
        (json_schema({"name": "string"}), "any JSON would meet it"),
        (json_schema({"items": {"requird": ["a"]}}), "Did you mean 'required'?"),
        (json_schema({"$ref": "#/$defs/gone"}), "is not in the schema"),
        (json_schema({"pattern": "(a"}), "the schema is not valid at pattern"),
    ],
)
def test_a_check_that_could_not_grade_is_refused_before_the_run(evaluator, message):
    assert message in refusal_of(evaluator)


def test_a_reference_is_never_fetched(server, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    fetched = []
    server.verify_request = lambda *connection: fetched.append(connection)
    for schema in (
        {"$ref": f"{server.url}/any.json"},
        {"$id": f"{server.url}/", "items": {"$ref": "any.json"}},
        {"$ref": (tmp_path / "any.json").as_uri()},
    ):
        assert "Nothing is fetched" in refusal_of(json_schema(schema))
    hidden = {"$ref": "#/x-parts/a", "x-parts": {"a": {"$ref": f"{server.url}/any.json"}}}
    assert "Unresolvable" in error_of(json_schema(hidden), "{}")
    assert score_of(json_schema({"$schema": f"{server.url}/draft", "type": "object"}), "{}").grade == 1
    assert fetched == []


def test_a_property_may_be_named_like_a_keyword():
    schema = {"properties": {"$ref": {"type": "string"}, "requird": True}, "nullable": True, "title": "T"}
    assert score_of(json_schema(schema), {"$ref": "x"}).grade == 1


@pytest.mark.slow
def test_a_pattern_that_backtracks_times_out(tmp_path):
    (tmp_path / "ai-eval.toml").write_text("retries = 0")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "items": {"$ref": "#"}}
    error = error_of(json_schema({**schema, "pattern": "^(a|aa)+$"}), ["a" * 200 + "!"], timeout=0.3)
    assert "timed out" in error or "time limit" in error
