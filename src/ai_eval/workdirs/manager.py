"""The folders and processes of a run, and of each trial in it.

A call that is out of time is abandoned wherever it stands, so no call owns any of these. Each process is
watched by a thread that is never interrupted, and the engine ends it, from outside the call.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from ai_eval.core.errors import CallError
from ai_eval.core.results import Work
from ai_eval.trial.plan import StartingFiles
from ai_eval.workdirs import janitor
from ai_eval.workdirs.archive import WorkdirArchive
from ai_eval.workdirs.changes import Changes, applied
from ai_eval.workdirs.process import Ended, run_group
from ai_eval.workdirs.tree import Tree, Workdir, read_tree, with_files, write_tree


class WorkdirManager:
    """All that a run has on the machine. After `close`, or if we are killed, none of it is left."""

    def __init__(self, archive: WorkdirArchive | None) -> None:
        self.archive = archive
        self.benches: set[TrialWorkdir] = set()
        self.closed = False
        self.root = Path(tempfile.mkdtemp(prefix="ai-eval-")).resolve()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, self.root],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def open_for_trial(self, workdir: StartingFiles, files: Mapping[str, str] | None) -> "TrialWorkdir":
        self.benches.add(bench := TrialWorkdir(self, workdir, files))
        return bench

    def tell_janitor(self, line: str) -> None:
        assert self._janitor.stdin
        with suppress(OSError, ValueError):
            self._janitor.stdin.write(f"{line}\n".encode())

    def close(self) -> None:
        self.closed = True
        benches = self.benches.copy()
        for bench in benches:  # all at once, so that their times of grace overlap
            bench.stop.set()
        for bench in benches:
            bench.end_process()
        janitor.remove(self.root)
        self._janitor.kill()
        self._janitor.communicate()


class TrialWorkdir:
    """One trial's. The subject works in one copy of the workdir, and the evaluators share another."""

    def __init__(
        self, workshop: WorkdirManager, workdir: StartingFiles, files: Mapping[str, str] | None
    ) -> None:
        self.workdir = workdir
        self.stop = threading.Event()
        self.last: Ended | None = None
        self._workshop = workshop
        self._files = files
        self._tree = with_files(workdir.tree, files)
        self.changes = Changes({}, {})
        self._folder: Path | None = None
        self._places: list[Path] = []
        self._running = threading.Lock()

    @property
    def folder(self) -> Path:
        self._folder = self._folder or self.copy()
        return self._folder

    def copy(self) -> Path:
        """A fresh folder, with room beside it for a program's home and temporary files."""
        self._places.append(place := Path(tempfile.mkdtemp(dir=self._workshop.root)))
        for name in ("home", "tmp"):
            (place / name).mkdir()
        write_tree(self._tree, place / "work")
        return place / "work"

    def renew(self) -> None:
        """Before each try of the subject, so that copying counts in neither its latency nor its limit."""
        self._discard()
        self.last = None
        with suppress(OSError):  # the call meets it again, and is the trial's error
            self._folder = self.copy()

    def read(self, folder: Path) -> Tree:
        try:
            return read_tree(folder, self.workdir.ignore, self._tree)
        except OSError as error:
            raise CallError(
                f"the finished workdir can't be read: {error.strerror}: {error.filename}"
            ) from None

    def finish(self) -> None:
        """The subject is done. Evaluators get what a later regrade would get, and not its own folder."""
        if self._folder:
            self._become(self._tree, self.read(self._folder))
        self._discard()

    def restore(self, work: Work | None) -> None:
        """In place of the subject. Raises `CallError` unless it is the very workdir that the trial left."""
        archive = self._workshop.archive
        if work is None:
            if self.workdir.tree:
                raise CallError("it was made without a workdir")
            return self._become(self._tree, self._tree)
        if work.start != self.workdir.digest:
            if not (kept := archive and archive.find(work.start)):
                raise CallError("it started from another workdir than the suite has now")
            self.workdir = Workdir(kept.tree, self.workdir.ignore)
        start = with_files(self.workdir.tree, self._files)
        return self._become(start, applied(work, start))

    def _become(self, before: Tree, after: Tree) -> None:
        self.changes, self._tree = Changes(before, after), after

    def run(self, arguments: Sequence[str], folder: Path, environ: Mapping[str, str], stdin: str) -> Ended:
        future: Future[Ended] = Future()
        stop, workshop = self.stop, self._workshop

        def watch() -> None:
            try:
                with self._running, tempfile.TemporaryFile(dir=folder.parent) as file:
                    if stop.is_set() or workshop.closed:
                        raise CallError("the trial is over")
                    file.write(stdin.encode(errors="backslashreplace"))
                    file.seek(0, os.SEEK_SET)
                    self.last = ended = run_group(
                        arguments, folder, environ, file, stop, workshop.tell_janitor
                    )
                future.set_result(ended)
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=watch, name="ai-eval", daemon=True).start()
        return future.result()

    def end_process(self) -> None:
        """Returns once the last call's process group has been ended, if it had not."""
        self.stop.set()
        with self._running:
            self.stop = threading.Event()

    def _discard(self) -> None:
        self._folder = None
        while self._places:
            janitor.remove(self._places.pop())

    def close(self) -> None:
        self._discard()
        self._workshop.benches.discard(self)
