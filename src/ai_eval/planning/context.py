"""What planning needs besides the suites."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ai_eval.core.suite import Place, Suite
from ai_eval.engine.loops import LoopHost
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints
from ai_eval.trial.plan import file_beside
from ai_eval.trial.snapshots import UPDATE_VARIABLE, SnapshotFile, Snapshots
from ai_eval.util.jsonpath import KeyPath
from ai_eval.util.secrets import Masker
from ai_eval.util.values import digest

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

    @property
    def skip_subjects(self) -> bool:
        """Whether the run has its outputs already, so that no subject has to be built."""
        return False


@dataclass(frozen=True)
class PlanningContext:
    project: Project
    environ: Mapping[str, str]
    mask: Masker
    overrides: Overrides = Overrides()
    live: bool = True
    traced: bool = False
    host: LoopHost | None = None
    stored: StoredEndpoints = field(default_factory=StoredEndpoints)
    tokens: Sequence[str] = ()
    """Secrets of our own, which no command may get under any name."""
    _workdirs: dict[Suite[Any, Any], "Workdir"] = field(default_factory=dict, init=False)
    _digests: dict[str, str] = field(default_factory=dict, init=False)
    _snapshot_files: dict[str, SnapshotFile] = field(default_factory=dict, init=False)

    def snapshots_of(self, module: str | None, title: str) -> Snapshots:
        def file() -> SnapshotFile:
            name = file_beside(module, ".snapshots.json")
            return self._snapshot_files.setdefault(name, SnapshotFile(self.project.root / name, name))

        updating = self.overrides.update_snapshots or self.environ.get(UPDATE_VARIABLE) == "1"
        return Snapshots(file, self.mask(title), updating and not self.overrides.controls, self.mask)

    def folder_of(self, suite: Suite[Any, Any]) -> Path:
        return Path(suite._place.file or "").absolute().parent

    def workdir_of(self, suite: Suite[Any, Any]) -> "Workdir":
        """Read once for all of its variants."""
        from ai_eval.workdirs.sources import read_workdir

        if suite not in self._workdirs:
            self._workdirs[suite] = read_workdir(suite.workdir, self.folder_of(suite), self.environ)
        return self._workdirs[suite]

    def digest_of(self, module: str | None) -> str:
        """Of its text, since a Runnable or a prompt in it can change with no other trace."""
        if module and module not in self._digests:
            with suppress(OSError, ValueError):  # a notebook's cell is no file
                self._digests[module] = digest((self.project.root / module).read_text("latin-1"))
        return self._digests.get(module or "", "")

    def place(self, place: Place) -> Place:
        return Place(place.file and self.project.shown(place.file), place.line)

    def locate(self, suite: Suite[object, object], *path: str | int) -> Place:
        at: KeyPath = path
        line = suite._line_of(at) if suite._line_of else None
        return self.place(Place(suite._place.file, line or suite._place.line))
