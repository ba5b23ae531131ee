"""Writes schema/ from the code that defines each format. Run it with `make schemas`."""

import inspect
import json
from pathlib import Path

import msgspec

from ai_eval.core.rules import SuiteRules
from ai_eval.core.run import Run
from ai_eval.core.settings import MAX_REPEATS, GateSettings, Reference, Settings, Share
from ai_eval.evaluators.method import GIVEN
from ai_eval.evaluators.registry import METHODS
from ai_eval.replay import Cassette
from ai_eval.subjects.registry import SUBJECT_KINDS
from ai_eval.util.json_schema import TEXT, closed_object, described, list_of
from ai_eval.workdirs.program import Arguments

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
SHARE = msgspec.json.schema(Share)
REFERENCE = msgspec.json.schema(Reference)


EVALUATORS = list_of({"$ref": "#/$defs/evaluator"})
FILES = {"type": "object", "additionalProperties": {"type": "string"}}
COMMON_OPTIONS = {
    "key": described("The metric's name; by default the method's.", TEXT),
    "threshold": described("The mean that the metric needs. In `scoring`, a lower grade counts as 0.", SHARE),
    "weight": described("Its weight in a `scoring` list.", {"type": "number", "minimum": 0, "maximum": 1e6}),
    "gate": described("With false, the metric is reported but decides nothing.", {"type": "boolean"}),
    "negate": described("Pass where the method would fail.", {"type": "boolean"}),
    "each_step": described("Grade the output of every step too, to find the best.", {"type": "boolean"}),
    "extract": described("A regular expression that picks the answer out of the output.", {}),
    "extract_value": described("A regular expression that picks it out of the expected value.", {}),
}


def method_rule(name, description, options, required=()):
    """Returns the rule that says which options an evaluator with this method may have."""
    known = dict.fromkeys(("method", *COMMON_OPTIONS), True)
    return {
        "if": {"properties": {"method": {"const": name}}, "required": ["method"]},
        "then": described(description, closed_object({**known, **options}, required)),
    }


def evaluator_schema():
    """Returns the schema of an entry of `evaluators` or `scoring`, from the methods' signatures."""
    rules = []
    for name, method in METHODS.items():
        parameters = [parameter for parameter in method.parameters.values() if parameter.name not in GIVEN]
        options = {parameter.name: msgspec.json.schema(parameter.annotation) for parameter in parameters}
        required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        rules.append(method_rule(name, inspect.getdoc(method.grade), options, required))
    options = {"function": REFERENCE, "options": described("More arguments for it.", {"type": "object"})}
    rules.append(method_rule("python", "A function of the project's.", options, ["function"]))
    short = {**dict.fromkeys(COMMON_OPTIONS, True), "python": REFERENCE, "options": options["options"]}
    return {
        "type": "object",
        "properties": {"method": {"enum": [*METHODS, "python"]}, **COMMON_OPTIONS},
        "if": {"required": ["python"]},
        "then": described("Short for `method: python` with a `function`.", closed_object(short)),
        "else": {"required": ["method"]},
        "allOf": rules,
    }


def case_schema():
    name = {"type": ["string", "number"], "minLength": 1}
    properties = {
        "id": described("Identifies the case across runs; by default a digest of its input.", name),
        "name": described("What reports call the case.", name),
        "label": described("The same as `name`.", name),
        "input": described("Text, a list of chat messages, or any value.", {}),
        "expected": described("What methods without a `value` compare the output with.", {}),
        "metadata": described("For evaluators, and for placeholders in prompts.", {"type": "object"}),
        "tags": described("For --tag.", {"type": "array", "items": {"type": "string"}}),
        "params": described("These beat the suite's and the matrix's.", {"type": "object"}),
        "scoring": described("Takes the place of the suite's `scoring`.", EVALUATORS),
        "files": described("Texts by path, added to this case's copy of the workdir.", FILES),
    }
    return closed_object(properties, ["input"])


def workdir_schema():
    properties = {
        "path": described(
            "A folder, relative to the module. With `git`, by default the repository's top.", TEXT
        ),
        "git": described("A revision to take it from, in place of the working copy.", TEXT),
        "ignore": described(
            "Names and patterns that are neither copied nor counted as changes.", list_of(TEXT)
        ),
    }
    return {**closed_object(properties), **TEXT, "type": ["string", "object"]}


def control_schema():
    name = {"type": ["string", "number"], "minLength": 1}
    step = closed_object({"output": {}, "tool": TEXT, "args": {}, "result": {}})
    properties = {
        "name": name,
        "expect": described("Whether this work is known to be good, or bad.", {"enum": ["pass", "fail"]}),
        "cases": described("Their ids; by default all.", list_of(name)),
        "metrics": described("Those that must each pass or fail it.", list_of(TEXT)),
        "params": described("For the suite's own subject, or for this one.", {"type": "object"}),
        "task": described("A function in place of the subject.", REFERENCE),
        "command": msgspec.json.schema(Arguments),
        "output": described("An output in place of the subject's.", {}),
        "files": described("Texts by path, written to the workdir.", FILES),
        "steps": list_of(step),
        "retrieved": described("Documents in place of those that it would find.", {"type": "array"}),
    }
    return closed_object(properties, ["name", "expect"])


def conversation_schema():
    properties = {
        "user": described("The model that plays the user whom each case's input describes.", TEXT),
        "max_turns": described("The most messages that the user sends.", {"type": "integer", "minimum": 1}),
        "endpoint": TEXT,
        "defaults": SUBJECT_KINDS["model"].schema()["defaults"],
    }
    schema = {**closed_object(properties, ["user"]), "type": ["boolean", "object"]}
    return described("With true, each case's input is a list of the user's turns.", schema)


def subject_properties():
    """Returns the keys by which a data module gives its subject."""
    return {key: schema for kind in SUBJECT_KINDS.values() for key, schema in kind.schema().items()}


def suite_schema():
    axis = {"type": ["array", "object"], "minItems": 1, "minProperties": 1}
    properties = {
        "$schema": {"type": "string"},
        "name": described("Identifies the suite across runs.", TEXT),
        "description": {"type": "string"},
        **subject_properties(),
        "workdir": described("The folder that each trial gets a fresh copy of.", workdir_schema()),
        "controls": described("Known-good and known-bad work, for --controls.", list_of(control_schema())),
        "cases": list_of({"$ref": "#/$defs/case"}),
        "dataset": described("A file of cases, relative to the module, in place of `cases`.", TEXT),
        "header": described(
            "The names of the columns, for a CSV or TSV dataset that has no header.",
            {**list_of(TEXT), "minItems": 1},
        ),
        "columns": described(
            "The dataset's own name for each of these columns.",
            closed_object(dict.fromkeys(("id", "input", "expected", "label", "tags"), TEXT)),
        ),
        "evaluators": described("Methods for every case, each its own metric.", EVALUATORS),
        "scoring": described("Methods whose weighted mean is the metric `score`.", EVALUATORS),
        "threshold": described("The mean that each metric needs.", SHARE),
        "repeats": described("Trials a case.", {"type": "integer", "minimum": 1, "maximum": MAX_REPEATS}),
        "timeout": described("Seconds a call.", {"type": "number", "exclusiveMinimum": 0, "maximum": 86400}),
        "params": described("For the task, the factory or the prompt.", {"type": "object"}),
        "matrix": described(
            "Params to cross with every case.", {"type": "object", "additionalProperties": axis}
        ),
        "conversation": conversation_schema(),
        "pairwise": described(
            "A judge of which variant's output is better. It decides nothing.",
            closed_object(dict.fromkeys(("rubric", "model", "endpoint"), TEXT), ["rubric"]),
        ),
        "gate": described(
            "With false, the suite is reported but decides nothing. A mapping gives it rules of its own.",
            {"anyOf": [{"type": "boolean"}, suite_rules_schema()]},
        ),
    }
    definitions = {"case": case_schema(), "evaluator": evaluator_schema()}
    return {**DIALECT, "title": "ai-eval module", **closed_object(properties, ["name"]), "$defs": definitions}


def suite_rules_schema():
    """Returns the schema of a suite's `gate` table, whose keys are described as they are in the config."""
    in_config = from_struct(GateSettings, "")["properties"]
    rules = {key: in_config[key] for key in SuiteRules.__struct_fields__}
    for rule in rules.values():
        del rule["default"]  # it is the project's value
    return closed_object(rules)


def from_struct(struct, title):
    """Returns the schema of a msgspec struct, with the struct itself at the top level."""
    definitions = msgspec.json.schema(struct)["$defs"]
    return {**DIALECT, **definitions.pop(struct.__name__), "title": title, "$defs": definitions}


def schemas():
    """Returns every schema, by the name of its file."""
    config = from_struct(Settings, "ai-eval config")
    # These default to the empty text, which stands for "none" and is not a valid reference.
    for key in ("setup", "teardown", "tracing"):
        del config["properties"][key]["default"]
    stored = {"run": from_struct(Run, "ai-eval run"), "cassette": from_struct(Cassette, "ai-eval cassette")}
    return {"suite": suite_schema(), "config": config, **stored}


if __name__ == "__main__":
    for name, schema in schemas().items():
        path = Path(__file__).parent.parent / "schema" / f"{name}.schema.json"
        text = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
