"""Keeps the project's code from ending one of our commands with exit code 0, which CI takes for a pass."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_MESSAGE = (
    b"error: the project's code called os._exit(0) before there was a verdict.\n"
    b"Return or raise there. Finished trials are kept, and --resume runs the rest.\n"
)


def exit_code_of(command: Callable[[], int], early_exit_code: int) -> int:
    """Runs a command and returns its exit code. From now on, `os._exit(0)` can't hide that code.

    While the command runs, such a call exits with `early_exit_code`, and afterwards with the command's own
    code. The patch is never undone, since exit handlers and stray threads run until the process ends. It is
    made before the project is loaded, so `from os import _exit` gets it too.
    """
    real_exit = os._exit
    our_process = os.getpid()
    final_code: int | None = None

    def guarded_exit(status: int) -> NoReturn:
        # The system keeps only the lowest byte. A forked child, such as multiprocessing's, exits as it likes.
        if status % 256 or os.getpid() != our_process:
            real_exit(status)
        if final_code is None:
            with suppress(OSError):
                os.write(2, _MESSAGE)  # `sys.stderr` may be a trial's log
        real_exit(early_exit_code if final_code is None else final_code)

    for module in (os, sys.modules[os.name]):  # `os` takes the function from `posix` or `nt`
        vars(module)["_exit"] = guarded_exit
    try:
        final_code = command()
    except SystemExit as exit_request:  # as argparse raises for --help
        final_code = early_exit_code if exit_request.code else 0
        raise
    return final_code
