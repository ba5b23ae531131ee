"""Baselines store each evaluator's digest. If one changed, every user's next PR would show it as edited.

The digests here are those that version 1.0 gives. Add a line for a new method, and never edit an old one.
"""

import pytest

from ai_eval import evaluators

# The output is empty, so no judge is asked. A metric has its digest whatever its grade is.
MODULE = """
import os
from functools import partial

from ai_eval import Case, Suite, command
from ai_eval import evaluators as methods

URL = os.environ["JUDGE_URL"]
HANDED = '''changes_nothing command contains contains_all contains_any exact_match file_contains is_json
json_match json_schema max_cost max_latency max_lines_changed max_tokens number object_exact_match
object_fuzzy_match only_changed regex similarity snapshot string_exact_match string_fuzzy_match
tool_calls'''.split()

def is_short(output, limit=10):
    return len(output) < limit

def ignores_methods(output, given):
    return True

schema = {"type": "object", "required": ["name"]}
program = ["{python}", "-S", "-c", "pass"]
evaluators = [
    methods.changes_nothing(program),
    methods.classify(path="a"),
    methods.command(program, env=["LANG"]),
    methods.contains("Lima", ignore_case=True),
    methods.contains("Lima", negate=True, key="negated"),
    methods.contains_all(["a", "b"], ignore_case=True),
    methods.contains_any(["a", "b"], ignore_case=True),
    methods.exact_match(),
    methods.file_contains("a.txt", value="a", ignore_case=True),
    methods.is_json(fenced=True),
    methods.json_match(1, path="a.b"),
    methods.json_schema(schema, path="a"),
    methods.llm_judge("llm_judge", rubric="It is polite.", model="judge", endpoint=URL),
    methods.llm_judge("prompted", prompt="conciseness", model="judge", of="steps", negate=True, endpoint=URL),
    methods.llm_judge("panel", rubric="It is polite.", panel=["a", "b"], defaults={"seed": 0}, endpoint=URL),
    methods.max_cost(0.5),
    methods.max_latency(2),
    methods.max_lines_changed(3),
    methods.max_tokens(100),
    methods.number(3, tolerance=0.5, path="a"),
    methods.object_exact_match({"a": 1}),
    methods.object_fuzzy_match({"a": 1}),
    methods.only_changed(["src"]),
    methods.regex("a+", ignore_case=True),
    methods.scorer("scorer", is_short),
    methods.similarity("Lima", model="embedder", min=0.8, endpoint=URL),
    methods.snapshot("similar", min=0.5),
    methods.string_exact_match("Lima"),
    methods.string_fuzzy_match("Lima"),
    methods.tool_calls(["search"], mode="subset", args="ignore"),
    # A method that is handed to the user's function counts with the names of its own checks.
    methods.scorer("handed", partial(ignores_methods, given=[getattr(methods, name) for name in HANDED])),
]
suite = Suite("s", [Case("question", "answer")], task=command(program), evaluators=evaluators)
ranking = [methods.mrr, methods.ndcg, methods.precision_at_k, methods.recall_at_k]
retrieving = Suite("r", [Case("question")], task=str, evaluators=[each(["a"], k=3) for each in ranking])
drawing = Suite("d", [Case("dot")], task=str, evaluators=[methods.image_similarity("dot.gif")])
"""

RELEASED = {
    "changes_nothing": "3d05488041e8",
    "classify": "382009224811",
    "command": "933473ea1ebd",
    "contains": "5189e1e0f010",
    "negated": "688c1f63b79a",
    "contains_all": "774921805566",
    "contains_any": "0f2527953a6e",
    "exact_match": "8502e5b6ab45",
    "file_contains": "00bcb613f6e1",
    "is_json": "b16bd68960c3",
    "json_match": "a127fbc6e483",
    "json_schema": "cfdae8e11ad4",
    "llm_judge": "141009005d5f",
    "prompted": "fcca75036147",
    "panel": "7a83ef0b2171",
    "max_cost": "91b912aa3275",
    "max_latency": "3468c08d32de",
    "max_lines_changed": "bef815e83a60",
    "max_tokens": "03f3668a0f58",
    "number": "c0c2b25529b7",
    "object_exact_match": "687731acbc40",
    "object_fuzzy_match": "1e46bd295433",
    "only_changed": "c31c1e99eb84",
    "regex": "1db06f7556ae",
    "scorer": "858df0d104c6",
    "similarity": "50ebac16d7a4",
    "snapshot": "0413985d7316",
    "string_exact_match": "ade6fa5c6f9d",
    "string_fuzzy_match": "fbaaff2ebc41",
    "tool_calls": "eae186d1c68b",
    "mrr": "fadd556f4554",
    "ndcg": "3dea45facb59",
    "precision_at_k": "e918f0f2f71f",
    "recall_at_k": "c5b01477184a",
    "image_similarity": "293ced27a779",
    "handed": "12f108c79299",
}


@pytest.mark.slow
def test_every_evaluator_has_the_digest_that_baselines_store(project, server):
    project.write("a.eval.py", MODULE)
    project.write("dot.gif", b"GIF87a\1\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;")
    suites = project.run(env={"JUDGE_URL": server.url}).run["suites"]
    metrics = [metric for suite in suites for metric in suite["metrics"]]
    assert {metric["key"]: metric["evaluator_digest"] for metric in metrics} == RELEASED


def test_no_method_is_left_out():
    assert set(evaluators.__all__) <= set(RELEASED)
