"""Grades stored outputs with today's evaluators.

That happens to a whole run on request, and to the baseline when an evaluator has changed since it was made.
"""

import dataclasses
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from ai_eval.core.results import SuiteResult
from ai_eval.core.run import Run, Selection, check_complete
from ai_eval.core.trial import Trial, Usage
from ai_eval.engine.regrade import RegradeJob, regrade_trial
from ai_eval.gate.baseline import BaselineSuites
from ai_eval.gate.renames import with_ids_of
from ai_eval.runner.observer import FinishedTrial
from ai_eval.runner.plan import RunPlan, check_unchanged, new_run
from ai_eval.runner.scheduler import Scheduler
from ai_eval.runner.session import Session, chosen_modules
from ai_eval.trial.plan import PlannedSuite
from ai_eval.trial.transcript_store import repacked
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.values import pluralize


def regrade_baseline(baseline: BaselineSuites, scheduler: Scheduler) -> bool:
    """Has each changed evaluator grade the baseline's outputs too. Returns False if the run was cut off."""
    run = scheduler.run
    stale = {
        index: trials for index, suite in enumerate(run.suites) if (trials := baseline.stale_trials(suite))
    }
    jobs = {index: [(trial.case, RegradeJob(trial, keys)) for trial, keys in stale[index]] for index in stale}
    regraded: dict[int, list[Trial]] = defaultdict(list)

    def keep(trials: list[FinishedTrial]) -> None:
        for index, trial in trials:
            regraded[index].append(trial)

    finished = not jobs or scheduler.run_batch(jobs, regrade_trial, keep)
    spent = sum((trial.spent for trials in regraded.values() for trial in trials), Usage())
    run.regrading = spent if spent.calls else None
    if not finished:
        return False
    for index in stale:
        regraded[index].sort(key=lambda trial: (trial.case, trial.attempt))
        baseline.take_regraded(run.suites[index], stale[index], regraded[index])
    return True


def start(source: Run, session: Session) -> tuple[Run, RunPlan]:
    """Returns the run that regrades `source`, and a plan in which stored outputs replace the subjects."""
    check_complete(source, "run")
    if source.private:
        fix = "Regrade a run that was made without `private`."
        raise EvalError(Problem(f"run {source.id} is private, so it holds no outputs", fix=fix))
    run, plan = _match_suites(source, session.plan(Selection(), lambda: _modules_for(source, session)))
    if interrupted := session.request.resume:
        check_unchanged(interrupted, plan)
        return interrupted, plan
    return run, plan


def check_not_a_regrade(run: Run) -> None:
    """Refuses to continue a regrade as an ordinary run, which would call the subjects."""
    if run.source:
        fix = f"Finish it with `ai-eval regrade {run.source} --resume`."
        raise EvalError(Problem(f"run {run.id} is a regrade", fix=fix))


def _modules_for(source: Run, session: Session) -> list[Path]:
    # The run may come from elsewhere, so only this project's modules load. If one has moved, all do.
    known = chosen_modules(session.project, ())
    named = session.modules_of(source)
    return named if named and set(named) <= set(known) else known


def _match_suites(source: Run, today: RunPlan) -> tuple[Run, RunPlan]:
    """Pairs the stored suites with today's. The new run's notes say what found no match."""
    planned = {(suite.name, suite.variant): suite for suite in today.suites}
    source = replace(source, suites=[_with_todays_ids(stored, planned) for stored in source.suites])
    suites = []
    notes = []
    lost_suites = []
    for stored in source.suites:
        suite = planned.get(stored.identity)
        if suite is None:
            notes.append(f"`{stored.title}` is left out: there is no such suite now.")
            is_lost = source.selection.everything or any(stored.name == name for name, _ in planned)
        else:
            matched = _with_stored_outputs(suite, stored, source.id)
            if matched.cases:
                suites.append(matched)
            is_lost = 2 * len(matched.cases) < len(stored.cases)
            if gone := len(stored.cases) - len(matched.cases):
                cases = pluralize(gone, "case")
                notes.append(f"Left out of `{stored.title}`: {cases}, now gone or with another input.")
            if not source.selection.some_cases and (added := len(suite.cases) - len(matched.cases)):
                cases = pluralize(added, "case")
                notes.append(f"The run has no output for {cases} that `{stored.title}` has now.")
        if is_lost and stored.gate:
            lost_suites.append(stored.title)
    if not suites:
        fix = "A case needs the same suite, id and input as it had."
        raise EvalError(Problem(f"no case of run {source.id} is in today's suites", fix=fix))
    plan = dataclasses.replace(today, suites=suites)
    run = _new_regrade(source, plan)
    run.notes = notes
    run.lost_suites = lost_suites
    return run, plan


def _with_todays_ids(stored: SuiteResult, planned: dict[tuple[str, str | None], PlannedSuite]) -> SuiteResult:
    suite = planned.get(stored.identity)
    return with_ids_of([case.record for case in suite.cases], stored) if suite else stored


def _new_regrade(source: Run, plan: RunPlan) -> Run:
    """Returns an empty run that describes its subjects and attempts as `source` does."""
    run = new_run(plan, source.selection)
    run.source = source.id
    run.origin = source.origin
    run.prices = source.prices  # The subject's calls keep their recorded cost.
    stored_suites = {suite.identity: suite for suite in source.suites}
    for suite in run.suites:
        stored = stored_suites[suite.identity]
        suite.rounds = stored.rounds
        suite.subject_digest = stored.subject_digest
        suite.conversation_digest = stored.conversation_digest
        suite.replayed = {
            case.id: stored.replayed[case.id] for case in suite.cases if case.id in stored.replayed
        }
    return run


def _with_stored_outputs(suite: PlannedSuite, stored: SuiteResult, source_id: str) -> PlannedSuite:
    """Narrows the suite to the cases whose input is unchanged, and gives it their stored trials."""
    inputs = {case.id: case.input_digest for case in stored.cases}
    cases = [case for case in suite.cases if inputs.get(case.record.id) == case.record.input_digest]
    rounds = {case.record.id: stored.rounds_of(case.record.id) for case in cases}
    # Only these are graded again, and a trial that is left out may hold text of their requests.
    kept = [trial for trial in stored.trials if trial.attempt <= rounds.get(trial.case, 0)]
    trials = {(trial.case, trial.attempt): trial for trial in repacked(kept, among=stored.trials)}
    for case in cases:
        case_id = case.record.id
        if any((case_id, attempt) not in trials for attempt in range(1, stored.rounds_of(case_id) + 1)):
            raise EvalError(f"run {source_id} lacks a trial of the case '{case_id}' in '{stored.title}'")
    # With the source in the plan's digest, --resume can't finish a regrade by calling the subject.
    return replace(suite, cases=cases, stored=trials, repeats=stored.repeats, subject_digest=source_id)
