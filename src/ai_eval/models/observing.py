"""Lets LangChain see each call of a subject or evaluator, without importing it where nobody else does."""

import sys
from collections.abc import Callable
from typing import Any


def observed(callbacks: list[Any], name: str, input: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    if "langchain_core" not in sys.modules:
        return call

    def observed_call() -> Any:
        from ai_eval.models import langchain

        langchain.count_usage()
        return langchain.traced(callbacks, name, input, call) if callbacks else call()

    return observed_call


def warm_up() -> None:
    """Pay for imports now, so that they count in no trial's latency or time limit."""
    if "langchain_core" in sys.modules:
        from ai_eval.models import langchain  # noqa: F401
