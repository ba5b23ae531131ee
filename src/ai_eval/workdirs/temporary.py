"""A temporary folder that is removed, and whose programs are stopped, even if this process is killed."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ai_eval.workdirs import janitor


class TemporaryFolder:
    """A new folder, with the janitor process that cleans up if `close` is never called."""

    def __init__(self, prefix: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, self.path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def tell_janitor(self, line: str) -> None:
        """Sends the janitor process a line about a process group that started or ended."""
        assert self._janitor.stdin
        with suppress(OSError, ValueError):
            self._janitor.stdin.write(f"{line}\n".encode())

    def close(self) -> None:
        """Removes the folder, and ends the janitor."""
        janitor.remove(self.path)
        self._janitor.kill()
        self._janitor.communicate()
