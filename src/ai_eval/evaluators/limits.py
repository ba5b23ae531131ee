"""Methods that limit what the subject spends on a trial. An unknown amount is an error, never a pass."""

from typing import Annotated

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Score
from ai_eval.evaluators.method import method, pass_or_fail
from ai_eval.trial.gaps import require_all_tokens, require_whole_usage
from ai_eval.trial.plan import EvaluatorContext

_FLOAT_TOLERANCE = 1e-9


def _within(spent: float, limit: float, pattern: str) -> Score:
    used = pattern.format(spent)
    allowed = pattern.format(limit)
    fits = spent <= limit * (1 + _FLOAT_TOLERANCE)  # $0.1 + $0.2 is within $0.3
    return pass_or_fail(
        fits, f"{used}, over the limit of {allowed}", f"{used}, within the limit of {allowed}"
    )


@method()
def max_latency(context: EvaluatorContext, seconds: Annotated[float, Meta(gt=0)]) -> Score:
    """The subject answered within this many seconds."""
    return _within(context.trial.seconds, seconds, "{:.4g} s")


@method()
def max_tokens(context: EvaluatorContext, tokens: Annotated[int, Meta(ge=0)]) -> Score:
    """The subject used at most this many tokens, input and output together."""
    require_whole_usage()
    require_all_tokens()
    usage = context.trial.usage
    if usage is None or (usage.calls and not usage.tokens):
        raise CallError("no model reported the subject's tokens; state them with trial.set_usage(...)")
    return _within(usage.tokens, tokens, "{:,} tokens")


@method()
def max_cost(context: EvaluatorContext, dollars: Annotated[float, Meta(ge=0)]) -> Score:
    """The subject's model calls cost at most this many US dollars."""
    require_whole_usage()
    usage = context.trial.usage
    if usage is None or usage.known_cost is None:
        raise CallError(
            "the subject's cost is unknown; price its model in the config, or use trial.set_usage(cost=...)"
        )
    return _within(usage.known_cost, dollars, "${:.6g}")
