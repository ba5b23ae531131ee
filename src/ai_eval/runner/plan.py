"""The plan of a run, the empty run that follows from it, and checks that an earlier run still fits it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import FORMAT, Run, Selection
from ai_eval.core.settings import Settings
from ai_eval.engine.loops import LoopHost
from ai_eval.engine.originals import Originals
from ai_eval.planning.selection import plan_digest, shard_of
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.ids import new_timestamped_id
from ai_eval.util.secrets import Masker
from ai_eval.util.values import digest


@dataclass(frozen=True)
class RunPlan:
    """The planned suites of a run, with all else that is needed to make their trials."""

    suites: list[PlannedSuite]
    settings: Settings
    mask: Masker
    jobs: int | None
    callbacks: list[Any]
    """The LangChain handlers of the config's `tracing`."""
    host: LoopHost | None
    originals: Originals | None
    archive: Path | None
    """Where to keep the workdirs that trials start from, and to look for those of earlier runs."""
    root: Path
    """The project's folder."""

    @cached_property
    def digest(self) -> str:
        return plan_digest(self.suites)

    @cached_property
    def digest_by_text(self) -> str:
        """The digest as the first release stored it, with each module's whole text in it.

        It is kept, since the file of a dashboard's suite is gone by the time that trials start.
        """
        suites = []
        for suite in self.suites:
            text_digest = ""
            with suppress(OSError, ValueError):
                text_digest = digest((self.root / (suite.module or "")).read_text("latin-1"))
            suites.append(replace(suite, module_digest=text_digest))
        return plan_digest(suites)


def new_run(plan: RunPlan, selection: Selection) -> Run:
    """Returns a run with its cases and metrics, and no trials yet."""
    suites = shard_of(plan.suites, *selection.shard) if selection.shard else plan.suites
    controls = any(suite.cases[0].control for suite in plan.suites if suite.cases)
    run = Run(
        format=FORMAT,
        id=new_timestamped_id(),
        verdict=None,
        started=datetime.now(UTC),
        selection=selection,
        plan_digest=plan.digest,
        gate=plan.settings.gate,
        report=plan.settings.report,
        fail=plan.settings.fail,
        controls=controls,
        prices={model: (price.input, price.output) for model, price in plan.settings.prices.items()},
        suites=[_empty_result(suite, controls) for suite in suites],
    )
    if plan.originals:
        vars(run)["_originals"] = plan.originals
    return run


def _empty_result(suite: PlannedSuite, controls: bool) -> SuiteResult:
    # In a run of controls, a metric is how often its evaluator was right, which it has to be every time.
    metrics = [replace(metric, threshold=1.0 if controls else metric.threshold) for metric in suite.metrics]
    return SuiteResult(
        name=suite.name,
        variant=suite.variant,
        regressed=[],
        metrics=metrics,
        cases=[case.record for case in suite.cases],
        trials=[],
        repeats=suite.repeats,
        rounds=suite.repeats,
        module=suite.module,
        line=suite.line,
        gate=suite.gate,
        rules=suite.rules,
        critical_repeats=suite.critical_repeats,
        subject_digest=suite.subject_digest,
        pairwise=suite.pairwise is not None,
        conversation_digest=suite.user.digest if suite.user else "",
    )


def check_unchanged(run: Run, plan: RunPlan) -> None:
    """Raises `EvalError` unless the plan has the cases, subjects and evaluators that the run had."""
    if plan.digest != run.plan_digest and plan.digest_by_text != run.plan_digest:
        message = f"the suites have changed since run {run.id} made its trials"
        raise EvalError(Problem(message, fix="Use the same code and options, or start a new run."))


def check_same_thresholds(run: Run, plan: RunPlan) -> None:
    """Raises `EvalError` if a threshold has changed, which the plan's digest does not show."""
    for result, planned in zip(run.suites, plan.suites, strict=True):
        metrics = (*result.metrics, *planned.metrics)
        thresholds = {(metric.evaluator, metric.threshold) for metric in metrics}
        if len(thresholds) > len(planned.metrics):
            message = f"a threshold of '{result.title}' is not what it was in run {run.id}"
            raise EvalError(Problem(message, fix="Use the same options, or start a new run."))
