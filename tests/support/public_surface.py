"""Lists what programs can depend on: library names, commands, routes, Action inputs and config keys.

Run it in a release's checkout to write that release's list:

    python tests/support/public_surface.py . > tests/samples/public-surface-N.json
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import sys
import typing
from contextlib import suppress
from pathlib import Path
from unittest import mock

import yaml
from fastapi.openapi.utils import get_openapi

from ai_eval import EvalError
from ai_eval.cli import main as cli
from ai_eval.replay import TimeTravel, create
from ai_eval.server import api, pages

PUBLIC_MODULES = ["ai_eval", "ai_eval.evaluators", "ai_eval.replay", "ai_eval.records", "ai_eval.snapshots"]
RETURN_OUR_CLASSES = [
    "ai_eval.chat",
    "ai_eval.command",
    "ai_eval.http",
    "ai_eval.summarize",
    "ai_eval.records.precision_recall",
]


def library_surface():
    """Returns the exported names, and the attributes of the classes that they are or return."""
    surface = {}
    classes = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            path = f"{module.__name__}.{name}"
            surface[path] = parameters_of(value)
            if inspect.isclass(value):
                classes[path] = value
            elif inspect.isfunction(value) and path in RETURN_OUR_CLASSES:
                classes[f"{path}()"] = classes_in(inspect.signature(value).return_annotation)[0]
    for path, cls in classes.items():
        surface |= attributes_of(path, cls, set(classes.values()))
    surface["ai_eval.TrialContext"] = []  # users are handed one, and never construct it
    for path, instance in {
        "ai_eval.EvalError": EvalError(),
        "ai_eval.replay.TimeTravel": TimeTravel(create()),
    }.items():
        surface |= {f"{path}.{name}": [] for name in vars(instance) if not name.startswith("_")}
    return surface


def attributes_of(path, cls, listed):
    """Returns a class's public attributes, and those of our unlisted classes that its fields hold."""
    names = {
        name for name in dir(cls) if not hasattr(Exception if issubclass(cls, Exception) else tuple, name)
    }
    fields = typing.get_type_hints(cls) if has_fields(cls) else {}
    surface = {}
    for name in sorted(names | set(fields)):
        if name.startswith("_"):
            continue
        value = getattr(cls, name, None)
        surface[f"{path}.{name}"] = parameters_of(value) if inspect.isroutine(value) else []
        for inner in classes_in(fields.get(name)):
            if inner not in listed and has_fields(inner):
                surface |= attributes_of(f"{path}.{name}", inner, listed | {inner})
    return surface


def has_fields(cls):
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__struct_fields__") or hasattr(cls, "_fields")


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("ai_eval"):
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in classes_in(argument)]


def parameters_of(function):
    """Returns each parameter as "0:name" if it has a position, with "=" after it if it is optional."""
    parameters = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name.startswith("_"):
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            parameters.append("*=")
        elif parameter.kind is parameter.VAR_KEYWORD:
            parameters.append("**=")
        else:
            prefix = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}:"
            suffix = "" if parameter.default is parameter.empty else "="
            parameters.append(prefix + parameter.name + suffix)
    return parameters


def parser_of(command):
    """Returns the parser that would print a command's help."""
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        with suppress(SystemExit):
            cli.main([command, "--help"])
        return print_help.call_args.args[0]


def command_surface():
    """Returns each command, and each flag and positional argument with its choices."""
    surface = {}
    for command in cli.COMMANDS:
        surface[f"ai-eval {command}"] = []
        position = 0
        for action in parser_of(command)._actions:
            names = action.option_strings
            if not names:
                position += 1
                names = [f"argument {position}"]
            for name in names:
                surface[f"ai-eval {command} {name}"] = [f"{choice}=" for choice in action.choices or ()]
    return surface


def action_surface(repository):
    """Returns the Action's inputs and outputs, and the pre-commit hooks."""
    action = yaml.safe_load((repository / "action.yml").read_bytes())
    hooks = yaml.safe_load((repository / ".pre-commit-hooks.yaml").read_bytes())
    return {
        "action inputs": [
            name if spec.get("required") else f"{name}=" for name, spec in action["inputs"].items()
        ],
        "action outputs": [f"{name}=" for name in action["outputs"]],
        "pre-commit hooks": [f"{hook['id']}=" for hook in hooks],
    }


def schema_surface(repository):
    """Returns the keys of the config and of a data module, and the options of each built-in method."""
    surface = {}
    for name in ("config", "suite"):
        schema = json.loads((repository / f"schema/{name}.schema.json").read_bytes())
        surface[f"{name} keys"] = [f"{key}=" for key in sorted(set(json_fields(schema, schema["$defs"])))]
    for rule in schema["$defs"]["evaluator"]["allOf"]:
        method = rule["if"]["properties"]["method"]["const"]
        required = rule["then"].get("required", ())
        surface[f"method {method}"] = [
            key if key in required else f"{key}=" for key in rule["then"]["properties"]
        ]
    return surface


def route_surface():
    """Returns the dashboard's routes, with the parameters and JSON fields of those in its API."""
    surface = {
        f"{method} {route.path}": [] for route in pages.router.routes for method in sorted(route.methods)
    }
    document = get_openapi(title="ai-eval", version="0", routes=api.router.routes)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            surface[route] = [
                parameter["name"] if parameter["required"] else f"{parameter['name']}="
                for parameter in operation.get("parameters", ())
            ]
            bodies = {"request": operation.get("requestBody", {}), **operation["responses"]}
            for name, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                if fields := sorted(set(json_fields(schema, document["components"]["schemas"]))):
                    surface[f"{route} {name}"] = [f"{field}=" for field in fields]
    return surface


def json_fields(schema, definitions, prefix=""):
    """Yields the dotted path of each field in a JSON Schema."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        schema = definitions.get(schema["$ref"].rpartition("/")[2], {})
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from json_fields(inner, definitions, f"{prefix}{name}.")
    for inner in [schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())]:
        yield from json_fields(inner, definitions, prefix)


def public_surface(repository):
    """Returns each public name with its members. A member ends in "=" unless a caller has to give it."""
    surface = library_surface() | command_surface() | route_surface()
    surface |= action_surface(repository) | schema_surface(repository)
    return {name: " ".join(members) for name, members in surface.items()}


def breaks(released, current):
    """Yields each way in which a program written against `released` could fail with `current`."""
    for name in released:
        if name not in current:
            yield f"{name} is gone"
            continue
        before, now = released[name].split(), current[name].split()
        for member in before:
            accepted = {member, f"{member}="}
            if accepted.isdisjoint(now) and accepted.isdisjoint(map(without_position, now)):
                yield f"{name} no longer takes {member}"
        known = {without_position(member).rstrip("=") for member in before}
        for member in now:
            if not member.endswith("=") and without_position(member) not in known:
                yield f"{name} now needs {member}"


def without_position(member):
    return member.rpartition(":")[2]


if __name__ == "__main__":
    print(json.dumps(public_surface(Path(sys.argv[1])), indent=2))
