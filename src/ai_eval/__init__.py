"""The eval gate that a team can make a required check."""

from ai_eval.core.run import Run
from ai_eval.core.suite import Case, Score, Suite
from ai_eval.evaluators.function import scorer
from ai_eval.evaluators.judge import llm_judge
from ai_eval.library import PlannedTrial, arun, plan, regrade, run
from ai_eval.subjects.chat import chat
from ai_eval.subjects.command import command
from ai_eval.subjects.http import http
from ai_eval.summary import summarize
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import EvalError

__all__ = [
    "Case",
    "EvalError",
    "PlannedTrial",
    "Run",
    "Score",
    "Suite",
    "TrialContext",
    "arun",
    "chat",
    "command",
    "http",
    "llm_judge",
    "plan",
    "regrade",
    "run",
    "scorer",
    "summarize",
]
