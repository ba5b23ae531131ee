"""Holds what planning needs besides the suites: the project, the environment and the run's flags."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ai_eval.core.suite import Place, Suite
from ai_eval.engine.loops import LoopHost
from ai_eval.fingerprint.code import module_digest
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints
from ai_eval.trial.plan import file_beside
from ai_eval.trial.snapshots import UPDATE_VARIABLE, SnapshotFile, Snapshots
from ai_eval.util.secrets import Masker

if TYPE_CHECKING:
    from ai_eval.workdirs.tree import Workdir


@dataclass(frozen=True)
class Overrides:
    """The part of a `RunRequest` that planning reads. Its values take the place of a suite's own."""

    threshold: float | None = None
    repeats: int | None = None
    model: str | None = None
    endpoint: str | None = None
    record_baseline: bool = False
    replay: bool = False
    update_snapshots: bool = False
    controls: bool = False
    timeout: float | None = None

    @property
    def skip_subjects(self) -> bool:
        """Whether the run has its outputs already, so that no subject has to be built."""
        return False


@dataclass(frozen=True)
class PlanningContext:
    """What all the suites of one run are planned with. It also caches the files that they share."""

    project: Project
    environ: Mapping[str, str]
    mask: Masker
    overrides: Overrides = Overrides()
    live: bool = True
    """False when the suites are only checked, so that no key, variable or program need be present."""
    traced: bool = False
    """Whether the config's `tracing` gave callbacks, which should see the calls to models."""
    host: LoopHost | None = None
    """Where the user's coroutines run, if the caller has an event loop of its own."""
    stored: StoredEndpoints = field(default_factory=StoredEndpoints)
    tokens: Sequence[str] = ()
    """ai-eval's own secrets, which no command may get under any name."""
    schema_refusers: set[tuple[str, str]] = field(default_factory=set, init=False)
    """What the run learns of its judges; see `Models`."""
    _workdirs: dict[Suite[Any, Any], "Workdir"] = field(default_factory=dict, init=False)
    _module_digests: dict[str, str] = field(default_factory=dict, init=False)
    _snapshot_files: dict[str, SnapshotFile] = field(default_factory=dict, init=False)

    def snapshots_of(self, module: str | None, title: str) -> Snapshots:
        """Returns the snapshots of the variant with this title. Its file is only opened if a method asks."""

        def open_file() -> SnapshotFile:
            name = file_beside(module, ".snapshots.json")
            return self._snapshot_files.setdefault(name, SnapshotFile(self.project.root / name, name))

        update_requested = self.overrides.update_snapshots or self.environ.get(UPDATE_VARIABLE) == "1"
        # A control's output may be bad on purpose, so it never becomes a snapshot.
        updating = update_requested and not self.overrides.controls
        return Snapshots(open_file, self.mask(title), updating, self.mask)

    def folder_of(self, suite: Suite[Any, Any]) -> Path:
        """Returns the folder of the file that defines the suite."""
        return Path(suite._place.file or "").absolute().parent

    def workdir_of(self, suite: Suite[Any, Any]) -> "Workdir":
        """Returns the suite's workdir, which is read once for all of its variants."""
        from ai_eval.workdirs.sources import read_workdir

        if suite not in self._workdirs:
            self._workdirs[suite] = read_workdir(suite.workdir, self.folder_of(suite), self.environ)
        return self._workdirs[suite]

    def digest_of(self, module: str | None) -> str:
        """Returns a digest of a Python module's syntax: a Runnable in it can change with no other trace."""
        if not module:
            return ""
        if module not in self._module_digests:
            # A notebook's cell has a name, but is not a file.
            with suppress(OSError, ValueError, SyntaxError, RecursionError):
                self._module_digests[module] = module_digest((self.project.root / module).read_bytes())
        return self._module_digests.get(module, "")

    def place(self, place: Place) -> Place:
        """Returns the place with its file as messages give it."""
        return Place(self.project.shown(place.file) if place.file else None, place.line)

    def locate(self, suite: Suite[object, object], *path: str | int) -> Place:
        """Returns the place of a key in a data module. For a Python suite, it is where the suite is built."""
        line = suite._line_of(path) if suite._line_of else None
        return self.place(Place(suite._place.file, line or suite._place.line))
