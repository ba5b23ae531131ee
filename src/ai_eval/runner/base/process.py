"""Starts the base's process in a checkout, talks to it, and ends it."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import msgspec

from ai_eval.core.settings import Settings
from ai_eval.loading.project import find_root
from ai_eval.runner.base.checkout import BaseError, Checkout
from ai_eval.runner.base.isolation import Redirection
from ai_eval.runner.base.messages import Answer, Batch, Start, read_answer
from ai_eval.trial.snapshots import UPDATE_VARIABLE
from ai_eval.workdirs.janitor import signal_group

# The Action has 7.5 seconds to report that it was cancelled.
_SECONDS_TO_END = 3
_SECONDS_FOR_TEARDOWN = 30
_LIMITS = ("concurrency", "max_cost", "requests_per_minute")
"""The settings that the base takes from this run, with the prices. They can't change an answer."""
_WITHHELD_VARIABLES = (UPDATE_VARIABLE, "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")


def base_root(checkout: Checkout, project_root: Path) -> Path:
    """Returns the project's folder in the checkout."""
    root = checkout.top / project_root.resolve().relative_to(checkout.tree.top)
    if not root.is_dir() or find_root(root)[0] != root:
        raise BaseError("the base has no project in this folder")
    return root


class BaseProcess:
    """The process that runs the base's code. It and all that it started are gone after `close`."""

    def __init__(
        self, checkout: Checkout, root: Path, working_folder: Path, data_folder: Path, secrets: Sequence[str]
    ) -> None:
        """`root` is the project in the checkout. No variable that holds one of `secrets` is passed on."""
        self._checkout = checkout
        self._root = root
        self._redirection = Redirection(checkout.tree.top, checkout.top, data_folder)
        self._is_idle = False
        environ = {
            name: value
            for name, value in checkout.tree.environ.items()
            if name not in _WITHHELD_VARIABLES and not any(secret and secret in value for secret in secrets)
        }
        # With a temporary folder of its own, the base finds no cache that the working tree's code left.
        temporary = checkout.folder / "tmp"
        temporary.mkdir()
        environ = self._redirection.environment(environ)
        environ |= {"EVAL_DATA_DIR": str(data_folder), "TMPDIR": str(temporary)}
        folder = Path(self._redirection.redirected(str(working_folder)))
        self._connection, theirs = Pipe()
        self._log = checkout.folder / "stderr"
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ai_eval.runner.base.worker", str(theirs.fileno())],
                cwd=folder if folder.is_relative_to(root) and folder.is_dir() else root,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        checkout.temporary.tell_janitor(f"+{self._process.pid}")

    def start(
        self,
        modules: Sequence[str],
        settings: Settings,
        stop: threading.Event,
        *,
        whole_run: bool,
        **fields: Any,
    ) -> Answer:
        """Has the base load these modules, or all of them if none is given. `fields` are a `RunRequest`'s."""
        start = Start(
            working_tree=str(self._redirection.working_tree),
            checkout=str(self._redirection.checkout),
            data_folder=str(self._redirection.data_folder),
            modules=[str(self._root / module) for module in modules],
            fields=fields,
            settings={name: getattr(settings, name) for name in _LIMITS},
            prices=settings.prices,
            whole_run=whole_run,
        )
        return self.ask(start, stop)

    def ask(self, message: Start | Batch, stop: threading.Event) -> Answer:
        """Returns the base's answer. Raises `BaseError` if it has none, and `InterruptedError` on `stop`."""
        self._is_idle = False
        try:
            self._connection.send_bytes(msgspec.json.encode(message))
            answer = read_answer(partial(self._receive, stop))
        except InterruptedError:  # It is an `OSError` too.
            raise
        except (EOFError, OSError, ValueError, msgspec.MsgspecError):
            raise BaseError("the base's process ended before it had answered", self._last_words()) from None
        self._is_idle = True
        if answer.problem:
            own_top = str(self._checkout.top) + os.sep
            raise BaseError(answer.problem, answer.detail.replace(own_top, ""))
        return answer

    def _receive(self, stop: threading.Event) -> bytes:
        while not self._connection.poll(0.1) and not stop.is_set():
            # A program that the base started may keep the connection open.
            if self._process.poll() is not None and not self._connection.poll():
                raise EOFError
        if stop.is_set():
            raise InterruptedError
        return self._connection.recv_bytes()

    def _last_words(self) -> str:
        lines = self._log.read_text("utf-8", errors="replace").strip().splitlines()
        return lines[-1] if lines else ""

    def close(self) -> None:
        """Lets the base call its `teardown`, and then ends whatever is left of its process group."""
        group = self._process.pid
        self._connection.close()
        if not self._is_idle:
            signal_group(group, signal.SIGTERM)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_FOR_TEARDOWN if self._is_idle else _SECONDS_TO_END)
        finally:
            signal_group(group, signal.SIGKILL)
            self._process.wait()
            self._checkout.temporary.tell_janitor(f"-{group}")
