"""The built-in methods. Call one for an evaluator with options: `contains("Lima", weight=2)`."""

from ai_eval.evaluators.checkers import changes_nothing, command
from ai_eval.evaluators.classes import classify
from ai_eval.evaluators.embedding import similarity
from ai_eval.evaluators.files import file_contains, max_lines_changed, only_changed
from ai_eval.evaluators.function import scorer
from ai_eval.evaluators.images import image_similarity
from ai_eval.evaluators.judge import llm_judge
from ai_eval.evaluators.limits import max_cost, max_latency, max_tokens
from ai_eval.evaluators.numeric import number
from ai_eval.evaluators.retrieval import mrr, ndcg, precision_at_k, recall_at_k
from ai_eval.evaluators.schemas import json_schema
from ai_eval.evaluators.snapshots import snapshot
from ai_eval.evaluators.structured import is_json, json_match, object_exact_match, object_fuzzy_match
from ai_eval.evaluators.text import (
    contains,
    contains_all,
    contains_any,
    exact_match,
    regex,
    string_exact_match,
    string_fuzzy_match,
)
from ai_eval.evaluators.trajectory import tool_calls

__all__ = [
    "changes_nothing",
    "classify",
    "command",
    "contains",
    "contains_all",
    "contains_any",
    "exact_match",
    "file_contains",
    "image_similarity",
    "is_json",
    "json_match",
    "json_schema",
    "llm_judge",
    "max_cost",
    "max_latency",
    "max_lines_changed",
    "max_tokens",
    "mrr",
    "ndcg",
    "number",
    "object_exact_match",
    "object_fuzzy_match",
    "only_changed",
    "precision_at_k",
    "recall_at_k",
    "regex",
    "scorer",
    "similarity",
    "snapshot",
    "string_exact_match",
    "string_fuzzy_match",
    "tool_calls",
]
