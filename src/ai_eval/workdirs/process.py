"""Runs one program in a process group of its own, and makes sure that the whole group ends."""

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
"""The most bytes that a program may print to stdout before it is stopped."""
_KEPT_STDERR_BYTES = 200_000
_POLL_SECONDS = 0.02
_READ_SIZE = 1024**2  # the most that a pipe can hold


@dataclass(frozen=True)
class ProcessResult:
    """The result of a program that has ended."""

    status: int
    """The exit status, or the negated number of the signal that ended the program."""
    stdout: str
    stderr: str
    overflowed: bool
    """Whether the program printed more than `MAX_OUTPUT`."""

    @property
    def how(self) -> str:
        """How the program ended, as words that follow its name in a message."""
        if self.overflowed:
            return f"printed more than the limit of {MAX_OUTPUT // 1024**2} MiB"
        return f"was ended by signal {-self.status}" if self.status < 0 else f"exited with {self.status}"


def run_group(
    arguments: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    stdin: IO[bytes],
    stop: threading.Event,
    tell_janitor: Callable[[str], None],
) -> ProcessResult:
    """Runs a program until it exits or `stop` is set.

    Whatever the program started is then killed too, even if it still holds the pipes open.
    `tell_janitor` sends a line to the process that cleans up if this one is killed; see `janitor.py`.
    """
    pipe = subprocess.PIPE
    with subprocess.Popen(
        arguments, cwd=folder, env=environ, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        assert process.stdout
        assert process.stderr
        stdout = bytearray()
        stderr = bytearray()
        pipes = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}

        def must_stop() -> bool:
            return stop.is_set() or len(stdout) > MAX_OUTPUT

        try:
            tell_janitor(f"+{process.pid}")
            _read_until_done(process, pipes, must_stop, stderr)
        finally:
            signal_group(process.pid, signal.SIGKILL)
            tell_janitor(f"-{process.pid}")
        # Read what was written just before the end, without waiting for more.
        for descriptor, buffer in pipes.items():
            os.set_blocking(descriptor, False)
            with suppress(BlockingIOError):
                buffer += os.read(descriptor, _READ_SIZE)
    return ProcessResult(
        status=process.returncode,
        stdout=stdout.decode(errors="replace"),
        stderr=stderr.decode(errors="replace"),
        overflowed=len(stdout) > MAX_OUTPUT,
    )


def _read_until_done(
    process: "subprocess.Popen[bytes]",
    pipes: dict[int, bytearray],
    must_stop: Callable[[], bool],
    stderr: bytearray,
) -> None:
    """Fills each pipe's buffer until the process exits, or has had its grace period after being stopped."""
    deadline = None
    with selectors.DefaultSelector() as selector:
        for descriptor in pipes:
            selector.register(descriptor, selectors.EVENT_READ)
        while process.poll() is None and (deadline is None or time.monotonic() < deadline):
            if deadline is None and must_stop():
                deadline = time.monotonic() + GRACE_SECONDS
                signal_group(process.pid, signal.SIGTERM)
            if not selector.get_map():  # the program closed both pipes
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                continue
            for key, _ in selector.select(_POLL_SECONDS):
                if not (chunk := os.read(key.fd, _READ_SIZE)):
                    selector.unregister(key.fd)
                elif len(pipes[key.fd]) <= MAX_OUTPUT:
                    pipes[key.fd] += chunk
            del stderr[:-_KEPT_STDERR_BYTES]  # only its end is kept
