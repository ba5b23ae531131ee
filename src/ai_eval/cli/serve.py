"""`ai-eval serve` starts the dashboard."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ai_eval.cli.history import current_data_folder, open_store
from ai_eval.cli.options import Parser
from ai_eval.cli.output import say
from ai_eval.loading.project import open_project
from ai_eval.patches.process import collect_garbage_rarely, environment_variables
from ai_eval.server.settings import DEFAULT_PORT, ServerSettings
from ai_eval.store.run_index import RunIndex
from ai_eval.util.errors import EvalError, Problem

if TYPE_CHECKING:
    from fastapi import FastAPI


def main(argv: list[str]) -> int:
    parser = Parser("serve", "Start the dashboard and its API.")
    parser.add_argument("--host", help="EVAL_HOST; default: 127.0.0.1. Any but loopback needs EVAL_TOKEN")
    parser.add_argument("--port", help=f"EVAL_PORT; default: {DEFAULT_PORT}. 0 picks a free one")
    arguments = parser.parse_args(argv)
    flags = {"EVAL_HOST": arguments.host, "EVAL_PORT": arguments.port}
    # The flags go into the environment, where a reload finds them.
    with environment_variables({name: value for name, value in flags.items() if value}):
        _serve()
    return 0


def _serve() -> None:
    settings = ServerSettings.read(os.environ)
    if missing := [name for name in ("fastapi", "uvicorn") if not find_spec(name)]:
        fix = "Install the extra with `pip install 'ai-eval-action[server]'`."
        raise EvalError(Problem(f"the dashboard needs {', '.join(missing)}", fix=fix))
    from ai_eval.server.serving import serve

    with open_store() as store:
        RunIndex(store).catch_up()
    with suppress(KeyboardInterrupt):
        serve(settings, f"{__name__}:application", _announce)


def application() -> "FastAPI":
    """Builds the web application. Uvicorn calls this by its name, again after each reload."""
    from ai_eval.server.app import create_app
    from ai_eval.server.workspace import Workspace

    project = open_project(Path.cwd(), os.environ)
    workspace = Workspace(current_data_folder(), project.settings, dict(os.environ))
    app = create_app(ServerSettings.read(os.environ), workspace)
    collect_garbage_rarely()
    return app


def _announce(urls: list[str]) -> None:
    say(f"The dashboard is at {' and '.join(urls)}\nIts data is in {current_data_folder()}. Ctrl-C stops it.")
