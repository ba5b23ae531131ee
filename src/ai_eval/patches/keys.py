"""Placeholder keys, for code that builds a client where no call may be needed.

A placeholder must not change what the app does, so it is given only where the app would otherwise fail:

- to OpenAI's or Anthropic's client, at the moment when it looks for its key and has no other credential;
- to a trial's model call on boto3, when that has found no credentials to sign it with;
- to everything, once the project's code has raised an error for want of that key. That code is run again,
  with a warning, as what it did before the error is then done twice.

Until then the project's own code, `load_dotenv()` and settings objects see the environment as it is.
"""

import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from ai_eval.core.errors import CallError, RefusedError
from ai_eval.patches.imports import patch_when_imported
from ai_eval.patches.scope import SharedPatch, replace_attribute
from ai_eval.trial.state import current_trial

Result = TypeVar("Result")

PLACEHOLDER_KEY = "ai-eval-placeholder-not-a-key"
"""How each placeholder starts. The name of its variable follows."""
PROVIDER_KEYS = (
    "ANTHROPIC_API_KEY",
    "AZURE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "COHERE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
)
# For each key: the modules that get its placeholder at once, and the variables that can stand in for it.
_CLIENTS = {
    "OPENAI_API_KEY": (("openai.", "langchain_core.utils."), ("LANGSMITH_GATEWAY",)),
    "ANTHROPIC_API_KEY": (
        ("anthropic.",),
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_CONFIG_DIR", "ANTHROPIC_FEDERATION_RULE_ID"),
    ),
}
_PLACEHOLDER = re.compile(rf"{PLACEHOLDER_KEY}-([A-Z_]+)")
_RUNS_AGAIN = (
    "ai-eval: your code failed for want of %s, so it is run again with a placeholder. "
    "Whatever it did before it failed is done twice; set the variable to avoid that."
)
_SPEAKS_OF_A_KEY = re.compile(r"api.?key|\bkeys?\b.*\b(set|missing|found)|credential", re.IGNORECASE)
_HINTS_AT_A_MISSING_KEY = re.compile(r"\b(keys?|tokens?|NoneType)\b", re.IGNORECASE)
"""Such a hint counts only while code loads. In a trial, trying again because of it could hide a crash."""


def placeholder_keys() -> AbstractContextManager[None]:
    """Lets code that lacks a provider's key have a placeholder, for the length of a `with` block."""
    return _patch


def refuse_placeholder(sent: str) -> None:
    """Raises `RefusedError` if what is about to be sent holds a placeholder. That fails the current try."""
    if found := _PLACEHOLDER.search(sent):
        refusal = RefusedError(f"this call must go live, and {found[1]} is not set")
        if trial := current_trial.get():
            trial.current_try.refusal = refusal
        raise refusal


def provide_missing_keys(error: BaseException, *, is_loading: bool = False) -> set[str]:
    """Sets a placeholder for each key whose absence the error is about, and returns those variables."""
    if _placeholders is None or isinstance(error, CallError):
        return set()
    return _placeholders.provide_for(error, is_loading)


def keys_with_placeholders() -> set[str]:
    """Returns the variables that hold a placeholder. Code that starts now can't fail for want of those."""
    return set(_placeholders.variables) if _placeholders else set()


def retrying_with_placeholders(function: Callable[[], Result]) -> Result:
    """Calls the function, and again each time that it fails for want of another key."""
    provided = keys_with_placeholders()
    while True:
        try:
            return function()
        except (Exception, SystemExit) as error:
            if isinstance(error.__cause__, RefusedError):  # An SDK calls our refusal a lost connection.
                raise error.__cause__ from None
            variables = provide_missing_keys(error, is_loading=True)
            if variables <= provided:
                raise
            provided |= variables


class _Placeholders:
    """Watches which keys are looked for in `os.environ`, and holds what it takes to remove placeholders."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self._last_missed = ""
        self.variables: set[str] = set()
        self._read = read = type(os.environ).__getitem__

        def read_variable(environ: Any, name: str) -> Any:
            if name in PROVIDER_KEYS and not self._value_of(name) and self._is_read_by_its_client(name):
                return f"{PLACEHOLDER_KEY}-{name}"
            return read(environ, name)

        replace_attribute(undo, type(os.environ), "__getitem__", read_variable)

    def _value_of(self, variable: str) -> str | None:
        try:
            return self._read(os.environ, variable)
        except KeyError:
            return None

    def _is_read_by_its_client(self, variable: str) -> bool:
        """Notes that a key was missed, and returns whether the reader is a client that needs it."""
        # LangChain's Azure models fall back on OpenAI's key, which would displace a token provider.
        is_azures_fallback = self._last_missed == "AZURE_OPENAI_API_KEY"
        self._last_missed = variable
        readers, alternatives = _CLIENTS.get(variable, ((), ()))
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        module = str(frame.f_globals.get("__name__"))
        if is_azures_fallback and module.startswith("langchain"):
            return False
        return module.startswith(readers) and not any(map(self._value_of, alternatives))

    def provide_for(self, error: BaseException, is_loading: bool) -> set[str]:
        try:
            message = str(error)
        except Exception:
            return set()
        variables = {name for name in PROVIDER_KEYS if re.search(rf"\b{name}\b", message, re.IGNORECASE)}
        is_bare_assert = isinstance(error, AssertionError) and not message
        is_suspect = is_bare_assert or (is_loading and _HINTS_AT_A_MISSING_KEY.search(message))
        is_likely = is_suspect and not _has_any_key()
        if not variables and self._last_missed and (is_likely or _SPEAKS_OF_A_KEY.search(message)):
            variables = {self._last_missed}
        # Another trial may have set the placeholder since this one failed.
        missing = {name for name in variables if not _is_key(self._value_of(name))}
        for variable in missing:
            if not (original := self._value_of(variable)):
                os.environ[variable] = f"{PLACEHOLDER_KEY}-{variable}"
                self._undo.callback(_restore, variable, original)
                self.variables.add(variable)
                logging.getLogger("ai_eval").warning(_RUNS_AGAIN, variable)
        return missing


def _is_key(value: str | None) -> bool:
    return bool(value) and PLACEHOLDER_KEY not in str(value)


def _has_any_key() -> bool:
    return any(_is_key(value) for name, value in os.environ.items() if name in PROVIDER_KEYS)


def _restore(variable: str, original: str | None) -> None:
    if PLACEHOLDER_KEY not in os.environ.get(variable, ""):
        return  # The project has set a key of its own since.
    if original is None:
        del os.environ[variable]
    else:
        os.environ[variable] = original


def _apply(undo: ExitStack) -> None:
    global _placeholders
    # `undo` hands its callbacks over when this returns, so those that are added later need their own stack.
    _placeholders = _Placeholders(undo.enter_context(ExitStack()))
    undo.callback(_forget)
    patch_when_imported(undo, {"httpcore": _hold_back_placeholders, "httpcore2": _hold_back_placeholders})
    patch_when_imported(undo, {"botocore.signers": _sign_with_placeholder})


def _sign_with_placeholder(undo: ExitStack, signers: Any) -> None:
    """Lets an unsigned model call get as far as the wire's seam, which answers it or refuses it."""
    from ai_eval.replies.formats import may_be_model_call

    sign = signers.RequestSigner.sign

    def sign_or_mark(signer: Any, operation_name: str, request: Any, *positional: Any, **named: Any) -> None:
        try:
            sign(signer, operation_name, request, *positional, **named)
        except sys.modules["botocore.exceptions"].NoCredentialsError:
            if not (current_trial.get() and may_be_model_call(request.method, request.url)):
                raise
            request.headers["Authorization"] = f"{PLACEHOLDER_KEY}-AWS_ACCESS_KEY_ID"

    replace_attribute(undo, signers.RequestSigner, "sign", sign_or_mark)


def _hold_back_placeholders(undo: ExitStack, httpcore: Any) -> None:
    """Stops what the wire's seams let pass: a request outside a trial, or one that is no model call."""

    def guard(pool_class: Any, name: str) -> None:
        send = getattr(pool_class, name)

        def check_and_send(pool: Any, request: Any) -> Any:
            refuse_placeholder(repr((request.url.target, request.headers)))
            return send(pool, request)

        replace_attribute(undo, pool_class, name, check_and_send)

    guard(httpcore.ConnectionPool, "handle_request")
    guard(httpcore.AsyncConnectionPool, "handle_async_request")


def _forget() -> None:
    global _placeholders
    _placeholders = None


_placeholders: _Placeholders | None = None
_patch = SharedPatch(_apply)
