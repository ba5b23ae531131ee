"""Joins the shards of one run."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, new_run_id
from ai_eval.util.errors import EvalError, Problem


def join(shards: Sequence[Run]) -> Run:
    """The run that one machine would have had after its first trials. It is not yet assessed."""
    _check(shards)
    first = shards[0]
    started = min(shard.started for shard in shards)
    ended = max(shard.started + timedelta(seconds=min(shard.seconds, 1e7)) for shard in shards)
    return replace(
        first,
        id=new_run_id(),
        started=started,
        seconds=(ended - started).total_seconds(),
        selection=replace(first.selection, shard=None),
        private=any(shard.private for shard in shards),
        notes=[],
        suites=[_joined(parts) for parts in zip(*(shard.suites for shard in shards), strict=True)],
    )


def _joined(parts: Sequence[SuiteResult]) -> SuiteResult:
    return replace(
        parts[0],
        cases=sorted((case for part in parts for case in part.cases), key=lambda case: case.index),
        trials=[trial for part in parts for trial in part.trials],
        replayed={case: attempts for part in parts for case, attempts in part.replayed.items()},
    )


def _identity(shard: Run) -> object:
    suites = [
        (
            suite.identity,
            suite.repeats,
            suite.gate,
            {(each.by or each.key, each.threshold) for each in suite.metrics},
        )
        for suite in shard.suites
    ]
    selection = replace(shard.selection, shard=None)
    return shard.plan_digest, shard.origin.commit, shard.gate, selection, suites


def _check(shards: Sequence[Run]) -> None:
    places = [shard.selection.shard for shard in shards if shard.selection.shard]
    for shard in shards:
        if not shard.selection.shard:
            raise EvalError(Problem(f"run {shard.id} is not a shard", fix="Make shards with --shard I/N."))
        number, total = shard.selection.shard
        if not shard.finished:
            raise EvalError(Problem(f"shard {number}/{total} did not finish", fix="Run it again."))
        if total != places[0][1] or not 1 <= number <= total or _identity(shard) != _identity(shards[0]):
            message = f"shard {number}/{total} is from another run than shard {places[0][0]}/{places[0][1]}"
            raise EvalError(Problem(message, fix="Run all shards on one commit, with the same options."))
    if not places:
        raise EvalError("there are no shards to join")
    total = places[0][1]
    seen = Counter(number for number, _ in places)
    problems = [
        f"shard {number}/{total} is given {times} times" for number, times in seen.items() if times > 1
    ]
    problems += [f"shard {n}/{total} is missing" for n in range(1, min(total, 1000) + 1) if n not in seen]
    if problems:
        raise EvalError(*problems)
