"""A stored run's outputs, lined up with today's suites, so that they answer in place of the subjects."""

import dataclasses

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, check_complete
from ai_eval.runner import loop
from ai_eval.runner.scheduler import RunPlan
from ai_eval.trial.plan import PlannedSuite
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize


def check_regradable(source: Run) -> None:
    check_complete(source, "run")
    if source.private:
        fix = "Regrade a run that was made without `private`."
        raise EvalError(Problem(f"run {source.id} is private, so it holds no outputs", fix=fix))


def start_regrade(source: Run, today: RunPlan) -> tuple[Run, RunPlan]:
    """The new run, with no trials yet, and what makes them. Its notes say what could not be lined up."""
    planned = {(suite.name, suite.variant): suite for suite in today.suites}
    suites, notes, lost = [], [], []
    for old in source.suites:
        if not (suite := planned.get(old.identity)):
            notes.append(f"`{old.title}` is left out: there is no such suite now.")
            is_missed = source.selection.everything or any(old.name == name for name, _ in planned)
            lost += [old.title] if old.gate and is_missed else []
            continue
        lined_up = _lined_up(suite, old, source.id)
        suites += [lined_up] if lined_up.cases else []
        lost += [old.title] if old.gate and 2 * len(lined_up.cases) < len(old.cases) else []
        if gone := len(old.cases) - len(lined_up.cases):
            notes.append(
                f"Left out of `{old.title}`: {pluralize(gone, 'case')}, now gone or with another input."
            )
        if not source.selection.some_cases and (new := len(suite.cases) - len(lined_up.cases)):
            notes.append(f"The run has no output for {pluralize(new, 'case')} that `{old.title}` has now.")
    if not suites:
        fix = "A case needs the same suite, id and input as it had."
        raise EvalError(Problem(f"no case of run {source.id} is in today's suites", fix=fix))
    execution = dataclasses.replace(today, suites=suites)
    run = loop.new_run(execution, source.selection)
    run.source, run.origin, run.notes = source.id, source.origin, notes
    run.lost_suites = lost
    before = {suite.identity: suite for suite in source.suites}
    for result in run.suites:
        old = before[result.identity]
        result.rounds, result.subject_digest = old.rounds, old.subject_digest
        result.replayed = {case.id: old.replayed[case.id] for case in result.cases if case.id in old.replayed}
    return run, execution


def _lined_up(suite: PlannedSuite, old: SuiteResult, source: str) -> PlannedSuite:
    inputs = {case.id: case.input_digest for case in old.cases}
    stored = {(trial.case, trial.attempt): trial for trial in old.trials}
    cases = [case for case in suite.cases if inputs.get(case.record.id) == case.record.input_digest]
    for id in (case.record.id for case in cases):
        if any((id, attempt) not in stored for attempt in range(1, old.rounds_of(id) + 1)):
            raise EvalError(f"run {source} lacks a trial of the case '{id}' in '{old.title}'")
    # With the source in the plan's digest, --resume can't finish a regrade by calling the subject.
    return dataclasses.replace(suite, cases=cases, stored=stored, repeats=old.repeats, subject_digest=source)
