"""One trial as it is stored: its output, grades, usage and replies. `results.py` says how to add a field."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ai_eval.core.blobs import FINAL, Blobs, Checkpoint, FileKind, StoredImage
from ai_eval.core.conversation import Turn
from ai_eval.core.errors import ErrorKind, without_message
from ai_eval.core.fields import Amount, Count, Public, PublicPart, Unsealed
from ai_eval.core.requests import RequestPart
from ai_eval.core.retrieval import Retrieval
from ai_eval.core.settings import Share
from ai_eval.core.unseen import UnseenCalls
from ai_eval.util.spill import spillable

SCORE = "score"
"""The key of the metric that a `scoring` list gives."""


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


@spillable("value")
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


@spillable(editable=["output", "args", "result"])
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


@spillable(editable=["output"], within=["replies", "steps", "conversation"])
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
    requests: Annotated[
        str, Meta(description="With `[report] requests`, a digest of the text of the subject's requests.")
    ] = ""
    request_parts: Annotated[
        Unsealed[tuple[RequestPart, ...]], Meta(description="That text, unless another trial holds it.")
    ] = ()
    unstated_tokens: Annotated[
        Public[Unsealed[bool]], Meta(description="A reply to the subject did not state its tokens.")
    ] = False

    @property
    def used(self) -> Usage:
        """The usage of all model calls, whether they were live, replayed or reused."""
        return sum(filter(None, (self.usage, self.judge_usage, self.simulated_user_usage)), Usage())

    @property
    def spent(self) -> Usage:
        """The usage of the live model calls alone."""
        return self.used if self.paid is None else self.paid

    def image_at(self, step: int = FINAL) -> bytes:
        """Returns the image file that is the output, or that of a step. It is empty if there is none."""
        return next((self.blobs.get(image.blob, b"") for image in self.images if image.step == step), b"")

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


def group_by_case(trials: Iterable[Trial]) -> defaultdict[str, list[Trial]]:
    """Returns the trials of each case, in the order given."""
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial)
    return by_case
