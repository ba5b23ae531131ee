"""Plans a suite's controls: work that is known to be good or bad, which tests the suite's evaluators.

All the controls of a suite form one variant, with one case for each pair of a control and a case it covers.
"""

from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ai_eval.core.findings import Metric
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

_KNOWN_WORK_KEYS = ("output", "files", "steps", "retrieved")
"""The keys by which a control spells out its work, so that nothing has to be run to get it."""


def plan_controls(
    suite: Suite[Any, Any],
    point: Mapping[str, Any],
    module: str | None,
    cases: RecordedCases,
    context: PlanningContext,
    problems: Problems,
) -> PlannedSuite | None:
    """Returns the variant "controls", or None if no control could be planned.

    `point` is the place in the matrix of the suite's first variant.
    """
    plans: list[PlannedSuite] = []
    cases_by_control: dict[str, list[PlannedCase]] = {}
    for position, control in enumerate(suite.controls or ()):
        place = context.locate(suite, "controls", position)
        name = context.mask(text_of(control["name"]))
        with problems.gathered(), user_code(context.project, place, "the control can't be loaded"):
            if name in cases_by_control:
                raise EvalError(Problem(f"two controls have the name '{name}'", fix="Rename one."))
            control_point = {**point, **control.get("params", {})}
            planner = VariantPlanner(suite, control_point, context, problems, _stand_in(control, suite))
            if plan := planner.plan(None, module, _covered_cases(control, cases)):
                cases_by_control[name] = _control_cases(plan, name, control)
                plans.append(plan)
    if not plans:
        return None
    renumbered_cases = [
        replace(case, record=replace(case.record, index=index))
        for index, case in enumerate(chain.from_iterable(cases_by_control.values()))
    ]
    metrics: dict[str, Metric] = {metric.key: metric for plan in plans for metric in plan.metrics}
    return replace(
        plans[0],
        variant="controls",
        subject_digest=digest([plan.subject_digest for plan in plans] + [fingerprint(suite.controls)]),
        cases=renumbered_cases,
        metrics=list(metrics.values()),
        pairwise=None,
        workdir=next((plan.workdir for plan in plans if plan.workdir), None),
    )


def _covered_cases(control: Mapping[str, Any], cases: RecordedCases) -> RecordedCases:
    """Returns the cases that the control names, or all of them if it names none."""
    if not cases:  # The dataset could not be loaded, which is reported already.
        return []
    cases_by_id = {record.id: (case, record) for case, record in cases}
    ids = dict.fromkeys(map(text_of, control.get("cases", cases_by_id)))
    for id in ids:
        if id not in cases_by_id:
            raise EvalError(Problem(f"no case has the id '{id}'", fix=choose_from(id, cases_by_id)))
    return [cases_by_id[id] for id in ids]


def _control_cases(plan: PlannedSuite, name: str, control: Mapping[str, Any]) -> list[PlannedCase]:
    """Returns the plan's cases, each renamed after the control and marked with what it expects."""
    control_metrics = tuple(control.get("metrics", ()))
    # A bare function chooses its keys as it runs, so with one of those the names can't be checked here.
    if not any(metric.by for metric in plan.metrics):
        suite_metrics = [metric.key for metric in plan.metrics]
        for key in control_metrics:
            if key not in suite_metrics:
                fix = choose_from(key, suite_metrics)
                raise EvalError(Problem(f"the suite has no metric '{key}'", fix=fix))

    def control_case(case: PlannedCase) -> PlannedCase:
        original = case.record
        has_own_id = original.id != original.input_digest
        case_name = original.id if has_own_id else text_of(original.input)[:40]
        record = replace(
            original, id=f"{name}/{original.id}", label=f"{name} on {original.label or case_name}"
        )
        expectation = Control(
            good=control["expect"] == "pass",
            metrics=control_metrics,
            subject=plan.subject,
            case=original.id,
            index=original.index,
        )
        return replace(case, record=record, control=expectation)

    return [control_case(case) for case in plan.cases]


def _stand_in(control: Mapping[str, Any], suite: Suite[Any, Any]) -> Any:
    """Returns the task to run in place of the suite's subject, or None if the control only sets `params`."""
    known_work_keys = [key for key in _KNOWN_WORK_KEYS if key in control]
    # The keys of known work go together, so they count as one choice.
    choices = [key for key in ("task", "command") if key in control] + known_work_keys[:1]
    if len(choices) > 1:
        raise EvalError(Problem(f"`{choices[0]}` and `{choices[1]}` exclude each other", fix="Keep one."))
    if "task" in control:
        return resolve(control["task"]) if isinstance(control["task"], str) else control["task"]
    if "command" in control:
        return Command(control["command"], suite.task.env if isinstance(suite.task, Command) else None)
    if known_work_keys:
        return _known_work(control)
    if "params" not in control:
        fix = "Give it an `output`, `files`, a `command`, a `task` or `params`."
        raise EvalError(Problem("the control does not say what its work is", fix=fix))
    return None


def _known_work(control: Mapping[str, Any]) -> Callable[..., Any]:
    """Returns a task that writes the control's `files`, reports its `steps` and gives its `output`."""

    # Don't rename these functions or the one around them: the names go into a digest that runs store.
    def answer(input: Any, trial: TrialContext) -> Any:
        if not trial.steps:  # In a conversation, it is called for each turn.
            for step in control.get("steps", ()):
                trial.step(**step)
        if "retrieved" in control:
            trial.retrieved(control["retrieved"])
        return safe_copy(control.get("output", ""))

    def edit(input: Any, trial: TrialContext, workdir: Path) -> Any:
        for path, text in control["files"].items():
            (workdir / path).parent.mkdir(parents=True, exist_ok=True)
            (workdir / path).write_bytes(text.encode())
        return answer(input, trial)

    check_files({}, control.get("files"))
    return edit if "files" in control else answer
