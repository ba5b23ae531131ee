"""Lets us see LangChain's model calls, without importing LangChain where nobody else does."""

import sys
from collections.abc import Callable
from typing import Any


def watched(callbacks: list[Any], name: str, input: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    if "langchain_core" not in sys.modules:
        return call

    def watched_call() -> Any:
        from ai_eval.models import langchain

        start_watching()
        langchain.count_usage()
        return langchain.traced(callbacks, name, input, call) if callbacks else call()

    return watched_call


def start_watching(surely: bool = False) -> None:
    """Before the trials, so that imports count in none. `surely` is for code that may import it late."""
    if surely or "langchain_core" in sys.modules:
        from ai_eval.models import langchain  # noqa: F401
        from ai_eval.patches.langchain import watch_models

        watch_models()
