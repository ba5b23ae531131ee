"""Imports the modules that its arguments name, then forks for each client and runs its command line."""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress

# Python and the C library read these as they start, which is too early for a fork to change them.
START_UP_VARIABLES = ("PYTHON", "LANG=", "LC_", "TZ=", "LD_")
IMITATED_VARIABLES = ("PYTHONDONTWRITEBYTECODE=", "PYTHONIOENCODING=")


def fork_for_each_client(listener):
    """Returns only in a fork, with its client's connection. The server ends when pytest's pipe closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that forks leave no zombies
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def fork_and_supervise(connection):
    """Returns only in a fork. Its parent tells the client how it ended, or kills it if the client goes."""
    child = os.fork()
    if child == 0:
        return

    def kill_when_client_is_gone():
        with suppress(ConnectionError):
            connection.recv(1)
        with suppress(ProcessLookupError):  # A client that was told of the fork's end goes too.
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=kill_when_client_is_gone).start()
    try:
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        connection.sendall(str(exit_code).encode())
    finally:
        os._exit(0)


def start_up_settings():
    settings = (f"{name}={value}" for name, value in os.environ.items())
    return {
        setting
        for setting in settings
        if setting.startswith(START_UP_VARIABLES) and not setting.startswith(IMITATED_VARIABLES)
    }


def folder_shadows_a_loaded_module():
    return any(name.removesuffix(".py") in sys.modules for name in os.listdir())  # noqa: PTH208


def reopen_standard_streams():
    """The old objects remember what kind of file the server had."""
    encoding, _, errors = os.environ.get("PYTHONIOENCODING", "utf-8:surrogateescape").partition(":")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = open(  # noqa: SIM115
            number,
            "r" if name == "stdin" else "w",
            buffering=1 if name == "stderr" else -1,
            encoding=encoding,
            errors="backslashreplace" if name == "stderr" else errors or "strict",
            newline="\n",
            closefd=False,
        )
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def run_as_python_would(arguments, folder, environment):
    """Runs `python [-P] -m MODULE ...` here. Whatever a fork can't imitate gets a new interpreter."""
    own_settings = start_up_settings()
    os.chdir(folder)
    os.environ.clear()
    os.environb.update(environment)

    safe_path = arguments[0] == "-P"
    option, *command = arguments[1:] if safe_path else arguments
    if option != "-m" or start_up_settings() != own_settings or folder_shadows_a_loaded_module():
        os.execv(sys.executable, [sys.executable, *arguments])

    if not safe_path:
        sys.path.insert(0, folder)
    sys.argv = command
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    tempfile.tempdir = None
    reopen_standard_streams()
    gc.enable()
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


def main():
    descriptor, *modules = sys.argv[1:]
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each fork's collector would go through, and so copy, all that was imported

    with fork_for_each_client(socket.socket(fileno=int(descriptor))) as connection:
        size, streams, _, _ = socket.recv_fds(connection, 4, 3)
        request = marshal.loads(connection.recv(int.from_bytes(size), socket.MSG_WAITALL))
        fork_and_supervise(connection)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    run_as_python_would(*request)


main()
