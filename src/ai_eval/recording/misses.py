"""Says how a request differs from the nearest recorded one."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ai_eval.recording.cassette import Call
from ai_eval.trial.recordings import API, Request, set_aside
from ai_eval.trial.volatile import Outline, volatile_setting
from ai_eval.util.diffs import shared_ends
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import pluralize, quote_briefly, text_of

_MOST_COMPARED = 200
_MOST_SEARCHES = 10  # Each search goes through the whole cassette, for a case that has no recording.
_MOST_SHOWN = 8
_ABSENT = object()


class MissExplainer:
    """Says why one suite's calls in a cassette do not answer a request."""

    def __init__(self, calls: Sequence[Call], file: str, volatile: Sequence[re.Pattern[str]]) -> None:
        self._calls = calls
        self._volatile = volatile
        self._file = file
        self._by_case: dict[str, list[Call]] = defaultdict(list)
        for call in self._calls:
            self._by_case[call.case].append(call)
        self._searches = 0

    def explain(self, request: Request, case: str, attempt: int) -> str:
        request = set_aside(request, self._volatile)
        if calls := self._by_case.get(case):
            return self._explain(calls, request, attempt)
        self._searches += 1
        if self._calls and self._searches > _MOST_SEARCHES:
            return f"no recording in {self._file} is of this case. Run with --record."
        return self._explain(self._calls, request, attempt)

    def _request_of(self, call: Call) -> Request:
        """Returns a call's request as it is compared. It is not kept, as a judge's holds a whole output."""
        return set_aside(call.request, self._volatile)

    def _explain(self, calls: Sequence[Call], request: Request, attempt: int) -> str:
        file = self._file
        if not calls:
            return f"{file} has no recording of this suite. Run with --record."
        if same := [call for call in calls if _is_same(self._request_of(call), request)]:
            if times := sum(call.attempt == attempt for call in same):
                recorded = pluralize(times, "time")
                reason = f"it was recorded {recorded} in this trial, and is now made once more"
                return f"no recording in {file}: {reason}. Run with --record."
            return f"no recording in {file} of attempt {attempt}. Run with --record --repeats {attempt}."
        candidates = sorted(calls, key=lambda call: call.attempt != attempt)[:_MOST_COMPARED]
        nearest = min(map(self._request_of, candidates), key=lambda recorded: _distance(recorded, request))
        return _explain_difference(nearest, request, file)


def _explain_difference(nearest: Request, request: Request, file: str) -> str:
    found = differences(nearest, request) or ["the same keys come in another order"]
    lines = [
        f"no recording in {file} matches this request. Run with --record.",
        "Against the nearest one:",
        *(f"  {line}" for line in found),
    ]
    if texts := Outline.of(request).differences_from(Outline.of(nearest).digests):
        lines.append(f"If that changes on every run, add `{volatile_setting(texts)}` under [recording].")
    elif API in request:
        lines.append("Text that changes on every run can be set aside with `volatile` under [recording].")
    return "\n".join(lines)


def _is_same(recorded: Request, request: Request) -> bool:
    return recorded == request and (API not in request or text_of(recorded) == text_of(request))


def differences(before: Any, after: Any) -> list[str]:
    """Returns a line for each place at which two JSON values differ."""
    found = list(_differing_values(before, after, ()))
    lines = [f"{show_path(path)}: {_describe_change(old, new)}" for path, old, new in found[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"and {len(found) - _MOST_SHOWN:,} more")
    return lines


def _differing_values(before: Any, after: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any, Any]]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        if before != after or type(before) is not type(after):
            yield path, before, after
        return
    for key in {**before, **after}:
        yield from _differing_values(before.get(key, _ABSENT), after.get(key, _ABSENT), (*path, key))


def _distance(before: Request, after: Request) -> float:
    def value_distance(old: Any, new: Any) -> float:
        if _ABSENT in (old, new):
            return 1
        return 1.1 - difflib.SequenceMatcher(None, text_of(old)[:2000], text_of(new)[:2000]).quick_ratio()

    return sum(value_distance(old, new) for _, old, new in _differing_values(before, after, ()))


def _describe_change(old: Any, new: Any) -> str:
    """Quotes both values. Of two texts, most of the start that they share is left out."""
    if isinstance(old, str) and isinstance(new, str):
        shared, _ = shared_ends(old, new)
        if shared > 30:
            old, new = "…" + old[shared - 30 :], "…" + new[shared - 30 :]
    old, new = ("nothing" if value is _ABSENT else quote_briefly(value, 100) for value in (old, new))
    return f"was {old}, is {new}"
