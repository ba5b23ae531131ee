"""A result record: figures, with what they were measured on, under a digest."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ai_eval.integrity.canonical import canonical, copied
from ai_eval.util.errors import EvalError, choose_from

Record = dict[str, Any]
_REQUIRED = ("suiteId", "caseSetDigest", "subject", "runnerVersion", "metrics")
_HEX = re.compile("[0-9a-f]{64}")


class RecordError(EvalError, ValueError):
    """What was given can't be a record, or is not one."""


def create_record(fields: Mapping[str, Any]) -> Record:
    """A copy of the fields, with their `digest`. Raises `EvalError`, which is also a `ValueError`.

    The fields are `suiteId`, `caseSetDigest`, `subject` (`revision` and `digest`), `runnerVersion`,
    `metrics`, and optionally `timestamp`.
    """
    _check_fields(fields, _REQUIRED)
    digest = digest_of(fields)
    return {**copied(fields), "digest": digest}


def serialize_record(record: Mapping[str, Any]) -> str:
    """The whole record as RFC 8785 JSON. Raises `EvalError` if it is malformed or altered."""
    check_record(record)
    return canonical(record).decode()


def verify_record(value: object) -> bool:
    """Whether it is a well-formed record that matches its digest. That shows integrity, not authorship."""
    try:
        check_record(value)
    except Exception:  # a foreign mapping's own code may raise anything
        return False
    return True


def check_record(value: Any) -> None:
    _check_fields(value, (*_REQUIRED, "digest"))
    _check_digest(value["digest"], "digest")
    if digest_of(value) != value["digest"]:
        raise RecordError("the record does not match its digest")


def digest_of(fields: Mapping[str, Any]) -> str:
    try:
        return hashlib.sha256(canonical({name: fields[name] for name in _REQUIRED})).hexdigest()
    except ValueError as error:
        raise RecordError(f"a record holds only JSON; {error}") from None


def _check_fields(fields: Any, required: tuple[str, ...]) -> None:
    _check_object(fields, "a record", required, ("timestamp",))
    _check_object(fields["subject"], "`subject`", ("revision", "digest"))
    _check_digest(fields["caseSetDigest"], "caseSetDigest")
    _check_digest(fields["subject"]["digest"], "subject.digest")
    texts = {name: fields[name] for name in ("suiteId", "runnerVersion", "timestamp") if name in fields}
    for name, text in {**texts, "subject.revision": fields["subject"]["revision"]}.items():
        if not isinstance(text, str) or not text or re.search("[\ud800-\udfff]", text):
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
    if not isinstance(value, str) or not _HEX.fullmatch(value):
        raise RecordError(f"`{name}` must be 64 lowercase hex digits")
