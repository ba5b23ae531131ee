"""Plans a suite's controls: one variant, with a case for each control on each of its cases."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ai_eval.core.results import Metric
from ai_eval.core.suite import Command, Suite
from ai_eval.fingerprint.code import fingerprint
from ai_eval.loading.code import resolve, user_code
from ai_eval.planning.context import PlanningContext
from ai_eval.planning.variant import RecordedCases, VariantPlanner
from ai_eval.trial.plan import Control, PlannedCase, PlannedSuite
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import EvalError, Problem, Problems, choose_from
from ai_eval.util.values import digest, safe_copy, text_of
from ai_eval.workdirs.tree import check_files

_KNOWN_WORK = ("output", "files", "steps")


def plan_controls(
    suite: Suite[Any, Any],
    point: Mapping[str, Any],
    module: str | None,
    cases: RecordedCases,
    context: PlanningContext,
    problems: Problems,
) -> PlannedSuite | None:
    """`point` is that of the suite's first variant."""
    plans: list[PlannedSuite] = []
    planned: dict[str, list[PlannedCase]] = {}
    for position, control in enumerate(suite.controls or ()):
        place, name = context.locate(suite, "controls", position), context.mask(text_of(control["name"]))
        with problems.gathered(), user_code(context.project, place, "the control can't be loaded"):
            if name in planned:
                raise EvalError(Problem(f"two controls have the name '{name}'", fix="Rename one."))
            own_point = {**point, **control.get("params", {})}
            planner = VariantPlanner(suite, own_point, context, problems, _stand_in(control, suite))
            if plan := planner.plan(None, module, _chosen(control, cases)):
                planned[name] = _as_controls(plan, name, control)
                plans.append(plan)
    if not plans:
        return None
    numbered = enumerate(case for each in planned.values() for case in each)
    metrics: dict[str, Metric] = {metric.key: metric for plan in plans for metric in plan.metrics}
    return dataclasses.replace(
        plans[0],
        variant="controls",
        subject_digest=digest([plan.subject_digest for plan in plans] + [fingerprint(suite.controls)]),
        cases=[dataclasses.replace(case, record=replace(case.record, index=at)) for at, case in numbered],
        metrics=list(metrics.values()),
        pairwise=None,
        workdir=next((plan.workdir for plan in plans if plan.workdir), None),
    )


def _chosen(control: Mapping[str, Any], cases: RecordedCases) -> RecordedCases:
    by_id = {record.id: (case, record) for case, record in cases}
    ids = dict.fromkeys(map(text_of, control.get("cases", by_id)))
    for id in ids.keys() - by_id if cases else ():
        raise EvalError(Problem(f"no case has the id '{id}'", fix=choose_from(id, by_id)))
    return [by_id[id] for id in ids if id in by_id]


def _as_controls(plan: PlannedSuite, name: str, control: Mapping[str, Any]) -> list[PlannedCase]:
    named, keys = tuple(control.get("metrics", ())), [metric.key for metric in plan.metrics]
    if not any(metric.by for metric in plan.metrics):  # a bare function's keys show only as it runs
        for key in set(named) - set(keys):
            raise EvalError(Problem(f"the suite has no metric '{key}'", fix=choose_from(key, keys)))

    def as_control(case: PlannedCase) -> PlannedCase:
        old = case.record
        shown = old.label or (text_of(old.input)[:40] if old.id == old.input_digest else old.id)
        record = replace(old, id=f"{name}/{old.id}", label=f"{name} on {shown}")
        about = Control(control["expect"] == "pass", named, plan.subject, old.id, old.index)
        return dataclasses.replace(case, record=record, control=about)

    return list(map(as_control, plan.cases))


def _stand_in(control: Mapping[str, Any], suite: Suite[Any, Any]) -> Any:
    """What takes the place of the suite's subject. With only `params`, nothing does."""
    known = [key for key in _KNOWN_WORK if key in control]
    given = [key for key in ("task", "command") if key in control] + known[:1]
    if len(given) > 1:
        raise EvalError(Problem(f"`{given[0]}` and `{given[1]}` exclude each other", fix="Keep one."))
    if "task" in control:
        return resolve(control["task"]) if isinstance(control["task"], str) else control["task"]
    if "command" in control:
        return Command(control["command"], suite.task.env if isinstance(suite.task, Command) else None)
    if not known and "params" not in control:
        fix = "Give it an `output`, `files`, a `command`, a `task` or `params`."
        raise EvalError(Problem("the control does not say what its work is", fix=fix))
    return _known_work(control) if known else None


def _known_work(control: Mapping[str, Any]) -> Callable[..., Any]:
    def answer(input: Any, trial: TrialContext) -> Any:
        for step in control.get("steps", ()):
            trial.step(**step)
        return safe_copy(control.get("output", ""))

    def edit(input: Any, trial: TrialContext, workdir: Path) -> Any:
        for path, text in control["files"].items():
            (workdir / path).parent.mkdir(parents=True, exist_ok=True)
            (workdir / path).write_bytes(text.encode())
        return answer(input, trial)

    check_files({}, control.get("files"))
    return edit if "files" in control else answer
