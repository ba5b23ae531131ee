"""What the gate concluded about a suite, as it is stored. `results.py` says how to add a field."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ai_eval.core.blobs import Blobs, blob_digest
from ai_eval.core.classes import Classification
from ai_eval.core.conversation import Turn
from ai_eval.core.fields import Count, Public, Unsealed
from ai_eval.core.retrieval import Retrieval
from ai_eval.core.settings import Share
from ai_eval.core.slices import SliceName
from ai_eval.core.trial import Trial
from ai_eval.util.spill import as_held, spillable

_Difference = Annotated[float, Meta(ge=-1, le=1)]


class Change(Struct, omit_defaults=True):
    """How a metric changed since the baseline, over the cases that both runs scored without an error."""

    compared: Public[Count]
    baseline_cases: Public[Count]
    before: Public[Share | None] = None
    after: Public[Share | None] = None
    interval: Public[tuple[_Difference, _Difference] | None] = None
    beyond_noise: Public[bool] = False
    fell: Annotated[Public[bool], Meta(description="It fell by more than mean_drop, beyond noise.")] = False
    lost: Annotated[
        Public[bool], Meta(description="Fewer than half of the baseline's cases can be compared.")
    ] = False
    under_before: Annotated[Public[bool], Meta(description="The baseline missed the threshold too.")] = False
    visible_drop: Annotated[
        Public[Share | None], Meta(description="The smallest drop that would show, if mean_drop would not.")
    ] = None
    uncompared_before: Annotated[
        Public[Unsealed[Share | None]],
        Meta(description="If no case can be compared, the baseline's mean over the unchanged cases."),
    ] = None

    @property
    def drop(self) -> float:
        """How far the mean went down. It is negative for a rise, and 0 if no case can be compared."""
        return (self.before or 0) - (self.after or 0)


class Drift(Struct, omit_defaults=True):
    """A metric that has fallen on the base commit's own code since the baseline, beyond noise."""

    on_base: Annotated[Public[Share], Meta(description="The base's mean now, over the compared cases.")]
    explains_fall: Public[bool] = False
    explains_miss: Annotated[Public[bool], Meta(description="It explains the missed threshold.")] = False

    @property
    def excuses_something(self) -> bool:
        return self.explains_fall or self.explains_miss


class Metric(Struct, omit_defaults=True):
    """The mean of one evaluator's grades over a suite's cases, with the threshold that it must reach."""

    key: Public[str]
    mean: Public[Share | None]
    n: Annotated[Public[Count], Meta(description="How many cases were scored.")]
    threshold: Public[Share]
    gate: Public[bool] = True
    evaluator_digest: Public[str] = ""
    by: Annotated[Public[str | None], Meta(description="The evaluator, if it is a plain function.")] = None
    under: Annotated[Public[bool], Meta(description="The mean is below the threshold.")] = False
    change: Public[Change | None] = None
    drift: Public[Drift | None] = None
    classification: Classification | None = None

    @property
    def evaluator(self) -> str:
        """The name of the evaluator that gives this metric. A plain function may give several."""
        return self.by or self.key

    @property
    def regressed(self) -> bool:
        """Whether the mean fell, and drift does not explain that."""
        return bool(self.change and self.change.fell) and not (self.drift and self.drift.explains_fall)

    @property
    def fails_threshold(self) -> bool:
        """Whether the mean is under its threshold, and drift does not explain that."""
        return self.under and not (self.drift and self.drift.explains_miss)


Status = Literal[
    "broke",
    "unconfirmed",
    "failing",
    "noise",
    "fixed",
    "flaky",
    "flaky_before",
    "already_failing",
    "worse",
    "drifted",
]
"""`worse` is a case that did worse without breaking, in a suite that as a whole is not within noise.
`drifted` is one that does worse on the base commit's own code too."""
GOT_WORSE: tuple[Status, ...] = ("broke", "unconfirmed")
"""The statuses of a case that did worse than on the baseline."""
Ungraded = Literal["skipped", "errored"]


@spillable(editable=["output_before"], within=["conversation_before"])
class Finding(Struct, omit_defaults=True, gc=False):
    """The status of one case on one metric, with its trials' grades in this run and in the baseline."""

    case: Public[str]
    metric: Public[str]
    status: Public[Status]
    after: Public[list[Share]]
    before: Public[list[Share]] = []
    output_before: Any = None
    ungraded: Annotated[
        Public[Ungraded | None], Meta(description="Why some trials have no grade, and count as 0 in `after`.")
    ] = None
    on_base: Annotated[Public[list[Share]], Meta(description="The grades of the base's code, now.")] = []
    retrievals_before: tuple[Retrieval, ...] = ()
    conversation_before: tuple[Turn, ...] = ()
    image_before: Annotated[Unsealed[Blobs], Meta(description="The baseline's image, as in `blobs`.")] = {}

    def show_beside(self, baseline_trial: Trial) -> None:
        """Keeps what a report shows of the baseline's trial, beside this run's."""
        self.output_before = as_held(baseline_trial, "output")
        self.retrievals_before = baseline_trial.retrievals
        self.conversation_before = baseline_trial.conversation
        if image := baseline_trial.image_at():
            self.image_before = {blob_digest(image): image}


class Comparison(Struct, omit_defaults=True):
    """How a suite's cases line up with the baseline's."""

    compared: Public[Count]
    baseline_rounds: Public[Count]
    new: Public[list[str]] = []
    gone: Public[list[str]] = []
    changed: Public[list[str]] = []
    skipped: Annotated[Public[list[str]], Meta(description="Cases skipped now, but scored before.")] = []
    too_many_broke: Public[bool] = False
    lost_metrics: Annotated[Public[list[str]], Meta(description="Gating metrics that are gone.")] = []
    served_before: Annotated[
        Public[list[str]], Meta(description="The models that answered the baseline, if others answer now.")
    ] = []
    regraded: Annotated[
        Public[list[str]], Meta(description="Changed metrics for which the baseline was graded again.")
    ] = []
    not_regraded: Annotated[str, Meta(description="Why some baseline trials could not be graded again.")] = ""
    renamed: Annotated[Public[dict[str, str]], Meta(description="The old id of each renamed case.")] = {}
    errored: Annotated[Public[list[str]], Meta(description="Cases scored before, with only errors now.")] = []
    errored_before: Annotated[
        Public[list[str]], Meta(description="Cases that have only errors in the baseline.")
    ] = []
    graded_differently: Annotated[
        Public[list[str]], Meta(description="Cases whose old grades are stale, and were not graded again.")
    ] = []
    old_errors: Annotated[
        Public[list[str]], Meta(description="Cases whose every error the baseline has in the same way.")
    ] = []
    fall_carried_by: Annotated[
        Public[dict[str, list[str]]],
        Meta(description="For each metric whose mean fell, the cases that carry the fall, worst first."),
    ] = {}
    base_problem: Annotated[Public[str], Meta(description="Why drift could not be checked.")] = ""
    broken_critical: Annotated[Public[list[str]], Meta(description="The critical cases that regressed.")] = []
    critical_baseline_trials: Annotated[
        Public[Count], Meta(description="The fewest trials that the baseline has of a critical case.")
    ] = 0


class SliceResult(Struct, omit_defaults=True):
    """How one metric moved within one slice."""

    name: Public[SliceName]
    metric: Public[str]
    size: Annotated[Public[Count], Meta(description="How many cases the slice has on both sides.")]
    change: Public[Change | None] = None
    broken: Annotated[Public[list[str]], Meta(description="Its cases that regressed on the metric.")] = []
    too_many_broke: Public[bool] = False
    fall_carried_by: Public[list[str]] = []
    drift: Public[Drift | None] = None

    @property
    def regressed(self) -> bool:
        """Whether the mean fell, and drift does not explain that."""
        return bool(self.change and self.change.fell) and not (self.drift and self.drift.explains_fall)

    @property
    def is_red(self) -> bool:
        return self.too_many_broke or self.regressed


EditKind = Literal[
    "threshold_lowered",
    "gate_loosened",
    "suite_ungated",
    "metric_ungated",
    "suite_removed",
    "metric_removed",
    "evaluator_changed",
    "cases_removed",
    "input_changed",
    "expected_changed",
    "scoring_changed",
    "metadata_changed",
    "conversation_changed",
    "critical_removed",
    "critical_untagged",
    "slicing_removed",
    "slice_left",
]


class Edit(Struct, omit_defaults=True):
    """A change to the evals themselves since the baseline."""

    kind: Public[EditKind]
    suite: Public[str] = ""
    name: Annotated[Public[str], Meta(description="The metric or setting that changed.")] = ""
    before: Public[float | bool | None] = None
    after: Public[float | bool | None] = None
    cases: Public[list[str]] = []


def is_below(value: float, bar: float) -> bool:
    """Returns whether a value is below a bar by more than rounding error: 0.7 − 0.8 is not below −0.1."""
    return value < bar - 1e-9
