"""`ai-eval endpoint` adds, lists and removes stored endpoints."""

import getpass
import os
import sys
from pathlib import Path

from ai_eval.cli.history import open_store
from ai_eval.cli.options import Parser
from ai_eval.cli.output import say, warn
from ai_eval.loading.project import open_project
from ai_eval.store.endpoints import Endpoints
from ai_eval.util.errors import EvalError, Problem, choose_from

_EPILOG = """`add` reads the key from a prompt or standard input, and encrypts it with EVAL_ENCRYPTION_KEY.
With no key, an endpoint keeps the one that it has, unless its URL changes."""


def main(argv: list[str]) -> int:
    parser = Parser("endpoint", "The stored endpoints, which any run can name.", _EPILOG)
    parser.add_argument("action", choices=("add", "list", "remove"))
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--base-url", metavar="URL", help="of an OpenAI-compatible API")
    arguments = parser.parse_intermixed_args(argv)
    action = arguments.action
    name = arguments.name
    base_url = arguments.base_url
    takes_name = action != "list"
    takes_url = action == "add"
    if (name is not None) != takes_name or (base_url is not None) != takes_url:
        parser.error("write `add NAME --base-url URL`, `list` or `remove NAME`")
    with open_store() as store:
        endpoints = Endpoints(store, os.environ)
        if action == "add":
            _add(endpoints, name, base_url)
        elif action == "remove":
            _remove(endpoints, name)
        else:
            _list(endpoints)
    return 0


def _add(endpoints: Endpoints, name: str, base_url: str) -> None:
    config = open_project(Path.cwd(), os.environ).settings
    before = endpoints.get(name)
    after = endpoints.put(name, base_url, _read_key() or None)
    if after.has_key:
        say(f"Stored '{name}', with its key.")
    elif before and before.has_key:
        say(f"Stored '{name}', and dropped its key: the URL changed.")
    else:
        say(f"Stored '{name}', with no key.")
    if name in config.endpoints:
        warn(f"warning: the config has an endpoint '{name}' too, and runs from the command line use that.")


def _read_key() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(100_000).decode("utf-8-sig", "replace").strip()
    try:
        return getpass.getpass("API key (Enter for none): ").strip()
    except EOFError:
        return ""


def _remove(endpoints: Endpoints, name: str) -> None:
    if not endpoints.get(name):
        fix = choose_from(name, [endpoint.name for endpoint in endpoints.all()])
        raise EvalError(Problem(f"there is no stored endpoint '{name}'", fix=fix))
    endpoints.remove(name)
    say(f"Removed '{name}'.")


def _list(endpoints: Endpoints) -> None:
    stored = endpoints.all()
    width = max([8, *(len(endpoint.name) for endpoint in stored)]) + 2
    say(f"{'Endpoint':{width}}{'Key':8}URL" if stored else "No endpoint is stored yet.")
    for endpoint in stored:
        say(f"{endpoint.name:{width}}{'stored' if endpoint.has_key else 'none':8}{endpoint.base_url}")
