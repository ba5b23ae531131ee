"""Reads a suite's `gate`, and notes on each case its slices and whether it is critical."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ai_eval.core.results import CaseRecord
from ai_eval.core.rules import SuiteRules, keys_set_in
from ai_eval.core.settings import GateSettings
from ai_eval.core.slices import SliceName
from ai_eval.core.suite import Case, Suite
from ai_eval.loading.tables import column_key
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.missing import is_missing
from ai_eval.util.secrets import Masker
from ai_eval.util.values import digest, text_of, to_json

_MAX_VALUE_SHOWN = 60


def gates(suite: Suite[Any, Any]) -> bool:
    """Tells whether the suite can decide the verdict. With a table of rules it does, even an empty one."""
    return isinstance(suite.gate, Mapping) or bool(suite.gate)


def rules_of(suite: Suite[Any, Any]) -> SuiteRules | None:
    """Returns the rules of a validated suite, or None if it sets none."""
    if not isinstance(suite.gate, Mapping):
        return None
    try:
        rules = msgspec.convert(to_json(suite.gate), SuiteRules, strict=False)
    except msgspec.ValidationError as error:
        raise EvalError(f"`gate` is not valid: {error}") from None
    return rules if keys_set_in(rules) else None


def with_groups(record: CaseRecord, case: Case[Any, Any], settings: GateSettings, mask: Masker) -> CaseRecord:
    """Returns the record with the case's tags and slices, and with whether it is critical."""
    if not case.tags and not settings.slice_by:
        return record
    slices = [_slice_name(by, value, mask) for by in settings.slice_by for value in _values_of(case, by)]
    tags = _values_of(case, "tags")
    return replace(
        record,
        tags=tuple(map(mask, tags)),
        slices=tuple(dict.fromkeys(slices)),
        critical=any(tag in settings.critical_tags for tag in tags),
    )


def _slice_name(by: str, value: str, mask: Masker) -> SliceName:
    if by == "tags":
        return SliceName(by, mask(value))
    return SliceName(by, digest(value), mask(value)[:_MAX_VALUE_SHOWN])


def _values_of(case: Case[Any, Any], by: str) -> list[str]:
    """Returns what a case has under an entry of `slice_by`. Each item of a list is a value of its own."""
    found: Any
    if by == "tags":
        found = case.tags
    elif by == "expected":
        found = None if callable(case.expected) else case.expected
    else:
        found = _look_up(case.metadata, by.removeprefix("metadata."))
    items = found if isinstance(found, list | tuple | set | frozenset) else [found]
    texts = {text_of(item).strip() for item in items if item is not None and not is_missing(item)}
    return sorted(texts - {""})


def _look_up(metadata: Any, path: str) -> Any:
    """Follows a dotted path. A key that has dots in it, as a column's name may, is found too."""
    while isinstance(metadata, Mapping):
        if (key := _key_for(path, metadata)) is not None:
            return metadata[key]
        first, dot, path = path.partition(".")
        metadata = metadata.get(_key_for(first, metadata)) if dot else None
    return None


def _key_for(name: str, metadata: Mapping[Any, Any]) -> Any:
    """Returns the key of that name, which may be spelled in any way that a dataset's column may."""
    if name in metadata:
        return name
    wanted = column_key(name)
    return next((key for key in metadata if column_key(str(key)) == wanted), None)


def unused_names(
    rules: GateSettings | SuiteRules, cases: Sequence[Case[Any, Any]], table: str
) -> Iterator[Problem]:
    """Yields a problem for each slice key and critical tag that no case has, since it would guard nothing."""
    for by in rules.slice_by or ():
        if not any(_values_of(case, by) for case in cases):
            known = dict.fromkeys(f"metadata.{key}" for case in cases for key in case.metadata or ())
            fix = choose_from(by, known) if known and by not in known and "." in by else "Remove it."
            yield Problem(f"`slice_by` in {table} has '{by}', which no case has", fix=fix)
    if rules.critical_tags:
        tags = dict.fromkeys(tag for case in cases for tag in _values_of(case, "tags"))
        for tag in rules.critical_tags:
            if tag not in tags:
                fix = choose_from(tag, tags) if tags else "Tag a case with it, or remove it."
                yield Problem(f"`critical_tags` in {table} has '{tag}', which no case has", fix=fix)
