import copy
import hashlib
import json
import math

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st
from support.exports import command

from ai_eval import EvalError
from ai_eval.integrity.canonical import parse_json
from ai_eval.records import create_record, precision_recall, serialize_record, verify_record

VECTOR = {
    "suiteId": "baseline",
    "caseSetDigest": "a" * 64,
    "subject": {"revision": "revision-1", "digest": "b" * 64},
    "runnerVersion": "1",
    "metrics": {"measured": 2, "unavailable": 1, "invalid": 0, "precision": 0.75, "recall": 0.6},
}
DIGEST = "7bd0a57237aa1697be58beaae041f94a72861b17ab1c87be772cfc4fa1eecdf7"
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(1 - 2**53, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
)


def test_the_vector_with_any_timestamp():
    assert create_record(VECTOR) == {**VECTOR, "digest": DIGEST}
    stamped = create_record({**VECTOR, "timestamp": "2026-01-01T00:00:00Z"})
    assert stamped["digest"] == DIGEST
    assert json.loads(serialize_record(stamped)) == stamped
    assert verify_record({**stamped, "timestamp": "2030-01-01T00:00:00Z"})


@pytest.mark.slow
@given(JSON)
def test_the_digest_is_that_of_the_reference_and_survives_a_file(value):
    fields = {**VECTOR, "metrics": {"value": value, "\U0001f600": 1e20, "\uff21": 2.0**60}}
    record = create_record(fields)
    assert record["digest"] == hashlib.sha256(rfc8785.dumps(fields)).hexdigest()
    assert serialize_record(record).encode() == rfc8785.dumps(record)
    assert verify_record(json.loads(serialize_record(record)))


def test_creation_copies_and_takes_a_shared_value_for_no_cycle():
    shared = [{"n": 1}]
    fields = {**copy.deepcopy(VECTOR), "metrics": {"a": shared, "b": (shared,)}}
    record = create_record(fields)
    shared[0]["n"] = 2
    fields["subject"]["revision"] = "other"
    assert record["metrics"] == {"a": [{"n": 1}], "b": [[{"n": 1}]]}
    assert verify_record(record)


@pytest.mark.slow
def test_depth_meets_no_limit(library, tmp_path, capsys):
    nested = {"leaf": 1}
    for _ in range(8_000):
        nested = {"in": [nested]}
    text = serialize_record(create_record({**VECTOR, "metrics": nested}))
    (tmp_path / "deep.json").write_text(text)
    assert command(capsys, "verify", "deep.json")[0] == 0
    (tmp_path / "deep.json").write_text(text.replace('"leaf":1', '"leaf":2'))
    assert command(capsys, "verify", "deep.json")[0] == 1


def cycle():
    metrics = {"a": []}
    metrics["a"].append(metrics)
    return metrics


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"suiteId": ""}, "`suiteId` must be text"),
        ({"runnerVersion": 1}, "`runnerVersion` must be text"),
        ({"timestamp": None}, "`timestamp` must be text"),
        ({"timestamp": "\ud800"}, "`timestamp` must be text"),
        ({"caseSetDigest": "A" * 64}, "64 lowercase hex"),
        ({"caseSetDigest": "a" * 64 + "\n"}, "64 lowercase hex"),
        ({"subject": {"revision": "", "digest": "b" * 64}}, "`subject.revision`"),
        ({"subject": {"revision": "r", "digest": "b" * 63}}, "`subject.digest`"),
        ({"subject": {"revision": "r"}}, "needs `digest`"),
        ({"suiteid": "x"}, "Did you mean 'suiteId'"),
        ({"metrics": []}, "`metrics` must be an object"),
        ({"metrics": {"a": [0, {"b": math.nan}]}}, "metrics.a.1.b: nan"),
        ({"metrics": {"a": -math.inf}}, "metrics.a: -inf"),
        ({"metrics": {"a": 2**53 + 1}}, "metrics.a"),
        ({"metrics": {"a": 10**5000}}, "metrics.a"),
        ({"metrics": {"a": {1: 2}}}, "metrics.a: its keys must be strings"),
        ({"metrics": {"a": {3}}}, "metrics.a: unsupported type"),
        ({"metrics": {"a": "\ud800"}}, "metrics.a"),
        ({"metrics": cycle()}, "metrics.a.0: it contains itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_malformed_is_refused_and_does_not_verify(change, words):
    with pytest.raises(EvalError, match=words):
        create_record({**VECTOR, **change})
    assert verify_record({**VECTOR, **change, "digest": DIGEST}) is False


@pytest.mark.parametrize(
    "change",
    [
        {"suiteId": "other"},
        {"caseSetDigest": "c" * 64},
        {"subject": {"revision": "revision-2", "digest": "b" * 64}},
        {"runnerVersion": "2"},
        {"metrics": {**VECTOR["metrics"], "unavailable": True}},
        {"digest": DIGEST.upper()},
    ],
)
def test_an_altered_record_neither_verifies_nor_serializes(change):
    altered = {**create_record(VECTOR), **change}
    assert verify_record(altered) is False
    with pytest.raises(ValueError, match="digest"):
        serialize_record(altered)


@given(JSON)
@pytest.mark.slow
def test_verify_never_raises(value):
    class Broken(dict):
        def __iter__(self):
            raise RuntimeError

    for each in (value, {**VECTOR, "digest": value}, VECTOR, Broken(), object()):
        assert verify_record(each) is False


@given(JSON, st.sampled_from([None, 1]), st.integers(0, 200), st.sampled_from(["", *',:"[]{} 1']))
def test_the_reader_agrees_with_python_on_good_and_damaged_text(value, indent, at, stray):
    def reading(read, text):
        try:
            return json.dumps(read(text))
        except ValueError as error:
            return "repeated" if "repeated" in str(error) else "refused"

    text = json.dumps(value, indent=indent)
    at %= len(text)
    for each in (text, text[:at] + stray + text[at:], text[:at] + stray + text[at + 1 :]):
        assert reading(parse_json, each) in ("repeated", reading(json.loads, each))


@pytest.mark.parametrize(
    ("edit", "code", "words"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), 0, f"baseline is intact (digest {DIGEST})"),
        (lambda text: text.replace("0.75", "7.5e-1").replace(": 2,", ": 2.0,"), 0, "intact"),
        (lambda text: text.replace("0.75", "0.95"), 1, "does not match its digest"),
        (lambda text: text.replace("0.75", "NaN"), 2, "not a record"),
        (lambda text: "[]", 2, "not a record"),
        (lambda text: text.replace('"recall"', '"recall": 1, "recall"'), 2, "A key is repeated: line 14"),
        (lambda text: text[:-5], 2, "not a record"),
        (lambda text: '{"cases": []}', 2, "neither"),
        (lambda text: text.replace('"digest": "7', '"sum": "7'), 1, "takes no `sum`"),
        (lambda text: "", 2, "not a record"),
    ],
)
def test_a_record_in_a_file(library, tmp_path, capsys, edit, code, words):
    (tmp_path / "record.json").write_bytes(edit(json.dumps(create_record(VECTOR), indent=2)).encode())
    exit_code, told = command(capsys, "verify", "record.json")
    assert (exit_code, words in told) == (code, True), told


def test_precision_and_recall():
    result = precision_recall(3, 1, 2)
    assert (result.precision, result.recall) == (0.75, 0.6)
    assert precision_recall(0, 0, 0) == precision_recall(0, 0, 4) == precision_recall(0, 4, 0) == (0, 0)
    for bad in (-1, 1.0, True, "1", None):
        with pytest.raises(ValueError, match="`fn` must be a whole number"):
            precision_recall(1, 1, bad)
