"""What planning needs besides the suites."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ai_eval.core.plan import file_beside
from ai_eval.core.secrets import Masker
from ai_eval.core.snapshots import UPDATE_VARIABLE, SnapshotFile, Snapshots
from ai_eval.core.suite import KeyPath, Place, Suite
from ai_eval.engine.loops import Host
from ai_eval.loading.project import Project
from ai_eval.models.catalog import StoredEndpoints


@dataclass(frozen=True)
class Overrides:
    """Flags and arguments that beat what a suite says."""

    threshold: float | None = None
    repeats: int | None = None
    model: str | None = None
    endpoint: str | None = None
    record_baseline: bool = False
    replay: bool = False
    update_snapshots: bool = False


@dataclass(frozen=True)
class PlanningContext:
    project: Project
    environ: Mapping[str, str]
    mask: Masker
    overrides: Overrides = Overrides()
    live: bool = True
    traced: bool = False
    host: Host | None = None
    stored: StoredEndpoints = field(default_factory=StoredEndpoints)
    _snapshot_files: dict[str, SnapshotFile] = field(default_factory=dict, init=False)

    def snapshots_of(self, module: str | None, title: str) -> Snapshots:
        def file() -> SnapshotFile:
            name = file_beside(module, ".snapshots.json")
            return self._snapshot_files.setdefault(name, SnapshotFile(self.project.root / name, name))

        updating = self.overrides.update_snapshots or self.environ.get(UPDATE_VARIABLE) == "1"
        return Snapshots(file, self.mask(title), updating, self.mask)

    def place(self, place: Place) -> Place:
        return Place(place.file and self.project.shown(place.file), place.line)

    def locate(self, suite: Suite[object, object], *path: str | int) -> Place:
        at: KeyPath = path
        line = suite._line_of(at) if suite._line_of else None
        return self.place(Place(suite._place.file, line or suite._place.line))
