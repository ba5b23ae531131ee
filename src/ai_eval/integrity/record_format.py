"""The format of a result record: figures, what they were measured on, and a digest of both."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ai_eval.integrity.canonical import canonical_json, plain_copy
from ai_eval.util.errors import EvalError, choose_from

ResultRecord = dict[str, Any]
_REQUIRED_FIELDS = ("suiteId", "caseSetDigest", "subject", "runnerVersion", "metrics")
_SHA256_HEX = re.compile("[0-9a-f]{64}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class RecordError(EvalError, ValueError):
    """A value is not a valid record, or a record can't be made from it."""


def create_record(fields: Mapping[str, Any]) -> ResultRecord:
    """Returns a copy of the fields, with their `digest`. Raises an `EvalError` that is also a `ValueError`.

    The fields are `suiteId`, `caseSetDigest`, `subject` (`revision` and `digest`), `runnerVersion`,
    `metrics`, and optionally `timestamp`.
    """
    _check_fields(fields, _REQUIRED_FIELDS)
    digest = record_digest(fields)
    return {**plain_copy(fields), "digest": digest}


def serialize_record(record: Mapping[str, Any]) -> str:
    """Returns the whole record as RFC 8785 JSON. Raises `EvalError` if it is malformed or altered."""
    check_record(record)
    return canonical_json(record).decode()


def verify_record(value: object) -> bool:
    """Returns whether the value is a well-formed record that matches its digest.

    That shows that the record was not altered by accident. It does not show who wrote it.
    """
    try:
        check_record(value)
    except Exception:  # a foreign mapping's own code may raise anything
        return False
    return True


def check_record(value: Any) -> None:
    """Raises `RecordError` unless the value is a well-formed record that matches its digest."""
    _check_fields(value, (*_REQUIRED_FIELDS, "digest"))
    _check_digest(value["digest"], "digest")
    if record_digest(value) != value["digest"]:
        raise RecordError("the record does not match its digest")


def record_digest(fields: Mapping[str, Any]) -> str:
    """Returns the digest of a record's fields. The timestamp is not part of it."""
    try:
        return hashlib.sha256(canonical_json({name: fields[name] for name in _REQUIRED_FIELDS})).hexdigest()
    except ValueError as error:
        raise RecordError(f"a record holds only JSON; {error}") from None


def _check_fields(fields: Any, required: tuple[str, ...]) -> None:
    _check_object(fields, "a record", required, ("timestamp",))
    _check_object(fields["subject"], "`subject`", ("revision", "digest"))
    _check_digest(fields["caseSetDigest"], "caseSetDigest")
    _check_digest(fields["subject"]["digest"], "subject.digest")
    texts = {name: fields[name] for name in ("suiteId", "runnerVersion", "timestamp") if name in fields}
    texts["subject.revision"] = fields["subject"]["revision"]
    for name, text in texts.items():
        if not isinstance(text, str) or not text or _SURROGATE.search(text):
            raise RecordError(f"`{name}` must be text that is not empty")
    if not isinstance(fields["metrics"], Mapping):
        raise RecordError("`metrics` must be an object")


def _check_object(value: Any, what: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> None:
    if not isinstance(value, Mapping):
        raise RecordError(f"{what} must be an object")
    known = required + optional
    for name in value:
        if name not in known:
            raise RecordError(f"{what} takes no `{str(name)[:80]}`. {choose_from(name, known)}")
    for name in required:
        if name not in value:
            raise RecordError(f"{what} needs `{name}`")


def _check_digest(value: Any, name: str) -> None:
    if not isinstance(value, str) or not _SHA256_HEX.fullmatch(value):
        raise RecordError(f"`{name}` must be 64 lowercase hex digits")
