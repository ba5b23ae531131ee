"""A validated suite, ready to run: what planning hands to the engine."""

import re
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import Struct

from ai_eval.core.findings import Metric
from ai_eval.core.results import CaseRecord
from ai_eval.core.rules import SuiteRules
from ai_eval.core.suite import Case, Score
from ai_eval.core.trial import Trial
from ai_eval.trial.conversation import User
from ai_eval.trial.snapshots import SnapshotFile
from ai_eval.trial.state import TrialContext
from ai_eval.util.errors import EvalError, Problem, choose_from
from ai_eval.util.template import placeholders
from ai_eval.util.values import text_of


@dataclass(slots=True)
class EvaluatorContext:
    """One output, with all that a method may know about it."""

    output: Any
    case: Case[Any, Any]
    index: int
    params: Mapping[str, Any]
    trial: TrialContext
    actual: bool = True
    """False for a step, and for an output that the subject did not give just now."""

    @property
    def text(self) -> str:
        return text_of(self.output)


class Grader(Struct, frozen=True):
    """An evaluator, bound to its options.

    A `bare` one is a plain function that chooses the keys of its own grades. Its `key` is only its name.
    """

    key: str
    grade: Callable[[EvaluatorContext], Any]
    digest: str
    bare: bool = False
    gate: bool = True
    negate: bool = False
    weight: float = 1.0
    threshold: float | None = None
    default_threshold: float | None = None
    may_write: bool = True
    """Whether it could change the workdir."""
    each_step: bool = False
    needs_only_the_answer: bool = False
    """Whether it reads nothing of a conversation but the last message."""
    reads_output: bool = True
    reads_files: bool = False
    """Whether it looks at the workdir, so that with `each_step` it grades checkpoints."""
    reference_digest: Callable[[Any], str | None] | None = None
    """Returns a digest of the file that a case's `expected` names, if it grades against that file."""


class Control(Struct, frozen=True):
    """An output that is known to be good or bad, which tests the evaluators.

    It is so on all `metrics`, if it names any. `case` and `index` are those of the case that it answers.
    """

    good: bool
    metrics: tuple[str, ...]
    subject: "Subject"
    case: str
    index: int


class PlannedCase(Struct, frozen=True):
    """A case with its stored record, its params and the graders of its `scoring` list."""

    case: Case[Any, Any]
    record: CaseRecord
    params: Mapping[str, Any]
    scoring: tuple[Grader, ...]
    control: Control | None = None

    def template_values(self) -> dict[str, Any]:
        """Returns all that a template's placeholders can name."""
        return {**self.params, "input": self.case.input, **fields_of(self.case)}

    def require_placeholder(self, template: Any, what: str) -> None:
        """Raises `EvalError` if the template would be the same for every case."""
        available = ["input", *fields_of(self.case), *(self.case.params or ())]
        named = placeholders(template)
        if named.isdisjoint(available):
            fix = choose_from(min(named), available) if named else "Put {input} in it."
            raise EvalError(Problem(f"{what} has no placeholder for the case, so none is sent", fix=fix))


def fields_of(case: Case[Any, Any]) -> dict[str, Any]:
    """Returns the case's metadata, and the items of its input if that is a mapping."""
    return {**(case.metadata or {}), **(case.input if isinstance(case.input, Mapping) else {})}


class OnOurLoop(Struct, frozen=True):
    """Marks a coroutine that must run on our own event loop.

    It hands sync code to its loop's threads, and the loop of whoever awaits `arun` has too few.
    """

    coroutine: Awaitable[Any]

    def __await__(self) -> Generator[Any, None, Any]:
        return self.coroutine.__await__()


class Subject(Protocol):
    """The thing under test."""

    def check(self, case: PlannedCase) -> None:
        """Raises `EvalError` if the case can't be run. This calls no model."""

    def __call__(self, case: PlannedCase, trial: TrialContext) -> Any:
        """Returns the output for a case, or something to await for it."""


class StartingFiles(Protocol):
    """The files that each trial of a suite starts from. `workdirs` provides this."""

    @property
    def tree(self) -> dict[str, Any]:
        """The files and folders, by path."""

    @property
    def ignore(self) -> Sequence[str]:
        """The patterns of paths that are left out of a trial's changes."""

    @property
    def digest(self) -> str:
        """A digest of the files."""


class PlannedSuite(Struct, frozen=True, eq=False):
    """One variant of a suite."""

    name: str
    variant: str | None
    module: str | None
    line: int | None
    subject: Subject
    subject_digest: str
    module_digest: str
    cases: list[PlannedCase]
    graders: tuple[Grader, ...]
    metrics: list[Metric]
    pairwise: Callable[[EvaluatorContext, Any], Score] | None
    snapshots: SnapshotFile | None
    repeats: int
    timeout: float
    gate: bool
    workdir: StartingFiles | None = None
    """None if its trials need no folder."""
    stored: Mapping[tuple[str, int], Trial] | None = None
    """The trials that take the place of the subject in a regrade, by case and attempt."""
    rules: SuiteRules | None = None
    critical_repeats: int = 0
    """How many trials a critical case gets, in a run that is made to be a baseline."""
    user: User | None = None
    """Who the subject talks to, if each case is a conversation."""


def file_beside(module: str | None, ending: str) -> str:
    """Returns the path of a module's companion file: `evals/a.cassette.json` for `evals/a.eval.py`."""
    if module is None or not module.lower().endswith((".py", ".yaml", ".yml", ".toml", ".json")):
        raise EvalError(Problem(f"the suite is not defined in a file, so it can have no {ending} beside it"))
    return re.sub(r"(?i)(\.eval)?\.\w+$", ending, module)
