"""What users write: cases, scores, evaluators and suites. They are validated when a run is planned."""

import os
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ai_eval.util.jsonpath import KeyPath

Input = TypeVar("Input")
Output = TypeVar("Output")
_Input_contra = TypeVar("_Input_contra", contravariant=True)
_Output_co = TypeVar("_Output_co", covariant=True)


class Place(NamedTuple):
    """The file and line where a user wrote something."""

    file: str | None = None
    line: int | None = None


_shared_place = lru_cache(maxsize=1)(Place)
"""The cases that one loop makes all have the same place."""


def _place_of_construction() -> Place:
    """Returns the place in the user's code that is constructing a case or a suite."""
    frame = sys._getframe(2)  # past this function and the dataclass's __init__
    while frame.f_back and frame.f_globals.get("__name__") in ("typing", "dataclasses"):
        frame = frame.f_back
    return _shared_place(frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True, slots=True)
class Score:
    """A grade for the metric `key`: a number from 0 to 1, a boolean, or None to skip the case."""

    key: str
    grade: float | bool | None
    comment: str | None = None
    _: KW_ONLY
    passed: bool | None = None
    label: str | None = None
    details: Any = None


@dataclass(frozen=True, slots=True)
class Evaluator:
    """A grading method with its options. A data module writes the same as `{method: ..., ...}`."""

    method: str
    options: Mapping[str, Any]


EvaluatorLike = Evaluator | Mapping[str, Any] | Callable[..., Any]


@dataclass(slots=True)
class Case(Generic[Input, Output]):
    """One input for the subject. Its `id` identifies it across runs, or else a digest of the input does."""

    input: Input
    expected: Output | Callable[..., Any] | None = None
    _: KW_ONLY
    id: str | int | None = None
    label: str | None = None
    metadata: Mapping[str, Any] | None = None
    tags: Sequence[str] = ()
    params: Mapping[str, Any] | None = None
    scoring: Sequence[EvaluatorLike] | None = None
    files: Mapping[str, str] | None = None
    _place: Place = field(default_factory=_place_of_construction, repr=False, compare=False)


class Runnable(Protocol[_Input_contra, _Output_co]):
    """The part of LangChain's Runnable that ai-eval calls, declared here to avoid importing LangChain."""

    def ainvoke(self, input: _Input_contra) -> Awaitable[_Output_co]: ...


class SubjectSpec:
    """The base of the subjects that are described and not coded, such as a chat model or a command.

    A new kind derives from it in its own file in `subjects/`, and is then a valid `task`.
    """


@dataclass(frozen=True)
class Chat(SubjectSpec):
    """A chat model as a subject or a judge; see `chat`."""

    model: str
    endpoint: str | None = None
    prompt: str | Sequence[Mapping[str, Any]] | Callable[[Any], Any] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Http(SubjectSpec):
    """A JSON endpoint as a subject; see `http`."""

    url: str
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    path: str = "$"
    method: str = "POST"


Environment = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Command(SubjectSpec):
    """An executable as a subject; see `command`."""

    command: Sequence[str]
    env: Environment | None = None


Cases = Iterable[Case[Input, Output] | Mapping[str, Any]]
Dataset = (
    Cases[Input, Output]
    | str
    | os.PathLike[str]
    | Callable[
        [],
        Cases[Input, Output]
        | Awaitable[Cases[Input, Output]]
        | AsyncIterable[Case[Input, Output] | Mapping[str, Any]],
    ]
)


@dataclass(eq=False)
class Suite(Generic[Input, Output]):
    """Cases, one subject (`task` or `runnable`), and the evaluators that grade its outputs."""

    name: str
    dataset: Dataset[Input, Output] = field(repr=False)
    _: KW_ONLY
    columns: Mapping[str, str] | None = None
    header: Sequence[str] | None = None
    task: Callable[..., Output | Awaitable[Output]] | Chat | Http | Command | SubjectSpec | None = None
    runnable: (
        Runnable[Input, Output]
        | Callable[..., Runnable[Input, Output] | Awaitable[Runnable[Input, Output]]]
        | None
    ) = None
    evaluators: Sequence[EvaluatorLike] = ()
    scoring: Sequence[EvaluatorLike] | None = None
    threshold: float | None = None
    repeats: int | None = None
    timeout: float | None = None
    params: Mapping[str, Any] | None = None
    matrix: Mapping[str, Sequence[Any] | Mapping[str, Any]] | None = None
    pairwise: Mapping[str, Any] | None = None
    workdir: str | os.PathLike[str] | Mapping[str, Any] | None = None
    controls: Sequence[Mapping[str, Any]] | None = None
    gate: bool | Mapping[str, Any] = True
    conversation: bool | Mapping[str, Any] | None = None
    _place: Place = field(default_factory=_place_of_construction, repr=False)
    _module: str | None = field(default=None, repr=False)
    # Gives the line of a key. It is set only for a data module, which was already checked against the schema.
    _line_of: Callable[[KeyPath], int | None] | None = field(default=None, repr=False)
    # The digest of a data module's values, which its comments and layout don't enter.
    _values_digest: str = field(default="", repr=False)
