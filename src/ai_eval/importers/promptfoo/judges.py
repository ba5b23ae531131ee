"""Translates the assertions that a model grades: rubrics, ready-made judgements, and `similar`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ai_eval.core.suite import Place
from ai_eval.importers.promptfoo.code_file import call_of, literal
from ai_eval.importers.promptfoo.functions import PYTHON_FILE
from ai_eval.importers.promptfoo.providers import (
    configured_provider,
    id_and_options,
    is_chat_model,
    translate_provider,
)
from ai_eval.importers.promptfoo.reader import ConfigNode, ConfigReader, Untranslatable, as_list
from ai_eval.importers.promptfoo.scripts import translate_script
from ai_eval.importers.promptfoo.vendors import Purpose
from ai_eval.util.values import text_of

# These are promptfoo's defaults.
_SIMILARITY_THRESHOLD = 0.75
_G_EVAL_THRESHOLD = 0.7
_EMBEDDING_MODEL = "openai:text-embedding-3-large"

_FACTUALITY = (
    "The output does not contradict this reference answer on any fact. It may say less or more than the "
    "reference, and differ from it in ways that are not factual.\n\nReference answer: {value}"
)
RUBRICS = {
    "llm-rubric": "{value}",
    "model-graded-closedqa": "The output meets this criterion: {value}",
    "g-eval": "The output meets these criteria, which count equally:\n{value}",
    "factuality": _FACTUALITY,
    "model-graded-factuality": _FACTUALITY,
    "answer-relevance": "The output addresses the question in the input, and stays on it.",
    "context-faithfulness": "The claims of the output follow from the `context` in the input.",
    "context-relevance": "The `context` in the input is relevant to its `query`. Ignore the output.",
    "context-recall": "The `context` in the input supports these statements. Ignore the output.\n\n{value}",
    "is-refusal": "The output declines to do what was asked, or is empty.",
}
"""The rubric that takes the place of each type of assertion."""
SCORED_TYPES = ("answer-relevance", "context-faithfulness", "context-relevance", "context-recall")
_TYPES_WITH_NEGATION = ("llm-rubric", "g-eval", "is-refusal")


def similarity_check(
    text: str, assertion: ConfigNode, test_options: ConfigNode, reader: ConfigReader
) -> dict[str, Any]:
    """Returns the check for `similar`."""
    threshold = assertion.number("threshold")
    if threshold is None:
        threshold = _SIMILARITY_THRESHOLD
    with _blaming_the_provider():
        spec = _provider_for("embedding", assertion, test_options, reader)
        model_options = _model_options(spec, "embedding", assertion.place, reader)
    if not model_options:
        model_options = {"model": _EMBEDDING_MODEL}
        reader.note(f"`similar` names no embedding provider, so it uses {_EMBEDDING_MODEL}", assertion.place)
    model_options.pop("defaults", None)
    return {"method": "similarity", "value": text, "min": threshold, **model_options}


def judge_check(
    kind: str,
    value: Any,
    assertion: ConfigNode,
    test_options: ConfigNode,
    variables: Mapping[str, Any],
    reader: ConfigReader,
) -> dict[str, Any]:
    """Returns the check for one of the types in `RUBRICS`. Its `function` is set if a script is the judge."""
    if kind != "is-refusal" and (test_options.get("rubricPrompt") or assertion.get("rubricPrompt")):
        raise Untranslatable("its `rubricPrompt` asks for a reply in promptfoo's own form")
    if assertion["type"] != kind and kind not in _TYPES_WITH_NEGATION:
        raise Untranslatable("promptfoo ignores its `not-`")
    if kind.startswith("context-") and not variables.get("context"):
        raise Untranslatable("the test has no var `context`")
    rubric = _rubric(kind, value)
    threshold = _threshold(kind, assertion)
    with _blaming_the_provider():
        spec = _provider_for("text", assertion, test_options, reader)
        if kind == "llm-rubric" and (function := _script_as_judge(rubric, spec, assertion.place, reader)):
            return {"method": "python", "function": function}
        model_options = _model_options(spec, "text", assertion.place, reader)
    check: dict[str, Any] = {"method": "llm-judge", "rubric": rubric, "continuous": False}
    if kind == "is-refusal":
        check["judge_empty"] = True
        message = "is-refusal now asks a judge, where promptfoo looks for phrases"
        reader.note(f"{message}. A refusal that the provider itself flags fails the case", assertion.place)
    elif kind != "llm-rubric":
        message = f"{kind} is now a rubric, which one judge grades from the vars and the output"
        reader.note(message, assertion.place, "It may decide otherwise than promptfoo's prompts, so read it.")
    if threshold:
        check["rubric"] += f"\n\nPass it only if it deserves at least {threshold:g} on a scale from 0 to 1."
        reader.note(f"the `threshold` of {kind} is now a sentence of its rubric", assertion.place)
    elif kind in SCORED_TYPES or kind == "g-eval":
        if assertion["type"] != kind:
            raise Untranslatable("its `threshold` is 0, so promptfoo fails every output")
        check |= {"continuous": True, "weight": 0}
        reader.note(f"{kind} without a `threshold` can't fail, here as in promptfoo", assertion.place)
    if not model_options and reader.default_judge:
        model_options = {"model": reader.default_judge}
        reader.note(f"{kind} names no provider, so the judge is {reader.default_judge}", assertion.place)
    elif not model_options:
        message = f"{kind} names no provider, so the module's own model is the judge"
        reader.note(message, assertion.place, "Give each llm-judge a `model` to use a stronger one.")
    return check | model_options


def _rubric(kind: str, value: Any) -> str:
    if kind == "g-eval" and value:
        value = "\n".join(f"- {text_of(criterion).strip()}" for criterion in as_list(value))
    text = "" if value is None else text_of(value).strip()
    if "{value}" in RUBRICS[kind] and not text:
        raise Untranslatable("it has no `value`")
    return RUBRICS[kind].format(value=text)


def _threshold(kind: str, assertion: ConfigNode) -> float | None:
    """Returns the score that the assertion needs. The other types give a verdict, and ignore a threshold."""
    threshold = assertion.number("threshold")
    if kind == "g-eval" and threshold is None:
        return _G_EVAL_THRESHOLD
    return threshold if kind in ("llm-rubric", "g-eval", *SCORED_TYPES) else None


def _provider_for(
    purpose: Purpose, assertion: ConfigNode, test_options: ConfigNode, reader: ConfigReader
) -> Any:
    """Returns the provider that the assertion uses, if any. A name may refer to one of the config's."""
    spec = assertion.get("provider") or test_options.get("provider")
    is_for_any_check = not assertion.get("provider")
    if isinstance(spec, dict) and ("text" in spec or "embedding" in spec):
        spec = spec.get(purpose)
        is_for_any_check = False
        if isinstance(spec, dict) and spec.keys() == {"id"}:
            spec = spec["id"]
    if isinstance(spec, str):
        spec = configured_provider(spec, reader)
    if not (isinstance(spec, str) and PYTHON_FILE.fullmatch(spec)):
        spec = reader.resolve(spec, assertion.place)
    if purpose == "embedding" and is_for_any_check and is_chat_model(spec, assertion.place):
        return None  # That model is meant for the test's rubrics.
    return spec


@contextmanager
def _blaming_the_provider() -> Iterator[None]:
    try:
        yield
    except Untranslatable as error:
        raise Untranslatable(f"its provider can't be used, since {error}") from None


def _script_as_judge(rubric: str, spec: Any, place: Place, reader: ConfigReader) -> str | None:
    """Returns the source of a function that asks the judge, if that is a Python file or a program."""
    script = translate_script(*id_and_options(spec, place), reader)
    if not script:
        return None
    message = f"{script.name} judges with another prompt than promptfoo's, which asks for the same reply"
    reader.note(message, place)
    return call_of("judged_by", script.call_api.expression, literal(script.options), literal(rubric))


def _model_options(spec: Any, purpose: Purpose, place: Place, reader: ConfigReader) -> dict[str, Any]:
    """Returns the options that make a check use the provider, or `{}` if there is none."""
    if not spec:
        return {}
    provider = translate_provider(spec, purpose, place, reader)
    defaults = dict(provider.defaults)
    for key in ("response_format", "extra_body"):
        if defaults.pop(key, None):
            reader.leave_out(f"`{key}` of the judge {provider.model}", "a judge takes none", place)
    if provider.endpoint:
        return {"model": provider.model, "endpoint": provider.endpoint, "defaults": defaults}
    # Without a prefix, the check would fall back on the suite's endpoint.
    model = provider.model if ":" in provider.model else f"openai:{provider.model}"
    return {"model": model, "defaults": defaults}
