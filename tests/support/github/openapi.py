"""Holds the stand-in's traffic to GitHub's OpenAPI description, so that neither side can drift."""

import json
import re
from functools import cache
from typing import Any

from jsonschema import Draft4Validator

from support.github.stand_in import Exchange
from support.github.tools import OPENAPI

# Any call can get these, so the description leaves them out of most.
_GENERAL_STATUSES = (401, 403, 404)


@cache
def _description() -> dict[str, Any]:
    return json.loads(OPENAPI.read_bytes())


def _resolve(node: dict[str, Any]) -> dict[str, Any]:
    while "$ref" in node:
        path, node = node["$ref"].split("/")[1:], _description()
        for key in path:
            node = node[key]
    return node


def _fits(value: Any, schema: dict[str, Any], at: str) -> list[str]:
    """The stand-in may leave fields out, but each that it sends must be described, with that type."""
    schema = _resolve(schema)
    if value is None:
        return [] if schema.get("nullable") else [f"{at} is never null"]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return min((_fits(value, choice, at) for choice in choices), key=len)
    own_rules = {key: schema[key] for key in ("type", "enum") if key in schema}
    faults = [f"{at}: {error.message}" for error in Draft4Validator(own_rules).iter_errors(value)]
    if isinstance(value, list) and not faults:
        faults = [fault for item in value for fault in _fits(item, schema["items"], f"{at}[]")]
    if isinstance(value, dict) and not faults:
        known = schema.get("properties", {})
        for key, item in value.items():
            faults += _fits(item, known[key], f"{at}.{key}") if key in known else [f"{at}.{key} is unknown"]
    return faults


@cache
def _operation(method: str, path: str) -> dict[str, Any] | None:
    paths = _description()["paths"]
    matching = [
        template
        for template in paths
        if method.lower() in paths[template] and re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), path)
    ]
    return paths[min(matching, key=lambda each: each.count("{"))][method.lower()] if matching else None


def faults_of(exchange: Exchange) -> list[str]:
    operation = _operation(exchange.method, exchange.path)
    if operation is None:
        return [f"{exchange.method} {exchange.path} is not in GitHub's API"]
    faults = []
    parameters = {each["name"]: each for each in map(_resolve, operation.get("parameters", []))}
    for name, text in exchange.query.items():
        if parameters.get(name, {}).get("in") != "query":
            faults.append(f"the parameter {name} is unknown")
            continue
        schema = _resolve(parameters[name]["schema"])
        faults += _fits(int(text) if schema.get("type") == "integer" else text, schema, name)
    if "requestBody" in operation:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        faults += _fits(exchange.body, schema, "request")
        faults += [f"request.{key} is missing" for key in schema["required"] if key not in exchange.body]
    if exchange.headers.get("X-GitHub-Api-Version") != "2022-11-28":
        faults.append("the API version is not given")
    if not exchange.injected:
        described = operation["responses"].get(str(exchange.status))
        if described is None and exchange.status not in _GENERAL_STATUSES:
            faults.append(f"the status {exchange.status} is not described")
        if described and (content := _resolve(described).get("content")):
            faults += _fits(exchange.reply, content["application/json"]["schema"], "reply")
    return [f"{exchange.method} {exchange.path}: {fault}" for fault in faults]
