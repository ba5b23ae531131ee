"""The result of one suite. With `trial.py` and `findings.py`, it is the stored form of a run, from which
`schema/run.schema.json` is generated.

To add a stored field, declare it last in its struct, with a default so that stored runs keep opening. That
default must never change. A private run drops the field unless its type is `Public[...]`, which a field
that the gate reads must be. The run's records cover the field without any further step.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ai_eval.core.expenses import Expense
from ai_eval.core.fields import Count, Public, Unsealed
from ai_eval.core.findings import Comparison, Finding, Metric, SliceResult
from ai_eval.core.history import History
from ai_eval.core.requests import RequestComparison
from ai_eval.core.rules import SuiteRules
from ai_eval.core.slices import SliceName
from ai_eval.core.trial import Trial


class CaseRecord(Struct, omit_defaults=True, gc=False):
    """A case as it was run. The digests are taken before secrets are masked and long values are cut."""

    id: Public[str]
    input: Any
    input_digest: Public[str]
    index: Annotated[Public[Count], Meta(description="The case's position in the whole dataset.")]
    expected: Any = None
    expected_digest: Public[str] = ""
    scoring_digest: Public[str] = ""
    metadata_digest: Public[str] = ""
    label: str | None = None
    file: Annotated[Public[str | None], Meta(description="The case's file, if not the module.")] = None
    line: Public[Count | None] = None
    tags: Unsealed[tuple[str, ...]] = ()
    slices: Public[tuple[SliceName, ...]] = ()
    critical: Annotated[Public[bool], Meta(description="It has one of the `critical_tags`.")] = False

    def is_same_as(self, other: "CaseRecord") -> bool:
        """Returns whether both have the same input and expected value, so that their grades compare."""
        return self.input_digest == other.input_digest and self.expected_digest == other.expected_digest


class OnBase(Struct, omit_defaults=True):
    """What the base commit's code gave for one suite, while this run was being made."""

    cases: Annotated[Public[list[str]], Meta(description="The cases that are the same on the base.")] = []
    metrics: Annotated[Public[list[Metric]], Meta(description="The base's metrics, for their digests.")] = []
    trials: Annotated[Public[list[Trial]], Meta(description="They have this run's case ids.")] = []
    problem: Annotated[Public[str], Meta(description="Why the base could not run, or can't be trusted.")] = ""
    detail: str = ""


class SuiteResult(Struct, omit_defaults=True):
    """The trials of one variant of one suite, and what the gate concluded from them."""

    name: Public[str]
    variant: Public[str | None]
    regressed: Public[list[str]]
    metrics: Public[list[Metric]]
    cases: Public[list[CaseRecord]]
    trials: Public[list[Trial]]
    repeats: Annotated[Public[Count], Meta(description="How many trials each case got before any recheck.")]
    rounds: Annotated[
        Public[Count], Meta(description="How many attempts enter a mean, except for `replayed` cases.")
    ]
    module: Public[str | None] = None
    line: Public[Count | None] = None
    gate: Public[bool] = True
    findings: Public[list[Finding]] = []
    comparison: Public[Comparison | None] = None
    replayed: Annotated[
        Public[dict[str, Count]], Meta(description="For each case, how many baseline attempts it replays.")
    ] = {}
    pairwise: Annotated[Public[bool], Meta(description="The suite has a pairwise judge.")] = False
    preferences: Annotated[
        Public[list[Trial]], Meta(description="The pairwise judge's trials against the first variant.")
    ] = []
    subject_digest: Annotated[
        Public[str], Meta(description="A digest of the subject's code or request, and its params.")
    ] = ""
    record: Annotated[Public[dict[str, Any] | None], Meta(description="What `ai-eval verify` checks.")] = None
    on_base: Public[OnBase | None] = None
    drifted: Annotated[Public[list[str]], Meta(description="Cases that do worse on the base too.")] = []
    rules: Annotated[Public[SuiteRules | None], Meta(description="The suite's own `gate` table.")] = None
    critical_repeats: Annotated[
        Public[Count], Meta(description="How many trials a critical case gets, if the run is a baseline.")
    ] = 0
    slices: Annotated[Public[list[SliceResult]], Meta(description="The slices that moved, worst first.")] = []
    cost: Public[Expense | None] = None
    latency: Public[Unsealed[Expense | None]] = None
    history: Annotated[Public[Unsealed[dict[str, History]]], Meta(description="By metric.")] = {}
    conversation_digest: Annotated[
        Public[str], Meta(description="A digest of the suite's `conversation`, if it has one.")
    ] = ""
    request_comparison: Annotated[
        RequestComparison | None, Meta(description="How the requests differ from the baseline's.")
    ] = None

    @property
    def expenses(self) -> list[Expense]:
        """The subject's cost and latency, as far as they moved or have a limit."""
        return [expense for expense in (self.cost, self.latency) if expense]

    def planned_attempts(self) -> dict[str, int]:
        """Returns how many attempts each case gets whatever its grades. Only those are a fair sample."""
        return {
            case.id: max(self.rounds_of(case.id), self.critical_repeats if case.critical else 0)
            for case in self.cases
        }

    def rounds_of(self, case: str) -> int:
        """Returns how many attempts of a case enter a mean. Any later attempts are rechecks."""
        return max(self.repeats, self.replayed[case]) if case in self.replayed else self.rounds

    def sort_trials(self) -> None:
        """Puts the trials in the order of the dataset, and those of one case in the order of attempts."""
        position = {case.id: case.index for case in self.cases}
        # Two stable sorts need no tuple for each trial, which saves memory in a large suite.
        self.trials.sort(key=lambda trial: trial.attempt)
        self.trials.sort(key=lambda trial: position[trial.case])

    @property
    def identity(self) -> tuple[str, str | None]:
        """The name and variant, by which the same suite is found in another run."""
        return self.name, self.variant

    @property
    def title(self) -> str:
        return suite_title(self.name, self.variant)


def suite_title(name: str, variant: str | None) -> str:
    return name if variant is None else f"{name} [{variant}]"
