"""Lets trials see LangChain's calls, without importing LangChain where the project does not."""

import sys
from collections.abc import Callable
from typing import Any

from ai_eval.patches.trials import langchain_patch


def watched(callbacks: list[Any], name: str, input: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    """Returns the call of a subject or an evaluator, wrapped so that we and the `callbacks` see into it."""
    if "langchain_core" not in sys.modules:
        return call

    def watched_call() -> Any:
        from ai_eval.patches.langchain_callbacks import listen_in_this_context

        langchain_patch.apply_if_imported()
        listen_in_this_context()
        if not callbacks:
            return call()
        from ai_eval.models.langchain import traced

        return traced(callbacks, name, input, call)

    return watched_call
