"""Writes checks as Python, for what no method does: to transform an output, or to weigh several scores."""

from typing import Any

from ai_eval.importers.promptfoo.code_file import call_of, literal
from ai_eval.importers.promptfoo.reader import ConfigReader, Untranslatable

Check = dict[str, Any]
"""An entry of `scoring`. Until `finished` has seen it, it may have the key `assertion` or `toolkit`.

`assertion` is source that gives one of the toolkit's assertions, and `toolkit` names a check of the toolkit.
"""


def as_assertion(check: Check) -> str:
    """Returns source that gives the check as one of the toolkit's assertions, or raises `Untranslatable`."""
    if "assertion" in check:
        return str(check["assertion"])
    return call_of("assertion", f"lambda output, context: {_condition(check)}", negate=check.get("negate"))


def _condition(check: Check) -> str:
    if "toolkit" in check:
        return call_of(check["toolkit"], "output", **check["options"])
    text = "as_text(output)"
    value: Any = check.get("value")
    if check.get("ignore_case"):
        text += ".lower()"
        value = value.lower() if isinstance(value, str) else [item.lower() for item in value]
    match check["method"]:
        case "string_exact_match":
            return f"{text} == {literal(value)}"
        case "contains":
            return f"{literal(value)} in {text}"
        case "contains_any" | "contains_all" as method:
            return f"{method.removeprefix('contains_')}(part in {text} for part in {literal(value)})"
        case "regex":
            return f"bool(regex.search({literal(value)}, {text}, timeout=10))"
        case "is_json" | "json_schema":
            return call_of("is_json", "output", schema=check.get("schema"))
        case "max_latency":
            return f'context["providerResponse"]["latencyMs"] <= {check["seconds"] * 1000:.12g}'
    raise Untranslatable(f"{check['method']} can't be a part of a Python check")


def with_transform(check: Check, transform: str) -> Check:
    """Returns a check of what the transform, which is the source of a function, makes of the output."""
    if check["method"] in ("max_latency", "max_cost"):
        return check
    try:
        assertion = call_of("transformed", transform, as_assertion(check))
    except Untranslatable:
        raise Untranslatable(f"{check['method']} can't grade what a transform gives") from None
    kept: Check = {key: check[key] for key in ("key", "weight") if key in check}
    return {"method": "python", "assertion": assertion, "title": _title(check), **kept}


def weighted(checks: list[Check], threshold: float | None) -> Check:
    """Returns one check that passes if the weighted mean of the checks' scores reaches the threshold."""
    lines = [f"({literal(check.get('weight', 1))}, {as_assertion(check)})," for check in checks]
    if threshold is not None:
        lines.append(f"threshold={literal(threshold)},")
    arguments = "\n".join(lines).replace("\n", "\n    ")
    return {"method": "python", "assertion": f"weighted(\n    {arguments}\n)", "title": "weighted"}


def _title(check: Check) -> str:
    return str(check.get("title") or check.get("toolkit") or check["method"])


def finished(check: Check, reader: ConfigReader) -> Check:
    """Returns the check as a module holds it. One that is Python refers to the import's Python file."""
    if "assertion" in check:
        function = reader.code.reference(f"check {_title(check)}", f"evaluator({check['assertion']})")
    elif "toolkit" in check:
        function = f"{reader.code.module}:{check['toolkit']}"
    else:
        return check
    kept = {key: check[key] for key in ("options", "negate", "weight") if check.get(key) not in (None, {})}
    return {"method": "python", "function": function, "key": check.get("key", _title(check)), **kept}
