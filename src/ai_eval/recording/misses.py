"""Says how a request differs from the nearest recorded one."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from ai_eval.recording.cassette import Call
from ai_eval.trial.recordings import Request
from ai_eval.util.jsonpath import KeyPath, show_path
from ai_eval.util.values import pluralize, quote_briefly, text_of

_MOST_COMPARED, _MOST_SEARCHES, _MOST_SHOWN = 200, 10, 8
_ABSENT = object()


class Misses:
    def __init__(self, calls: Sequence[Call], file: str) -> None:
        self._calls, self._file = calls, file
        self._by_case: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            self._by_case[call.case].append(call)
        self._searches = 0

    def explain(self, request: Request, case: str, attempt: int) -> str:
        if own := self._by_case.get(case):
            return _explain(own, self._file, request, attempt)
        self._searches += 1
        if self._calls and self._searches > _MOST_SEARCHES:
            return f"no recording in {self._file} is of this case. Run with --record."
        return _explain(self._calls, self._file, request, attempt)


def _explain(own: Sequence[Call], file: str, request: Request, attempt: int) -> str:
    if not own:
        return f"{file} has no recording of this suite. Run with --record."
    if same := [call for call in own if call.request == request]:
        if times := sum(call.attempt == attempt for call in same):
            lack = f"it was recorded {pluralize(times, 'time')} in this trial, and is now made once more"
            return f"no recording in {file}: {lack}. Run with --record."
        return f"no recording in {file} of attempt {attempt}. Run with --record --repeats {attempt}."
    candidates = sorted(own, key=lambda call: call.attempt != attempt)[:_MOST_COMPARED]
    nearest = min(candidates, key=lambda call: _distance(call.request, request))
    lines = "\n".join(f"  {line}" for line in differences(nearest.request, request))
    return (
        f"no recording in {file} matches this request. Run with --record.\nAgainst the nearest one:\n{lines}"
    )


def differences(before: Any, after: Any) -> list[str]:
    found = list(_differing(before, after, ()))
    lines = [f"{show_path(path)}: {_contrast(was, now)}" for path, was, now in found[:_MOST_SHOWN]]
    return lines + ([f"and {len(found) - _MOST_SHOWN:,} more"] if len(found) > _MOST_SHOWN else [])


def _differing(before: Any, after: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any, Any]]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        if before != after or type(before) is not type(after):
            yield path, before, after
        return
    for key in {**before, **after}:
        yield from _differing(before.get(key, _ABSENT), after.get(key, _ABSENT), (*path, key))


def _distance(before: Request, after: Request) -> float:
    def unlikeness(was: Any, now: Any) -> float:
        if _ABSENT in (was, now):
            return 1
        return 1.1 - difflib.SequenceMatcher(None, text_of(was)[:2000], text_of(now)[:2000]).quick_ratio()

    return sum(unlikeness(was, now) for _, was, now in _differing(before, after, ()))


def _contrast(was: Any, now: Any) -> str:
    if isinstance(was, str) and isinstance(now, str):
        shared = sum(takewhile(bool, (left == right for left, right in zip(was, now, strict=False))))
        if shared > 30:
            was, now = "…" + was[shared - 30 :], "…" + now[shared - 30 :]
    was, now = ("nothing" if each is _ABSENT else quote_briefly(each, 100) for each in (was, now))
    return f"was {was}, is {now}"
