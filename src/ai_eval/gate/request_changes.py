"""Compares a suite's requests with the baseline's, to say why cases got worse or dearer. It gates nothing."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import zip_longest

from ai_eval.core.findings import GOT_WORSE
from ai_eval.core.requests import Parting, RequestChange, RequestComparison
from ai_eval.core.results import CaseRecord, SuiteResult
from ai_eval.core.run import Run
from ai_eval.core.trial import Step, Trial, group_by_case
from ai_eval.gate.baseline import BaselineSuites
from ai_eval.gate.request_diff import Hunk, changed_lines, diff_text, find_hunks
from ai_eval.trial.transcript import Transcript, read_transcript
from ai_eval.trial.transcript_store import TranscriptReader
from ai_eval.trial.volatile import UNKNOWN_TEXT
from ai_eval.util.images import without_base64
from ai_eval.util.values import text_of

_MAX_CHANGES = 4
_MAX_BASELINE_TRANSCRIPTS = 5


def note_request_changes(run: Run, baseline: BaselineSuites) -> None:
    """Gives each suite of an assessed run the comparison of its requests, if the run keeps them."""
    for suite in run.suites:
        suite.request_comparison = None
        if run.report.requests and not run.private and (before := baseline.counterpart(suite)):
            suite.request_comparison = RequestComparer(before.stored.suite, suite).compare()


def worse_cases(suite: SuiteResult) -> dict[str, str]:
    """Returns the cases that broke, seem to have, or carry a fall, each with the key of that metric."""
    worse: dict[str, str] = {}
    for finding in suite.findings:
        if finding.status in GOT_WORSE:
            worse.setdefault(finding.case, finding.metric)
    fall_carried_by = suite.comparison.fall_carried_by if suite.comparison else {}
    for key, case_ids in fall_carried_by.items():
        for case_id in case_ids:
            worse.setdefault(case_id, key)
    return worse


def risen_cases(suite: SuiteResult) -> list[str]:
    """Returns the cases whose cost or latency rose most, where that is not known to be drift."""
    return [rise.case for expense in suite.expenses if not expense.drifted for rise in expense.largest_rises]


class _Side:
    """One run's trials of a suite, by case, and their transcripts."""

    def __init__(self, suite: SuiteResult) -> None:
        self._reader = TranscriptReader(suite.trials)
        self.has_requests = any(trial.requests for trial in suite.trials)
        self.trials = group_by_case(suite.trials)

    def transcript(self, trial: Trial) -> Transcript | None:
        return read_transcript(self._reader.read(trial.requests))

    def worst_first(self, case_id: str, key: str) -> list[Trial]:
        def grade(trial: Trial) -> float:
            found = trial.grade(key)
            return found.grade - found.flagged if found and found.grade is not None else 0.0

        return sorted(self.trials[case_id], key=grade)

    def has_requests_for(self, case_id: str) -> bool:
        return any(trial.requests for trial in self.trials[case_id])

    def is_all_seen(self, case_id: str) -> bool:
        """Returns whether each of the case's trials has requests, with no sign of any that are missing."""
        trials = self.trials[case_id]
        if not trials or any(trial.unseen for trial in trials):
            return False
        transcripts = map(self.transcript, {trial.requests: trial for trial in trials}.values())
        return all(transcript and not transcript.incomplete for transcript in transcripts)


class RequestComparer:
    """Compares the cases of one suite that have the same input in both runs."""

    def __init__(self, before: SuiteResult, suite: SuiteResult) -> None:
        self._before = _Side(before)
        self._now = _Side(suite)
        self._worse = worse_cases(suite)
        self._to_explain = dict.fromkeys([*self._worse, *risen_cases(suite)])
        self._broken = set(suite.regressed)
        self._case_count = len(suite.cases)
        inputs = {case.id: case.input_digest for case in before.cases}
        self._cases = {case.id: case for case in suite.cases if inputs.get(case.id) == case.input_digest}
        self._had_calls = any(trial.usage for trial in before.trials)

    def compare(self) -> RequestComparison | None:
        result = RequestComparison(partings=dict(self._partings()))
        if not self._before.has_requests:
            result.baseline_lacks = self._now.has_requests and self._had_calls
            return None if result == RequestComparison() else result
        result.compared = sum(
            self._before.has_requests_for(id) and self._now.has_requests_for(id) for id in self._cases
        )
        result.all_same = len(self._cases) == self._case_count and all(map(self._is_same, self._cases))
        if self._to_explain:
            self._explain(result)
        result.varying = self._varying_lines()
        return result

    def diff_of(self, case_id: str, metric: str) -> str | None:
        """Returns how any one case's requests differ: "" if they are the same, and None if that is unknown.

        Of several trials, that which did worst on `metric` is shown.
        """
        if case_id not in self._cases:
            return None
        if hunks := self._hunks(self._cases[case_id], metric):
            return diff_text(hunks)
        return "" if self._is_same(case_id) else None

    def _varying_lines(self) -> list[str]:
        """Compares two of the baseline's own trials of a case that missed, so that no edit is shown."""
        for case in self._cases.values():
            if not any(UNKNOWN_TEXT in trial.volatile for trial in self._now.trials[case.id]):
                continue
            match [self._before.transcript(trial) for trial in self._before.trials[case.id][:2]]:
                case [Transcript() as first, Transcript() as second]:
                    lines = [line for hunk in find_hunks(first, second, case.input) for line in hunk.lines]
                    removed = [line[2:] for line in lines if line.startswith("- ")]
                    added = [line[2:] for line in lines if line.startswith("+ ")]
                    return removed[:1] + added[:1]
        return []

    def _is_same(self, case_id: str) -> bool:
        """Returns whether each trial is known to have asked just what one of the baseline's did."""
        known = {trial.requests for trial in self._before.trials[case_id]}
        trials = self._now.trials[case_id]
        return all(trial.requests in known for trial in trials) and self._is_all_seen(case_id)

    def _is_all_seen(self, case_id: str) -> bool:
        return self._before.is_all_seen(case_id) and self._now.is_all_seen(case_id)

    def _explain(self, result: RequestComparison) -> None:
        """Fills in the changes, and what is known of each worse case that has none."""
        cases_by_key: dict[Hashable, list[str]] = defaultdict(list)
        hunks_by_case: dict[str, list[Hunk]] = {}
        for case_id in filter(self._cases.__contains__, self._to_explain):
            if hunks := self._hunks(self._cases[case_id], self._worse.get(case_id, "")):
                hunks_by_case[case_id] = hunks
            elif case_id not in self._worse:
                continue
            elif not self._is_all_seen(case_id):
                result.unknown.append(case_id)
            else:
                (result.same if self._is_same(case_id) else result.same_until_reply).append(case_id)
            for hunk in hunks:
                cases_by_key[hunk.key].append(case_id)
        for case in self._cases.values():
            if cases_by_key and case.id not in self._to_explain:
                for hunk in self._hunks(case, ""):
                    if hunk.key in cases_by_key:
                        cases_by_key[hunk.key].append(case.id)

        keys_by_cases: dict[tuple[str, ...], set[Hashable]] = defaultdict(set)
        for key, case_ids in cases_by_key.items():
            keys_by_cases[tuple(case_ids)].add(key)
        ranked = sorted(keys_by_cases, key=lambda ids: (-sum(id in self._worse for id in ids), len(ids)))
        shown_keys: set[Hashable] = set()
        for sharing in ranked[:_MAX_CHANGES]:
            keys = keys_by_cases[sharing]
            shown_keys |= keys
            diff = diff_text(hunk for hunk in hunks_by_case[sharing[0]] if hunk.key in keys)
            worse = [case_id for case_id in sharing if case_id in self._worse]
            broke = len(self._broken.intersection(worse))
            result.changes.append(RequestChange(diff, sharing[0], len(sharing), broke, len(worse) - broke))
        for case_id, hunks in hunks_by_case.items():
            diff = diff_text(hunk for hunk in hunks if hunk.key not in shown_keys)
            if diff and case_id in self._worse:
                result.other_changes[case_id] = diff

    def _hunks(self, case: CaseRecord, key: str) -> list[Hunk]:
        """Compares the worst trial that asked something new with the baseline's that is most like it."""
        best_first = reversed(self._before.worst_first(case.id, key))
        old_trials = {trial.requests: trial for trial in best_first if trial.requests}
        new_trials = [trial for trial in self._now.worst_first(case.id, key) if trial.requests]
        trial = next((trial for trial in new_trials if trial.requests not in old_trials), None)
        now = self._now.transcript(trial) if trial else None
        if now is None:
            return []
        candidates = map(self._before.transcript, list(old_trials.values())[:_MAX_BASELINE_TRANSCRIPTS])
        return min((find_hunks(old, now, case.input) for old in candidates if old), key=len, default=[])

    def _partings(self) -> Iterator[tuple[str, Parting]]:
        for case_id, key in self._worse.items():
            old_trials = self._before.worst_first(case_id, key)
            new_trials = self._now.worst_first(case_id, key)
            if old_trials and new_trials and (parting := _parting(old_trials[-1], new_trials[0])):
                yield case_id, parting


def _parting(before: Trial, now: Trial) -> Parting | None:
    """Returns the first step that differs in its tool call, or else in what the subject said."""
    steps = (*before.steps, *now.steps)
    if not before.steps or not (any(step.tool for step in steps) or len(steps) > 2):
        return None  # There is no path to compare, or its one step is the output.
    pairs = list(enumerate(zip_longest(before.steps, now.steps), 1))
    # A model words its remarks anew each time, so these count only if the tool calls are all the same.
    other_calls = [(number, pair) for number, pair in pairs if _call_of(pair[0]) != _call_of(pair[1])]
    for number, (old, new) in other_calls or pairs:
        if old != new:
            return Parting(now.attempt, number, "\n".join(changed_lines(_step_lines(old), _step_lines(new))))
    return None


def _call_of(step: Step | None) -> object:
    return (step.tool, step.args, step.result) if step and step.tool else None


def _step_lines(step: Step | None) -> list[str]:
    if step is None:
        return ["(no further step)"]
    lines = []
    if step.tool:
        lines.append(f"{step.tool}({'' if step.args is None else text_of(without_base64(step.args))})")
    for verb, value in (("returned", step.result), ("said", step.output)):
        if value is not None:
            lines.append(f"{verb} {text_of(without_base64(value))}")
    return lines
