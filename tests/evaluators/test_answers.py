"""What a method is handed: an agent's last message, and what `extract` and `extract_value` pick."""

import itertools
import re
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from support.evaluators import digest_of, error_of, refusal_of, score_of, suite_of

import ai_eval
from ai_eval import Case, Suite, scorer
from ai_eval import evaluators as methods
from ai_eval.evaluators.differences import Leniency, differing_leaves

pytestmark = pytest.mark.usefixtures("library")

ASKS_TOOL = AIMessage("", tool_calls=[{"name": "find", "args": {}, "id": "1"}])


def objects(answer):
    return [HumanMessage("Bergen?"), ASKS_TOOL, ToolMessage("Oslo 7", tool_call_id="1"), AIMessage(answer)]


def dicts(answer):
    parts = [{"type": "thinking", "thinking": "Oslo"}, {"type": "text", "text": answer}]
    return [{"role": "tool", "content": "Oslo 7"}, {"role": "assistant", "content": parts}]


SHAPES = [
    objects,
    dicts,
    lambda text: {"messages": objects(text)},
    lambda text: {"messages": dicts(text), "n": 1},
]


@pytest.mark.parametrize("shape", SHAPES)
def test_text_methods_read_the_last_message(shape):
    assert score_of(None, shape("Lima"), "Oslo").grade == 0
    assert score_of(methods.exact_match("Lima"), shape("Lima")).grade == 1
    assert score_of(methods.number(3), shape("It is 3.")).grade == 1
    run = ai_eval.run(suite_of(methods.exact_match, shape("Lima"), "Lima"))
    assert ai_eval.summarize(run, classes=True).classes["Lima"].recall == 1


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("answer", "grades"), [("Lima", [1, 0, 1]), ("", [0, 0, 0])])
def test_a_regrade_of_the_stored_run_agrees(shape, answer, grades, tmp_path):
    suite = suite_of(None, shape(answer), "Lima")
    suite.evaluators = [methods.exact_match, methods.contains("Oslo"), methods.regex("7", negate=True)]
    first = ai_eval.run(suite)
    first.save(tmp_path / "run.json")
    for run in (first, ai_eval.regrade(ai_eval.Run.load(tmp_path / "run.json"), suite)):
        (trial,) = run.suites[0].trials
        assert (trial.error, [score.grade for score in trial.scores]) == (None, grades)


@pytest.mark.parametrize("method", [methods.exact_match, methods.string_exact_match])
def test_an_expected_conversation_is_compared_with_the_whole_output(method):
    assert score_of(method, dicts("Lima"), dicts("Lima")).grade == 1
    assert score_of(method, dicts("Lima")[1:], dicts("Lima")).grade == 0


def test_an_expected_conversation_is_not_regraded_on_the_last_message_alone(tmp_path):
    suite = suite_of(methods.exact_match, tuple(dicts("Lima")), dicts("Lima"))
    ai_eval.run(suite).save(tmp_path / "run.json")
    (trial,) = ai_eval.regrade(ai_eval.Run.load(tmp_path / "run.json"), suite).suites[0].trials
    assert "not JSON" in trial.error


def test_a_function_is_not_regraded_on_the_last_message_alone():
    suite = suite_of(scorer("long", lambda output: len(output) == 4), objects("Lima"))
    assert "not JSON" in ai_eval.regrade(ai_eval.run(suite), suite).suites[0].trials[0].error


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("messages", [objects(" "), objects("")[:2], objects("")[:1]])
def test_an_agent_that_gave_no_answer_fails(messages, negate):
    score = score_of(methods.contains("Bergen", negate=negate), {"messages": messages})
    assert (score.grade, score.passed) == (0, False)
    assert "without an answer" in score.comment


@pytest.mark.parametrize(
    "output",
    [
        {"messages": ["Oslo is closed", "retry"]},
        [{"role": "admin", "content": "Oslo"}, {"role": "guest", "content": "Lima"}],
        [{"role": "system", "content": "Oslo"}, {"role": "user", "content": "Lima"}],
    ],
)
def test_what_is_no_agents_conversation_is_read_whole(output):
    assert score_of(methods.contains("Oslo"), output).grade == 1


def test_json_methods_read_the_last_message_unless_they_name_a_key_of_the_state():
    state = {"messages": objects('{"city": "Lima"}'), "structured_response": {"total": 3}}
    for evaluator in (
        methods.json_match("Lima", path="city"),
        methods.object_exact_match({"city": "Lima"}),
        methods.json_schema({"required": ["city"]}),
        methods.json_schema({"required": ["messages"]}),
        methods.json_match("Oslo 7", path="messages[2]"),
        methods.number(3, path="structured_response.total"),
        scorer("whole", lambda output: len(output["messages"]) == 4),
    ):
        assert score_of(evaluator, state).grade == 1, evaluator


@pytest.mark.parametrize("shape", [*SHAPES, lambda text: SimpleNamespace(messages=objects(text))])
def test_a_conversation_does_not_pass_for_a_json_answer(shape):
    for evaluator in (methods.is_json, methods.json_schema({"required": ["city"]})):
        assert score_of(evaluator, shape("Lima")).grade == 0
        assert score_of(evaluator, shape('{"city": "Lima"}')).grade == 1


def test_a_json_method_that_asks_for_a_list_gets_the_list_of_messages():
    for evaluator in (
        methods.json_match("tool", path="[0].role"),
        methods.json_schema({"type": "array", "minItems": 2}),
        methods.object_exact_match(dicts("Lima")),
    ):
        assert score_of(evaluator, dicts("Lima")).grade == 1, evaluator


GSM8K = "She sells 16 - 3 - 4 = <<16-3-4=9>>9 eggs, for $18.\n#### 18"


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "grade"),
    [
        (methods.number(extract_value="#### (.+)"), "It is $18.", GSM8K, 1),
        (methods.number(extract_value="#### (.+)"), "9", GSM8K, 0),
        (methods.number(GSM8K, extract="is (.+)", extract_value="#### (.+)"), "9 × 2 is 18", None, 1),
        (methods.exact_match(extract=r"Answer: (\w)"), "Answer: A? No.\nAnswer:\u00a0B", "B", 1),
        (methods.exact_match(extract=r"\((\w)\)|is (\w)"), "It is B", "B", 1),
        (methods.exact_match(extract=re.compile("^[a-d]$", re.I | re.M)), "So:\nB\nBye", "B", 1),
        (methods.contains(extract="Final:(.*)"), "Oslo? Final: Lima", "Oslo", 0),
        (methods.contains_all(extract_value="=(.*)"), "a b", ["x=a", "y=b"], 1),
        (
            methods.json_match(path="n", extract="<a>(.*)</a>", extract_value="= (.*)"),
            '<a>{"n": 2}</a>',
            "n = 2",
            1,
        ),
        (methods.exact_match(extract="is (.*)"), {"messages": objects("It is Lima")}, "Lima", 1),
        (
            scorer(
                "same", lambda output, expected: output == expected, extract=r"\d+", extract_value=r"\d+$"
            ),
            "a 18",
            GSM8K,
            1,
        ),
    ],
)
def test_patterns_pick_the_answer(evaluator, output, expected, grade):
    assert score_of(evaluator, output, expected).grade == grade


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("output", ["I can't say.", "Answer: "])
@pytest.mark.parametrize(
    "entry",
    [
        {"method": "contains", "value": "Oslo"},
        {"method": "string_fuzzy_match", "value": "Oslo"},
        {"method": "llm-judge", "rubric": "It is rude.", "model": "wise"},
        {"python": lambda output: True},
    ],
)
def test_no_match_is_a_fail_also_when_negated(entry, output, negate, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    score = score_of({**entry, "extract": "Answer:(.*)", "negate": negate}, output)
    assert (score.grade, score.passed) == (0, False)
    assert "`extract` finds nothing" in score.comment


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (methods.contains(extract="(a"), "not a regular expression"),
        (methods.contains(extract=["a"]), "it takes one text"),
        (methods.contains(extract_value="#### (.+)"), '`extract_value` finds nothing in "Lima"'),
        (methods.max_latency(1, extract="a"), "does not read"),
        (methods.is_json(extract_value="a"), "does not read"),
    ],
)
def test_a_pattern_that_could_not_work_is_refused(evaluator, message):
    assert message in refusal_of(evaluator, "", "Lima")


@pytest.mark.slow
def test_a_pattern_that_backtracks_times_out(tmp_path):
    (tmp_path / "ai-eval.toml").write_text("retries = 0")
    error = error_of(methods.contains("a", extract="^(a|aa)+$"), "a" * 200 + "!", timeout=0.3)
    assert "timed out" in error or "time limit" in error


def test_each_pattern_is_a_part_of_the_digest():
    options = [{}, {"extract": "a"}, {"extract": "."}, {"extract_value": "a"}]
    assert len({digest_of(methods.contains(**each), "a", "a") for each in options}) == 4


def test_a_projects_method_keeps_its_own_option_named_extract(project):
    project.write("ai-eval.toml", '[methods]\nown = "app:own"\nplain = "app:plain"')
    project.write(
        "app.py",
        "def echo(text): return text\n"
        "def own(output, extract): return (output, extract) == ('a 1', '(')\n"
        "def plain(output): return output == '1'",
    )
    project.write(
        "a.eval.yaml",
        "name: a\ntask: app:echo\ncases: [{input: a 1}]\n"
        "evaluators: [{method: own, extract: '('}, {method: plain, extract: '[0-9]'}]",
    )
    assert [metric["mean"] for metric in project.run().run["suites"][0]["metrics"]] == [1, 1]


@pytest.mark.parametrize("options", [{}, {"extract_value": "Answer: (.+)"}])
def test_problems_of_one_kind_are_told_once(options):
    cases = [Case(f"q{n}", f"{n} + 1000 = {n + 1000}\n#### {n + 1000}") for n in range(50)]
    with pytest.raises(ai_eval.EvalError) as refused:
        ai_eval.plan(Suite("s", cases, task=lambda text: text, evaluators=[methods.number(**options)]))
    (problem,) = refused.value.problems
    assert "this and 49 other cases" in str(problem)
    assert "`extract_value`" in str(problem)


@pytest.mark.parametrize(
    "method", [methods.json_match, methods.object_exact_match, methods.object_fuzzy_match]
)
@pytest.mark.parametrize(
    ("output", "value", "options", "passes"),
    [
        ([{"a": [2, 1]}, "x", None], [None, "x", {"a": [1, 2.0]}], {"ignore_order": True}, True),
        ([1, 1, 2], [1, 2, 2], {"ignore_order": True}, False),
        ([1, 2], [2], {"ignore_order": True}, False),
        ([True, 0], [0, 1], {"ignore_order": True, "tolerance": 0.5}, False),
        ({"a": 3.15}, {"a": 3.14}, {"tolerance": 0.01}, True),
        ({"a": 3.151}, {"a": 3.14}, {"tolerance": 0.01}, False),
        ([2, 1], [1, 2], {"tolerance": 0.01}, False),
        ([1.0, 1.1], [1.0, 0.9], {"ignore_order": True, "tolerance": 0.1}, True),
    ],
)
def test_object_methods_can_ignore_order_and_small_gaps(method, output, value, options, passes):
    assert score_of(method(value, **options), output).passed is passes
    assert not score_of(method(value), output).passed


def test_one_wrong_field_in_a_shuffled_list_costs_one_leaf():
    value = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    score = score_of(methods.object_fuzzy_match(value, ignore_order=True), [{"id": 0, "name": "b"}, value[0]])
    assert (score.grade, score.comment) == (0.75, "[1].id is 0, not 2")


@pytest.mark.slow
def test_lists_match_exactly_if_some_order_of_them_does():
    points = [[("x", x), ("y", y)] for x in range(3) for y in (0, 2)]
    lists = [list(map(dict, items)) for items in itertools.combinations(points, 3)]
    for actual, wanted in itertools.product(lists, repeat=2):
        in_some_order = any(
            not differing_leaves(list(order), wanted, (), Leniency(False, 1))[0]
            for order in itertools.permutations(actual)
        )
        assert (not differing_leaves(actual, wanted, (), Leniency(True, 1))[0]) == in_some_order


@pytest.mark.parametrize(
    "method",
    [
        methods.contains("sorry", negate=True),
        methods.contains_any(["sorry"], negate=True),
        methods.exact_match("no", negate=True),
        methods.number(3, negate=True),
        methods.json_match("error", path="status", negate=True),
        methods.is_json(negate=True),
        methods.similarity("no", negate=True, endpoint="http://127.0.0.1:9/v1"),
        methods.regex(r"\S"),
        methods.regex(r"^.{0,80}$"),
        methods.regex("^[a-z]+$", extract=r"\w+"),
        methods.contains("l"),
        methods.string_fuzzy_match("full"),
    ],
    ids=lambda method: method.method,
)
def test_an_output_of_none_is_no_answer(method):
    score = score_of(method, None)
    assert (score.grade, "there is no output" in score.comment) == (0, True)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (methods.exact_match, "NULL"),
        (methods.string_exact_match("null"), None),
        (methods.regex(r"^(\d+|null)$"), None),
        (methods.contains_any(["none", "null"]), None),
        (methods.json_match(value=None), None),
        (methods.json_schema({"type": ["object", "null"]}), None),
    ],
)
def test_none_passes_where_null_is_asked_for(method, expected):
    assert score_of(method, None, expected).grade == 1


def silent_agent(_, trial):
    trial.step("find")


def test_an_agent_that_only_takes_steps_says_nothing_forbidden():
    assert score_of(methods.regex(r"\S", negate=True), task=silent_agent).grade == 1
    assert score_of(methods.regex(r"^.{0,80}$"), task=silent_agent).grade == 0


@pytest.mark.parametrize(
    "method",
    [
        methods.exact_match("null", negate=True),
        methods.regex("^null$", negate=True),
        methods.json_match(value=None, negate=True),
        methods.json_schema({"type": "null"}, negate=True),
    ],
    ids=lambda method: method.method,
)
def test_a_check_that_forbids_null_fails_an_agents_none(method):
    assert score_of(method, task=silent_agent).grade == 0


async def pieces():
    yield "sorry"


@pytest.mark.parametrize("stream", [lambda: (piece for piece in ["sorry"]), pieces, Future])
def test_a_stream_that_nobody_read_is_no_answer(stream, server):
    judge = ai_eval.llm_judge("rude", model="m", rubric="It is rude.", endpoint=server.url, negate=True)
    for method in (methods.contains("sorry", negate=True), methods.regex(r"\w+"), methods.is_json, judge):
        score = score_of(method, task=lambda _: stream())
        assert (score.grade, "the output is an unread" in score.comment) == (0, True)
    assert server.requests == []


def test_a_users_function_may_read_a_stream():
    assert score_of(scorer("joined", lambda output: "".join(output) == "ab"), iter("ab")).grade == 1
