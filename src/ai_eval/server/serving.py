"""Opens the server's ports, and runs the app on them until it is told to stop."""

import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from uvicorn.supervisors import ChangeReload

import ai_eval
from ai_eval.server.settings import ServerSettings
from ai_eval.util.errors import EvalError, Problem


def serve(settings: ServerSettings, factory: str, announce: Callable[[list[str]], None]) -> None:
    """Serves the app, and calls `announce` with its addresses once it is listening.

    `factory` is the import path of the function that makes the app, since a reload needs a new process.
    """
    sockets = [_listen(settings.host, port) for port in settings.ports]
    config = uvicorn.Config(
        factory,
        factory=True,
        log_level="warning",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
        reload=settings.reload,
        reload_dirs=[str(Path(ai_eval.__file__).parent)] if settings.reload else None,
    )
    server = uvicorn.Server(config)
    if not settings.reload:
        config.load()
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    announce([f"http://{host}:{listener.getsockname()[1]}" for listener in sockets])
    if settings.reload:
        ChangeReload(config, server.run, sockets).run()
    else:
        server.run(sockets)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        fix = "Choose another with --host or --port."
        raise EvalError(Problem(f"can't listen on {host}, port {port}: {cause}", fix=fix)) from None
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
