"""Our quick check must give the verdicts of `jsonschema`, or an invalid module could load."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from ai_eval.loading.conformance import conforms

SCHEMAS = Path(__file__).parents[2] / "schema"
NUMBERS = [0, 1, -1, 2, 1.0, 0.5, -0.5, 1000, 1001, 10**30, float("nan"), float("inf")]
TEXTS = ["", "a", "a\n", "app:answer", "5%", "API_KEY", "1a", "https://example.test"]
VALUES = [None, True, False, *NUMBERS, *TEXTS, [], [""], ["a"], [1], {}, {"a": "b"}, {"1a": 1}, {1: "a"}]


def load(name):
    return json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())


def parts_of(schema):
    """Yields the schema and every schema within it."""
    if isinstance(schema, dict):
        yield schema
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        inner += [*schema.get("anyOf", ()), *schema.get("allOf", ())]
        inner += map(schema.get, ("items", "additionalProperties", "propertyNames", "if", "then", "else"))
        for part in inner:
            yield from parts_of(part)


def value_near(schema, definitions, chance):
    """Returns a value that mostly has the schema's shape, so that checks deep within it are reached."""
    if not isinstance(schema, dict) or chance.random() < 0.1:
        return chance.choice(VALUES)
    if "$ref" in schema:
        return value_near(definitions[schema["$ref"].split("/")[-1]], definitions, chance)
    if "anyOf" in schema:
        return value_near(chance.choice(schema["anyOf"]), definitions, chance)
    if "allOf" in schema:
        rule = chance.choice(schema["allOf"])
        options = value_near(rule["then"], definitions, chance)
        method = rule["if"]["properties"]["method"]["const"]
        return options | {"method": method} if isinstance(options, dict) else options
    if "properties" in schema:
        keys = [*schema.get("required", ()), chance.choice(list(schema["properties"]))]
        return {key: value_near(schema["properties"].get(key), definitions, chance) for key in keys}
    if "items" in schema:
        return [value_near(schema["items"], definitions, chance) for _ in range(chance.randrange(3))]
    return chance.choice(schema.get("enum") or schema.get("examples") or VALUES)


def verdicts_agreed_on(schema, definitions, values):
    library = Draft202012Validator({**schema, "$defs": definitions})
    verdicts = Counter()
    for value in values:
        verdict = library.is_valid(value)
        assert conforms(value, schema, definitions) == verdict, (value, schema)
        verdicts[verdict] += 1
    return verdicts


@pytest.mark.slow
@pytest.mark.parametrize("name", ["suite", "config"])
def test_every_part_of_a_schema_agrees_on_edge_values(name):
    schema = load(name)
    verdicts = Counter()
    for part in parts_of(schema):
        bounds = [part[key] for key in ("minimum", "exclusiveMinimum", "maximum") if key in part]
        around_bounds = [bound + step for bound in bounds for step in (-1, 0, 1)]
        verdicts += verdicts_agreed_on(part, schema["$defs"], [*VALUES, *around_bounds])
    assert min(verdicts[True], verdicts[False]) > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "part"), [("suite", ""), ("suite", "case"), ("suite", "evaluator"), ("config", "")]
)
def test_whole_values_get_the_same_verdict(name, part):
    definitions = load(name)["$defs"]
    schema = definitions[part] if part else load(name)
    chance = random.Random(0)
    values = [value_near(schema, definitions, chance) for _ in range(1000)]
    verdicts = verdicts_agreed_on(schema, definitions, values)
    assert min(verdicts[True], verdicts[False]) > 30
