"""Seeded random pull requests: no mix of skips, crashes, renames, deletions, shards and resuming hides a break."""

import random
import threading
from dataclasses import dataclass, replace

import pytest

from ai_eval import Case, Suite, scorer
from ai_eval.core.run import decode_run, encode_run
from ai_eval.report.headline import headline
from ai_eval.report.view import view_of
from ai_eval.report.words import plain
from ai_eval.runner.entry import prepare_run
from ai_eval.runner.observer import Observer
from ai_eval.runner.request import RunRequest

pytestmark = pytest.mark.usefixtures("library")

CASES = 12
BREAKS = ("wrong", "skip", "crash")


@dataclass
class PullRequest:
    behaviour: dict
    """What each case does, by its input. One that is missing was deleted."""
    ids: dict
    old_crash: int | None


def suite_of(pull):
    def task(number):
        behaviour = pull.behaviour[number]
        if behaviour == "crash" or number == pull.old_crash:
            raise KeyError("tier")
        return {"right": 1, "wrong": 0, "skip": None}[behaviour]

    cases = [Case(number, id=pull.ids[number]) for number in pull.behaviour]
    return Suite("s", cases, task=task, evaluators=[scorer("g", lambda output: output)], threshold=0)


def random_pull_request(generator, main):
    behaviour = dict(main.behaviour)
    solid = [number for number in behaviour if number != main.old_crash]
    for number in generator.sample(solid, generator.choice([0, 1, 1, 3])):
        behaviour[number] = generator.choice(BREAKS)
    for number in generator.sample(solid, generator.choice([0, 0, 1, 3])):
        del behaviour[number]
    ids = dict(main.ids)
    match generator.choice(["none", "some", "shuffled"]):
        case "some":
            ids |= {number: f"renamed-{number}" for number in generator.sample(solid, 6)}
        case "shuffled":
            ids = dict(zip(ids, generator.sample(list(ids.values()), CASES), strict=True))
    return PullRequest(behaviour, ids, main.old_crash)


class StopAfter(Observer):
    def __init__(self, trials):
        self.stop = threading.Event()
        self._left = trials

    def finished(self, trials):
        self._left -= len(trials)
        if self._left <= 0:
            self.stop.set()


def complete(request, stop_after=10**6):
    """Returns the run as it would be read from its file, resumed if it was cut off."""
    stopper = StopAfter(stop_after)
    with prepare_run(request) as prepared:
        result = decode_run(encode_run(prepared.complete([stopper], stopper.stop)), "the run")
    if result.finished:
        return result
    assert result.verdict == "error"
    return complete(replace(request, merge=(), resume=result))


def run_in_some_way(generator, request):
    stop_after = generator.choice([2, 14, 10**6])
    shards = generator.choice([1, 2, 3])
    if shards > 1:
        parts = [complete(replace(request, shard=(n + 1, shards)), stop_after) for n in range(shards)]
        request = replace(request, merge=parts)
    return complete(request, stop_after)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_no_break_passes_and_every_case_is_accounted_for(project, seed):
    project.write("ai-eval.toml", "[gate]\nmax_errors = 5\nregression_rate = 0")
    generator = random.Random(seed)
    numbers = range(CASES)
    main = PullRequest(
        dict.fromkeys(numbers, "right"), {n: str(n) for n in numbers}, generator.choice([None, 0])
    )
    baseline = complete(RunRequest(suites=[suite_of(main)], repeats=5, private=generator.random() < 0.3))
    pull = random_pull_request(generator, main)

    request = RunRequest(suites=[suite_of(pull)], baseline=baseline, private=baseline.private)
    result = run_in_some_way(generator, request)

    (suite,) = result.suites
    broken = {pull.ids[number] for number, behaviour in pull.behaviour.items() if behaviour in BREAKS}
    assert result.verdict == ("fail" if broken else "pass")
    assert {found.case for found in suite.findings if found.status in ("broke", "unconfirmed")} == broken

    comparison = suite.comparison
    listed = comparison.gone + comparison.skipped + comparison.errored + comparison.errored_before
    assert suite.metrics[0].change.compared + len(listed) == CASES
    assert len(comparison.gone) == CASES - len(pull.behaviour)
    if left_out := len(comparison.gone) + (main.old_crash is not None):
        words = plain(headline(result))
        assert f"{left_out} case{'s' * (left_out > 1)} could not be compared" in words
    named = sum(group.size for group in view_of(result).groups if "renamed" not in plain(group.title))
    assert named == len(broken) + left_out
