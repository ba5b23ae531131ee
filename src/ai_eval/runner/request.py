"""The request for a run, which the command line, the Action, the library and the dashboard all build."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ai_eval.core.run import CaseOfSuite, Origin, Run, Selection
from ai_eval.core.suite import Suite
from ai_eval.engine.loops import LoopHost
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints
from ai_eval.planning.context import Overrides
from ai_eval.recording.cassette import Cassette
from ai_eval.util.secrets import Masker


@dataclass(frozen=True)
class Confinement:
    """All that a stored suite may reach. Its run gets no environment variable and imports no project code."""

    project: Project
    mask: Masker
    endpoints: StoredEndpoints


@dataclass(frozen=True)
class BaseSource:
    """What a CI system knows about the base. By default, the base is the commit of the baseline."""

    find_commit: Callable[[], str] | None = None
    """It is called only if the base has to run, since it may cost a request."""
    fetch_config: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Git's settings for fetching the commit into a shallow clone. They may hold a token."""
    workflow: str | None = None
    """The path of the workflow whose steps have set up this machine."""


@dataclass(frozen=True, kw_only=True)
class RunRequest(Overrides):
    """Everything that a caller can say about a run. The fields that planning reads are in `Overrides`.

    A command-line flag sets the field that has the name of its `dest`.
    """

    # What to run.
    selectors: Sequence[str] = ()
    """Paths of modules, or parts of paths. With none, every module runs."""
    all: bool = False
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    failed: Sequence[CaseOfSuite] = ()
    """The only cases to run. Unlike `cases`, they leave out another suite's case of the same id."""
    shard: tuple[int, int] | None = None
    suites: Sequence[Suite[Any, Any]] | None = None
    """Suites that the caller has loaded itself. No module is loaded then, and no hook is called."""
    confinement: Confinement | None = None
    """Takes the place of the project in the working directory. It goes with `suites`."""

    # Earlier runs to build on.
    resume: Run | None = None
    """An interrupted run to finish."""
    merge: Sequence[Run] = ()
    """The shards to join into one run."""
    regrade: Run | None = None
    """A run whose outputs are graded again, with no call of a subject."""

    # How to run it.
    settings: Mapping[str, object] = field(default_factory=dict)
    """Values that replace the config's, by the setting's name. None leaves a setting as it is."""
    jobs: int | None = None
    """How many modules may be open at once."""
    record: bool = False
    reuse: bool = False
    refresh_days: float | None = None
    """With `reuse`, replies this old are not reused. Without it, a run that records a baseline is live."""
    cassette: Cassette | None = None
    """Takes the place of the cassettes beside the modules, or of the baseline's replies."""
    secrets: Sequence[str] = ()
    """The caller's own tokens, which are masked and which no command may receive."""
    host: LoopHost | None = None
    """The caller's event loop, on which async subjects and evaluators then run."""
    keep_originals: bool = False
    """Keep the objects behind the run's JSON values, for the serializer of `Run.save`."""

    # The verdict, and what the run says about itself.
    baseline: Run | None = None
    against: str | None = None
    """A git revision to measure, whose run is then the baseline."""
    base: BaseSource = BaseSource()
    no_recheck: bool = False
    excuse: Literal["accepted", "baseline"] | None = None
    origin: Origin | None = None
    notes: Sequence[str] = ()
    private: bool = False

    @property
    def selection(self) -> Selection:
        cases = self.cases or dict.fromkeys(case_id for _, _, case_id in self.failed)
        return Selection(self.all, tuple(cases), tuple(self.tags), self.shard, tuple(self.failed))

    @property
    def skip_subjects(self) -> bool:
        return self.regrade is not None
