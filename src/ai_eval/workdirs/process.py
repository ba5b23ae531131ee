"""One program, from its start to the end of its process group."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ai_eval.workdirs.janitor import GRACE_SECONDS, signal_group

MAX_OUTPUT = 16 * 1024**2
_KEPT_OF_STDERR = 200_000
_TICK_SECONDS = 0.02
_CHUNK = 1024**2  # all that a pipe can hold


@dataclass(frozen=True)
class Ended:
    status: int
    """Negative for a signal."""
    stdout: str
    stderr: str
    overflowed: bool

    @property
    def how(self) -> str:
        if self.overflowed:
            return f"printed more than the limit of {MAX_OUTPUT >> 20} MiB"
        return f"was ended by signal {-self.status}" if self.status < 0 else f"exited with {self.status}"


def run_group(
    arguments: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    stdin: IO[bytes],
    stop: threading.Event,
    tell: Callable[[str], None],
) -> Ended:
    """It ends with its leader, whatever still holds its pipes. `tell` is for the janitor."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        arguments, cwd=folder, env=environ, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        assert process.stdout
        assert process.stderr
        out, err = bytearray(), bytearray()
        pipes = {process.stdout.fileno(): out, process.stderr.fileno(): err}
        try:
            tell(f"+{process.pid}")
            _read_until_done(process, pipes, lambda: stop.is_set() or len(out) > MAX_OUTPUT, err)
        finally:
            signal_group(process.pid, signal.SIGKILL)
            tell(f"-{process.pid}")
        for descriptor, held in pipes.items():
            os.set_blocking(descriptor, False)
            with suppress(BlockingIOError):
                held += os.read(descriptor, _CHUNK)
    stdout, stderr = (each.decode(errors="replace") for each in (out, err))
    return Ended(process.returncode, stdout, stderr, len(out) > MAX_OUTPUT)


def _read_until_done(
    process: "subprocess.Popen[bytes]",
    pipes: dict[int, bytearray],
    must_stop: Callable[[], bool],
    err: bytearray,
) -> None:
    deadline = None
    with selectors.DefaultSelector() as selector:
        for descriptor in pipes:
            selector.register(descriptor, selectors.EVENT_READ)
        while process.poll() is None and (deadline is None or time.monotonic() < deadline):
            if deadline is None and must_stop():
                deadline = time.monotonic() + GRACE_SECONDS
                signal_group(process.pid, signal.SIGTERM)
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
                continue
            for key, _ in selector.select(_TICK_SECONDS):
                if not (chunk := os.read(key.fd, _CHUNK)):
                    selector.unregister(key.fd)
                elif len(pipes[key.fd]) <= MAX_OUTPUT:
                    pipes[key.fd] += chunk
            del err[:-_KEPT_OF_STDERR]
