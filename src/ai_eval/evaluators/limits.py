"""Limits on what the subject spent on one trial. What is unknown is an error, never a pass."""

from typing import Annotated

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import method, verdict
from ai_eval.trial.plan import EvaluatorContext

_NOISE = 1e-9


def _within(spent: float, limit: float, shown: str) -> Score:
    used, allowed = shown.format(spent), shown.format(limit)
    fits = spent <= limit * (1 + _NOISE)  # $0.1 + $0.2 is within $0.3
    return verdict(fits, f"{used}, over the limit of {allowed}", f"{used}, within the limit of {allowed}")


@method()
def max_latency(graded: EvaluatorContext, seconds: Annotated[float, Meta(gt=0)]) -> Score:
    """The subject answered within this many seconds."""
    return _within(graded.trial.seconds, seconds, "{:.4g} s")


@method()
def max_tokens(graded: EvaluatorContext, tokens: Annotated[int, Meta(ge=0)]) -> Score:
    """The subject used at most this many tokens, input and output together."""
    usage = graded.trial.usage
    if usage is None or (usage.calls and not usage.tokens):
        raise CallError("no model reported the subject's tokens; state them with trial.set_usage(...)")
    return _within(usage.tokens, tokens, "{:,} tokens")


@method()
def max_cost(graded: EvaluatorContext, dollars: Annotated[float, Meta(ge=0)]) -> Score:
    """The subject's model calls cost at most this many US dollars."""
    usage = graded.trial.usage
    if usage is None or usage.cost is None:
        raise CallError(
            "the subject's cost is unknown; price its model in the config, or use trial.set_usage(cost=...)"
        )
    return _within(usage.cost, dollars, "${:.6g}")
