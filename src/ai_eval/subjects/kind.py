"""The interface of a kind of subject: all that loading, planning and the schema need to know of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from ai_eval.models.catalog import Models
from ai_eval.trial.plan import Subject
from ai_eval.util.errors import Problem
from ai_eval.util.json_schema import Schema
from ai_eval.util.secrets import Masker
from ai_eval.workdirs.program import Programs

Spec = TypeVar("Spec")
"""What a suite gives as its subject: a function, a Runnable, or a subclass of `SubjectSpec`."""


class SubjectResources(Struct, frozen=True):
    """What the subject of one variant may be built from."""

    params: Mapping[str, Any]
    models: Models
    programs: Programs
    environ: Mapping[str, str]
    mask: Masker
    timeout: float
    live: bool
    """False when the suite is only checked, so that no key, variable or program need be present."""
    await_if_needed: Callable[[Any], Any]
    """Waits for a value that the user's code returned, if it is awaitable."""


class SubjectKind(ABC, Generic[Spec]):
    """One kind of subject. A kind overrides the abstract methods, and whichever defaults do not fit it."""

    key: str
    """The key that chooses this kind in a data module."""
    option_keys: tuple[str, ...] = ()
    """Further keys of a data module that mean something only beside `key`."""
    misplaced_option_fix = "Remove it."
    """The advice for a module that has one of `option_keys` without `key`."""
    is_reference = False
    """Whether `key` holds a `package.module:name` to import into the `Suite` field of the same name."""
    can_be_matrix_axis = False
    """Whether a data module may give `key` as an axis of its `matrix` instead."""
    replay_problem: Problem | None = None
    """Why `--replay` refuses this kind, or None if it can be replayed."""
    can_retrieve = False
    """Whether the subject is code in our process, so that what it retrieves can be recorded."""
    filled_by_conversation: frozenset[str] = frozenset()
    """The placeholders in its `templates` that a conversation fills, so that no column has to."""

    @abstractmethod
    def matches(self, task: object) -> bool:
        """Returns whether a suite with this `task` has a subject of this kind."""

    @abstractmethod
    def schema(self) -> dict[str, Schema]:
        """Returns the JSON Schema of `key` and of each of `option_keys`."""

    @abstractmethod
    def build(self, spec: Spec, resources: SubjectResources) -> Subject:
        """Returns the subject that the engine calls. Raises `EvalError` if it could not run."""

    @abstractmethod
    def build_for_conversation(self, spec: Spec, resources: SubjectResources) -> Subject:
        """Returns a subject that answers the last turn of `current_conversation()` each time it is called."""

    def from_module(self, module: Mapping[str, Any]) -> Spec | None:
        """Returns the `task` that a valid data module describes. A reference is imported by the loader."""
        return None

    def to_module(self, spec: Spec) -> dict[str, Any]:
        """Returns the keys that a data module would have, so that the schema checks Python suites too."""
        return {}

    def key_to_blame(self, spec: Spec) -> str:
        """Returns the key at whose line a failure to build the subject is reported."""
        return self.key

    def templates(self, spec: Spec, param_sources: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Returns the templates that a case fills. `param_sources` are the suite's `matrix` and `params`."""
        return []

    def uses_workdir(self, spec: Spec, params: Mapping[str, Any]) -> bool:
        """Returns whether the subject works in a copy of the suite's workdir."""
        return False

    def definition(self, spec: Spec) -> Any:
        """Returns the value whose fingerprint goes into the subject's digest, which runs store."""
        return spec

    def file_digests(self, spec: Spec, resources: SubjectResources) -> list[str]:
        """Returns the digests of any files that are part of the subject, for its digest."""
        return []
