"""Manages the folders and processes of a run, and of each trial in it.

A call that runs out of time is abandoned at once, so it can't be trusted to clean up. Each process is
therefore watched by a thread that is never interrupted, and the engine stops it from outside the call.
"""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from ai_eval.core.blobs import FINAL
from ai_eval.core.errors import CallError
from ai_eval.core.trial import Trial
from ai_eval.trial.plan import StartingFiles
from ai_eval.workdirs import janitor
from ai_eval.workdirs.archive import WorkdirArchive
from ai_eval.workdirs.changes import Changes, apply_changes
from ai_eval.workdirs.checkpoints import Checkpoints, tree_at
from ai_eval.workdirs.process import ProcessResult, run_group
from ai_eval.workdirs.temporary import TemporaryFolder
from ai_eval.workdirs.tree import Tree, Workdir, read_tree, with_files, write_tree


class WorkdirManager:
    """Owns a run's temporary folders and processes. None is left after `close`, or if the run is killed."""

    def __init__(self, archive: WorkdirArchive | None) -> None:
        self.archive = archive
        self.open_workdirs: set[TrialWorkdir] = set()
        self.closed = False
        self.temporary = TemporaryFolder(prefix="ai-eval-")
        self.root = self.temporary.path

    def open_for_trial(self, workdir: StartingFiles, files: Mapping[str, str] | None) -> "TrialWorkdir":
        """Returns a new workdir for one trial: the suite's workdir, plus the case's own files."""
        trial_workdir = TrialWorkdir(self, workdir, files)
        self.open_workdirs.add(trial_workdir)
        return trial_workdir

    def close(self) -> None:
        self.closed = True
        workdirs = self.open_workdirs.copy()
        for workdir in workdirs:  # all are told to stop first, so that their grace periods overlap
            workdir.stop.set()
        for workdir in workdirs:
            workdir.end_process()
        self.temporary.close()


class TrialWorkdir:
    """The folders that one trial works in. The subject gets one copy, and the evaluators share another."""

    def __init__(
        self, manager: WorkdirManager, workdir: StartingFiles, files: Mapping[str, str] | None
    ) -> None:
        self.workdir = workdir
        self.stop = threading.Event()
        self.last: ProcessResult | None = None
        """The result of the program that ran most recently."""
        self._manager = manager
        self._case_files = files
        self._tree = with_files(workdir.tree, files)
        self.changes = Changes({}, {})
        self.checkpoints = Checkpoints()
        self._folder: Path | None = None
        self._temporary_folders: list[Path] = []
        self._process_lock = threading.Lock()

    @property
    def folder(self) -> Path:
        """The current copy of the workdir, which is made when it is first needed."""
        if self._folder is None:
            self._folder = self.copy()
        return self._folder

    def copy(self) -> Path:
        """Returns a fresh copy of the workdir. Beside it are a program's `home` and `tmp` folders."""
        parent = Path(tempfile.mkdtemp(dir=self._manager.root))
        self._temporary_folders.append(parent)
        for name in ("home", "tmp"):
            (parent / name).mkdir()
        write_tree(self._tree, parent / "work")
        return parent / "work"

    def renew(self) -> None:
        """Makes a fresh copy. It is called before each try of the subject, so that copying is not timed."""
        self._remove_folders()
        self.last = None
        self.checkpoints = Checkpoints()
        with suppress(OSError):  # `folder` tries again inside the call, where a failure is the trial's error
            self._folder = self.copy()

    def read(self, folder: Path) -> Tree:
        """Returns what is now in a copy of the workdir, or raises `CallError`."""
        try:
            return read_tree(folder, self.workdir.ignore, self._tree)
        except OSError as error:
            raise CallError(
                f"the finished workdir can't be read: {error.strerror}: {error.filename}"
            ) from None

    def keep_checkpoint(self, step: int, folder: Path | None) -> None:
        """Keeps the files that are in the workdir now, or in another folder, as those of a step."""
        if folder and not folder.is_dir():
            raise CallError(f"the `files` of step {step} are not a folder: {folder}")
        self.checkpoints.add(step, self.read(folder or self.folder), self._tree)

    def files_at(self, step: int) -> Tree:
        """Returns the files that a step kept, or else those of the finished workdir."""
        return self.checkpoints.trees.get(step, self._tree)

    @contextmanager
    def at_step(self, step: int) -> Iterator[None]:
        """Has evaluators see the files that a step kept, if it did, in a copy of their own."""
        if step not in self.checkpoints.trees:
            yield
            return
        finished = self.changes, self._tree, self._folder, self._temporary_folders
        self._set_changes(self.changes.before, self.checkpoints.trees[step])
        self._folder, self._temporary_folders = None, []
        try:
            yield
        finally:
            self._remove_folders()
            self.changes, self._tree, self._folder, self._temporary_folders = finished

    def finish(self) -> None:
        """Notes what the subject changed, and removes its folder.

        Evaluators get a new copy with those changes, which is exactly what a later regrade would get.
        """
        if self._folder:
            self._set_changes(self._tree, self.read(self._folder))
        self._remove_folders()

    def restore(self, trial: Trial) -> None:
        """Rebuilds the workdir that a stored trial left, for a regrade. Raises `CallError` if it can't."""
        archive = self._manager.archive
        work = trial.work
        if work is None:
            if self.workdir.tree:
                raise CallError("it was made without a workdir")
            self._set_changes(self._tree, self._tree)
            return
        if work.start != self.workdir.digest:
            archived = archive.find(work.start) if archive else None
            if archived is None:
                raise CallError("it started from another workdir than the suite has now")
            self.workdir = Workdir(archived.tree, self.workdir.ignore)
        start = with_files(self.workdir.tree, self._case_files)
        self._set_changes(start, apply_changes(work, start, trial.blobs))
        for checkpoint in trial.checkpoints:
            if checkpoint.step != FINAL:
                self.checkpoints.add(
                    checkpoint.step, tree_at(checkpoint, self.workdir.tree, trial.blobs), start
                )

    def _set_changes(self, before: Tree, after: Tree) -> None:
        self.changes = Changes(before, after)
        self._tree = after

    def run(
        self, arguments: Sequence[str], folder: Path, environ: Mapping[str, str], stdin: str
    ) -> ProcessResult:
        """Runs a program in a folder, and returns once it has ended."""
        future: Future[ProcessResult] = Future()
        stop = self.stop  # `end_process` replaces the attribute, for the next call

        def watch() -> None:
            try:
                with self._process_lock, tempfile.TemporaryFile(dir=folder.parent) as file:
                    if stop.is_set() or self._manager.closed:
                        raise CallError("the trial is over")
                    file.write(stdin.encode(errors="backslashreplace"))
                    file.seek(0, os.SEEK_SET)
                    tell_janitor = self._manager.temporary.tell_janitor
                    result = run_group(arguments, folder, environ, file, stop, tell_janitor)
                    self.last = result
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=watch, name="ai-eval", daemon=True).start()
        return future.result()

    def end_process(self) -> None:
        """Stops the trial's program if it is still running, and waits until its process group has ended."""
        self.stop.set()
        with self._process_lock:
            self.stop = threading.Event()

    def _remove_folders(self) -> None:
        self._folder = None
        while self._temporary_folders:
            janitor.remove(self._temporary_folders.pop())

    def close(self) -> None:
        self._remove_folders()
        self._manager.open_workdirs.discard(self)
