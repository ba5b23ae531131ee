"""Starts `python -m ...` without paying for its imports, by forking a process that has made them already.

`warm_python()` gives a program to run in place of `sys.executable`. Each run is a real process, with the
caller's folder, environment and standard streams, and its own exit code. It differs from a new interpreter
in that the preloaded modules are imported already, and that it gets no signal sent to the program that
stands for it: it is killed when that program ends.
"""

import atexit
import itertools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
# Read on import, as the test that first needs a server may have pointed `tempfile` at a folder of its own.
TEMPORARY_FOLDER = tempfile.gettempdir()
# LangChain is left out, as ai-eval behaves differently once it has been imported.
ALWAYS_PRELOADED = (
    "ai_eval.cli.github",
    "ai_eval.cli.main",
    "ai_eval.cli.progress",
    "ai_eval.cli.publishing",
    "ai_eval.cli.run",
    "ai_eval.runner.entry",
    "ai_eval.runner.persistence",
    "asyncio",
    "genai_prices.data",
    "jsonschema",
    "requests",
    "rich.console",
    "rich.table",
)
# The second module is one that the client imports only when it makes its first call.
LANGCHAIN_OPENAI = ("langchain_openai", "openai.resources.chat")

_turns = defaultdict(lambda: itertools.cycle((0, 1)))


def warm_python(*preloaded):
    """A stand-in for `sys.executable` that has imported ai-eval and the modules named.

    Forks of one process share its hash seed and its addresses, which would hide a digest that depends on
    either. So two servers take turns, and two commands in a row never share them.
    """
    modules = tuple(sorted(set(preloaded)))
    return _start_server(modules, next(_turns[modules]))


def warm_scripts(*preloaded):
    """A folder to put first on PATH, whose `ai-eval` runs on `warm_python`."""
    return str(Path(warm_python(*preloaded)).parent)


@cache
def _start_server(modules, turn):
    folder = Path(tempfile.mkdtemp(prefix="fork-", dir=TEMPORARY_FOLDER))
    address = str(folder / "socket")
    environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno()), *ALWAYS_PRELOADED, *modules],
            cwd=folder,
            env={**environment, "LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    atexit.register(_stop_server, server, folder)

    client = shlex.join([sys.executable, "-I", "-S", str(HERE / "client.py"), address])
    for name, command in (("warm-python", client), ("ai-eval", f"{client} -P -m ai_eval")):
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)
    return str(folder / "warm-python")


def _stop_server(server, folder):
    server.kill()
    server.communicate()
    shutil.rmtree(folder)
