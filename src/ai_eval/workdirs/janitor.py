"""Cleans up after a run that was killed. It runs as a separate process, and imports nothing from ai-eval.

Its argument is the run's folder. The run writes it a line `+N` when process group N starts, and `-N` when
that group has ended. However the run ends, that input closes. The janitor then stops the groups that are
left, and removes the folder.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 1.0
"""The wait between SIGTERM and SIGKILL. A wrapper such as `docker run` needs it to stop what it started."""


def signal_group(group: int, number: int) -> None:
    """Sends a signal to a process group, if it still exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def remove(top: Path) -> None:
    """Removes a folder, even if parts are read-only or a process that was just stopped still writes to it."""
    for wait in (0, 0.01, 0.1, 0.5):
        time.sleep(wait)
        shutil.rmtree(top, ignore_errors=True)
        if not os.path.lexists(top):
            return
        for parent, names, _ in os.walk(top):
            for name in names:
                folder = Path(parent, name)
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(0o700)


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        group = int(line[1:])
        if line.startswith("+"):
            groups.add(group)
        else:
            groups.discard(group)
    for group in groups:
        signal_group(group, signal.SIGTERM)
    if groups:
        time.sleep(GRACE_SECONDS)
    for group in groups:
        signal_group(group, signal.SIGKILL)
    remove(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
