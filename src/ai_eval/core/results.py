"""The parts of a run. They are also its stored form: `schema/run.schema.json` is generated from them.

To add a stored field, declare it last in its struct, with a default so that stored runs keep opening. That
default must never change. A private run drops the field unless its type is `Public[...]`, which a field
that the gate reads must be. The run's records cover the field without any further step.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ai_eval.core.blobs import FINAL, Blobs, Checkpoint, StoredImage, blob_digest
from ai_eval.core.blobs import FileKind as FileKind
from ai_eval.core.classes import Classification
from ai_eval.core.conversation import Turn
from ai_eval.core.errors import ErrorKind, without_message
from ai_eval.core.expenses import Expense
from ai_eval.core.fields import Public, PublicPart, Unsealed
from ai_eval.core.history import History
from ai_eval.core.requests import RequestComparison, RequestPart
from ai_eval.core.retrieval import Retrieval
from ai_eval.core.rules import SuiteRules
from ai_eval.core.settings import Share
from ai_eval.core.slices import SliceName
from ai_eval.core.unseen import UnseenCalls

SCORE = "score"
"""The key of the metric that a `scoring` list gives."""

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Difference = Annotated[float, Meta(ge=-1, le=1)]


class Usage(Struct, omit_defaults=True, gc=False):
    """A number of model calls, with their tokens and cost. A cost of null is unknown, not zero."""

    calls: Public[Count] = 0
    input_tokens: Public[Count] = 0
    output_tokens: Public[Count] = 0
    cost: Public[Amount | None] = None
    lost_calls: Annotated[Public[Count], Meta(description="The calls whose reply never came whole.")] = 0
    answered_cost: Annotated[
        Public[Amount | None], Meta(description="With lost calls, what the other calls cost.")
    ] = None

    @property
    def known_cost(self) -> float | None:
        """What the calls that were answered cost, or None if a price is unknown."""
        return self.answered_cost if self.lost_calls else self.cost

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        """Returns the total. Its cost is unknown if either side made calls whose cost is unknown."""
        costs = [side.known_cost for side in (self, other) if side.calls or side.cost is not None]
        known_costs = [cost for cost in costs if cost is not None]
        total = sum(known_costs) if costs and known_costs == costs else None
        lost_calls = self.lost_calls + other.lost_calls
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if lost_calls else total,
            lost_calls=lost_calls,
            answered_cost=total if lost_calls else None,
        )


class Grade(Struct, omit_defaults=True, gc=False):
    """One metric's grade of one trial. A grade of null means that the evaluator skipped the trial."""

    key: Public[str]
    grade: Public[Share | None]
    comment: str | None
    passed: Public[bool | None] = None
    label: str | None = None
    details: Any = None
    error: Annotated[Public[bool], Meta(description="The grade is 0 only because of an error.")] = False
    flagged: Annotated[Public[bool], Meta(description="A `scoring` entry missed its own threshold.")] = False
    by: Annotated[Public[str | None], Meta(description="The evaluator, if it is a plain function.")] = None
    unkeyed: Annotated[Public[bool], Meta(description="The function gave no key; its name is used.")] = False
    steps: Annotated[Public[tuple[Share | None, ...]], Meta(description="The grades from `each_step`.")] = ()
    labelled: Annotated[Public[bool], Meta(description="It is known what a control should get.")] = False


class Reply(Struct, omit_defaults=True, gc=False):
    """What a model answered, kept so that the same request need not be paid for again."""

    digest: Annotated[str, Meta(description="A digest of the whole request.")]
    value: Any
    seconds: Amount
    usage: Usage
    served: Annotated[str | None, Meta(description="The model that answered.")] = None
    overlap: Annotated[Amount, Meta(description="Seconds in which earlier calls were running too.")] = 0.0
    judge: Annotated[bool, Meta(description="An evaluator or the simulated user made the call.")] = False
    partial: Annotated[bool, Meta(description="The reply is a stream that was not read to its end.")] = False
    masked: Annotated[bool, Meta(description="The reply held a secret, so it is not reused.")] = False
    outline: Annotated[str, Meta(description="Digests of the request's dates and ids, and of the rest.")] = ""
    failed_answer: Annotated[
        str | None, Meta(description="Why a model that was called within this call gave no answer.")
    ] = None

    made: Annotated[
        Unsealed[Annotated[datetime, Meta(tz=True)] | None],
        Meta(description="For a reused reply, when the run that first got it started."),
    ] = None
    simulated_user: Annotated[bool, Meta(description="The model that plays the user made it.")] = False


class Step(Struct, omit_defaults=True):
    """One step that a subject took toward its output: an answer so far, a call of a tool, or both."""

    output: Any = None
    tool: str | None = None
    args: Any = None
    result: Any = None


class FileChange(Struct, omit_defaults=True, gc=False):
    """A path that differs after a trial. Its content is in `text`, or in `data` if it is binary."""

    path: str
    change: Literal["added", "changed", "removed"]
    kind: FileKind = "file"
    lines_added: Count = 0
    lines_removed: Count = 0
    text: str = ""
    data: bytes = b""
    blob: Annotated[str, Meta(description="Set if the content is one of the trial's `blobs`.")] = ""


class Work(Struct, omit_defaults=True, gc=False):
    """The changes that a subject made to its workdir."""

    start: Annotated[str, Meta(description="A digest of the suite's workdir, which the changes apply to.")]
    changed: Annotated[Count, Meta(description="How many files differ. `files` may be cut short.")]
    files: list[FileChange]
    diff: str


Loss = Literal["masked", "large", "object", "uncalled"]
"""Why a stored trial lacks something that regrading would need. `LOSSES` has the words for each reason."""
NOT_REGRADED = "the trial can't be regraded: "
LOSSES: dict[Loss, str] = {
    "masked": "a secret in it was masked",
    "large": "its changes or steps were too large to store",
    "object": "it held an object that is not JSON",
    "uncalled": "its suite was given up before the subject was called",
}


class VolatileText(Struct, omit_defaults=True, gc=False):
    """A date, a time or an id that alone kept a request from reusing the baseline's reply."""

    pattern: Annotated[Public[str], Meta(description="What `volatile` needs in order to set it aside.")]
    text: str = ""


class Trial(Struct, omit_defaults=True, gc=False):
    """One attempt at one case. Attempts count from 1."""

    case: Public[str]
    attempt: Annotated[Public[int], Meta(ge=1, le=100_000)]
    output: Any
    error: Annotated[
        str | None,
        PublicPart(without_message),  # the message may quote the case
        Meta(description="Starts with subject_error, timeout, scorer_error or simulated_user_error."),
    ]
    scores: Public[list[Grade]]
    seconds: Annotated[Public[Amount], Meta(description="The subject's latency.")] = 0.0
    usage: Annotated[Public[Usage | None], Meta(description="The subject's model calls.")] = None
    judge_usage: Annotated[Public[Usage | None], Meta(description="The evaluators' model calls.")] = None
    paid: Annotated[Public[Usage | None], Meta(description="The live calls; null if all were live.")] = None
    served: Annotated[Public[tuple[str, ...]], Meta(description="The models that answered the subject.")] = ()
    retries: Public[Count] = 0
    logs: str = ""
    traceback: str = ""
    fields: dict[str, Any] | None = None
    replies: tuple[Reply, ...] = ()
    call_failed: Annotated[Public[bool], Meta(description="The error came from a model call.")] = False
    steps: tuple[Step, ...] = ()
    exit_status: Annotated[
        Public[int | None], Meta(description="The exit status of a command. It is negative for a signal.")
    ] = None
    stderr: str = ""
    work: Work | None = None
    loss: Annotated[
        Public[Loss | None], Meta(description="Why the trial is not stored whole, and can't be regraded.")
    ] = None
    error_digest: Annotated[
        Public[Unsealed[str]], Meta(description="In a private run, a digest of the cause of the error.")
    ] = ""
    failed_answer: Annotated[
        str | None, Meta(description="Why every grade is 0: a refusal, a filter, or no answer in the tokens.")
    ] = None
    reused_from: Annotated[
        Public[Unsealed[tuple[str, ...]]], Meta(description="The hosts whose recorded replies answered it.")
    ] = ()
    volatile: Public[Unsealed[tuple[VolatileText, ...]]] = ()
    missed_format_1: Annotated[
        Public[Unsealed[bool]], Meta(description="A call went live as recordings of format 1 lack its kind.")
    ] = False
    unseen: Annotated[
        Public[UnseenCalls | None], Meta(description="Set if a model call may have been made unseen.")
    ] = None
    uncounted_call: Annotated[
        Public[Unsealed[bool]], Meta(description="A call of the subject has no usage, as when it fails.")
    ] = False
    answer: Annotated[
        str | None, Meta(description="The last message of a conversation whose messages were objects.")
    ] = None
    thinking: Annotated[
        str, Meta(description="What a `chat` subject's model thought before it answered.")
    ] = ""
    retrievals: Annotated[tuple[Retrieval, ...], Meta(description="The subject's searches.")] = ()
    conversation: tuple[Turn, ...] = ()
    simulated_user_usage: Annotated[
        Public[Usage | None], Meta(description="The calls of the model that played the user.")
    ] = None
    images: tuple[StoredImage, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    blobs: Annotated[
        Unsealed[Blobs], Meta(description="Contents by digest. One that is elsewhere in the run is empty.")
    ] = {}

    def image_at(self, step: int = FINAL) -> bytes:
        """Returns the image file that is the output, or that of a step. It is empty if there is none."""
        return next((self.blobs.get(image.blob, b"") for image in self.images if image.step == step), b"")

    requests: Annotated[
        str, Meta(description="With `[report] requests`, a digest of the text of the subject's requests.")
    ] = ""
    request_parts: Annotated[
        Unsealed[tuple[RequestPart, ...]], Meta(description="That text, unless another trial holds it.")
    ] = ()

    @property
    def used(self) -> Usage:
        """The usage of all model calls, whether they were live, replayed or reused."""
        used = (self.usage or Usage()) + (self.judge_usage or Usage())
        return used + self.simulated_user_usage if self.simulated_user_usage else used

    @property
    def spent(self) -> Usage:
        """The usage of the live model calls alone."""
        return self.used if self.paid is None else self.paid

    def grade(self, key: str) -> Grade | None:
        """Returns the trial's grade for a metric, if it has one."""
        return next((grade for grade in self.scores if grade.key == key), None)

    @property
    def error_kind(self) -> ErrorKind | None:
        """What failed, if anything did. An error of no known kind counts as the subject's."""
        if self.error is None:
            return None
        return next((kind for kind in ErrorKind if self.error.startswith(kind)), ErrorKind.SUBJECT)

    @property
    def error_message(self) -> str:
        """The error without its kind. It is empty if nothing failed, and in a private run."""
        return (self.error or "").partition(": ")[2]

    @property
    def answered(self) -> bool:
        """Whether the subject gave an output."""
        return self.error is None or self.error_kind is ErrorKind.SCORER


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


class Change(Struct, omit_defaults=True):
    """How a metric changed since the baseline, over the cases that both runs scored without an error."""

    compared: Public[Count]
    baseline_cases: Public[Count]
    before: Public[Share | None] = None
    after: Public[Share | None] = None
    interval: Public[tuple[Difference, Difference] | None] = None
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
Ungraded = Literal["skipped", "errored"]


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
        self.output_before = baseline_trial.output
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


class OnBase(Struct, omit_defaults=True):
    """What the base commit's code gave for one suite, while this run was being made."""

    cases: Annotated[Public[list[str]], Meta(description="The cases that are the same on the base.")] = []
    metrics: Annotated[Public[list[Metric]], Meta(description="The base's metrics, for their digests.")] = []
    trials: Annotated[Public[list[Trial]], Meta(description="They have this run's case ids.")] = []
    problem: Annotated[Public[str], Meta(description="Why the base could not run, or can't be trusted.")] = ""
    detail: str = ""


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

    request_comparison: Annotated[
        RequestComparison | None, Meta(description="How the requests differ from the baseline's.")
    ] = None

    def rounds_of(self, case: str) -> int:
        """Returns how many attempts of a case enter a mean. Any later attempts are rechecks."""
        return max(self.repeats, self.replayed[case]) if case in self.replayed else self.rounds

    def sort_trials(self) -> None:
        """Puts the trials in the order of the dataset, and those of one case in the order of attempts."""
        position = {case.id: case.index for case in self.cases}
        self.trials.sort(key=lambda trial: (position[trial.case], trial.attempt))

    @property
    def identity(self) -> tuple[str, str | None]:
        """The name and variant, by which the same suite is found in another run."""
        return self.name, self.variant

    @property
    def title(self) -> str:
        return self.name if self.variant is None else f"{self.name} [{self.variant}]"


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
