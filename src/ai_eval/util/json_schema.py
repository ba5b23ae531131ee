"""Building blocks for the parts of the JSON Schemas that are written by hand."""

from collections.abc import Collection, Mapping
from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string", "minLength": 1}


def described(description: str, schema: Schema) -> Schema:
    """Returns the schema with a description, which editors show."""
    return {"description": description, **schema}


def closed_object(properties: Mapping[str, Any], required: Collection[str] = ()) -> Schema:
    """Returns the schema of an object that may have no other properties than these."""
    schema: Schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(required)
    schema["additionalProperties"] = False
    return schema


def list_of(items: Schema) -> Schema:
    """Returns the schema of a list with at least one item."""
    return {"type": "array", "minItems": 1, "items": items}
