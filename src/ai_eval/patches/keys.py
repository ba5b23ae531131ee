"""Placeholder keys, for code that builds a client where no call may be needed."""

import os
from contextlib import AbstractContextManager, ExitStack

from ai_eval.patches.scope import SharedPatch

PLACEHOLDER_KEY = "ai-eval-placeholder-not-a-key"
PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "COHERE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
)


def placeholder_keys() -> AbstractContextManager[None]:
    """Gives every provider's key that is unset or empty a placeholder, for the length of a `with` block."""
    return _patch


def _set_placeholders(undo: ExitStack) -> None:
    for variable in PROVIDER_KEYS:
        original = os.environ.get(variable)
        if not original:
            os.environ[variable] = PLACEHOLDER_KEY
            undo.callback(_restore, variable, original)


def _restore(variable: str, original: str | None) -> None:
    if os.environ.get(variable) != PLACEHOLDER_KEY:
        return  # The project has set a key of its own since.
    if original is None:
        del os.environ[variable]
    else:
        os.environ[variable] = original


_patch = SharedPatch(_set_placeholders)
