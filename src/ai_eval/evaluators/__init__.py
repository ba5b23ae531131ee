"""The built-in methods. Call one for an evaluator with options: `contains("Lima", weight=2)`."""

from ai_eval.evaluators.structured import json_match
from ai_eval.evaluators.text import contains, exact_match, regex

__all__ = ["contains", "exact_match", "json_match", "regex"]
