"""Reads a dataset through `ai_eval.run`, as an evaluator gets to see it."""

from pathlib import Path

import pytest

import ai_eval
from ai_eval.util.errors import EvalError


def saved(name, content):
    path = Path(name).absolute()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(name, content, **options):
    """Each case as a dict of its id, input, expected value, label, metadata and line."""
    seen = {}

    def look(input, expected, label, metadata, index):
        seen[index] = {"input": input, "expected": expected, "label": label, "metadata": metadata}
        return True

    suite = ai_eval.Suite("s", saved(name, content), task=lambda _: "", evaluators=[look], **options)
    records = ai_eval.run(suite).suites[0].cases
    assert {record.file for record in records} == {name}
    return [{**seen[record.index], "id": record.id, "line": record.line} for record in records]


def pairs(name, content, **options):
    return [(case["input"], case["expected"]) for case in read(name, content, **options)]


def refusal(name, content, **options):
    with pytest.raises(EvalError) as raised:
        ai_eval.plan(ai_eval.Suite("s", saved(name, content), **{"task": str, "gate": False, **options}))
    return str(raised.value)
