"""The parts of a run. They are also its stored form: `schema/run.schema.json` is generated from them.

A field that is added later needs a default, so that stored runs keep opening.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ai_eval.core.errors import ErrorKind
from ai_eval.core.settings import Share

SCORE = "score"
"""The key of the metric that a `scoring` list gives."""

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Difference = Annotated[float, Meta(ge=-1, le=1)]


class Usage(Struct, omit_defaults=True, gc=False):
    """Model calls and what they used. A cost of null is unknown, not zero."""

    calls: Count = 0
    input_tokens: Count = 0
    output_tokens: Count = 0
    cost: Amount | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [side.cost for side in (self, other) if side.calls or side.cost is not None]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(known) if known and len(known) == len(costs) else None,
        )


class Grade(Struct, omit_defaults=True, gc=False):
    """One metric's grade of one trial. A grade of null is a skip."""

    key: str
    grade: Share | None
    comment: str | None
    passed: bool | None = None
    label: str | None = None
    details: Any = None
    error: Annotated[bool, Meta(description="The 0 stands for an error, and is no evidence.")] = False
    flagged: Annotated[bool, Meta(description="A `scoring` entry missed its own threshold.")] = False
    by: Annotated[str | None, Meta(description="The bare function that gave it.")] = None
    unkeyed: Annotated[bool, Meta(description="That function gave no key, so its name stands in.")] = False
    steps: Annotated[tuple[Share | None, ...], Meta(description="With `each_step`, each step's grade.")] = ()
    labelled: Annotated[bool, Meta(description="A control says what this very metric should give.")] = False


class Reply(Struct, omit_defaults=True, gc=False):
    """What a model answered, kept so that the same request need not be paid for again."""

    digest: Annotated[str, Meta(description="Of the whole request.")]
    value: Any
    seconds: Amount
    usage: Usage
    served: str | None = None
    overlap: Annotated[Amount, Meta(description="Seconds of its wait shared with earlier calls.")] = 0.0
    judge: Annotated[bool, Meta(description="An evaluator asked, not the subject.")] = False
    partial: Annotated[bool, Meta(description="A stream that was not read to its end.")] = False
    masked: Annotated[bool, Meta(description="It held a secret, so it is not reused.")] = False


class Step(Struct, omit_defaults=True):
    """One thing that a subject did on its way: an answer so far, a call of a tool, or both."""

    output: Any = None
    tool: str | None = None
    args: Any = None
    result: Any = None


FileKind = Literal["file", "executable", "link", "folder"]


class FileChange(Struct, omit_defaults=True, gc=False):
    """A path that differs after a trial. Its content is in `text`, or in `data` if it is binary."""

    path: str
    change: Literal["added", "changed", "removed"]
    kind: FileKind = "file"
    lines_added: Count = 0
    lines_removed: Count = 0
    text: str = ""
    data: bytes = b""


class Work(Struct, omit_defaults=True, gc=False):
    """What a subject did to its workdir."""

    start: Annotated[str, Meta(description="A digest of the suite's workdir, which the changes apply to.")]
    changed: Annotated[Count, Meta(description="How many files differ. `files` may be cut short.")]
    files: list[FileChange]
    diff: str


Loss = Literal["masked", "large", "object", "uncalled"]
NOT_REGRADED = "the trial can't be regraded: "
LOSSES: dict[Loss, str] = {
    "masked": "a secret in it was masked",
    "large": "its changes or steps were too large to store",
    "object": "it held an object that is not JSON",
    "uncalled": "its suite was given up before the subject was called",
}


class Trial(Struct, omit_defaults=True, gc=False):
    """One attempt at one case. Attempts count from 1."""

    case: str
    attempt: Annotated[int, Meta(ge=1, le=100_000)]
    output: Any
    error: Annotated[str | None, Meta(description="Starts with subject_error, timeout or scorer_error.")]
    scores: list[Grade]
    seconds: Annotated[Amount, Meta(description="The subject's latency.")] = 0.0
    usage: Annotated[Usage | None, Meta(description="The subject's model calls.")] = None
    judge_usage: Usage | None = None
    paid: Annotated[Usage | None, Meta(description="The live calls, if any call was not live.")] = None
    served: Annotated[tuple[str, ...], Meta(description="The models that answered the subject.")] = ()
    retries: Count = 0
    logs: str = ""
    traceback: str = ""
    fields: dict[str, Any] | None = None
    replies: tuple[Reply, ...] = ()
    call_failed: Annotated[bool, Meta(description="Its error is a model call's, not the code's.")] = False
    steps: tuple[Step, ...] = ()
    exit_status: Annotated[int | None, Meta(description="A command's. Negative for a signal.")] = None
    stderr: str = ""
    work: Work | None = None
    loss: Annotated[Loss | None, Meta(description="Why it is not stored whole, and can't be regraded.")] = (
        None
    )

    @property
    def used(self) -> Usage:
        """All model calls, live or not."""
        return (self.usage or Usage()) + (self.judge_usage or Usage())

    @property
    def spent(self) -> Usage:
        return self.used if self.paid is None else self.paid

    def grade(self, key: str) -> Grade | None:
        return next((each for each in self.scores if each.key == key), None)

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
    """A case as it was run. The digests are taken before any masking or cutting."""

    id: str
    input: Any
    input_digest: str
    index: Annotated[Count, Meta(description="Its position in the whole dataset.")]
    expected: Any = None
    expected_digest: str = ""
    scoring_digest: str = ""
    metadata_digest: str = ""
    label: str | None = None
    file: Annotated[str | None, Meta(description="Where it is written, if not in the module.")] = None
    line: Count | None = None

    def is_same_as(self, other: "CaseRecord") -> bool:
        return self.input_digest == other.input_digest and self.expected_digest == other.expected_digest


class Change(Struct, omit_defaults=True):
    """A metric against the baseline, over the cases that both sides scored without an error."""

    compared: Count
    baseline_cases: Count
    before: Share | None = None
    after: Share | None = None
    interval: tuple[Difference, Difference] | None = None
    beyond_noise: bool = False
    fell: Annotated[bool, Meta(description="By more than mean_drop, and beyond noise.")] = False
    lost: Annotated[bool, Meta(description="Under half of the baseline's cases can be compared.")] = False
    under_before: Annotated[bool, Meta(description="The baseline is under the threshold too.")] = False
    visible_drop: Annotated[Share | None, Meta(description="Set when mean_drop is too small to see.")] = None


class Metric(Struct, omit_defaults=True):
    key: str
    mean: Share | None
    n: Annotated[Count, Meta(description="Cases scored.")]
    threshold: Share
    gate: bool = True
    evaluator_digest: str = ""
    by: Annotated[str | None, Meta(description="The bare function that gives it.")] = None
    under: Annotated[bool, Meta(description="The mean is below the threshold.")] = False
    change: Change | None = None


Status = Literal[
    "broke", "unconfirmed", "failing", "noise", "fixed", "flaky", "flaky_before", "already_failing"
]


class Finding(Struct, omit_defaults=True, gc=False):
    """What there is to say about one case on one metric, with the grades of each side's trials."""

    case: str
    metric: str
    status: Status
    after: list[Share]
    before: list[Share] = []
    output_before: Any = None


class Comparison(Struct, omit_defaults=True):
    """How a suite's cases line up with the baseline's."""

    compared: Count
    baseline_rounds: Count
    new: list[str] = []
    gone: list[str] = []
    changed: list[str] = []
    skipped: Annotated[list[str], Meta(description="Scored on the baseline, and skipped here.")] = []
    too_many_broke: bool = False
    lost_metrics: Annotated[list[str], Meta(description="Gating metrics that are gone.")] = []
    served_before: Annotated[list[str], Meta(description="Set when other models answer now.")] = []
    regraded: Annotated[list[str], Meta(description="Changed metrics, graded anew on the baseline.")] = []
    not_regraded: Annotated[str, Meta(description="Why some of its trials could not be, if so.")] = ""


class SuiteResult(Struct, omit_defaults=True):
    """One variant of one suite."""

    name: str
    variant: str | None
    regressed: list[str]
    metrics: list[Metric]
    cases: list[CaseRecord]
    trials: list[Trial]
    repeats: Annotated[Count, Meta(description="Trials a case before any recheck.")]
    rounds: Annotated[Count, Meta(description="Attempts that enter a mean, but for `replayed` cases.")]
    module: str | None = None
    line: Count | None = None
    gate: bool = True
    findings: list[Finding] = []
    comparison: Comparison | None = None
    replayed: Annotated[
        dict[str, Count], Meta(description="Cases that replay the baseline's attempts, with how many.")
    ] = {}
    pairwise: Annotated[bool, Meta(description="The suite has a pairwise judge.")] = False
    preferences: Annotated[
        list[Trial], Meta(description="The pairwise judge, against the first variant.")
    ] = []
    subject_digest: Annotated[str, Meta(description="Of the subject's code or request, and its params.")] = ""
    record: Annotated[dict[str, Any] | None, Meta(description="What `ai-eval verify` checks.")] = None

    def rounds_of(self, case: str) -> int:
        """The attempts of a case that enter a mean. Later ones were made because it looked suspect."""
        return max(self.repeats, self.replayed[case]) if case in self.replayed else self.rounds

    def sort_trials(self) -> None:
        position = {case.id: case.index for case in self.cases}
        self.trials.sort(key=lambda trial: (position[trial.case], trial.attempt))

    @property
    def identity(self) -> tuple[str, str | None]:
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
]


class Edit(Struct, omit_defaults=True):
    """A change to the evals themselves since the baseline."""

    kind: EditKind
    suite: str = ""
    name: Annotated[str, Meta(description="The metric or setting.")] = ""
    before: float | bool | None = None
    after: float | bool | None = None
    cases: list[str] = []


def is_below(value: float, bar: float) -> bool:
    """Float noise aside: 0.7 − 0.8 is not below −0.1."""
    return value < bar - 1e-9
