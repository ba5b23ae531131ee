"""Cleans up after a run that was killed. It is a process of its own, and imports nothing of ours.

Its argument is the run's folder. Its input is a line `+N` as process group N starts, and `-N` once that has
ended. The input ends when the run does, however it does.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 1.0
"""Between SIGTERM and SIGKILL. A wrapper such as `docker run` needs it to stop what it started."""


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def remove(top: Path) -> None:
    """Also with read-only folders in it, and while something that was just stopped writes its last."""
    for wait in (0, 0.01, 0.1, 0.5):
        time.sleep(wait)
        shutil.rmtree(top, ignore_errors=True)
        if not os.path.lexists(top):
            return
        for above, folders, _ in os.walk(top):
            for folder in (Path(above, name) for name in folders):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(0o700)


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        signal_group(group, signal.SIGTERM)
    time.sleep(GRACE_SECONDS if groups else 0)
    for group in groups:
        signal_group(group, signal.SIGKILL)
    remove(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
