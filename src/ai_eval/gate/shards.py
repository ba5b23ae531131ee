"""Joins the shards of one run. A shard is the part of its cases that one machine ran, by `--shard I/N`."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run
from ai_eval.trial.transcript_store import repacked
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.ids import new_timestamped_id

# Shards are read from files, so their figures may be absurd.
_MAX_SECONDS = 1e7
_MAX_SHARDS_NAMED = 1000


def join(shards: Sequence[Run]) -> Run:
    """Returns the run that one machine would have had after its first trials. It is not yet assessed."""
    _check_shards(shards)
    first = shards[0]
    started = min(shard.started for shard in shards)
    ended = max(shard.started + timedelta(seconds=min(shard.seconds, _MAX_SECONDS)) for shard in shards)
    parts_by_suite = zip(*(shard.suites for shard in shards), strict=True)
    return replace(
        first,
        id=new_timestamped_id(),
        started=started,
        seconds=(ended - started).total_seconds(),
        selection=replace(first.selection, shard=None),
        private=any(shard.private for shard in shards),
        notes=[],
        shard_baseline=None,
        shards=len(shards),
        suites=[_join_suite(parts) for parts in parts_by_suite],
    )


def check_baseline(shards: Sequence[Run], baseline: Run | None) -> None:
    """Raises unless `baseline` can stand for the one that the shards were given, if they were given one."""
    for shard in shards:
        if shard.shard_baseline is None:
            continue
        # Reused replies are paired with their originals, which only that same baseline holds.
        if baseline is None or (shard.answers == "reuse" and baseline.id != shard.shard_baseline):
            message = f"the shards ran with the baseline {shard.shard_baseline}"
            raise EvalError(Problem(message, fix="Give `merge` the same --baseline."))


def _join_suite(parts: Sequence[SuiteResult]) -> SuiteResult:
    trials = [trial for part in parts for trial in part.trials]
    return replace(
        parts[0],
        cases=sorted((case for part in parts for case in part.cases), key=lambda case: case.index),
        trials=repacked(trials, among=trials),
        replayed={case: attempts for part in parts for case, attempts in part.replayed.items()},
    )


def _identity(shard: Run) -> object:
    """Returns what all shards of one run have in common."""
    suites = []
    for suite in shard.suites:
        thresholds = {(metric.evaluator, metric.threshold) for metric in suite.metrics}
        suites.append((suite.identity, suite.repeats, suite.gate, suite.rules, thresholds))
    selection = replace(shard.selection, shard=None)
    return shard.plan_digest, shard.origin.commit, shard.gate, selection, suites


def _check_shards(shards: Sequence[Run]) -> None:
    """Raises unless these are all the shards of one run, each finished and given once."""
    if not shards:
        raise EvalError("there are no shards to join")
    first_number, total = _number_and_total(shards[0])
    times_given: Counter[int] = Counter()
    for shard in shards:
        number, own_total = _number_and_total(shard)
        if not shard.finished:
            raise EvalError(Problem(f"shard {number}/{own_total} did not finish", fix="Run it again."))
        if own_total != total or not 1 <= number <= total or _identity(shard) != _identity(shards[0]):
            message = f"shard {number}/{own_total} is from another run than shard {first_number}/{total}"
            raise EvalError(Problem(message, fix="Run all shards on one commit, with the same options."))
        times_given[number] += 1
    problems = [
        f"shard {number}/{total} is given {times} times" for number, times in times_given.items() if times > 1
    ]
    for number in range(1, min(total, _MAX_SHARDS_NAMED) + 1):
        if number not in times_given:
            problems.append(f"shard {number}/{total} is missing")
    if problems:
        raise EvalError(*problems)


def _number_and_total(shard: Run) -> tuple[int, int]:
    if not shard.selection.shard:
        raise EvalError(Problem(f"run {shard.id} is not a shard", fix="Make shards with --shard I/N."))
    return shard.selection.shard
