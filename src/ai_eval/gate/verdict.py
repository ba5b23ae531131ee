"""Assesses a whole run: each of its suites, and from those its verdict."""

from msgspec import Struct, field
from msgspec.structs import replace

from ai_eval.core.history import History
from ai_eval.core.run import BaselineRef, Run, check_complete
from ai_eval.gate.baseline import BaselineSuites, suites_lost_from_source
from ai_eval.gate.causes import EXPENSES, causes, has_too_many_errors, suites_to_confirm, verdict_of
from ai_eval.gate.doubt import Doubt
from ai_eval.gate.edits import find_edits, missing_suites
from ai_eval.gate.errors import ErrorCount, are_mostly_errors
from ai_eval.gate.expenses import ExpenseCheck, count_limits
from ai_eval.gate.history import histories
from ai_eval.gate.levels import share_false_alarms
from ai_eval.gate.meters import common_prices
from ai_eval.gate.rechecks import RecheckPlanner, TrialsNeeded
from ai_eval.gate.rules import settings_to_judge_by
from ai_eval.gate.suite import SuiteAssessor


class Assessment(Struct, frozen=True):
    """What the gate concludes from a run's trials."""

    run: Run
    """A copy of the run, with its means, findings and verdict. It shares the original's cases and trials."""
    trials_needed: dict[int, TrialsNeeded]
    """What to run next for each suite that is still in doubt, by its position. Empty if none is."""
    base_trials_needed: dict[int, dict[str, int]] = field(default_factory=dict)
    """How many trials some cases should have on the base, for each suite that may have drifted."""

    def apply_to(self, run: Run) -> None:
        """Writes the assessment into the run that it is of. Nothing else in the gate changes a run."""
        run.verdict = self.run.verdict
        run.baseline = self.run.baseline
        run.rechecked = self.run.rechecked
        run.errors = self.run.errors
        run.mostly_errors = self.run.mostly_errors
        run.lost_suites = self.run.lost_suites
        run.edits = self.run.edits
        for suite, assessed in zip(run.suites, self.run.suites, strict=True):
            suite.metrics = assessed.metrics
            suite.findings = assessed.findings
            suite.regressed = assessed.regressed
            suite.slices = assessed.slices
            suite.comparison = assessed.comparison
            suite.drifted = assessed.drifted
            suite.cost = assessed.cost
            suite.latency = assessed.latency
            suite.history = assessed.history
            # These differ only where a bare function's error or skip has got its keys: see `keys.py`.
            for trial, with_keys in zip(suite.trials, assessed.trials, strict=True):
                trial.scores = with_keys.scores


class Gate:
    """Assesses runs against one baseline, or against their thresholds alone if there is none."""

    def __init__(self, baseline: Run | None, recheck: bool) -> None:
        """With `recheck`, the gate asks for more trials before it blames a change or fails a threshold."""
        self._baseline = baseline
        self._may_add_trials = recheck
        self._recheck = recheck and baseline is not None
        self.against: BaselineRef | None = None
        if baseline:
            check_complete(baseline, "the baseline")
            self.against = BaselineRef(baseline.id, baseline.started, baseline.origin)
        self.baseline_suites = BaselineSuites(baseline)

    def assessment_of(self, run: Run) -> Assessment:
        """Returns the assessment of a run, and leaves the run as it is.

        It depends on the trials alone, so a run that is resumed or joined from shards gets the same verdict.
        """
        assessors = [
            SuiteAssessor(
                suite,
                self.baseline_suites.counterpart(suite),
                run.selection,
                settings_to_judge_by(run, suite, self._baseline),
            )
            for suite in run.suites
        ]
        pairings = [assessor.pairing for assessor in assessors if assessor.pairing]
        levels = share_false_alarms(
            pairings,
            self._recheck,
            slices=sum(assessor.slices.count_tests() for assessor in assessors if assessor.slices),
            critical_cases=sum(assessor.critical.count_tests() for assessor in assessors),
        )
        limits = sum(count_limits(each.settings) for each in assessors if each.evidence.suite.gate)
        checks = [self._expense_check(run, assessor, limits) for assessor in assessors]
        suites = [
            replace(
                assessor.assess(levels),
                cost=check.cost() if check else None,
                latency=check.latency() if check else None,
                history=self._history(run, assessor),
            )
            for assessor, check in zip(assessors, checks, strict=True)
        ]
        error_counts = [assessor.count_errors() for assessor in assessors]
        assessed = self._with_verdict(replace(run, suites=suites), error_counts)

        # A shard has no verdict, and leaves further trials to the run that joins it.
        is_open = assessed.verdict is not None and assessed.finished and not has_too_many_errors(assessed)
        if not self._may_add_trials or not is_open:
            return Assessment(assessed, {})
        rechecks = _rechecks(assessed, assessors)
        if rechecks or assessed.verdict == "error":
            return Assessment(assessed, rechecks)
        for_drift = _asking_for(assessed, _doubts_about_drift(assessed, assessors))
        if for_drift.trials_needed or for_drift.base_trials_needed or not _expenses_decide(assessed):
            return for_drift
        return _asking_for(assessed, {index: check.doubt for index, check in enumerate(checks) if check})

    def _expense_check(self, run: Run, assessor: SuiteAssessor, limits: int) -> ExpenseCheck | None:
        if not self._baseline or not assessor.pairing:
            return None
        prices = common_prices(run, self._baseline)
        starts_colder = run.shards > max(1, self._baseline.shards)
        return ExpenseCheck(assessor.pairing, assessor.settings, prices, self._recheck, limits, starts_colder)

    def _history(self, run: Run, assessor: SuiteAssessor) -> dict[str, History]:
        if not self._baseline or not assessor.baseline or not assessor.pairing:
            return {}
        pairing = assessor.baseline.as_stored(assessor.pairing)
        return histories(run, self._baseline, pairing, assessor.settings.mean_drop)

    def _with_verdict(self, run: Run, error_counts: list[ErrorCount]) -> Run:
        """Returns the run, whose suites are assessed already, with what follows for it as a whole."""
        lost_suites = list(suites_lost_from_source(run))
        edits = []
        if self._baseline:
            lost_suites += [suite.title for suite in missing_suites(run, self._baseline) if suite.gate]
            edits = list(find_edits(run, self._baseline))
        errors = sum(count.new for count in error_counts)
        run = replace(
            run,
            baseline=self.against,
            rechecked=self._recheck,
            errors=errors,
            mostly_errors=errors <= run.gate.max_errors and are_mostly_errors(error_counts),
            lost_suites=list(dict.fromkeys(lost_suites)),
            edits=edits,
        )
        if run.selection.shard and run.finished:
            return replace(run, verdict=None)  # only the joined shards decide
        return replace(run, verdict=verdict_of(causes(run)))


def _rechecks(run: Run, assessors: list[SuiteAssessor]) -> dict[int, TrialsNeeded]:
    """Returns the trials that would settle each suite's cases, means and thresholds."""
    rechecks = {}
    for position, (suite, assessor) in enumerate(zip(run.suites, assessors, strict=True)):
        planner = RecheckPlanner(
            run, assessor.settings, assessor.evidence, assessor.pairing, assessor.suspects
        )
        for_slices = assessor.slices.doubt.here if assessor.slices else {}
        if needed := planner.trials_needed(suite, assessor.critical.doubt.here, for_slices):
            rechecks[position] = needed
    return rechecks


def _doubts_about_drift(run: Run, assessors: list[SuiteAssessor]) -> dict[int, Doubt]:
    """Returns the doubts of the suites that are about to be red, or whose trials on the base have begun."""
    if run.excuse == "baseline":  # The branch that records baselines has no base to blame.
        return {}
    red = {suite.identity for suite in suites_to_confirm(run)}
    return {
        position: assessor.drift.doubt
        for position, (suite, assessor) in enumerate(zip(run.suites, assessors, strict=True))
        if assessor.drift and (suite.identity in red or (suite.on_base and suite.on_base.trials))
    }


def _expenses_decide(run: Run) -> bool:
    """Tells whether the verdict depends on cost and latency alone."""
    return not run.excuse and all(cause.kind in EXPENSES for cause in causes(run))


def _asking_for(run: Run, doubts: dict[int, Doubt]) -> Assessment:
    """Returns the assessment that asks for the trials which the doubts, by suite, still lack."""
    assessment = Assessment(run, {})
    for position, doubt in doubts.items():
        rounds = run.suites[position].rounds
        if doubt.here or doubt.rounds > rounds:
            assessment.trials_needed[position] = TrialsNeeded(max(rounds, doubt.rounds), doubt.here)
        if doubt.on_base:
            assessment.base_trials_needed[position] = doubt.on_base
    return assessment
