"""Plans a request, and estimates from its baseline what the run would take."""

from collections.abc import Callable
from typing import NamedTuple

from ai_eval.core.run import Run, check_complete
from ai_eval.gate.estimate import Estimate
from ai_eval.gate.rules import settings_to_judge_by
from ai_eval.planning.selection import shard_of
from ai_eval.report.estimate import estimate_lines
from ai_eval.runner.plan import new_run
from ai_eval.runner.request import RunRequest
from ai_eval.runner.reuse import reuse_mode
from ai_eval.runner.session import Session
from ai_eval.trial.plan import PlannedSuite


class EstimatedPlan(NamedTuple):
    """The suites that a request would run, and the lines that say what that would take."""

    suites: list[PlannedSuite]
    lines: list[str]


def estimate_plan(request: RunRequest, baseline: Run, warn: Callable[[str], None]) -> EstimatedPlan:
    """Plans the request's suites. It needs no key, and calls no model."""
    check_complete(baseline, "the baseline")
    with Session(request, warn, live=False) as session:
        plan = session.plan_request()
    suites = shard_of(plan.suites, *request.shard) if request.shard else plan.suites
    if request.replay:
        return EstimatedPlan(suites, ["A replay makes no model call."])

    run = new_run(plan, request.selection)
    reuse = reuse_mode(request, run, baseline)
    recheck = run.gate.recheck and not request.no_recheck and not request.shard
    old_suites = {suite.identity: suite for suite in baseline.suites}
    estimate = Estimate()
    for suite in run.suites:
        settings = settings_to_judge_by(run, suite, baseline)
        old_suite = old_suites.get(suite.identity)
        estimate.add(
            suite, old_suite, settings, is_reused=reuse.answers_all_of if reuse else None, recheck=recheck
        )
    return EstimatedPlan(suites, list(estimate_lines(estimate, plan.settings, recheck)))
